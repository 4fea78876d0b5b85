/* Drives AQL queues by hand, a step at a time, so that a scenario can leave steps out. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == HSA_STATUS_SUCCESS)

enum { QUEUE_SLOTS = 64, ANY_ORDER = 0, BARRIER_BIT = 1 << HSA_PACKET_HEADER_BARRIER };

#if HSA_AMD_INTERFACE_VERSION_MINOR < 6
/* As it shuts down, ROCr 6.1 locks a mutex that it has deleted, and then at times hangs or corrupts
 * the heap, traced or not. This `operator delete` keeps that memory from being used again. */
void _ZdlPv(void *object) {}
#endif

typedef hsa_kernel_dispatch_packet_t packet_t;

static hsa_agent_t cpu, gpu;
static hsa_executable_t executable;

static inline hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
    return HSA_STATUS_SUCCESS;
}

static inline void load(const char *code_object) {
    hsa_code_object_reader_t reader;
    OK(hsa_code_object_reader_create_from_file(open(code_object, O_RDONLY), &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                 &executable));
    OK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    OK(hsa_executable_freeze(executable, NULL));
}

static inline void start(const char *code_object) {
    OK(hsa_init());
    OK(hsa_iterate_agents(note_agent, NULL));
    load(code_object);
}

static inline uint64_t kernel(const char *name) {
    char descriptor[64];
    hsa_executable_symbol_t symbol;
    uint64_t address;
    snprintf(descriptor, sizeof descriptor, "%s.kd", name);
    OK(hsa_executable_get_symbol_by_name(executable, descriptor, &gpu, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &address));
    return address;
}

static inline hsa_queue_t *new_queue(void) {
    hsa_queue_t *queue;
    OK(hsa_queue_create(gpu, QUEUE_SLOTS, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX,
                        &queue));
    return queue;
}

static inline hsa_signal_t new_signal(void) {
    hsa_signal_t signal;
    OK(hsa_signal_create(1, 0, NULL, &signal));
    return signal;
}

static inline packet_t dispatch(const char *name, int order) {
    return (packet_t){.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | order,
                      .setup = 3,
                      .workgroup_size_x = 8, .workgroup_size_y = 4, .workgroup_size_z = 2,
                      .grid_size_x = 64, .grid_size_y = 32, .grid_size_z = 16,
                      .kernel_object = kernel(name),
                      .completion_signal = new_signal()};
}

static inline packet_t barrier(hsa_packet_type_t type, hsa_signal_t first, hsa_signal_t second) {
    hsa_barrier_and_packet_t barrier = {
        .header = type, .dep_signal = {first, {0}, second}, .completion_signal = new_signal()};
    packet_t packet;
    memcpy(&packet, &barrier, sizeof packet);
    return packet;
}

/* The same dispatch in AMD's extended packet, with a grid of 3x4x5 clusters of 2x3x7 workgroups. */
static inline packet_t extended(packet_t packet) {
    enum { EXTENDED_FORMAT = 3 };
    packet.header = packet.header & ~0xff | HSA_PACKET_TYPE_VENDOR_SPECIFIC;
    packet.setup = EXTENDED_FORMAT | 3 << 8;
    packet.grid_size_x = 3, packet.grid_size_y = 4 | 5 << 16, packet.grid_size_z = 2 | 3 << 8 | 7 << 16;
    return packet;
}

/* Writes a slot, header last, and leaves the write index alone. */
static inline packet_t *put(hsa_queue_t *queue, uint64_t index, packet_t packet) {
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(100);
    packet_t *slot = (packet_t *)queue->base_address + index % queue->size;
    memcpy((char *)slot + 2, (char *)&packet + 2, sizeof packet - 2);
    __atomic_store_n(&slot->header, packet.header, __ATOMIC_RELEASE);
    return slot;
}

static inline void ring(hsa_queue_t *queue) {
    hsa_signal_store_screlease(queue->doorbell_signal, hsa_queue_load_write_index_relaxed(queue) - 1);
}

/* The hardware sees all of these packets at once, or none. */
static inline void submit_all(hsa_queue_t *queue, const packet_t *packets, int count) {
    uint64_t first = hsa_queue_load_write_index_relaxed(queue);
    for (int i = 0; i < count; i++) put(queue, first + i, packets[i]);
    hsa_queue_store_write_index_screlease(queue, first + count);
    ring(queue);
}

static inline packet_t submit(hsa_queue_t *queue, packet_t packet) {
    submit_all(queue, &packet, 1);
    return packet;
}

static inline int is_done(packet_t packet) {
    return hsa_signal_load_scacquire(packet.completion_signal) == 0;
}

static inline void wait_for(hsa_signal_t signal) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED)) {}
}

static inline packet_t run(hsa_queue_t *queue, packet_t packet) {
    wait_for(submit(queue, packet).completion_signal);
    return packet;
}

/* Returns once the hardware has looked at every queue several times, however busy the machine. */
static inline void let_hardware_look(void) {
    hsa_queue_t *side = new_queue();
    for (int i = 0; i < 10; i++)
        run(side, barrier(HSA_PACKET_TYPE_BARRIER_AND, (hsa_signal_t){0}, (hsa_signal_t){0}));
    OK(hsa_queue_destroy(side));
}

static inline uint64_t boot_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}
