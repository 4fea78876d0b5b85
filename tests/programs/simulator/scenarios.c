/* scenarios NAME CODE_OBJECT [OTHER_CODE_OBJECT]: one use of plain HSA. Each checks what a program
 * can see, and the test that runs it checks the journal. */
#include "raw_queue.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const char *code_object, *other_code_object;

static void early_fetch(void) {
    hsa_queue_t *queue = new_queue();
    packet_t covered = dispatch("quick", BARRIER_BIT), held_back = dispatch("quick", BARRIER_BIT);
    packet_t *slots[] = {put(queue, 0, covered), put(queue, 1, held_back)};
    hsa_queue_store_write_index_screlease(queue, 1);
    let_hardware_look();
    slots[0]->kernel_object = slots[1]->kernel_object = kernel("slow");
    hsa_queue_store_write_index_screlease(queue, 2);
    ring(queue);
    wait_for(held_back.completion_signal);
}

static void missing_doorbell(void) {
    hsa_queue_t *queue = new_queue();
    run(queue, dispatch("quick", BARRIER_BIT));
    packet_t packet = dispatch("quick", BARRIER_BIT);
    put(queue, 1, packet);
    hsa_queue_store_write_index_screlease(queue, 2);
    let_hardware_look();
    EXPECT(!is_done(packet) && hsa_queue_load_read_index_scacquire(queue) == 1);
    printf("%lu\n", boot_time());
    ring(queue);
    wait_for(packet.completion_signal);
}

static void print_whether_stamped(hsa_queue_t *queue) {
    packet_t packet = run(queue, dispatch("quick", BARRIER_BIT));
    printf("%d", ((amd_signal_t *)packet.completion_signal.handle)->end_ts != 0);
}

/* Changes the bit alone. The current ROCr's own function also has the queue mapped again. */
static void set_profiling_bit(hsa_queue_t *queue, int is_on) {
    AMD_HSA_BITS_SET(((amd_queue_t *)queue)->queue_properties, AMD_QUEUE_PROPERTIES_ENABLE_PROFILING,
                     is_on);
}

static void profiling_latch(void) {
    hsa_queue_t *late = new_queue(), *early = new_queue();
    print_whether_stamped(late);
    set_profiling_bit(late, 1);
    print_whether_stamped(late);
    OK(hsa_amd_queue_set_priority(late, HSA_AMD_QUEUE_PRIORITY_HIGH)); /* maps it again */
    print_whether_stamped(late);

    set_profiling_bit(early, 1);
    print_whether_stamped(early);
    set_profiling_bit(early, 0);
    print_whether_stamped(early);

    hsa_queue_t *flushed = new_queue();
    run(flushed, barrier(HSA_PACKET_TYPE_BARRIER_AND, (hsa_signal_t){0}, (hsa_signal_t){0}));
    set_profiling_bit(flushed, 1);
    print_whether_stamped(flushed);
}

static void overtaking(void) {
    packet_t packets[] = {dispatch("slow", BARRIER_BIT), dispatch("quick", ANY_ORDER),
                          dispatch("unlisted", BARRIER_BIT)};
    submit_all(new_queue(), packets, 3);
    wait_for(packets[2].completion_signal);
    EXPECT(is_done(packets[0]) && is_done(packets[1]));
}

static void endless(void) {
    hsa_queue_t *queue = new_queue();
    packet_t first = submit(queue, dispatch("endless", BARRIER_BIT));
    run(queue, dispatch("quick", ANY_ORDER));
    packet_t last = submit(queue, dispatch("quick", BARRIER_BIT));
    let_hardware_look();
    EXPECT(!is_done(first) && !is_done(last) && hsa_queue_load_read_index_scacquire(queue) == 2);
}

