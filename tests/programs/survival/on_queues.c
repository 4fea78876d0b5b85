/* on_queues NAME CODE_OBJECT [ARGUMENT...]: programs on plain HSA that die, hang or idle. */
#include "../simulator/raw_queue.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "roctx.h"

enum { THREADS = 6, CALLS_IN_A_STEP = 3, STEPS_BETWEEN_WAITS = 24, MOST_STEPS = 3000 };

static char **arguments;
static const hsa_signal_t NO_SIGNAL;

static packet_t of_width(uint64_t kernel_object, uint32_t width, hsa_signal_t signal) {
    return (packet_t){.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | BARRIER_BIT,
                      .setup = 1,
                      .workgroup_size_x = 1, .workgroup_size_y = 1, .workgroup_size_z = 1,
                      .grid_size_x = width, .grid_size_y = 1, .grid_size_z = 1,
                      .kernel_object = kernel_object,
                      .completion_signal = signal};
}

/* What a thread has seen finish. It lies in a file, which outlives the process. */
static volatile struct Report {
    uint64_t thread, calls, steps, waited_for;
} *reports;
static uint64_t quick;
static pthread_mutex_t making_queue = PTHREAD_MUTEX_INITIALIZER;

/* Step n is a range with n in its text, padded so that buffers fill soon, around some calls and a
 * kernel n wide. */
static void *take_steps(void *report_) {
    volatile struct Report *report = report_;
    /* ROCr adds a new queue to its agent's list with no lock. */
    pthread_mutex_lock(&making_queue);
    hsa_queue_t *queue = new_queue();
    pthread_mutex_unlock(&making_queue);
    hsa_signal_t signal = new_signal();
    report->thread = gettid();
    for (uint32_t step = 1; step <= MOST_STEPS; step++) {
        char text[4096];
        snprintf(text, sizeof text, "%*u", step * 613 % 4000, step);
        push(text);
        for (int call = 0; call < CALLS_IN_A_STEP; call++) {
            const char *words;
            OK(hsa_status_string(HSA_STATUS_SUCCESS, &words));
            report->calls++;
        }
        int waits = step % STEPS_BETWEEN_WAITS == 0;
        submit(queue, of_width(quick, step, waits ? signal : NO_SIGNAL));
        if (waits) {
            wait_for(signal);
            report->waited_for = step;
            hsa_signal_store_relaxed(signal, 1);
        }
        pop();
        report->steps = step;
    }
    for (;;) pause();
}

