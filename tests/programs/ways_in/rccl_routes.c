/* Calls two of RCCL's functions once each, by one of the routes that programs take.
 *
 *   rccl_routes                           built with -DLINKED, it calls them directly
 *   rccl_routes open LIBRARY              it opens the library, closes it, and opens it again
 *   rccl_routes table LIBRARY             it hands a table of them to rocprofiler-register
 *   rccl_routes owners LIBRARY NAME...    it only prints the file that each name leads into
 */
#define _GNU_SOURCE
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "rccl_table.h"

static void call(get_version_t get_version, get_error_string_t get_error_string) {
    int version = 0;
    int status = get_version(&version);
    printf("version %d\n", version);
    printf("status %s\n", get_error_string(status));
}

#ifdef LINKED

int ncclGetVersion(int *);
const char *ncclGetErrorString(int);

/* The linker binds a pointer at once, and may bind a call only when it is made. */
static get_error_string_t volatile by_pointer = ncclGetErrorString;

static int by_call(int *version) {
    return ncclGetVersion(version);
}

int main(void) {
    call(by_call, by_pointer);
}

#else

int main(int argc, char **argv) {
    static struct rccl_table table;
    void *library = dlopen(argv[2], RTLD_LAZY | RTLD_LOCAL);
    assert(library);
    if (strcmp(argv[1], "open") == 0) {
        dlclose(library);
        library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
        call(dlsym(library, "ncclGetVersion"), dlsym(library, "ncclGetErrorString"));
    } else if (strcmp(argv[1], "table") == 0) {
        register_rccl_table(&table, dlsym(library, "ncclGetVersion"), dlsym(library, "ncclGetErrorString"));
        call(table.get_version, table.get_error_string);
    } else {
        for (int name = 3; name < argc; name++) {
            Dl_info owner;
            assert(dladdr(dlsym(library, argv[name]), &owner));
            printf("%s %s\n", argv[name], owner.dli_fname);
        }
    }
}

#endif
