/* hsa_scenarios NAME CODE_OBJECT [OTHER_CODE_OBJECT]: one use of plain HSA. Each checks what a
 * program can see, and the test that runs it checks the trace. Kernels are told apart by the width
 * of their grid, which counts them from 1. */
#include "../simulator/raw_queue.h"

#include <dlfcn.h>
#include <errno.h>
#include <hsa/amd_hsa_queue.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>

static char **arguments;
static const hsa_signal_t NO_SIGNAL;

static packet_t numbered(const char *name, int order, hsa_signal_t signal) {
    static uint32_t count;
    return (packet_t){.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | order,
                      .setup = 1,
                      .workgroup_size_x = 1, .workgroup_size_y = 1, .workgroup_size_z = 1,
                      .grid_size_x = ++count, .grid_size_y = 1, .grid_size_z = 1,
                      .kernel_object = kernel(name),
                      .completion_signal = signal};
}

static packet_t plain(void) { return numbered("quick", BARRIER_BIT, NO_SIGNAL); }
static packet_t signalled(void) { return numbered("quick", BARRIER_BIT, new_signal()); }

static void drain(hsa_queue_t *queue) {
    run(queue, barrier(HSA_PACKET_TYPE_BARRIER_AND | BARRIER_BIT, NO_SIGNAL, NO_SIGNAL));
}

/* Unlike a wait, this gives the tracer no cue to read the signal. */
static void spin_on(packet_t packet) {
    while (!is_done(packet)) sched_yield();
}