static void barriers(void) {
    hsa_queue_t *queue = new_queue();
    hsa_signal_t first = new_signal(), second = new_signal();
    packet_t either = submit(queue, barrier(HSA_PACKET_TYPE_BARRIER_OR, first, second));
    packet_t both = submit(queue, barrier(HSA_PACKET_TYPE_BARRIER_AND, first, second));
    packet_t behind = submit(queue, dispatch("quick", ANY_ORDER));
    let_hardware_look();
    EXPECT(!is_done(either));
    hsa_signal_store_screlease(second, 0);
    wait_for(either.completion_signal);
    let_hardware_look();
    EXPECT(!is_done(both) && !is_done(behind));
    printf("%lu\n", boot_time());
    hsa_signal_store_screlease(first, 0);
    wait_for(behind.completion_signal);
}

/* Prints each kernel's times as the runtime reports them. The ring wraps several times. */
static void times(void) {
    const char *names[] = {"slow", "quick", "unlisted"};
    hsa_queue_t *queue = new_queue();
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    for (int batch = 0; batch < 60; batch++) {
        packet_t packets[3];
        for (int i = 0; i < 3; i++) packets[i] = dispatch(names[i], BARRIER_BIT);
        uint64_t submitted = boot_time();
        submit_all(queue, packets, 3);
        for (int i = 0; i < 3; i++) {
            wait_for(packets[i].completion_signal);
            uint64_t seen = boot_time();
            hsa_amd_profiling_dispatch_time_t time;
            OK(hsa_amd_profiling_get_dispatch_time(gpu, packets[i].completion_signal, &time));
            EXPECT(submitted <= time.start && time.end <= seen);
            printf("%lu %s %lu %lu\n", queue->id, names[i], time.start, time.end);
        }
    }
}

/* Prints each kernel's launch, its start and end as the runtime reports them, and its raw end. */
static void false_times(void) {
    hsa_queue_t *queue = new_queue();
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    /* The current ROCr gives 0 for a timestamp from before it first read the GPU's clock. */
    const char *faults = getenv("ROCSCOPE_SIM_FAULTS");
    usleep(faults && strstr(faults, "offset") ? 510000 : 3000);
    for (int i = 0; i < 60; i++) {
        packet_t packet = dispatch("quick", BARRIER_BIT);
        uint64_t launched = boot_time();
        run(queue, packet);
        hsa_amd_profiling_dispatch_time_t time;
        OK(hsa_amd_profiling_get_dispatch_time(gpu, packet.completion_signal, &time));
        uint64_t ticks = ((amd_signal_t *)packet.completion_signal.handle)->end_ts;
        printf("%lu %lu %lu %lu\n", launched, time.start, time.end, ticks);
    }
}

/* Packet 4 is edited after it was fetched, and no doorbell covers it. */
static void remapped(void) {
    hsa_queue_t *queue = new_queue();
    hsa_signal_t gate = new_signal();
    submit(queue, barrier(HSA_PACKET_TYPE_BARRIER_AND, gate, gate));
    for (int i = 1; i < 4; i++) submit(queue, dispatch("quick", BARRIER_BIT));
    let_hardware_look();
    packet_t unrung = dispatch("quick", BARRIER_BIT), uncovered = dispatch("quick", BARRIER_BIT);
    packet_t *slot = put(queue, 4, unrung);
    put(queue, 5, uncovered);
    hsa_queue_store_write_index_screlease(queue, 5);
    let_hardware_look();
    slot->kernel_object = kernel("slow");
    hsa_signal_store_screlease(gate, 0);
    wait_for(unrung.completion_signal);
    let_hardware_look();
    EXPECT(!is_done(uncovered));
}

/* 16 KiB for each work-item that the GPU can hold is more than ROCr lets a queue keep. */
static void scratch(void) {
    enum { COUNT = 7 };
    const uint32_t private_bytes[COUNT] = {0, 256, 128, 512, 16384, 16384, 0};
    packet_t packets[COUNT];
    for (int i = 0; i < COUNT; i++) {
        packets[i] = dispatch("quick", ANY_ORDER);
        packets[i].private_segment_size = private_bytes[i];
    }
    hsa_queue_t *queue = new_queue();
    submit_all(queue, packets, COUNT);
    for (int i = 0; i < COUNT; i++) wait_for(packets[i].completion_signal);
    OK(hsa_queue_destroy(queue));
}

