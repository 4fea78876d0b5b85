/* queues_and_copies NAME CODE_OBJECT: one use of what ROCr has gained since 7.2. Each checks what a
 * program can see, and the test that runs it checks the trace. */
#include "reserving.h"

#include <dlfcn.h>
#include <pthread.h>

#include "later_hsa.h"

#define LATER(type, name) ((type *)dlsym(RTLD_DEFAULT, #name))

static queue_descriptor_t descriptor(uint16_t flags) {
    return (queue_descriptor_t){.version = 1,
                                .flags = flags,
                                .ring_bytes = 1024 * sizeof(packet_t),
                                .priority = PRIORITY_NORMAL,
                                .type = HSA_QUEUE_TYPE_MULTI,
                                .private_bytes = UINT32_MAX};
}

static hsa_status_t create(queue_descriptor_t *descriptors, uint32_t count) {
    return LATER(queue_create_t, hsa_amd_queue_create)(gpu, descriptors, count);
}

static hsa_queue_t *described_queue(void) {
    queue_descriptor_t one = descriptor(0);
    OK(create(&one, 1));
    return one.queue;
}

static void launch_and_wait(hsa_queue_t *queue, int count) {
    for (int i = 0; i < count; i++) launch(queue, numbered("quick", NO_SIGNAL));
    synchronize(queue);
}

/* One call makes two queues and fails on the third. Another fails before it writes anything. */
static void partly_made(void) {
    queue_descriptor_t three[] = {descriptor(0), descriptor(0), descriptor(RING_IN_DEVICE_MEMORY)};
    three[1].priority = PRIORITY_HIGH;
    three[2].ring_bytes = 1000;
    EXPECT(create(three, 3) != HSA_STATUS_SUCCESS);
    EXPECT(three[0].queue && three[1].queue && !three[2].queue);
    EXPECT(three[2].flags == RING_IN_DEVICE_MEMORY);
    launch_and_wait(three[0].queue, 10);
    launch_and_wait(three[1].queue, 10);
    OK(hsa_queue_destroy(three[0].queue));

    queue_descriptor_t unset = descriptor(0);
    unset.queue = (hsa_queue_t *)8;
    EXPECT(LATER(queue_create_t, hsa_amd_queue_create)((hsa_agent_t){0}, &unset, 1) != HSA_STATUS_SUCCESS);
}

/* Prints the flags as HIP would read them back. */
static void device_ring(void) {
    queue_descriptor_t one = descriptor(RING_IN_DEVICE_MEMORY);
    OK(create(&one, 1));
    printf("%u\n", one.flags);
    launch_in_chunks(one.queue, 2000);
    launch(one.queue, numbered("quick", new_signal()));
    synchronize(one.queue);
}

static void *launch_singly_and_in_graphs(void *queue) {
    for (int round = 0; round < 10; round++) {
        launch_in_chunks(queue, 90);
        launch_and_wait(queue, 10);
    }
    return NULL;
}

static void contending_threads(void) {
    hsa_queue_t *queue = described_queue();
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) EXPECT(!pthread_create(&threads[i], NULL, launch_singly_and_in_graphs, queue));
    for (int i = 0; i < 4; i++) EXPECT(!pthread_join(threads[i], NULL));
}

static void extended_dispatch(void) {
    hsa_queue_t *queue = described_queue();
    packet_t unsignalled = extended(dispatch("quick", BARRIER_BIT));
    unsignalled.completion_signal = NO_SIGNAL;
    launch(queue, unsignalled);
    launch(queue, extended(dispatch("quick", BARRIER_BIT)));
    synchronize(queue);
}

static void hints(void) {
    hsa_queue_t *queue = described_queue();
    const uint64_t hints[] = {HINT_NO_INTERRUPT, HINT_STORE_ZERO, HINT_NO_TIMESTAMPS,
                              HINT_NO_INTERRUPT | HINT_STORE_ZERO | HINT_NO_TIMESTAMPS};
    hsa_signal_t signal = new_signal();
    for (int i = 0; i < 4; i++) {
        launch(queue, numbered("quick", (hsa_signal_t){signal.handle | hints[i]}));
        while (hsa_signal_load_scacquire(signal) != 0) sched_yield();
        hsa_signal_silent_store_relaxed(signal, 1);
    }
}

/* No function of HSA's sees these signals finish or be armed again. Every other one is used again. */
static void raw_rearming(void) {
    hsa_queue_t *queue = described_queue();
    hsa_signal_t signal = new_signal();
    for (int i = 0; i < 100; i++) {
        if (i % 2) signal = new_signal();
        amd_signal_t *raw = (amd_signal_t *)signal.handle;
        launch(queue, numbered("quick", signal));
        while (raw->value != 0) sched_yield();
        raw->value = 1;
    }
    launch_and_wait(queue, 1);
}

/* More handles are taken than the runtime has queues to share among them. */
static void counted_queues(void) {
    enum { HANDLES = 10 };
    hsa_queue_t *handles[HANDLES];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < HANDLES; i++)
            OK(LATER(counted_acquire_t, hsa_amd_counted_queue_acquire)(
                gpu, HSA_QUEUE_TYPE_MULTI, PRIORITY_NORMAL, NULL, NULL, 0, &handles[i]));
        for (int i = 0; i < HANDLES; i++) {
            launch_and_wait(handles[i], 2);
            launch(handles[i], numbered("quick", NO_SIGNAL));
            OK(LATER(counted_release_t, hsa_amd_counted_queue_release)(handles[i]));
        }
    }
    OK(LATER(counted_acquire_t, hsa_amd_counted_queue_acquire)(gpu, HSA_QUEUE_TYPE_MULTI, PRIORITY_NORMAL,
                                                              NULL, NULL, 0, &handles[0]));
    launch_and_wait(handles[0], 1);
    let_hardware_look();
}

