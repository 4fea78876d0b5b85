/* Two of RCCL's functions, reached as in AMD's builds: each export jumps through a table, which the
 * first call hands to rocprofiler-register. The real library is too large for this suite. */
#define _GNU_SOURCE
#include "rccl_table.h"

static int get_version(int *version) {
    *version = 22707;
    return 0;
}

static const char *get_error_string(int result) {
    return "no error";
}

static struct rccl_table *table(void) {
    static struct rccl_table only;
    if (only.size == 0) {
        register_rccl_table(&only, get_version, get_error_string);
    }
    return &only;
}

int ncclGetVersion(int *version) {
    return table()->get_version(version);
}

const char *ncclGetErrorString(int result) {
    return table()->get_error_string(result);
}
