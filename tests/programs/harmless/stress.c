/* stress SEED KERNELS OTHER_KERNELS LIBRARY ROCSCOPE: threads launch kernels, copy and make markers,
 * while the main thread signals, cancels, forks, pauses and stops them, and in the end kills them.
 * The file `tally` says what was done, and whether recording was on. It outlives the process. */
#include "../simulator/raw_queue.h"
#undef EXPECT
#include "common.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { WORKERS = 3, MAX_STEPS = 1 << 15, CALLS_IN_A_STEP = 3, STEPS_FOR_A_COPY = 8, MARKS_OF_A_CHILD = 50 };

/* Whether the trace is to have something. It is open while it is in progress. */
enum verdict { OPEN, RECORDED, LEFT_OUT, EITHER };

struct count {
    atomic_ulong begun, recorded, left_out;
};

static struct {
    struct count ticks, loads;
    atomic_ulong children, recorded_children, steps;
    /* An `enum verdict` for each step, from 1. */
    atomic_ulong verdicts[MAX_STEPS + WORKERS + 1];
} *tally;

static char **arguments;

/* Bit 0 says that recording is off, and bit 1 that it is being switched. The rest counts switches. */
static atomic_ulong gate;
static int is_paused_inside, is_paused_from_outside;
/* The thread may have paused itself. */
static __thread volatile int is_hiding;

static enum verdict verdict_since(unsigned long gate_before) {
    if (gate != gate_before || gate_before & 2) return EITHER;
    return gate_before & 1 ? LEFT_OUT : RECORDED;
}

static void add(struct count *count, enum verdict verdict) {
    count->recorded += verdict == RECORDED;
    count->left_out += verdict == LEFT_OUT;
}

static void on_tick(int signal) {
    int saved_errno = errno;
    uint16_t version;
    unsigned long gate_before = gate;
    tally->ticks.begun++;
    roctxMarkA("tick");
    hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MINOR, &version);
    add(&tally->ticks, is_hiding ? EITHER : verdict_since(gate_before));
    errno = saved_errno;
}

static struct worker {
    pthread_t thread;
    hsa_queue_t *queue;
    hsa_signal_t done;
    unsigned seed;
} workers[WORKERS];

static uint64_t quick;
static void *on_host, *on_gpu;
static atomic_int is_over;

/* ROCr's locks are cancellation points, and it aborts if it is cancelled at one. */
static void copy(hsa_signal_t done, size_t bytes) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    hsa_signal_store_relaxed(done, 1);
    OK(hsa_amd_memory_async_copy(on_gpu, gpu, on_host, cpu, bytes, 0, NULL, done));
    wait_for(done);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
}

/* Step n has 1 + n % 4 kernels that are n wide, and may copy n bytes. Its markers have n in their texts. */
static void take_step(struct worker *worker, uint32_t step) {
    char text[1024];
    snprintf(text, sizeof text, "range %*u", rand_r(&worker->seed) % 4 ? 0 : 900, step);
    EXPECT(roctxRangePushA(text) == 0);
    pthread_testcancel();
    snprintf(text, sizeof text, "started %u", step);
    uint64_t started = roctxRangeStartA(text);
    hsa_signal_store_relaxed(worker->done, 1);
    for (uint32_t height = 1 + step % 4; height > 0; height--) {
        packet_t packet = {.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | BARRIER_BIT, .setup = 2,
                           .workgroup_size_x = 1, .workgroup_size_y = 1, .workgroup_size_z = 1,
                           .grid_size_x = step, .grid_size_y = height, .grid_size_z = 1,
                           .kernel_object = quick};
        if (height == 1) packet.completion_signal = worker->done;
        submit(worker->queue, packet);
    }
    errno = EDOM;
    for (int call = 0; call < CALLS_IN_A_STEP; call++) OK(hsa_status_string(HSA_STATUS_SUCCESS, &(const char *){0}));
    snprintf(text, sizeof text, "mark %u", step);
    roctxMarkA(text);
    EXPECT(errno == EDOM);
    wait_for(worker->done);
    if (step % STEPS_FOR_A_COPY == 0) copy(worker->done, step);
    roctxRangeStop(started);
    EXPECT(roctxRangePop() == 0);
}

static void *work(void *worker_) {
    struct worker *worker = worker_;
    while (!is_over && tally->steps < MAX_STEPS) {
        int hides = rand_r(&worker->seed) % 16 == 0;
        is_hiding = hides;
        if (hides) roctxProfilerPause(gettid());
        unsigned long gate_before = gate, step = ++tally->steps;
        take_step(worker, step);
        tally->verdicts[step] = hides ? LEFT_OUT : verdict_since(gate_before);
        if (hides) roctxProfilerResume(gettid());
        is_hiding = 0;
        pthread_testcancel();
    }
    return NULL;
}

/* The library's constructor calls this, and then makes its marks. */
void in_constructor(void) {}

