/* Hands the real runtimes' tables to rocprofiler-register, as AMD's builds do for themselves. */
#include "hip_tables.h"

int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

static void hand_over(const char *name, void *table) {
    uint64_t id = 0;
    EXPECT(rocprofiler_register_library_api_table(name, NULL, 60303, &table, 1, &id) == 0 && id == 77);
}

/* The tracer does not hear that HIP is being loaded, so it has no other way to the first calls. */
static int on_hip_tables(void **runtime, void **compiler) {
    hand_over("hip_compiler", compiler);
    hand_over("hip", runtime);
    return 0;
}

/* The tracer's own OnLoad comes after this one, with the same table. The call in between can only
 * be traced if the table was overheard. */
_Bool OnLoad(void *table) {
    /* Linking it would load HSA into every program that this is preloaded in. */
    int (*status_string)(int, const char **) = dlsym(RTLD_DEFAULT, "hsa_status_string");
    const char *text;
    hand_over("hsa", table);
    EXPECT(status_string(0, &text) == 0);
    return 1;
}