static hsa_queue_t *queue_of(uint32_t slots, hsa_queue_type32_t type) {
    hsa_queue_t *queue;
    OK(hsa_queue_create(gpu, slots, type, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
    return queue;
}

static void mark(const char *text) {
    ((void (*)(const char *))dlsym(RTLD_DEFAULT, "roctxMarkA"))(text);
}

static void one_kernel(void) { run(new_queue(), signalled()); }

/* Prints each kernel's times as the runtime gives them to the program. */
static void own_signals(void) {
    hsa_queue_t *queue = new_queue();
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    for (int i = 0; i < 100; i++) {
        packet_t packet = run(queue, signalled());
        hsa_amd_profiling_dispatch_time_t time;
        OK(hsa_amd_profiling_get_dispatch_time(gpu, packet.completion_signal, &time));
        printf("%lu %lu\n", time.start, time.end);
    }
}

static void silent_reset(void) {
    hsa_queue_t *queue = new_queue();
    hsa_signal_t signal = new_signal();
    for (int i = 0; i < 200; i++) {
        spin_on(submit(queue, numbered("quick", BARRIER_BIT, signal)));
        (i % 2 ? hsa_signal_silent_store_relaxed : hsa_signal_silent_store_screlease)(signal, 1);
    }
}

static void destroyed_signal(void) {
    hsa_queue_t *queue = new_queue();
    for (int i = 0; i < 200; i++) {
        packet_t packet = submit(queue, signalled());
        spin_on(packet);
        OK(hsa_signal_destroy(packet.completion_signal));
    }
}

/* Fifty kernels count one signal down, and then one more has it to itself. */
static void shared_signal(void) {
    enum { SHARERS = 50 };
    hsa_queue_t *queue = new_queue();
    hsa_signal_t signal = new_signal();
    hsa_signal_store_relaxed(signal, SHARERS);
    packet_t packets[SHARERS];
    for (int i = 0; i < SHARERS; i++) packets[i] = numbered("quick", BARRIER_BIT, signal);
    submit_all(queue, packets, SHARERS);
    wait_for(signal);
    hsa_signal_store_relaxed(signal, 1);
    run(queue, numbered("quick", BARRIER_BIT, signal));
}

static void out_of_order(void) {
    packet_t packets[22];
    packets[0] = numbered("endless", BARRIER_BIT, NO_SIGNAL);
    packets[1] = numbered("slow", ANY_ORDER, new_signal());
    for (int i = 2; i < 22; i++) packets[i] = numbered("quick", ANY_ORDER, NO_SIGNAL);
    submit_all(new_queue(), packets, 22);
    wait_for(packets[1].completion_signal);
    _exit(0);
}

/* Writes the slot that was just taken, and rings in the next of the four ways. */
static void fill_and_ring(hsa_queue_t *queue, uint64_t index) {
    void (*stores[])(hsa_signal_t, hsa_signal_value_t) = {
        hsa_signal_store_relaxed, hsa_signal_store_screlease, hsa_signal_silent_store_relaxed,
        hsa_signal_silent_store_screlease};
    EXPECT(hsa_queue_load_write_index_relaxed(queue) == index + 1);
    EXPECT(hsa_queue_load_write_index_scacquire(queue) == index + 1);
    packet_t packet = signalled();
    put(queue, index, packet);
    stores[index % 4](queue->doorbell_signal, index);
    wait_for(packet.completion_signal);
}

static void index_calls(void) {
    hsa_queue_t *queue = new_queue();
    uint64_t index = 0;
#define ADD(order) \
    EXPECT(hsa_queue_add_write_index_##order(queue, 1) == index), fill_and_ring(queue, index++)
#define STORE(order) \
    hsa_queue_store_write_index_##order(queue, index + 1), fill_and_ring(queue, index++)
/* The first try expects the wrong index, and must change nothing. */
#define SWAP(order) \
    EXPECT(hsa_queue_cas_write_index_##order(queue, index + 5, index + 6) == index), \
    EXPECT(hsa_queue_cas_write_index_##order(queue, index, index + 1) == index), \
    fill_and_ring(queue, index++)
    ADD(relaxed), ADD(scacquire), ADD(screlease), ADD(scacq_screl);
    STORE(relaxed), STORE(screlease);
    SWAP(relaxed), SWAP(scacquire), SWAP(screlease), SWAP(scacq_screl);
}

/* The second batch crosses the ring's end. */
static void big_batches(void) {
    enum { BATCH = 3000 };
    static packet_t packets[BATCH];
    hsa_queue_t *queue = queue_of(4096, HSA_QUEUE_TYPE_MULTI);
    EXPECT(queue->size == 4096);
    for (int batch = 0; batch < 2; batch++) {
        for (int i = 0; i < BATCH; i++) packets[i] = plain();
        submit_all(queue, packets, BATCH);
        drain(queue);
    }
}

static void first_index_doorbell(void) {
    hsa_queue_t *queue = new_queue();
    for (int batch = 0; batch < 10; batch++) {
        uint64_t first = hsa_queue_add_write_index_screlease(queue, 10);
        for (int i = 0; i < 9; i++) put(queue, first + i, plain());
        packet_t last = signalled();
        put(queue, first + 9, last);
        hsa_signal_store_screlease(queue->doorbell_signal, first);
        wait_for(last.completion_signal);
    }
}

/* As two threads of HIP 6.1 may: a packet's header is copied before its body, and meanwhile the
 * doorbell rings for the packet before it. */
static void header_first(void) {
    hsa_queue_t *queue = new_queue();
    for (int i = 0; i < 20; i++) {
        packet_t first = plain(), second = plain();
        uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
        hsa_queue_add_write_index_screlease(queue, 1);
        put(queue, index, first);
        packet_t half = second;
        half.grid_size_x = 1000;
        packet_t *slot = put(queue, index + 1, half);
        hsa_signal_store_screlease(queue->doorbell_signal, index);
        *slot = second;
        hsa_signal_store_screlease(queue->doorbell_signal, index + 1);
        drain(queue);
    }
}

/* Kernel 1 goes by the API, 2 to 101 do not, and 102 is on another queue. */
static void raw_index(void) {
    hsa_queue_t *queue = new_queue();
    run(queue, signalled());
    for (int i = 0; i < 100; i++) {
        uint64_t index =
            __atomic_fetch_add(&((amd_queue_t *)queue)->write_dispatch_id, 1, __ATOMIC_ACQ_REL);
        packet_t packet = signalled();
        put(queue, index, packet);
        hsa_signal_store_screlease(queue->doorbell_signal, index);
        wait_for(packet.completion_signal);
    }
    one_kernel();
}

/* Kernels 1 to 100 are rung for in raw memory, and 101 is on another queue. */
static void raw_doorbell(void) {
    hsa_queue_t *queue = new_queue();
    amd_signal_t *doorbell = (amd_signal_t *)queue->doorbell_signal.handle;
    for (int i = 0; i < 100; i++) {
        uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
        packet_t packet = signalled();
        put(queue, index, packet);
        __atomic_store_n(doorbell->hardware_doorbell_ptr, index, __ATOMIC_RELEASE);
        wait_for(packet.completion_signal);
    }
    one_kernel();
}

static void cooperative(void) {
    hsa_queue_t *queue = queue_of(QUEUE_SLOTS, HSA_QUEUE_TYPE_COOPERATIVE);
    EXPECT(queue_of(QUEUE_SLOTS, HSA_QUEUE_TYPE_COOPERATIVE) == queue);
    submit(queue, plain());
    OK(hsa_queue_destroy(queue));
    submit(queue, plain());
    drain(queue);
}

/* Kernel 1 finishes, 2 and 3 never do, and 4 is on a queue made afterwards. */
static void destroyed_queue(void) {
    hsa_queue_t *queue = new_queue();
    packet_t first = submit(queue, signalled());
    submit(queue, numbered("endless", BARRIER_BIT, NO_SIGNAL));
    packet_t last = submit(queue, signalled());
    spin_on(first);
    OK(hsa_queue_destroy(queue));
    OK(hsa_signal_destroy(last.completion_signal));
    one_kernel();
}

static void profiling_disabled(void) {
    hsa_queue_t *queue = new_queue();
    for (int i = 0; i < 2; i++) {
        OK(hsa_amd_profiling_set_profiler_enabled(queue, 0));
        /* This maps the queue again, so the hardware looks at the setting anew. */
        OK(hsa_amd_queue_set_priority(queue, i ? HSA_AMD_QUEUE_PRIORITY_LOW : HSA_AMD_QUEUE_PRIORITY_HIGH));
        submit(queue, plain());
        run(queue, signalled());
    }
}

/* Three lives of the runtime. In each, an inner pair of calls must not end the tracing. */
static void restart(void) {
    for (int life = 0; life < 3; life++) {
        if (life > 0) start(arguments[2]);
        hsa_queue_t *queue = new_queue();
        OK(hsa_init());
        OK(hsa_shut_down());
        submit(queue, plain());
        run(queue, signalled());
        OK(hsa_queue_destroy(queue));
        OK(hsa_shut_down());
    }
}

static void unknown_packet(void) {
    enum { UNKNOWN_VENDOR_FORMAT = 0x7f };
    hsa_queue_t *queue = new_queue();
    run(queue, (packet_t){.header = HSA_PACKET_TYPE_VENDOR_SPECIFIC,
                          .setup = UNKNOWN_VENDOR_FORMAT,
                          .completion_signal = new_signal()});
    run(queue, signalled());
}

/* The runtime makes this copy with a kernel, on the queue that has served the loading of code. */
static void copy_by_the_runtimes_kernel(void) {
    enum { BYTES = 4096 };
    char *memory;
    hsa_signal_t done = new_signal();
    OK(hsa_amd_memory_lock(aligned_alloc(BYTES, 2 * BYTES), 2 * BYTES, &gpu, 1, (void **)&memory));
    OK(hsa_amd_memory_async_copy(memory + BYTES, gpu, memory, gpu, BYTES, 0, NULL, done));
    wait_for(done);
}

static void immediate_exit(void) {
    hsa_queue_t *queue = new_queue();
    for (int i = 0; i < 1000; i++) submit(queue, plain());
    drain(queue);
    _exit(0);
}

/* Loads the two code objects in turn, until one lands where the other just was. */
static void reload(void) {
    hsa_queue_t *queue = new_queue();
    for (uint64_t turn = 0, previous = 0;; turn++) {
        packet_t packet = numbered(turn % 2 ? "QUICK" : "quick", BARRIER_BIT, new_signal());
        spin_on(submit(queue, packet));
        OK(hsa_executable_destroy(executable));
        if (packet.kernel_object == previous) return;
        EXPECT(turn < 100);
        previous = packet.kernel_object;
        load(arguments[turn % 2 ? 2 : 3]);
    }
}

/* For resources.cl. The packet asks for the scratch memory that the runtime says is needed. */
static void resources(void) {
    hsa_executable_symbol_t symbol;
    packet_t packet = numbered("heavy", BARRIER_BIT, new_signal());
    OK(hsa_executable_get_symbol_by_name(executable, "heavy.kd", &gpu, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
                                      &packet.private_segment_size));
    run(new_queue(), packet);
    OK(hsa_executable_destroy(executable));
}

/* A thread's first call makes its buffer, and later ones fill it. */
static void *call_with_errno(void *unused) {
    enum { NOT_OPEN = 999 };
    const char *text;
    hsa_code_object_reader_t reader;
    void (*mark_directly)(const char *) = dlsym(RTLD_DEFAULT, "roctxMarkA");
    errno = EDOM;
    for (int i = 0; i < 20000; i++) {
        OK(hsa_status_string(HSA_STATUS_SUCCESS, &text));
        mark_directly("errno");
        EXPECT(errno == EDOM);
    }
    EXPECT(hsa_code_object_reader_create_from_file(NOT_OPEN, &reader) == HSA_STATUS_ERROR_INVALID_FILE);
    EXPECT(errno == EBADF);
    return NULL;
}

static void keeps_errno(void) {
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, call_with_errno, NULL) && !pthread_join(thread, NULL));
}

static void reap(pid_t child) {
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

/* Prints its own id, and those of the two children that use ROCm. */
static void family(void) {
    hsa_queue_t *queue = new_queue();
    mark("before the children");
    submit(queue, numbered("slow", BARRIER_BIT, NO_SIGNAL));
    pid_t forked = fork();
    if (forked == 0) {
        const char *text;
        OK(hsa_status_string(HSA_STATUS_SUCCESS, &text));
        mark("in the forked child");
        exit(0);
    }
    pid_t executed = fork();
    if (executed == 0) execl(arguments[0], arguments[0], "one_kernel", arguments[2], NULL), _exit(1);
    pid_t idle = fork();
    if (idle == 0) exit(0);
    reap(forked), reap(executed), reap(idle);
    EXPECT(system("ls / | cat > /dev/null") == 0);
    run(queue, signalled());
    mark("after the children");
    printf("%d %d %d\n", getpid(), forked, executed);
}

int main(int argc, char **argv) {
    EXPECT(argc >= 3);
    arguments = argv;
    start(argv[2]);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(one_kernel);
    SCENARIO(own_signals);
    SCENARIO(silent_reset);
    SCENARIO(destroyed_signal);
    SCENARIO(shared_signal);
    SCENARIO(out_of_order);
    SCENARIO(index_calls);
    SCENARIO(big_batches);
    SCENARIO(first_index_doorbell);
    SCENARIO(header_first);
    SCENARIO(raw_index);
    SCENARIO(raw_doorbell);
    SCENARIO(cooperative);
    SCENARIO(destroyed_queue);
    SCENARIO(profiling_disabled);
    SCENARIO(restart);
    SCENARIO(unknown_packet);
    SCENARIO(copy_by_the_runtimes_kernel);
    SCENARIO(immediate_exit);
    SCENARIO(reload);
    SCENARIO(resources);
    SCENARIO(keeps_errno);
    SCENARIO(family);
    EXPECT(!"a known scenario");
}