/* FILE STEPS ENDING: ends in that way, once the threads have taken that many steps between them. */
static void dies(void) {
    int file = open(arguments[0], O_RDWR | O_CREAT, 0600);
    EXPECT(!ftruncate(file, THREADS * sizeof *reports));
    reports = mmap(NULL, THREADS * sizeof *reports, PROT_WRITE, MAP_SHARED, file, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    quick = kernel("quick");
    hsa_queue_t *faulting = new_queue();
    for (int n = 0; n < THREADS; n++)
        EXPECT(!pthread_create(&(pthread_t){0}, NULL, take_steps, (void *)&reports[n]));
    for (uint64_t steps = 0; steps < atol(arguments[1]); usleep(20)) {
        steps = 0;
        for (int n = 0; n < THREADS; n++) steps += reports[n].steps;
    }
    const char *ending = arguments[2];
    if (!strcmp(ending, "kill")) kill(getpid(), SIGKILL);
    if (!strcmp(ending, "kill-launcher-too")) kill(0, SIGKILL);
    if (!strcmp(ending, "segv")) *(volatile int *)8 = 0;
    if (!strcmp(ending, "abort")) abort();
    if (!strcmp(ending, "_exit")) _exit(7);
    if (!strcmp(ending, "exec")) execlp("sh", "sh", "-c", "exit 8", NULL);
    /* The GPU is to write to memory that it has not been given. */
    hsa_signal_t unmapped = {(uint64_t)calloc(1, sizeof(amd_signal_t))};
    if (!strcmp(ending, "gpu-fault")) submit(faulting, of_width(quick, 1, unmapped));
    for (;;) pause();
}

/* BEFORE AFTER ENDING: launches that many quick kernels, one that never ends, and that many more, and
 * dies at once. With `copy` it asks for a copy that never starts instead. */
static void dies_at_once(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    hsa_queue_t *queue = new_queue();
    run(queue, dispatch("slow", BARRIER_BIT));
    uint64_t quick = kernel("quick"), endless = kernel("endless"), later = kernel("unlisted");
    hsa_signal_t never = new_signal(), done = new_signal();
    if (!strcmp(arguments[2], "copy")) {
        char *memory;
        OK(hsa_amd_memory_lock(aligned_alloc(4096, 8192), 8192, &gpu, 1, (void **)&memory));
        OK(hsa_amd_memory_async_copy(memory + 4096, gpu, memory, cpu, 1234, 1, &never, done));
        abort();
    }
    for (int i = 0; i < atoi(arguments[0]); i++) submit(queue, of_width(quick, 1, NO_SIGNAL));
    submit(queue, of_width(endless, 2, NO_SIGNAL));
    for (int i = 0; i < atoi(arguments[1]); i++) submit(queue, of_width(later, 3, NO_SIGNAL));
    if (!strcmp(arguments[2], "kill")) kill(getpid(), SIGKILL);
    abort();
}

/* Some kernels finish, and the next one faults, with more behind it. */
static void faults_amid_others(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    packet_t packets[21];
    for (int i = 0; i < 21; i++) packets[i] = of_width(kernel(i < 10 ? "quick" : "slow"), 1, NO_SIGNAL);
    hsa_signal_t unmapped = {(uint64_t)memset(aligned_alloc(64, 64), 0, 64)};
    ((amd_signal_t *)unmapped.handle)->value = 1;
    packets[10] = of_width(kernel("unlisted"), 1, unmapped);
    submit_all(new_queue(), packets, 21);
    for (;;) pause();
}

/* Launches 50 kernels, and makes no call after them. */
static void never_waits(void) {
    hsa_queue_t *queue = new_queue();
    for (int width = 1; width <= 50; width++) submit(queue, of_width(kernel("quick"), width, NO_SIGNAL));
    say("launched");
    wait_for_end_of_input();
}

/* LAUNCH: a rank whose kernel runs until that launch of it, which a barrier holds up for good. The
 * first two launches are made in a pause. */
static void stuck_rank(void) {
    hsa_queue_t *queue = new_queue();
    if (!fork()) mark("a data loader"), _exit(0);
    ROCTX(int, roctxProfilerPause, uint64_t)(0);
    for (int launch = 1; launch < atoi(arguments[0]); launch++) {
        if (launch == 3) ROCTX(int, roctxProfilerResume, uint64_t)(0);
        run(queue, dispatch("quick", BARRIER_BIT));
    }
    submit(queue, barrier(HSA_PACKET_TYPE_BARRIER_AND | BARRIER_BIT, new_signal(), NO_SIGNAL));
    run(queue, dispatch("quick", BARRIER_BIT));
}

/* MARKS: a server that names its thread, loads its code and opens a range, and then makes that many
 * numbered marks with a kernel after each thousand. It goes on for each line of its input. */
static void serves(void) {
    hsa_queue_t *queue = new_queue();
    ROCTX(int, roctxNameOsThread, const char *)("named at the start");
    push("open since the start");
    long number = 0;
    do {
        for (long left = atol(arguments[0]); left > 0; left--) {
            mark_as("%0200ld", ++number);
            if (number % 1000 == 0) run(queue, dispatch("quick", BARRIER_BIT));
        }
        printf("made %ld\n", number), fflush(stdout);
    } while (getchar() != EOF);
    pop();
}

int main(int argc, char **argv) {
    EXPECT(argc >= 3);
    arguments = argv + 3;
    find_roctx();
    start(argv[2]);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(dies);
    SCENARIO(dies_at_once);
    SCENARIO(faults_amid_others);
    SCENARIO(never_waits);
    SCENARIO(stuck_rank);
    SCENARIO(serves);
    EXPECT(!"a known scenario");
}
