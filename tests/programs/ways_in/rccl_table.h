/* RCCL's table as ROCm 6.3 has it, with the two functions that need no GPU. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

typedef int (*get_version_t)(int *);
typedef const char *(*get_error_string_t)(int);

struct rccl_table {
    uint64_t size;
    void *slots_0_to_14[15];
    get_version_t get_version;
    void *slots_16_to_23[8];
    get_error_string_t get_error_string;
    void *slots_25_to_36[12];
};

static inline void register_rccl_table(struct rccl_table *table, get_version_t get_version,
                                       get_error_string_t get_error_string) {
    typedef int (*register_function)(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);
    *table = (struct rccl_table){sizeof *table, .get_version = get_version, .get_error_string = get_error_string};
    register_function register_table = (register_function)dlsym(RTLD_DEFAULT, "rocprofiler_register_library_api_table");
    void *address = table;
    uint64_t id = 0;
    if (register_table) {
        register_table("rccl", NULL, 60303, &address, 1, &id);
    }
}
