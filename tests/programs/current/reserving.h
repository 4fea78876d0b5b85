/* Takes slots and launches graphs as today's HIP does. Kernels are told apart by the width of their
 * grid, which counts them from 1. */
#include "../simulator/raw_queue.h"

#include <sched.h>

static const hsa_signal_t NO_SIGNAL;

static inline packet_t numbered(const char *name, hsa_signal_t signal) {
    static uint32_t count;
    return (packet_t){.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | BARRIER_BIT,
                      .setup = 1,
                      .workgroup_size_x = 1, .workgroup_size_y = 1, .workgroup_size_z = 1,
                      .grid_size_x = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED),
                      .grid_size_y = 1, .grid_size_z = 1,
                      .kernel_object = kernel(name),
                      .completion_signal = signal};
}

/* Waits for room first, so that the write index never leads the read index by more than the ring. */
static inline uint64_t reserve(hsa_queue_t *queue, uint64_t count) {
    for (;; sched_yield()) {
        uint64_t first = hsa_queue_load_write_index_relaxed(queue);
        int has_room = first + count - hsa_queue_load_read_index_scacquire(queue) < queue->size;
        if (has_room && hsa_queue_cas_write_index_screlease(queue, first, first + count) == first)
            return first;
    }
}

static inline void launch(hsa_queue_t *queue, packet_t packet) {
    uint64_t index = reserve(queue, 1);
    put(queue, index, packet);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static inline void synchronize(hsa_queue_t *queue) {
    packet_t packet = barrier(HSA_PACKET_TYPE_BARRIER_AND | BARRIER_BIT, NO_SIGNAL, NO_SIGNAL);
    launch(queue, packet);
    wait_for(packet.completion_signal);
}

/* Launches kernels in chunks of 8, 16 and so on, with a doorbell for each. Returns the last slot. */
static inline volatile packet_t *launch_in_chunks(hsa_queue_t *queue, uint32_t nodes) {
    uint32_t largest = queue->size / 2 < 256 ? queue->size / 2 : 256;
    packet_t *slot = NULL;
    for (uint32_t chunk = 8; nodes > 0; chunk = 2 * chunk < largest ? 2 * chunk : largest) {
        uint32_t count = chunk < nodes ? chunk : nodes;
        uint64_t first = reserve(queue, count);
        for (uint32_t i = 0; i < count; i++) slot = put(queue, first + i, numbered("quick", NO_SIGNAL));
        hsa_signal_store_screlease(queue->doorbell_signal, first + count - 1);
        nodes -= count;
    }
    return slot;
}
