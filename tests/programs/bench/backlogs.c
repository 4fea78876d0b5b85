/* Plain HSA that keeps much work in flight at once, for the benchmark's worker to call. A tracer that
 * looks through all of it at each step takes quadratic time. */
#include "../current/reserving.h"

enum { LARGE_QUEUE_SLOTS = 1 << 17, COPY_BYTES = 64 };

static hsa_queue_t *large_queue;
static void *host_memory, *device_memory;

static hsa_status_t find_pool(hsa_amd_memory_pool_t pool, void *found) {
    hsa_amd_segment_t segment;
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    if (segment != HSA_AMD_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
    *(hsa_amd_memory_pool_t *)found = pool;
    return HSA_STATUS_INFO_BREAK;
}

static void *allocate(hsa_agent_t agent) {
    hsa_amd_memory_pool_t pool;
    void *memory;
    EXPECT(hsa_amd_agent_iterate_memory_pools(agent, find_pool, &pool) == HSA_STATUS_INFO_BREAK);
    OK(hsa_amd_memory_pool_allocate(pool, COPY_BYTES, 0, &memory));
    OK(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
    return memory;
}

void prepare(const char *code_object) {
    if (large_queue) return;
    start(code_object);
    OK(hsa_queue_create(gpu, LARGE_QUEUE_SLOTS, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX,
                        &large_queue));
    host_memory = allocate(cpu);
    device_memory = allocate(gpu);
}

/* As ROCr's test of enqueue latency does: it writes all the packets, with one signal for them all, and
 * then rings for each. */
void ring_for_each(uint64_t count) {
    EXPECT(count < LARGE_QUEUE_SLOTS);
    packet_t packet = dispatch("quick", ANY_ORDER);
    hsa_signal_store_screlease(packet.completion_signal, count);
    uint64_t first = hsa_queue_load_write_index_relaxed(large_queue);
    for (uint64_t i = 0; i < count; i++)
        put(large_queue, hsa_queue_add_write_index_relaxed(large_queue, 1), packet);
    for (uint64_t i = 0; i < count; i++) hsa_signal_store_screlease(large_queue->doorbell_signal, first + i);
    wait_for(packet.completion_signal);
    OK(hsa_signal_destroy(packet.completion_signal));
}

static hsa_signal_t signal_with_no_interrupt(void) {
    hsa_signal_t signal;
    OK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal));
    return signal;
}

/* Asks for all the copies, and then lets each go and waits for it. */
void wait_for_each_copy(uint64_t count) {
    struct { hsa_signal_t gate, done; } *copies = calloc(count, sizeof *copies);
    for (uint64_t i = 0; i < count; i++) {
        copies[i].gate = signal_with_no_interrupt();
        copies[i].done = signal_with_no_interrupt();
        OK(hsa_amd_memory_async_copy(device_memory, gpu, host_memory, cpu, COPY_BYTES, 1, &copies[i].gate,
                                     copies[i].done));
    }
    for (uint64_t i = 0; i < count; i++) {
        hsa_signal_store_screlease(copies[i].gate, 0);
        wait_for(copies[i].done);
    }
    for (uint64_t i = 0; i < count; i++) {
        OK(hsa_signal_destroy(copies[i].gate));
        OK(hsa_signal_destroy(copies[i].done));
    }
    free(copies);
}
