/* Hands the real HIP's tables to rocprofiler-register, as AMD's builds do for themselves. */
#include "hip_tables.h"

int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

static void hand_over(const char *name, void *table) {
    uint64_t id = 0;
    EXPECT(rocprofiler_register_library_api_table(name, NULL, 60303, &table, 1, &id) == 0);
}

/* The tracer does not hear that HIP is being loaded, so it has no other way to the first calls. */
static int on_hip_tables(void **runtime, void **compiler) {
    hand_over("hip_compiler", compiler);
    hand_over("hip", runtime);
    return 0;
}
