/* Another HSA tool, loaded after the tracer. For each queue that the runtime makes for its own use,
 * it prints whether that is profiled before its first packet. */
#include "hsa_tables.h"

#include <hsa/amd_hsa_queue.h>

const uint32_t HSA_AMD_TOOL_PRIORITY = 200;

static void on_queue(const hsa_queue_t *queue, hsa_agent_t agent, void *format) {
    printf(format, !!(((const amd_queue_t *)queue)->queue_properties & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING));
}

_Bool OnLoad(struct root *root) {
    hsa_status_t (*listen)(__typeof__(on_queue) *, void *) = root->amd->slots[RUNTIME_QUEUE_REGISTER];
    OK(listen(on_queue, "%d\n"));
    EXPECT(listen(on_queue, "") == HSA_STATUS_ERROR);
    return 1;
}
