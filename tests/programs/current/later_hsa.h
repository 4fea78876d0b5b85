/* What ROCr has gained since 7.2, as far as the tests call it. No package has the later headers. The
 * names are our own, so that they cannot clash with those of a later header. */
#include <hsa/hsa.h>

enum { ENGINE_COMPUTE = 0, ENGINE_COPY = 1 };
enum { RING_IN_DEVICE_MEMORY = 1 };
enum { PRIORITY_NORMAL = 1, PRIORITY_HIGH = 2 };

typedef void (*queue_callback_t)(hsa_status_t status, hsa_queue_t *queue, void *data);

typedef struct {
    uint16_t version, flags;
    uint8_t engine, unused[3];
    uint32_t ring_bytes, priority;
    queue_callback_t callback;
    void *callback_data;
    hsa_queue_t *queue;
    const uint32_t *cu_mask;
    uint32_t type, private_bytes, cu_mask_bits;
    uint8_t reserved[36];
} queue_descriptor_t;
_Static_assert(sizeof(queue_descriptor_t) == 96, "ROCr steps through an array of these");

enum { COPY_LINEAR = 0, COPY_BROADCAST = 1, COPY_SWAP = 2 };

typedef struct {
    uint16_t version, type, entries, traffic_class;
    hsa_signal_t signal;
    union { void *source, **sources; };
    hsa_agent_t source_agent;
    union { hsa_agent_t destination_agent, *destination_agents; };
    union { void *destination, **destinations; };
    union { size_t size, *sizes; };
    size_t swapped_size;
    uint64_t reserved[8];
} copy_operation_t;
_Static_assert(sizeof(copy_operation_t) == 128, "ROCr steps through an array of these");

/* The low bits of a signal's handle in a packet. */
enum { HINT_NO_INTERRUPT = 2, HINT_STORE_ZERO = 8, HINT_NO_TIMESTAMPS = 0x20 };

typedef hsa_status_t queue_create_t(hsa_agent_t agent, queue_descriptor_t *descriptors, uint32_t count);
typedef hsa_status_t counted_acquire_t(hsa_agent_t agent, hsa_queue_type_t type, uint32_t priority,
                                       queue_callback_t callback, void *data, uint64_t flags,
                                       hsa_queue_t **queue);
typedef hsa_status_t counted_release_t(hsa_queue_t *queue);
typedef hsa_status_t batch_copy_t(const copy_operation_t *operations, uint32_t count,
                                  uint32_t dependency_count, const hsa_signal_t *dependencies);
