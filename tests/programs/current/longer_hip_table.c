/* Makes the real HIP's table as long as that of ROCm 7.13, from which on HIP reads a graph's last
 * packet back. If the program exports `launch_graph`, that takes the place of hipGraphLaunch. */
#include "../tracing/hip_tables.h"

int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

enum { SLOTS = 517, GRAPH_LAUNCH = 166 };

static int on_hip_tables(void **real, void **compiler) {
    static void *longer[1 + SLOTS];
    size_t real_bytes = (size_t)real[0];
    void **table = memcpy(longer, real, real_bytes);
    void *launch_graph = dlsym(RTLD_DEFAULT, "launch_graph");
    if (launch_graph) table[1 + GRAPH_LAUNCH] = launch_graph;
    table[0] = (void *)sizeof longer;

    uint64_t id;
    rocprofiler_register_library_api_table("hip", NULL, 0, (void **)&table, 1, &id);
    /* HIP's exports go by its own table. */
    memcpy(real + 1, table + 1, real_bytes - 8);
    return 0;
}
