/* hsa_memory [stuck|imported]: allocates and copies through plain HSA, on two GPUs. It prints its own view
 * as lines of a name and numbers, for the test to hold against the trace. Agents are given by their
 * node ids. */
#include "../simulator/raw_queue.h"

enum { CPU, GPU, PEER, NODES, BYTES = 2 << 20 };

static hsa_agent_t agents[NODES];

typedef struct {
    char *at;
    int node;
} buffer_t;

static hsa_status_t note_node(hsa_agent_t agent, void *unused) {
    uint32_t node;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NODE, &node));
    agents[node] = agent;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t take_pool(hsa_amd_memory_pool_t pool, void *first) {
    return *(hsa_amd_memory_pool_t *)first = pool, HSA_STATUS_INFO_BREAK;
}

static hsa_status_t take_region(hsa_region_t region, void *first) {
    return *(hsa_region_t *)first = region, HSA_STATUS_INFO_BREAK;
}

static hsa_amd_memory_pool_t pool_of(int node) {
    hsa_amd_memory_pool_t pool;
    hsa_amd_agent_iterate_memory_pools(agents[node], take_pool, &pool);
    return pool;
}

static buffer_t allocate(int node) {
    buffer_t buffer = {NULL, node};
    OK(hsa_amd_memory_pool_allocate(pool_of(node), BYTES + node, 0, (void **)&buffer.at));
    OK(hsa_amd_agents_allow_access(NODES, agents, NULL, buffer.at));
    printf("allocated %zu %d %d\n", (size_t)buffer.at, BYTES + node, node);
    return buffer;
}

/* Every copy has this one, as programs reuse theirs. */
static hsa_signal_t done;

static void finish(const char *path, buffer_t from, buffer_t to, size_t bytes, int rows) {
    hsa_amd_profiling_async_copy_time_t time;
    wait_for(done);
    OK(hsa_amd_profiling_get_async_copy_time(done, &time));
    hsa_signal_silent_store_relaxed(done, 1);
    printf("%s %zu %d %zu %d %zu %d %lu %lu\n", path, (size_t)from.at, from.node, (size_t)to.at, to.node,
           bytes, rows, time.start, time.end);
}

static void copy(buffer_t from, buffer_t to, size_t bytes) {
    OK(hsa_amd_memory_async_copy(to.at, agents[to.node], from.at, agents[from.node], bytes, 0, NULL, done));
    finish("async", from, to, bytes, 0);
}

static void copy_on_engine(buffer_t from, buffer_t to, size_t bytes) {
    uint32_t engines;
    OK(hsa_amd_memory_copy_engine_status(agents[to.node], agents[from.node], &engines));
    OK(hsa_amd_memory_async_copy_on_engine(to.at, agents[to.node], from.at, agents[from.node], bytes, 0,
                                           NULL, done, engines & -engines, false));
    finish("engine", from, to, bytes, 0);
}

static void copy_box(buffer_t from, buffer_t to, hsa_amd_copy_direction_t direction) {
    hsa_pitched_ptr_t source = {from.at, 256, 4096}, destination = {to.at, 512, 8192};
    hsa_dim3_t offset = {8, 2, 1}, size = {96, 5, 3};
    OK(hsa_amd_memory_async_copy_rect(&destination, &offset, &source, &offset, &size, agents[GPU],
                                      direction, 0, NULL, done));
    from.at += 8 + 2 * 256 + 4096, to.at += 8 + 2 * 512 + 8192;
    finish("rectangle", from, to, 96 * 5 * 3, 5 * 3);
}

static void copies(void) {
    buffer_t host = allocate(CPU), first = allocate(GPU), second = allocate(GPU), peer = allocate(PEER);
    copy(host, first, 100001);
    copy(first, host, 100002);
    copy(first, second, 100003);
    copy(first, peer, 100004);
    copy(peer, host, 100005);
    copy(host, (buffer_t){host.at + BYTES / 2, CPU}, 100006);
    /* The agents that are named say who copies, and not whose memory it is. */
    OK(hsa_amd_memory_async_copy(first.at, agents[GPU], host.at, agents[GPU], 100007, 0, NULL, done));
    finish("async", host, first, 100007, 0);
    buffer_t locked = {NULL, CPU};
    OK(hsa_amd_memory_lock(calloc(1, BYTES), BYTES, &agents[GPU], 1, (void **)&locked.at));
    copy(locked, first, 100008);
    copy_on_engine(host, first, 100009);
    copy_on_engine(first, peer, 100010);
    copy_box(host, first, hsaHostToDevice);
    copy_box(first, host, hsaDeviceToHost);

    /* Neither of these copies anything. */
    OK(hsa_amd_memory_async_copy(first.at, agents[GPU], host.at, agents[CPU], 0, 0, NULL, done));
    EXPECT(hsa_amd_memory_async_copy(NULL, agents[GPU], host.at, agents[CPU], 1, 0, NULL, done));

    buffer_t all[] = {host, first, second, peer};
    for (int i = 0; i < 4; i++) OK(hsa_amd_memory_pool_free(all[i].at));
}

