/* A tool for HSA_TOOLS_LIB that prints ROCr's scratch events. AMD's header for the tables is C++. */
#include <hsa/hsa_amd_tool.h>
#include <stdbool.h>
#include <stdio.h>

struct tools_table {
    uint32_t version[4];
    hsa_amd_tool_event alloc_start, alloc_end, free_start, free_end;
};

struct root_table {
    uint32_t version[4];
    void *core, *amd, *finalizer, *image;
    struct tools_table *tools;
};

static const char *lifetime(hsa_amd_event_scratch_alloc_flag_t flags) {
    return flags & HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_USE_ONCE ? "once" : "kept";
}

/* ROCr 6 restarts the queue before it reads the id for the end event, which may then be the next one. */
static uint64_t dispatch_id;

static hsa_status_t allocating(hsa_amd_tool_event_t event) {
    dispatch_id = event.scratch_alloc_start->dispatch_id;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t allocated(hsa_amd_tool_event_t event) {
    const hsa_amd_event_scratch_alloc_end_t *end = event.scratch_alloc_end;
    printf("alloc %s for %lu\n", lifetime(end->flags), dispatch_id);
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t freed(hsa_amd_tool_event_t event) {
    printf("free %s\n", lifetime(event.scratch_free_end->flags));
    return HSA_STATUS_SUCCESS;
}

bool OnLoad(struct root_table *table, uint64_t version, uint64_t failures, const char **failed) {
    table->tools->alloc_start = allocating;
    table->tools->alloc_end = allocated;
    table->tools->free_end = freed;
    return true;
}
