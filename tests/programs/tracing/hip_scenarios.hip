// hip_scenarios NAME [ARGUMENT...]: one use of HIP. Each checks what a program can see, and the
// test that runs it checks the trace.
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == hipSuccess)

extern "C" __global__ void producer() {}
extern "C" __global__ void consumer() {}
extern "C" __global__ void graph_node() {}
extern "C" __global__ void numbered() {}
template <class T> __global__ void scale(T *values, T factor) { *values *= factor; }

static char **arguments;

// The program stands in front of hsa_queue_create only to learn how full HIP's queues are.
struct HsaQueue {
    uint64_t type_and_features, ring, doorbell;
    uint32_t slots;
};
static std::atomic<HsaQueue *> newest_queue;
extern "C" uint64_t hsa_queue_load_write_index_relaxed(const HsaQueue *);
extern "C" uint64_t hsa_queue_load_read_index_relaxed(const HsaQueue *);
extern "C" int hsa_queue_create(uint64_t agent, uint32_t slots, uint32_t type, void *callback,
                                void *data, uint32_t scratch, uint32_t lds, HsaQueue **queue) {
    auto real = (decltype(&hsa_queue_create))dlsym(RTLD_NEXT, "hsa_queue_create");
    int status = real(agent, slots, type, callback, data, scratch, lds, queue);
    if (status == 0) newest_queue = *queue;
    return status;
}

template <class Argument> static void roctx(const char *name, Argument argument) {
    ((int (*)(Argument))dlsym(RTLD_DEFAULT, name))(argument);
}

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static void one_of_each() {
    roctx("roctxMarkA", "a mark");
    scale<float><<<1, 64>>>(nullptr, 2);
    OK(hipDeviceSynchronize());
}

// Prints the milliseconds between the events that are launched with the producer.
static void timed_by_events(hipStream_t first, hipStream_t second) {
    hipEvent_t before, after;
    OK(hipEventCreate(&before));
    OK(hipEventCreate(&after));
    void *no_arguments[1] = {};
    OK(hipExtLaunchKernel((void *)producer, dim3(4, 3, 2), dim3(16, 2, 5), no_arguments, 0, first,
                          before, after, 0));
    OK(hipStreamWaitEvent(second, after, 0));
    consumer<<<7, 64, 0, second>>>();
    OK(hipStreamSynchronize(second));
    float milliseconds;
    OK(hipEventElapsedTime(&milliseconds, before, after));
    printf("%f\n", milliseconds);
}

static void three_launches_of_a_graph(hipStream_t stream) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int blocks = 1; blocks <= 4; blocks++) graph_node<<<blocks, 1, 0, stream>>>();
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int launch = 0; launch < 3; launch++) OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
}

static void workload() {
    enum { BYTES = 70000 };
    char *from, *to;
    OK(hipMalloc(&from, BYTES));
    OK(hipMalloc(&to, BYTES));
    OK(hipMemset(from, 42, BYTES));
    OK(hipMemcpyDtoD(to, from, BYTES));
    std::vector<char> result(BYTES);
    OK(hipMemcpy(result.data(), to, BYTES, hipMemcpyDeviceToHost));
    EXPECT(result == std::vector<char>(BYTES, 42));

    hipStream_t streams[] = {new_stream(), new_stream(), new_stream()};
    timed_by_events(streams[0], streams[1]);
    three_launches_of_a_graph(streams[2]);
    for (int i = 0; i < 300; i++) scale<float><<<i + 1, 32, 0, streams[i % 3]>>>((float *)to, 2);
    OK(hipDeviceSynchronize());

    EXPECT(hipSetDevice(99) == hipErrorInvalidDevice);
    EXPECT(hipGetLastError() == hipErrorInvalidDevice);
}

// GPU n runs one kernel, of n + 1 work-items.
static void every_gpu() {
    int gpus;
    OK(hipGetDeviceCount(&gpus));
    for (int gpu = 0; gpu < gpus; gpu++) {
        OK(hipSetDevice(gpu));
        numbered<<<gpu + 1, 1>>>();
        OK(hipDeviceSynchronize());
    }
}

// THREADS LAUNCHES. Launch i of thread n has 1 + n * LAUNCHES + i work-items. Prints n and its id.
template <class Meanwhile> static void launch_from_threads(Meanwhile meanwhile) {
    int count = atoi(arguments[0]), launches = atoi(arguments[1]);
    std::vector<hipStream_t> streams;
    for (int n = 0; n < count; n++) streams.push_back(new_stream());
    std::atomic<bool> go{false};
    std::vector<std::thread> threads;
    for (int n = 0; n < count; n++)
        threads.emplace_back([&, n] {
            printf("%d %d\n", n, gettid());
            while (!go) std::this_thread::yield();
            for (int i = 0; i < launches; i++) {
                numbered<<<1 + n * launches + i, 1, 0, streams[n]>>>();
                // With few cores, a thread would otherwise finish within its turn.
                if (count > 1 && i % 8 == 0) std::this_thread::yield();
            }
            OK(hipStreamSynchronize(streams[n]));
        });
    meanwhile(streams[0], go);
    for (std::thread &thread : threads) thread.join();
}