/* The ring of such a queue counts bytes. Zeros are commands that do nothing. */
static void copy_engine_queue(void) {
    queue_descriptor_t one = {
        .version = 1, .engine = ENGINE_COPY, .ring_bytes = 1 << 16, .priority = PRIORITY_NORMAL};
    OK(create(&one, 1));
    memset(one.queue->base_address, 0, 64);
    EXPECT(hsa_queue_add_write_index_screlease(one.queue, 64) == 0);
    hsa_signal_store_screlease(one.queue->doorbell_signal, 64);
    while (hsa_queue_load_read_index_scacquire(one.queue) < 64) usleep(100);
    OK(hsa_queue_destroy(one.queue));
    launch_and_wait(described_queue(), 1);
}

static hsa_status_t find_pool(hsa_amd_memory_pool_t pool, void *found) {
    bool is_allowed;
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED, &is_allowed));
    if (is_allowed) *(hsa_amd_memory_pool_t *)found = pool;
    return is_allowed ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static char *allocate(hsa_agent_t owner, char filling) {
    enum { BYTES = 1 << 16 };
    hsa_amd_memory_pool_t pool;
    char *memory;
    hsa_amd_agent_iterate_memory_pools(owner, find_pool, &pool);
    OK(hsa_amd_memory_pool_allocate(pool, BYTES, 0, (void **)&memory));
    OK(hsa_amd_agents_allow_access(2, (hsa_agent_t[]){cpu, gpu}, NULL, memory));
    return memset(memory, filling, BYTES);
}

static hsa_status_t copy_in_batch(copy_operation_t *operations, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) operations[i].signal = new_signal();
    hsa_status_t status = LATER(batch_copy_t, hsa_amd_memory_async_batch_copy)(operations, count, 0, NULL);
    for (uint32_t i = 0; i < count && status == HSA_STATUS_SUCCESS; i++) wait_for(operations[i].signal);
    return status;
}

/* Copies of 1000 and 2000 bytes by themselves, 3000 to 5000 in one operation, 6000 to two places, and
 * a swap of 7040. */
static void batch_copies(void) {
    char *host = allocate(cpu, 'h'), *device = allocate(gpu, 'd'), *other = allocate(gpu, 'o');
    copy_operation_t singles[] = {
        {.version = 1, .source = host, .source_agent = cpu, .destination = device,
         .destination_agent = gpu, .size = 1000},
        {.version = 1, .source = other, .source_agent = gpu, .destination = host + 1000,
         .destination_agent = cpu, .size = 2000}};
    OK(copy_in_batch(singles, 2));
    EXPECT(device[999] == 'h' && device[1000] == 'd' && host[2999] == 'o');

    hsa_agent_t to_gpu[] = {gpu, gpu, gpu};
    copy_operation_t listed = {
        .version = 1, .entries = 3, .source_agent = cpu, .destination_agents = to_gpu,
        .sources = (void *[]){host + 10000, host + 20000, host + 30000},
        .destinations = (void *[]){device + 10000, device + 20000, device + 30000},
        .sizes = (size_t[]){3000, 4000, 5000}};
    OK(copy_in_batch(&listed, 1));
    EXPECT(device[12999] == 'h' && device[34999] == 'h' && device[35000] == 'd');

    /* ROCr refuses destinations that are not aligned alike. */
    copy_operation_t broadcast = {
        .version = 1, .type = COPY_BROADCAST, .entries = 2, .source = device + 40000, .source_agent = gpu,
        .destinations = (void *[]){host + 40000, host + 48000}, .size = 6000,
        .destination_agents = (hsa_agent_t[]){cpu, cpu}};
    OK(copy_in_batch(&broadcast, 1));
    EXPECT(host[45999] == 'd' && host[53999] == 'd');

    copy_operation_t swap = {
        .version = 1, .type = COPY_SWAP, .source = device + 57344, .source_agent = gpu,
        .destination = host + 57344, .destination_agent = cpu, .size = 7040, .swapped_size = 7040};
    OK(copy_in_batch(&swap, 1));
    EXPECT(host[60000] == 'd' && device[60000] == 'h');
}

/* This runtime refuses the type, as one that knew it would not. */
static void unknown_copy(void) {
    copy_operation_t unknown = {.version = 1, .type = 99, .source = allocate(cpu, 0), .source_agent = cpu,
                                .destination = allocate(gpu, 0), .destination_agent = gpu, .size = 1};
    EXPECT(copy_in_batch(&unknown, 1) != HSA_STATUS_SUCCESS);
}

/* On an APU, HIP names the GPU for both ends of a copy from plain memory. The copy is never let start,
 * so it needs no driver that maps such memory. */
static void copy_from_malloc(void) {
    hsa_signal_t never = new_signal();
    OK(hsa_amd_memory_async_copy(allocate(gpu, 0), gpu, malloc(100), gpu, 100, 1, &never, new_signal()));
    _exit(0);
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    OK(hsa_init());
    OK(hsa_iterate_agents(note_agent, NULL));
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    /* These launch nothing, and so run on any architecture. */
    SCENARIO(batch_copies);
    SCENARIO(unknown_copy);
    SCENARIO(copy_from_malloc);
    load(argv[2]);
    SCENARIO(partly_made);
    SCENARIO(device_ring);
    SCENARIO(contending_threads);
    SCENARIO(extended_dispatch);
    SCENARIO(hints);
    SCENARIO(raw_rearming);
    SCENARIO(counted_queues);
    SCENARIO(copy_engine_queue);
    EXPECT(!"a known scenario");
}