static void load_and_unload_kernels(void) {
    hsa_code_object_reader_t reader;
    hsa_executable_t other;
    int file = open(arguments[3], O_RDONLY);
    OK(hsa_code_object_reader_create_from_file(file, &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &other));
    OK(hsa_executable_load_agent_code_object(other, gpu, reader, NULL, NULL));
    OK(hsa_executable_freeze(other, NULL));
    OK(hsa_executable_destroy(other));
    OK(hsa_code_object_reader_destroy(reader));
    close(file);
}

static void *load_libraries(void *unused) {
    for (; !is_over; usleep(2000)) {
        unsigned long gate_before = gate;
        tally->loads.begun++;
        void *library = dlopen(arguments[4], RTLD_NOW);
        EXPECT(library && !dlclose(library));
        add(&tally->loads, verdict_since(gate_before));
    }
    return NULL;
}

static int status_of(pid_t child) {
    int status;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

/* A child starts with recording on, unless the whole run is paused. */
static void fork_a_child(int ending) {
    pid_t child = fork();
    if (!child) {
        for (int n = 0; n < MARKS_OF_A_CHILD; n++) roctxMarkA("child");
        if (ending == 0) raise(SIGKILL);
        if (ending == 1) execlp("true", "true", NULL);
        _exit(0);
    }
    EXPECT(status_of(child) == (ending == 0 ? SIGKILL : 0));
    tally->children++;
    tally->recorded_children += !is_paused_from_outside;
}

static void be_stopped(int microseconds) {
    pid_t parent = getpid(), child = fork();
    if (!child) kill(parent, SIGSTOP), usleep(microseconds), kill(parent, SIGCONT), _exit(0);
    EXPECT(status_of(child) == 0);
}

static void switch_recording(int from_outside) {
    gate |= 2;
    if (from_outside) {
        is_paused_from_outside ^= 1;
        pid_t child = fork();
        if (!child) execl(arguments[5], "rocscope", "ctl", "rocscope-out", is_paused_from_outside ? "pause" : "resume", NULL), _exit(1);
        EXPECT(status_of(child) == 0);
    } else {
        is_paused_inside ^= 1;
        (is_paused_inside ? roctxProfilerPause : roctxProfilerResume)(0);
    }
    gate = (gate & ~3ul) + 4 + (is_paused_inside || is_paused_from_outside);
}

static void disturb(void) {
    struct worker *worker = &workers[rand() % WORKERS];
    int choice = rand() % 32;
    if (choice < 10) {
        pthread_kill(worker->thread, SIGALRM);
    } else if (choice < 18) {
        pthread_cancel(worker->thread);
        join(worker->thread);
        worker->thread = start_thread(work, worker);
    } else if (choice < 21) {
        fork_a_child(rand() % 3);
    } else if (choice < 23) {
        load_and_unload_kernels();
    } else if (choice < 24) {
        be_stopped(rand() % 20000);
    } else if (choice < 25 || (is_paused_from_outside && choice < 29)) {
        switch_recording(1);
    } else if (choice < 27 || is_paused_inside) {
        switch_recording(0);
    }
}

static hsa_status_t allocate_in(hsa_amd_memory_pool_t pool, void *memory) {
    hsa_amd_segment_t segment;
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    if (segment != HSA_AMD_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
    OK(hsa_amd_memory_pool_allocate(pool, 2 * MAX_STEPS, 0, memory));
    return HSA_STATUS_INFO_BREAK;
}

static void set_up_the_gpu(void) {
    start(arguments[2]);
    quick = kernel("quick");
    hsa_amd_agent_iterate_memory_pools(cpu, allocate_in, &on_host);
    hsa_amd_agent_iterate_memory_pools(gpu, allocate_in, &on_gpu);
    OK(hsa_amd_agents_allow_access(1, &gpu, NULL, on_host));
    for (int n = 0; n < WORKERS; n++) workers[n] = (struct worker){.queue = new_queue(), .done = new_signal(), .seed = rand()};
}

int main(int argc, char **argv) {
    EXPECT(argc == 6);
    arguments = argv;
    srand(strtoul(argv[1], NULL, 10));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int file = open("tally", O_RDWR | O_CREAT, 0600);
    EXPECT(!ftruncate(file, sizeof *tally));
    tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    /* This thread races the main one for the first event. */
    pthread_t loader = start_thread(load_libraries, NULL);
    set_up_the_gpu();
    for (int n = 0; n < WORKERS; n++) workers[n].thread = start_thread(work, &workers[n]);
    tick_every(200 + rand() % 2000, on_tick);
    for (int left = 10 + rand() % 90; left > 0; left--) {
        usleep(rand() % 4000);
        disturb();
    }

    int ending = rand() % 8;
    if (ending < 4) printf("dies: %d\n", ending), fflush(stdout);
    if (ending == 0) kill(getpid(), SIGKILL);
    if (ending == 1) abort();
    if (ending == 2) _exit(0);
    if (ending == 3) *(volatile int *)8 = 0;
    is_over = 1;
    join(loader);
    for (int n = 0; n < WORKERS; n++) join(workers[n].thread);
    tick_every(0, SIG_IGN);
    printf("lives: %d\n", ending);
}
