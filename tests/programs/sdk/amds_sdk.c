/* Stands in for AMD's own SDK, which no registry has. It is given HSA's table as ROCr starts, but like AMD's
 * it changes that only when a profiler starts it. It then stands in front of the tracer: it keeps a write
 * index of its own for each queue, and moves the real one in raw memory as the doorbell is rung. */
#include "../ways_in/hsa_tables.h"

enum { LOAD_WRITE_INDEX = 13, ADD_WRITE_INDEX = 21, SIGNAL_STORE_RELAXED = 41, MAX_QUEUES = 16 };
/* Where a queue has its real write index. */
enum { WRITE_INDEX_OFFSET = 56 };

static void **core;
static __typeof__(hsa_signal_store_screlease) *next_store;
static struct held {
    const hsa_queue_t *queue;
    uint64_t write_index;
} held[MAX_QUEUES];
static int rings;

static _Atomic uint64_t *real_index(const hsa_queue_t *queue) { return (void *)((char *)queue + WRITE_INDEX_OFFSET); }

static uint64_t *own_index(const hsa_queue_t *queue) {
    struct held *place = held;
    while (place->queue && place->queue != queue) EXPECT(++place < held + MAX_QUEUES);
    if (!place->queue) *place = (struct held){queue, *real_index(queue)};
    return &place->write_index;
}

static uint64_t load_index(const hsa_queue_t *queue) { return *own_index(queue); }

static uint64_t add(const hsa_queue_t *queue, uint64_t count) { return (*own_index(queue) += count) - count; }

static void store(hsa_signal_t signal, hsa_signal_value_t value) {
    for (struct held *place = held; place->queue; place++) {
        if (place->queue->doorbell_signal.handle != signal.handle) continue;
        *real_index(place->queue) = place->write_index;
        rings++;
    }
    next_store(signal, value);
}

_Bool OnLoad(struct root *root) {
    core = root->core->slots;
    return 1;
}

int rocprofiler_set_api_table(void) { return 0; }

int rocprofiler_get_version(uint32_t *major) { return *major = 99, 0; }

void profiler_start(void) {
    next_store = core[SIGNAL_STORE_SCRELEASE];
    for (int order = 0; order < 2; order++) core[LOAD_WRITE_INDEX + order] = load_index, core[SIGNAL_STORE_RELAXED + order] = store;
    for (int order = 0; order < 4; order++) core[ADD_WRITE_INDEX + order] = add;
}

void profiler_stop(void) { dprintf(1, "rings %d\n", rings); }
