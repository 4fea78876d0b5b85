// workload NAME MODULE: HIP programs for the probe plugin to watch. MODULE is module.cl, compiled.
#include <hip/hip_runtime.h>
#include <hsa/hsa.h>

#include <atomic>
#include <thread>
#include <vector>

#include "common.h"

#define OK(call) EXPECT((call) == hipSuccess)

template <typename T>
__global__ void scale(T *, T) {}
extern "C" __global__ void node() {}
extern "C" __global__ void tick() {}
extern "C" __global__ void endless() {}

static const char *module_file;

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static void ask_for_device(int times) {
    int device;
    while (times--) OK(hipGetDevice(&device));
}

static void varied_arguments() {
    roctxMarkA("arguments begin");
    void *allocation;
    static char host[64];
    OK(hipMalloc(&allocation, 4096));
    OK(hipMemcpy(allocation, host, sizeof host, hipMemcpyHostToDevice));
    printf("allocation: %p\nhost: %p\n", allocation, host);
    OK(hipFree(allocation));
    EXPECT(hipSetDevice(-5) == hipErrorInvalidDevice);
    EXPECT(!strcmp(hipGetErrorName(hipErrorOutOfMemory), "hipErrorOutOfMemory"));
    EXPECT(hipDeviceGetByPCIBusId(nullptr, nullptr) == hipErrorInvalidValue);
    EXPECT(hipCreateChannelDesc(8, 16, 24, 32, hipChannelFormatKindFloat).w == 32);
    EXPECT(hipMalloc3D(nullptr, make_hipExtent(16, 2, 3)) == hipErrorInvalidValue);
    (void)hipGetLastError();

    hsa_isa_t isa;
    hsa_signal_t signal;
    uint64_t frequency;
    EXPECT(hsa_isa_from_name("no \"such\" isa", &isa) == HSA_STATUS_ERROR_INVALID_ISA_NAME);
    EXPECT(!hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency));
    EXPECT(!hsa_signal_create(1, 0, nullptr, &signal));
    hsa_signal_store_relaxed(signal, -7);
    printf("signal: %#lx\n", signal.handle);

    roctxMarkA(nullptr);
    roctxMarkA("caf\xc3\xa9 \xff");
    uint64_t range = roctxRangeStartA("started");
    roctxRangeStop(range);
    printf("range: %lu\n", range);
    roctxMarkA("arguments end");
}

static void graph_of_two_launched_three_times() {
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int i = 0; i < 2; i++) node<<<1, 1, 0, stream>>>();
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 3; i++) OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
}

static void module_that_comes_and_goes() {
    hipModule_t module;
    hipFunction_t function;
    int *out = nullptr;
    void *arguments[] = {&out};
    OK(hipModuleLoad(&module, module_file));
    OK(hipModuleGetFunction(&function, module, "from_module"));
    OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    OK(hipDeviceSynchronize());
    roctxMarkA("module loaded");
    OK(hipModuleUnload(module));
    roctxMarkA("module unloaded");
}

// A little of everything.
static int tour() {
    printf("pid: %d\n", getpid());
    OK(hipSetDevice(0));
    varied_arguments();

    ask_for_device(2);
    roctxMarkA("window opens");
    std::thread([] {
        printf("worker: %ld\n", thread_id());
        ask_for_device(5);
    }).join();
    roctxMarkA("window closes");
    ask_for_device(4);

    roctxRangePushA("10");
    scale<float><<<dim3(2, 3), 64>>>(nullptr, 2);
    roctxRangePushA("20");
    scale<float><<<dim3(2, 3), 64>>>(nullptr, 2);
    std::thread([] { tick<<<1, 1>>>(); }).join();
    graph_of_two_launched_three_times();
    roctxRangePop();
    scale<float><<<dim3(2, 3), 64>>>(nullptr, 2);
    roctxRangePop();
    module_that_comes_and_goes();
    return 0;
}

static int rounds() {
    hipStream_t streams[] = {new_stream(), new_stream()};
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 400; i++) tick<<<1, 1, 0, streams[i % 2]>>>();
        OK(hipDeviceSynchronize());
        roctxMarkA("synchronized");
    }
    return 0;
}

// Kernels that finish while the program is busy elsewhere.
static int burst() {
    for (int i = 0; i < 400; i++) tick<<<1, 1>>>();
    roctxMarkA("launched");
    OK(hipDeviceSynchronize());
    return 0;
}

static int stuck() {
    hipStream_t free_stream = new_stream(), stuck_stream = new_stream();
    for (int i = 0; i < 5; i++) tick<<<1, 1, 0, free_stream>>>();
    OK(hipStreamSynchronize(free_stream));
    roctxRangePushA("waiting");
    endless<<<1, 1, 0, stuck_stream>>>();
    for (int i = 0; i < 2; i++) tick<<<1, 1, 0, stuck_stream>>>();
    roctxMarkA("stuck");
    // HIP's own exit would wait for the kernel.
    _exit(0);
}

// Keeps 16 streams busy for as long as the plugin holds up a mark.
static int busy_streams() {
    std::atomic<bool> is_over{false};
    std::atomic<long> launches{0}, ready{0};
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++) {
        threads.emplace_back([&] {
            hipStream_t streams[] = {new_stream(), new_stream(), new_stream(), new_stream()};
            for (ready++; !is_over;) {
                for (int i = 0; i < 64; i++, launches++) tick<<<1, 1, 0, streams[i % 4]>>>();
                for (hipStream_t stream : streams) OK(hipStreamSynchronize(stream));
            }
        });
    }
    while (ready < 4) std::this_thread::yield();
    roctxMarkA("busy");
    is_over = true;
    for (std::thread &thread : threads) thread.join();
    printf("launches: %ld\n", launches.load());
    return 0;
}

struct FreedAtExit {
    void *allocation = nullptr;
    ~FreedAtExit() {
        if (allocation) OK(hipFree(allocation));
    }
};

// Ends with kernels in flight, and with HIP calls in a destructor and an exit handler.
static int untidy_exit() {
    OK(hipSetDevice(0));
    tick<<<1, 1>>>();
    static FreedAtExit buffer;
    OK(hipMalloc(&buffer.allocation, 64));
    atexit([] { ask_for_device(2); });
    for (int i = 0; i < 49; i++) tick<<<1, 1>>>();
    return 3;
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    module_file = argv[2];
#define SCENARIO(name) \
    if (!strcmp(argv[1], #name)) return name()
    SCENARIO(tour);
    SCENARIO(rounds);
    SCENARIO(burst);
    SCENARIO(stuck);
    SCENARIO(busy_streams);
    SCENARIO(untidy_exit);
    EXPECT(!"a known scenario");
}
