/* Another HSA tool, which prints what it saw as the program ends. It wraps three functions of the
 * table. With INTERCEPTS it also makes intercept queues, and puts a barrier before each kernel, as
 * profilers do. With PRIORITY it is loaded after the tracer, and so stands in front of it. */
#include "hsa_tables.h"

#ifdef PRIORITY
const uint32_t HSA_AMD_TOOL_PRIORITY = PRIORITY;
#endif

typedef void (*writer_t)(const void *packets, uint64_t count);
typedef void (*handler_t)(const void *packets, uint64_t count, uint64_t index, void *data, writer_t);

static struct table *amd;
static __typeof__(hsa_queue_create) *next_create;
static __typeof__(hsa_executable_freeze) *next_freeze;
static __typeof__(hsa_signal_store_screlease) *next_store;
static hsa_signal_t doorbell;
static _Atomic int queues, freezes, rings, kernels;

#ifdef INTERCEPTS
static void on_packets(const void *packets, uint64_t count, uint64_t index, void *data, writer_t write) {
    for (const packet_t *packet = packets; count--; packet++) {
        int is_kernel = (packet->header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
        packet_t rewritten[] = {{.header = HSA_PACKET_TYPE_BARRIER_AND}, *packet};
        kernels += is_kernel;
        write(rewritten + !is_kernel, 1 + is_kernel);
    }
}
#endif

static hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                           void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
                           uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
    queues++;
#ifdef INTERCEPTS
    __typeof__(hsa_queue_create) *intercept = amd->slots[INTERCEPT_CREATE];
    hsa_status_t (*listen)(hsa_queue_t *, handler_t, void *) = amd->slots[INTERCEPT_REGISTER];
    OK(intercept(agent, size, type, callback, data, scratch, lds, queue));
    OK(listen(*queue, on_packets, NULL));
#else
    OK(next_create(agent, size, type, callback, data, scratch, lds, queue));
#endif
    doorbell = (*queue)->doorbell_signal;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t freeze(hsa_executable_t frozen, const char *options) {
    freezes++;
    return next_freeze(frozen, options);
}

static void store(hsa_signal_t signal, hsa_signal_value_t value) {
    rings += signal.handle == doorbell.handle;
    next_store(signal, value);
}

static void report(void) { printf("%d %d %d %d\n", queues, freezes, rings, kernels); }

_Bool OnLoad(struct root *root) {
    void **core = root->core->slots;
    Dl_info owner;
    EXPECT(dladdr(core[QUEUE_CREATE], &owner));
    fprintf(stderr, "in front of %s\n", strstr(owner.dli_fname, "libhsa-runtime64") ? "ROCr" : "a tool");
    amd = root->amd;
    next_create = core[QUEUE_CREATE], core[QUEUE_CREATE] = create;
    next_freeze = core[EXECUTABLE_FREEZE], core[EXECUTABLE_FREEZE] = freeze;
    next_store = core[SIGNAL_STORE_SCRELEASE], core[SIGNAL_STORE_SCRELEASE] = store;
    atexit(report);
    return 1;
}
