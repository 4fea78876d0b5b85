// workload NAME [ARGUMENT...]: a program for the SDK's clients to watch. If one of them exports
// profiler_start and profiler_stop, those are called around the work, as a framework would.
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == hipSuccess)

extern "C" __global__ void plain() {}
extern "C" __global__ void streamed() {}
extern "C" __global__ void node() {}

static char **arguments;

template <class... Arguments> static void call(void *library, const char *name, Arguments... given) {
    if (auto function = (int (*)(Arguments...))dlsym(library, name)) function(given...);
}

static void launch_and_wait(int blocks) {
    plain<<<blocks, 1>>>();
    OK(hipDeviceSynchronize());
}

static void launch_graph_twice(hipStream_t stream) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int blocks = 1; blocks <= 3; blocks++) node<<<blocks, 1, 0, stream>>>();
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int launch = 0; launch < 2; launch++) OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
    OK(hipGraphExecDestroy(executable));
}

static void mixed() {
    const size_t bytes = 32 << 20;
    char *host, *device;
    hipStream_t first, second;
    hipEvent_t event;
    OK(hipHostMalloc((void **)&host, bytes));
    OK(hipMalloc(&device, bytes + 4096));
    OK(hipStreamCreate(&first));
    OK(hipStreamCreate(&second));
    OK(hipEventCreate(&event));
    dprintf(1, "streams %lu %lu\nevent %lu\ndevice %lu\n", (size_t)first, (size_t)second, (size_t)event, (size_t)device);

    call(RTLD_DEFAULT, "roctxRangePushA", "step");
    for (int blocks = 1; blocks <= 3; blocks++) plain<<<blocks, 64>>>();
    OK(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, first));
    // One of HIP's own kernels makes this copy.
    OK(hipMemcpyAsync(device + 4096, device, 256, hipMemcpyDeviceToDevice, first));
    streamed<<<1, 1, 0, first>>>();
    OK(hipEventRecord(event, first));
    OK(hipStreamWaitEvent(second, event, 0));
    streamed<<<2, 1, 0, second>>>();
    call(RTLD_DEFAULT, "roctxRangePop");
    OK(hipDeviceSynchronize());

    launch_graph_twice(first);
    launch_graph_twice(second);
    OK(hipStreamDestroy(first));
    OK(hipStreamDestroy(second));
    OK(hipFree(device));
}

// Each thread has a stream, and gives its kernels as many blocks as that stream's number.
static void threads() {
    std::vector<std::thread> all;
    for (int number = 1; number <= 4; number++) {
        hipStream_t stream;
        OK(hipStreamCreate(&stream));
        all.emplace_back([=] {
            for (int launch = 0; launch < 1000; launch++) streamed<<<number, 1, 0, stream>>>();
            OK(hipStreamSynchronize(stream));
        });
    }
    for (auto &thread : all) thread.join();
}

static void in_child(void (*work)()) {
    pid_t child = fork();
    if (child == 0) work(), exit(0);
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

// The first child could use the GPU, and the second does. The third comes after its parent has, and so
// cannot, nor can it run HIP's exit handlers.
static void forks() {
    in_child([] {});
    in_child([] { launch_and_wait(1); });
    launch_and_wait(2);
    in_child([] { call(RTLD_DEFAULT, "roctxMarkA", "child"), call(RTLD_DEFAULT, "profiler_stop"), _exit(0); });
    launch_and_wait(3);
}

static void late() {
    launch_and_wait(1);
    void *profiler = dlopen(arguments[0], RTLD_NOW);
    EXPECT(profiler);
    call(profiler, "profiler_start");
    launch_and_wait(2);
    call(profiler, "profiler_stop");
    launch_and_wait(3);
}

static void unload() {
    hipModule_t module;
    hipFunction_t function;
    OK(hipModuleLoad(&module, arguments[0]));
    OK(hipModuleGetFunction(&function, module, "alpha"));
    OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    OK(hipDeviceSynchronize());
    OK(hipModuleUnload(module));
    dprintf(1, "unloaded 1\n");
    // HIP's own thread may be the last to let go of the module. It runs this function after that.
    OK(hipLaunchHostFunc(nullptr, [](void *) {}, nullptr));
    OK(hipDeviceSynchronize());
}

int main(int argc, char **argv) {
    EXPECT(argc >= 2);
    arguments = argv + 2;
    call(RTLD_DEFAULT, "profiler_start");
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), call(RTLD_DEFAULT, "profiler_stop"), 0
    SCENARIO(mixed);
    SCENARIO(threads);
    SCENARIO(forks);
    SCENARIO(late);
    SCENARIO(unload);
    EXPECT(!"the scenario is known");
}
