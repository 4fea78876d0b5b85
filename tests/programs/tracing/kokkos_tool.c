// A user's Kokkos tool, which prints each call. With -DONLY_FENCES it sees nothing but fences and the end.

#include <inttypes.h>
#include <stdio.h>

void kokkosp_begin_fence(const char* name, uint32_t device, uint64_t* id) {
    printf("tool: fence %s\n", name);
}

void kokkosp_finalize_library(void) {
    puts("tool: finalize");
}

#ifndef ONLY_FENCES

struct space {
    char name[64];
};

void kokkosp_init_library(int position, uint64_t version, uint32_t count, void* devices) {
    printf("tool: init %" PRIu64 "\n", version);
    fprintf(stderr, "the tool is at position %d\n", position);
}

__attribute__((noinline)) void kokkosp_begin_parallel_for(const char* label, uint32_t device, uint64_t* id) {
    static uint64_t last_id = 100;
    *id = ++last_id;
    printf("tool: begin %s as %" PRIu64 "\n", label, *id);
}

__attribute__((noinline)) void kokkosp_end_parallel_for(uint64_t id) {
    printf("tool: end %" PRIu64 "\n", id);
}

// These four call the tool's own exports, through the dynamic linker.
void kokkosp_begin_parallel_reduce(const char* label, uint32_t device, uint64_t* id) {
    kokkosp_begin_parallel_for(label, device, id);
}

void kokkosp_end_parallel_reduce(uint64_t id) {
    kokkosp_end_parallel_for(id);
}

void kokkosp_begin_parallel_scan(const char* label, uint32_t device, uint64_t* id) {
    kokkosp_begin_parallel_for(label, device, id);
}

void kokkosp_end_parallel_scan(uint64_t id) {
    kokkosp_end_parallel_for(id);
}

void kokkosp_push_profile_region(const char* name) {
    printf("tool: push %s\n", name);
}

void kokkosp_pop_profile_region(void) {
    puts("tool: pop");
}

void kokkosp_create_profile_section(const char* name, uint32_t* id) {
    static uint32_t last_id = 40;
    *id = ++last_id;
    printf("tool: section %s is %u\n", name, *id);
}

void kokkosp_start_profile_section(uint32_t id) {
    printf("tool: start %u\n", id);
}

void kokkosp_stop_profile_section(uint32_t id) {
    printf("tool: stop %u\n", id);
}

void kokkosp_destroy_profile_section(uint32_t id) {
    printf("tool: destroy %u\n", id);
}

void kokkosp_profile_event(const char* name) {
    printf("tool: event %s\n", name);
}

void kokkosp_allocate_data(struct space space, const char* label, const void* data, uint64_t bytes) {
    printf("tool: allocate %s in %s, %" PRIu64 " bytes\n", label, space.name, bytes);
}

void kokkosp_begin_deep_copy(struct space to_space, const char* to_label, const void* to,
                             struct space from_space, const char* from_label, const void* from,
                             uint64_t bytes) {
    printf("tool: copy %s in %s to %s in %s, %" PRIu64 " bytes\n", from_label, from_space.name, to_label,
           to_space.name, bytes);
}

#endif
