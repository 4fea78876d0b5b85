/* Stands in for AMD's librocprofiler-register, which no runtime that the tests can install is built
 * with. It prints what it is given, and answers as if a tool had taken it. */
#include <stdint.h>
#include <stdio.h>

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version,
                                           void **tables, uint64_t count, uint64_t *id) {
    dprintf(1, "registered %s %u %lu\n", name, version, count);
    *id = 77;
    return 0;
}
