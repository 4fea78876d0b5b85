/* Stands in for rocprofiler-sdk with a tool loaded, which no registry has. rocprofiler-register finds
 * it by these two names, and gives it every table. It prints what it is given. */
#include <stdint.h>
#include <stdio.h>

void *rocprofiler_configure(void) { return NULL; }

int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void **tables,
                              uint64_t count) {
    dprintf(1, "registered %s %lu\n", name, count);
    return 0;
}