static void other_allocations(void) {
    void *memory;
    hsa_region_t region;
    hsa_agent_iterate_regions(agents[CPU], take_region, &region);
    OK(hsa_memory_allocate(region, 4096, &memory));
    printf("allocated %zu 4096 %d\n", (size_t)memory, CPU);
    OK(hsa_memory_free(memory));
    EXPECT(hsa_amd_memory_pool_allocate(pool_of(GPU), 1ull << 40, 0, &memory));

    hsa_amd_vmem_alloc_handle_t handle;
    OK(hsa_amd_vmem_handle_create(pool_of(PEER), BYTES, MEMORY_TYPE_PINNED, 0, &handle));
    printf("virtual %lu %d %d\n", handle.handle, BYTES, PEER);
    /* A second reference comes and goes, which frees nothing. */
    hsa_amd_vmem_alloc_handle_t again;
    OK(hsa_amd_vmem_address_reserve(&memory, BYTES, 0, 0));
    OK(hsa_amd_vmem_map(memory, BYTES, 0, handle, 0));
    OK(hsa_amd_vmem_retain_alloc_handle(&again, memory));
    OK(hsa_amd_vmem_handle_release(again));
    OK(hsa_amd_vmem_unmap(memory, BYTES));
    OK(hsa_amd_vmem_handle_release(handle));
}

/* Copies from the peer's virtual memory, which it has only by a descriptor, as from another process.
 * It names the first GPU for both ends, so only the memory can tell whose it is. */
static void copy_imported(void) {
    hsa_amd_vmem_alloc_handle_t made, imported;
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, agents[GPU]};
    void *memory;
    int descriptor;
    OK(hsa_amd_vmem_handle_create(pool_of(PEER), BYTES, MEMORY_TYPE_PINNED, 0, &made));
    OK(hsa_amd_vmem_export_shareable_handle(&descriptor, made, 0));
    OK(hsa_amd_vmem_handle_release(made));
    OK(hsa_amd_vmem_import_shareable_handle(descriptor, &imported));
    OK(hsa_amd_vmem_address_reserve(&memory, BYTES, 0, 0));
    OK(hsa_amd_vmem_map(memory, BYTES, 0, imported, 0));
    OK(hsa_amd_vmem_set_access(memory, BYTES, &access, 1));
    OK(hsa_amd_memory_async_copy(allocate(GPU).at, agents[GPU], memory, agents[GPU], 333, 0, NULL, done));
    wait_for(done);
    exit(0);
}

/* With profiling switched off, one copy waits for ever, and a later one on another GPU finishes. */
static void leave_one_stuck(void) {
    buffer_t host = allocate(CPU), first = allocate(GPU), peer = allocate(PEER);
    hsa_signal_t never = new_signal();
    OK(hsa_amd_profiling_async_copy_enable(false));
    OK(hsa_amd_memory_async_copy(peer.at, agents[PEER], host.at, agents[CPU], 111, 1, &never, new_signal()));
    OK(hsa_amd_memory_async_copy(first.at, agents[GPU], host.at, agents[CPU], 222, 0, NULL, done));
    wait_for(done);
    _exit(0);
}

int main(int argc, char **argv) {
    OK(hsa_init());
    OK(hsa_iterate_agents(note_node, NULL));
    OK(hsa_amd_profiling_async_copy_enable(true));
    done = new_signal();
    if (argc > 1 && !strcmp(argv[1], "imported")) copy_imported();
    if (argc > 1) leave_one_stuck();
    hsa_dim3_t grid;
    OK(hsa_agent_get_info(agents[PEER], HSA_AGENT_INFO_GRID_MAX_DIM, &grid));
    printf("largest-grid %u %u %u\n", grid.x, grid.y, grid.z);
    copies();
    other_allocations();
}