static void threads() {
    launch_from_threads([](hipStream_t, std::atomic<bool> &go) { go = true; });
}

// The same on one queue, which is held shut until every slot of it is taken.
static void overfill() {
    launch_from_threads([](hipStream_t stream, std::atomic<bool> &go) {
        uint32_t *gate;
        OK(hipHostMalloc(&gate, sizeof *gate));
        *gate = 0;
        // Loading a kernel may wait for the queue, so that comes first.
        hipFuncAttributes attributes;
        OK(hipFuncGetAttributes(&attributes, (void *)numbered));
        OK(hipStreamWaitValue32(stream, gate, 1, hipStreamWaitValueEq, ~0u));
        go = true;
        for (HsaQueue *queue = newest_queue;; usleep(200)) {
            uint64_t taken = hsa_queue_load_write_index_relaxed(queue);
            if (taken >= hsa_queue_load_read_index_relaxed(queue) + queue->slots) break;
        }
        __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    });
}

// SYNCHRONIZE EXIT: 3,000 kernels, one way to wait for them, and one way to leave.
static void immediate_exit() {
    hipStream_t stream = new_stream();
    hipEvent_t event;
    OK(hipEventCreate(&event));
    for (int i = 0; i < 3000; i++) numbered<<<i + 1, 1, 0, stream>>>();
    if (!strcmp(arguments[0], "device")) OK(hipDeviceSynchronize());
    if (!strcmp(arguments[0], "stream")) OK(hipStreamSynchronize(stream));
    if (!strcmp(arguments[0], "event")) OK(hipEventRecord(event, stream)), OK(hipEventSynchronize(event));
    if (!strcmp(arguments[1], "_exit")) _exit(0);
}

// FILE VICTIM: three threads keep their ids and their counts of finished calls in the file, and
// are still calling when SIGKILL comes for the "program" or for its whole "group".
static void killed() {
    enum { THREADS = 3, ENOUGH_TO_SEAL_BLOCKS = 40000 };
    struct Caller {
        std::atomic<uint64_t> thread, calls;
    };
    int file = open(arguments[0], O_RDWR | O_CREAT, 0600);
    EXPECT(!ftruncate(file, THREADS * sizeof(Caller)));
    auto callers = (Caller *)mmap(nullptr, THREADS * sizeof(Caller), PROT_WRITE, MAP_SHARED, file, 0);
    for (int i = 0; i < 100; i++) numbered<<<i + 1, 1>>>();
    OK(hipDeviceSynchronize());
    for (int n = 0; n < THREADS; n++)
        std::thread([callers, n] {
            callers[n].thread = gettid();
            for (int device;;) {
                OK(hipGetDevice(&device));
                // No thread gets far ahead, so the trace is small however they are scheduled.
                if (++callers[n].calls > ENOUGH_TO_SEAL_BLOCKS + 20000) usleep(100);
            }
        }).detach();
    for (int n = 0; n < THREADS; n++)
        while (callers[n].calls < ENOUGH_TO_SEAL_BLOCKS) usleep(100);
    kill(strcmp(arguments[1], "group") ? getpid() : 0, SIGKILL);
}

// Kernels 1 and 3 are launched while tracing, and kernel 2 in a pause, which 1 runs into.
static void paused() {
    numbered<<<1, 1>>>();
    roctx("roctxProfilerPause", uint64_t{0});
    numbered<<<2, 1>>>();
    OK(hipDeviceSynchronize());
    roctx("roctxProfilerResume", uint64_t{0});
    numbered<<<3, 1>>>();
    OK(hipStreamSynchronize(nullptr));
}

// A thread's first call makes its buffer, and later ones fill it.
static void keeps_errno() {
    OK(hipInit(0));
    std::thread([] {
        errno = EDOM;
        for (int i = 0, device; i < 40000; i++) OK(hipGetDevice(&device)), EXPECT(errno == EDOM);
    }).join();
}

int main(int argc, char **argv) {
    EXPECT(argc >= 2);
    arguments = argv + 2;
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(one_of_each);
    SCENARIO(workload);
    SCENARIO(every_gpu);
    SCENARIO(threads);
    SCENARIO(overfill);
    SCENARIO(immediate_exit);
    SCENARIO(killed);
    SCENARIO(paused);
    SCENARIO(keeps_errno);
    EXPECT(!"a known scenario");
}