static void note_error(hsa_status_t status, hsa_queue_t *queue, void *failed) {
    EXPECT(status == HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    hsa_signal_store_screlease(*(hsa_signal_t *)failed, 0);
}

static void too_much_scratch(void) {
    hsa_signal_t failed = new_signal();
    hsa_queue_t *queue;
    OK(hsa_queue_create(gpu, QUEUE_SLOTS, HSA_QUEUE_TYPE_MULTI, note_error, &failed, UINT32_MAX,
                        UINT32_MAX, &queue));
    packet_t packet = dispatch("quick", BARRIER_BIT);
    packet.private_segment_size = 1 << 20;
    submit(queue, packet);
    wait_for(failed);
    let_hardware_look();
    EXPECT(!is_done(packet));
}

static void killed(void) {
    hsa_queue_t *queue = new_queue();
    for (int i = 0; i < 100; i++) run(queue, dispatch("quick", BARRIER_BIT));
    raise(SIGKILL);
}

/* Loads the two code objects in turn, until one lands where the other just was. */
static void reload(void) {
    hsa_queue_t *queue = new_queue();
    for (uint64_t turn = 0, previous = 0;; turn++) {
        packet_t packet = run(queue, dispatch(turn % 2 ? "QUICK" : "quick", BARRIER_BIT));
        if (packet.kernel_object == previous) return;
        EXPECT(turn < 100);
        previous = packet.kernel_object;
        OK(hsa_executable_destroy(executable));
        load(turn % 2 ? code_object : other_code_object);
    }
}

/* Reserves three rings' worth of slots, and fills each as it comes free. */
static void overfill(void) {
    hsa_queue_t *queue = new_queue();
    hsa_signal_t gate = new_signal();
    submit(queue, barrier(HSA_PACKET_TYPE_BARRIER_AND, gate, gate));
    hsa_queue_add_write_index_screlease(queue, 3 * QUEUE_SLOTS);
    packet_t packet;
    for (int index = 1; index <= 3 * QUEUE_SLOTS; index++) {
        packet = dispatch("quick", BARRIER_BIT);
        packet.grid_size_x = index;
        put(queue, index, packet);
        ring(queue);
        if (index == QUEUE_SLOTS) let_hardware_look(), hsa_signal_store_screlease(gate, 0);
    }
    wait_for(packet.completion_signal);
}

static void restart(void) {
    hsa_queue_t *queue = new_queue();
    run(queue, dispatch("quick", BARRIER_BIT));
    OK(hsa_queue_destroy(queue));
    OK(hsa_shut_down());
    start(code_object);
    run(new_queue(), dispatch("slow", BARRIER_BIT));
}

static void unknown_packet(void) {
    enum { UNKNOWN_VENDOR_FORMAT = 0x7f };
    run(new_queue(), (packet_t){.header = HSA_PACKET_TYPE_VENDOR_SPECIFIC,
                                .setup = UNKNOWN_VENDOR_FORMAT,
                                .completion_signal = new_signal()});
}

static void extended_dispatch(void) { run(new_queue(), extended(dispatch("quick", BARRIER_BIT))); }

/* Prints the read index after each of ten kernels has ended. */
static void read_indices(void) {
    hsa_queue_t *queue = new_queue();
    for (int i = 0; i < 10; i++) {
        run(queue, dispatch("quick", BARRIER_BIT));
        printf("%lu ", hsa_queue_load_read_index_scacquire(queue));
    }
}

/* Of two packets that the write index covers, the doorbell is rung for the first. */
static void short_doorbell(void) {
    hsa_queue_t *queue = new_queue();
    packet_t packets[] = {dispatch("quick", BARRIER_BIT), dispatch("quick", BARRIER_BIT)};
    for (int i = 0; i < 2; i++) put(queue, i, packets[i]);
    hsa_queue_store_write_index_screlease(queue, 2);
    hsa_signal_store_screlease(queue->doorbell_signal, 0);
    wait_for(packets[0].completion_signal);
    let_hardware_look();
    EXPECT(!is_done(packets[1]));
    ring(queue);
    wait_for(packets[1].completion_signal);
}

static void fault(void) {
    EXPECT(!setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    packet_t packet = dispatch("quick", BARRIER_BIT);
    packet.kernel_object = 0x1000;
    run(new_queue(), packet);
}

static hsa_status_t take_first_pool(hsa_amd_memory_pool_t pool, void *out) {
    *(hsa_amd_memory_pool_t *)out = pool;
    return HSA_STATUS_INFO_BREAK;
}

static char *allocate(hsa_agent_t owner, size_t bytes) {
    hsa_amd_memory_pool_t pool;
    void *memory;
    hsa_amd_agent_iterate_memory_pools(owner, take_first_pool, &pool);
    OK(hsa_amd_memory_pool_allocate(pool, bytes, 0, &memory));
    OK(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
    return memory;
}

static void copies(void) {
    enum { BYTES = 1 << 20 };
    char *in = allocate(cpu, BYTES), *out = allocate(cpu, BYTES), *device = allocate(gpu, BYTES);
    for (int i = 0; i < BYTES; i++) in[i] = i * 7 + i / 251;
    hsa_signal_t gate = new_signal(), uploaded = new_signal(), downloaded = new_signal();
    OK(hsa_amd_memory_async_copy(device, gpu, in, cpu, BYTES, 1, &gate, uploaded));
    OK(hsa_amd_memory_async_copy(out, cpu, device + 1, gpu, BYTES - 1, 1, &uploaded, downloaded));
    let_hardware_look();
    EXPECT(hsa_signal_load_scacquire(uploaded) == 1);
    hsa_signal_store_screlease(gate, 0);
    wait_for(downloaded);
    EXPECT(!memcmp(in + 1, out, BYTES - 1));

    OK(hsa_amd_memory_fill(device + 4, 0x2a2a2a2a, 1000));
    memset(in + 4, 0x2a, 4000);
    OK(hsa_memory_copy(out, device, BYTES));
    EXPECT(!memcmp(in, out, BYTES));
}

static hsa_status_t take_first_gpu(hsa_agent_t agent, void *out) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    *(hsa_agent_t *)out = agent;
    return type == HSA_DEVICE_TYPE_GPU ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static void print_copy(size_t bytes, hsa_signal_t done) {
    hsa_amd_profiling_async_copy_time_t time;
    wait_for(done);
    OK(hsa_amd_profiling_get_async_copy_time(done, &time));
    printf("%zu %lu %lu\n", bytes, time.start, time.end);
}

/* Prints the bytes and times of an upload, a download, a peer copy and a box of several packets. */
static void timed_copies(void) {
    enum { BYTES = 9 << 20, WIDTH = 1 << 20, ROWS = 3 };
    hsa_agent_t peer;
    hsa_iterate_agents(take_first_gpu, &peer);
    OK(hsa_amd_profiling_async_copy_enable(1));
    char *host = allocate(cpu, BYTES), *device = allocate(gpu, BYTES), *far = allocate(peer, BYTES);
    hsa_signal_t done;
    OK(hsa_amd_memory_async_copy(device, gpu, host, cpu, BYTES, 0, NULL, done = new_signal()));
    print_copy(BYTES, done);
    OK(hsa_amd_memory_async_copy(host, cpu, device, gpu, 1, 0, NULL, done = new_signal()));
    print_copy(1, done);
    OK(hsa_amd_memory_async_copy(far, peer, device, gpu, BYTES, 0, NULL, done = new_signal()));
    print_copy(BYTES, done);
    hsa_pitched_ptr_t to = {device, WIDTH}, from = {host, 2 * WIDTH};
    hsa_dim3_t origin = {0}, box = {WIDTH, ROWS, 1};
    OK(hsa_amd_memory_async_copy_rect(&to, &origin, &from, &origin, &box, gpu, hsaHostToDevice, 0,
                                      NULL, done = new_signal()));
    print_copy(WIDTH * ROWS, done);
}

/* Maps one buffer twice, side by side: the CPU writes to one, and a copy reads across both. */
static void virtual_memory(void) {
    enum { BYTES = 2 << 20 };
    hsa_amd_memory_pool_t pool;
    hsa_amd_vmem_alloc_handle_t buffer;
    hsa_amd_agent_iterate_memory_pools(gpu, take_first_pool, &pool);
    /* Together these exceed the GPU's memory, unless a release gives it back. */
    for (int i = 0; i < 3; i++) {
        OK(hsa_amd_vmem_handle_create(pool, 8ull << 30, MEMORY_TYPE_PINNED, 0, &buffer));
        OK(hsa_amd_vmem_handle_release(buffer));
    }
    char *range, *host = allocate(cpu, 2 * BYTES);
    hsa_amd_memory_access_desc_t access[] = {{HSA_ACCESS_PERMISSION_RW, gpu},
                                             {HSA_ACCESS_PERMISSION_RW, cpu}};
    OK(hsa_amd_vmem_handle_create(pool, BYTES, MEMORY_TYPE_PINNED, 0, &buffer));
    OK(hsa_amd_vmem_address_reserve((void **)&range, 2 * BYTES, 0, 0));
    for (int i = 0; i < 2; i++) {
        OK(hsa_amd_vmem_map(range + i * BYTES, BYTES, 0, buffer, 0));
        OK(hsa_amd_vmem_set_access(range + i * BYTES, BYTES, access, 2 - i));
    }
    range[7] = 42;
    hsa_signal_t done = new_signal();
    OK(hsa_amd_memory_async_copy(host, cpu, range, gpu, 2 * BYTES, 0, NULL, done));
    wait_for(done);
    EXPECT(host[7] == 42 && host[BYTES + 7] == 42);
    for (int i = 0; i < 2; i++) OK(hsa_amd_vmem_unmap(range + i * BYTES, BYTES));
    OK(hsa_amd_vmem_handle_release(buffer));
    OK(hsa_amd_vmem_address_free(range, 2 * BYTES));
}

/* Prints each signal's value, and whether it got times, for packets whose handles hold hints. */
static void hints(void) {
    enum { WIDE = 1, STORE_ZERO = 8, TIMES_ON = 16, TIMES_OFF = 32, TIMES_BY_XCC = 48, KEEP = 64 };
    const int cases[][2] = {{0, 0}, {0, TIMES_ON}, {0, TIMES_BY_XCC}, {1, 0}, {1, TIMES_OFF},
                            {1, STORE_ZERO}, {1, WIDE | KEEP}};
    for (int i = 0; i < sizeof cases / sizeof *cases; i++) {
        hsa_queue_t *queue = new_queue();
        OK(hsa_amd_profiling_set_profiler_enabled(queue, cases[i][0]));
        amd_signal_t *signal = (amd_signal_t *)allocate(cpu, 4096);
        *signal = (amd_signal_t){.kind = AMD_SIGNAL_KIND_USER, .value = 5};
        packet_t packet = dispatch("quick", BARRIER_BIT);
        packet.completion_signal.handle = (uint64_t)signal | cases[i][1];
        submit(queue, packet);
        run(queue, dispatch("quick", BARRIER_BIT));
        printf("%ld %d\n", signal->value, signal->end_ts != 0);
    }
}

/* Runs 100 kernels of 512 workgroups, and then one of twice as many. */
static void grids(void) {
    hsa_queue_t *queue = new_queue();
    for (int i = 0; i < 100; i++) submit(queue, dispatch("quick", BARRIER_BIT));
    packet_t wide = dispatch("slow", BARRIER_BIT);
    wide.grid_size_x *= 2;
    run(queue, wide);
}

/* Asks for scratch while the read index is between two multiples of 8. */
static void late_scratch(void) {
    hsa_queue_t *queue = new_queue();
    for (int i = 0; i < 3; i++) run(queue, dispatch("quick", BARRIER_BIT));
    packet_t packet = dispatch("slow", BARRIER_BIT);
    packet.private_segment_size = 256;
    run(queue, packet);
}

/* Uses each engine of the GPU: a kernel, scratch, copies, a fill, and a box that starts off its edge. */
static void tour(void) {
    enum { PITCH = 256, WIDTH = 64, ROWS = 3, BYTES = 4096 };
    late_scratch();
    copies();
    char *in = allocate(cpu, BYTES), *out = allocate(cpu, BYTES), *device = allocate(gpu, BYTES);
    for (int i = 0; i < BYTES; i++) in[i] = i * 7 + i / 251;
    hsa_pitched_ptr_t to = {device, WIDTH}, from = {in, PITCH};
    hsa_dim3_t origin = {0}, corner = {8, 1, 0}, box = {WIDTH, ROWS, 1};
    hsa_signal_t done = new_signal();
    OK(hsa_amd_memory_async_copy_rect(&to, &origin, &from, &corner, &box, gpu, hsaHostToDevice, 0,
                                      NULL, done));
    wait_for(done);
    OK(hsa_memory_copy(out, device, BYTES));
    for (int y = 0; y < ROWS; y++) EXPECT(!memcmp(out + y * WIDTH, in + (y + 1) * PITCH + 8, WIDTH));
    uint8_t properties[8];
    enum { MEMORY_PROPERTIES = 0xa114, IS_APU = 1 << 1 };
    if (!hsa_agent_get_info(gpu, (hsa_agent_info_t)MEMORY_PROPERTIES, properties))
        printf("%s", properties[0] & IS_APU ? "integrated" : "discrete");
}

static hsa_status_t run_kernel_on(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type != HSA_DEVICE_TYPE_GPU) return HSA_STATUS_SUCCESS;
    gpu = agent;
    load(code_object);
    run(new_queue(), dispatch("quick", BARRIER_BIT));
    return HSA_STATUS_SUCCESS;
}

static void every_gpu(void) { OK(hsa_iterate_agents(run_kernel_on, NULL)); }

/* Makes a queue on a copy engine, which only the current ROCr can. */
static void copy_engine_queue(void) {
    struct {
        uint16_t version, flags;
        uint8_t engine;
        uint32_t ring_bytes, priority;
        void *callback, *data;
        hsa_queue_t *queue;
        uint64_t unused[7];
    } descriptor = {.version = 1, .engine = 1, .ring_bytes = 1 << 16, .priority = 1};
    hsa_status_t (*create)(hsa_agent_t, void *, uint32_t) = dlsym(RTLD_DEFAULT, "hsa_amd_queue_create");
    OK(create(gpu, &descriptor, 1));
    OK(hsa_queue_destroy(descriptor.queue));
}

/* One operation of `hsa_amd_memory_async_batch_copy`, which only the current ROCr has. */
typedef struct {
    uint16_t version, type, entries;
    hsa_signal_t done;
    void *from;
    hsa_agent_t from_agent;
    uint64_t to_agent_or_agents;
    void *to;
    size_t bytes, other_bytes, unused[8];
} batch_copy_t;

enum { BATCH_BYTES = 1 << 16 };

/* Runs the operation behind a signal that opens late. */
static void run_batch(batch_copy_t copy) {
    hsa_status_t (*submit_batch)(batch_copy_t *, uint32_t, uint32_t, hsa_signal_t *) =
        dlsym(RTLD_DEFAULT, "hsa_amd_memory_async_batch_copy");
    hsa_signal_t gate = new_signal();
    copy.version = 1, copy.done = new_signal(), copy.from_agent = gpu, copy.bytes = BATCH_BYTES;
    OK(submit_batch(&copy, 1, 1, &gate));
    let_hardware_look();
    EXPECT(hsa_signal_load_scacquire(copy.done) > 0);
    hsa_signal_store_screlease(gate, 0);
    wait_for(copy.done);
}

/* The host can read and write the simulator's device memory. */
static char *filled(hsa_agent_t owner, char byte) {
    return memset(allocate(owner, BATCH_BYTES), byte, BATCH_BYTES);
}

static int is_all(const char *memory, char byte) {
    return memory[0] == byte && !memcmp(memory, memory + 1, BATCH_BYTES - 1);
}

static void broadcast_copy(void) {
    char *to[] = {filled(cpu, 0), filled(cpu, 0), filled(cpu, 0)};
    hsa_agent_t agents[] = {cpu, cpu, cpu};
    run_batch((batch_copy_t){.type = 1, .entries = 3, .from = filled(gpu, 7), .to = to,
                             .to_agent_or_agents = (uint64_t)agents});
    for (int i = 0; i < 3; i++) EXPECT(is_all(to[i], 7));
}

static void swap_copy(void) {
    char *first = filled(gpu, 1), *second = filled(cpu, 2);
    run_batch((batch_copy_t){.type = 2, .from = first, .to = second,
                             .to_agent_or_agents = cpu.handle, .other_bytes = BATCH_BYTES});
    EXPECT(is_all(first, 2) && is_all(second, 1));
}

static void indirect_copy(void) {
    char **pointers = (char **)filled(cpu, 0);
    pointers[0] = filled(gpu, 7), pointers[1] = filled(cpu, 0);
    run_batch((batch_copy_t){.type = 5, .from = &pointers[0], .to = &pointers[1],
                             .to_agent_or_agents = cpu.handle});
    EXPECT(is_all(pointers[1], 7));
}

enum { SHARED_BYTES = 4 << 20 };

static void expect_word(const char *device, uint32_t expected) {
    uint32_t *word = (uint32_t *)allocate(cpu, 4096);
    OK(hsa_memory_copy(word, device, sizeof *word));
    EXPECT(*word == expected);
}

static char *attach(const hsa_amd_ipc_memory_t *handle) {
    void *view;
    OK(hsa_amd_ipc_memory_attach(handle, SHARED_BYTES, 1, &gpu, &view));
    return view;
}

/* Shares memory that holds 1. Another process finds that there, and leaves 2 at its end. */
static void ipc(void) {
    char *device = allocate(gpu, SHARED_BYTES), *last = device + SHARED_BYTES - 4, command[4096];
    hsa_amd_ipc_memory_t handle;
    OK(hsa_amd_memory_fill(device, 1, 1));
    OK(hsa_amd_ipc_memory_create(device, SHARED_BYTES, &handle));
    snprintf(command, sizeof command, "exec /proc/%d/exe ipc_peer '%s'", getpid(), code_object);
    FILE *peer = popen(command, "w");
    EXPECT(fwrite(&handle, sizeof handle, 1, peer) == 1 && pclose(peer) == 0);
    expect_word(last, 2);

    char *view = attach(&handle);
    EXPECT(view != device);
    OK(hsa_amd_memory_fill(last, 3, 1));
    expect_word(view + SHARED_BYTES - 4, 3);
    OK(hsa_amd_memory_pool_free(device));
    expect_word(view, 1);
    OK(hsa_amd_ipc_memory_detach(view));
}

static void ipc_peer(void) {
    hsa_amd_ipc_memory_t handle;
    EXPECT(fread(&handle, sizeof handle, 1, stdin) == 1);
    char *view = attach(&handle);
    expect_word(view, 1);
    OK(hsa_amd_memory_fill(view + SHARED_BYTES - 4, 2, 1));
    OK(hsa_amd_ipc_memory_detach(view));
}

static int count_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static void stale_ipc_handle(void) {
    char *device = allocate(gpu, SHARED_BYTES);
    int descriptors = count_descriptors();
    hsa_amd_ipc_memory_t handle;
    void *view;
    OK(hsa_amd_ipc_memory_create(device, SHARED_BYTES, &handle));
    OK(hsa_amd_ipc_memory_detach(attach(&handle)));
    OK(hsa_amd_memory_pool_free(device));
    /* The runtime may keep a freed block, until a request fails for lack of memory. */
    hsa_amd_memory_pool_t pool;
    hsa_amd_agent_iterate_memory_pools(gpu, take_first_pool, &pool);
    allocate(gpu, 9ull << 30);
    EXPECT(hsa_amd_memory_pool_allocate(pool, 9ull << 30, 0, &view));
    EXPECT(count_descriptors() == descriptors);
    EXPECT(hsa_amd_ipc_memory_attach(&handle, SHARED_BYTES, 1, &gpu, &view) != HSA_STATUS_SUCCESS);
}

static void say_exit(void) { printf("exit handlers ran"); }

static void *outlive_main(void *unused) {
    usleep(250000);
    run(new_queue(), dispatch("quick", BARRIER_BIT));
    OK(hsa_shut_down());
    return NULL;
}

/* The process ends with its last thread, which uses the GPU long after `main` has gone. */
static void main_thread_exits(void) {
    pthread_t thread;
    atexit(say_exit);
    EXPECT(!pthread_create(&thread, NULL, outlive_main, NULL));
    pthread_exit(NULL);
}

static void forked(void) {
    hsa_queue_t *queue = new_queue();
    packet_t in_flight = submit(queue, dispatch("slow", BARRIER_BIT));
    for (int i = 0; i < 10; i++) {
        int status;
        if (fork() == 0) {
            /* The first child asks for a driver of its own. */
            DIR *folder = opendir("/");
            EXPECT(folder && readdir(folder) && !closedir(folder));
            EXPECT(i > 0 || open("/dev/kfd", O_RDWR) >= 0);
            exit(0);
        }
        EXPECT(wait(&status) > 0 && status == 0);
    }
    wait_for(in_flight.completion_signal);
    run(queue, dispatch("quick", BARRIER_BIT));
}

/* Stays alive, with a kernel running, for the test to look at its threads. */
static void linger(void) {
    submit(new_queue(), dispatch("endless", BARRIER_BIT));
    puts("running");
    fflush(stdout);
    getchar();
}

static void keeps_errno(void) {
    errno = EDOM;
    int kfd = open("/dev/kfd", O_RDWR);
    FILE *file = fopen("/sys/class/kfd/kfd/topology/generation_id", "r");
    EXPECT(kfd >= 0 && file && errno == EDOM);
    EXPECT(open("/sys/class/kfd/kfd/topology/nodes/9/name", O_RDONLY) < 0 && errno == ENOENT);
    EXPECT(open("/dev/null/x", O_RDONLY) < 0 && errno == ENOTDIR);
}

static void refused_request(void) {
    uint64_t argument = 0;
    EXPECT(ioctl(open("/dev/kfd", O_RDWR), _IOWR('K', 0x7e, uint64_t), &argument) < 0);
    EXPECT(errno == EINVAL);
}

static void count_gpus(void) {
    uint32_t (*simulated_gpus)(void) = dlsym(RTLD_DEFAULT, "rocscope_simulated_gpus");
    EXPECT(simulated_gpus);
    printf("%u", simulated_gpus());
}

int main(int argc, char **argv) {
    EXPECT(argc >= 3);
    code_object = argv[2];
    other_code_object = argv[3];
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(keeps_errno);
    SCENARIO(refused_request);
    SCENARIO(count_gpus);
    start(code_object);
    SCENARIO(early_fetch);
    SCENARIO(missing_doorbell);
    SCENARIO(profiling_latch);
    SCENARIO(overtaking);
    SCENARIO(endless);
    SCENARIO(barriers);
    SCENARIO(times);
    SCENARIO(false_times);
    SCENARIO(remapped);
    SCENARIO(scratch);
    SCENARIO(too_much_scratch);
    SCENARIO(killed);
    SCENARIO(reload);
    SCENARIO(overfill);
    SCENARIO(restart);
    SCENARIO(unknown_packet);
    SCENARIO(extended_dispatch);
    SCENARIO(read_indices);
    SCENARIO(short_doorbell);
    SCENARIO(fault);
    SCENARIO(copies);
    SCENARIO(timed_copies);
    SCENARIO(virtual_memory);
    SCENARIO(hints);
    SCENARIO(grids);
    SCENARIO(late_scratch);
    SCENARIO(tour);
    SCENARIO(every_gpu);
    SCENARIO(copy_engine_queue);
    SCENARIO(broadcast_copy);
    SCENARIO(swap_copy);
    SCENARIO(indirect_copy);
    SCENARIO(ipc);
    SCENARIO(ipc_peer);
    SCENARIO(stale_ipc_handle);
    SCENARIO(main_thread_exits);
    SCENARIO(forked);
    SCENARIO(linger);
    EXPECT(!"a known scenario");
}
