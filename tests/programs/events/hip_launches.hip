// hip_launches NAME: the less usual ways to launch kernels and graphs. A kernel's width says which
// launch it was. Newer functions are found by name, since the compiler's headers may lack them.
#include <hip/hip_runtime.h>
#include <hip/hip_ext.h>

#include "../tracing/expect.h"

#include <atomic>
#include <thread>
#include <vector>

#define OK(call) EXPECT((call) == hipSuccess)

extern "C" __global__ void numbered() {}
extern "C" hipError_t hipGraphNodeSetEnabled(hipGraphExec_t, hipGraphNode_t, unsigned);
extern "C" hipError_t hipGraphLaunch_spt(hipGraphExec_t, hipStream_t);

static void *const KERNEL = (void *)numbered;
static void *no_arguments[1];

static bool exists(const char *name) { return dlsym(RTLD_DEFAULT, name); }

template <class... Arguments> static int call(const char *name, Arguments... arguments) {
    return ((int (*)(Arguments...))dlsym(RTLD_DEFAULT, name))(arguments...);
}

static hipStream_t new_stream(int gpu = 0) {
    hipStream_t stream;
    OK(hipSetDevice(gpu));
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    OK(hipSetDevice(0));
    return stream;
}

// Prints the function that is to launch the kernel of this width, with its GPU and its stream.
static void announce(const char *function, int width, hipStream_t stream, int gpu = 0) {
    printf("%s %d %d %zu\n", function, width, gpu, (size_t)stream);
}

static void launch(int width, hipStream_t stream) {
    OK(hipLaunchKernel(KERNEL, width, 1, no_arguments, 0, stream));
}

static void synchronize_all(int gpus) {
    for (int gpu = gpus - 1; gpu >= 0; gpu--) {
        OK(hipSetDevice(gpu));
        OK(hipDeviceSynchronize());
    }
}

static void launch_by_pointer(hipStream_t first, hipStream_t second) {
    // As when an argument of one launch is computed by a function that makes another.
    OK(hipConfigureCall(1, 1, 0, first));
    OK(hipConfigureCall(2, 1, 0, second));
    announce("hipLaunchByPtr", 2, second);
    OK(hipLaunchByPtr(KERNEL));
    announce("hipLaunchByPtr", 1, first);
    OK(hipLaunchByPtr(KERNEL));
    OK(hipConfigureCall(3, 1, 0, nullptr));
    announce("hipLaunchByPtr", 3, nullptr);
    OK(hipLaunchByPtr(KERNEL));
}

// HIP 7.2 wants a list in the order of the GPUs, with one size for all.
static void launch_on_two_gpus(hipStream_t on_first, hipStream_t on_second) {
    unsigned width = 10;
    for (const char *name : {"hipExtLaunchMultiKernelMultiDevice", "hipLaunchCooperativeKernelMultiDevice"}) {
        width++;
        hipLaunchParams list[] = {{KERNEL, width, 1, no_arguments, 0, on_first},
                                  {KERNEL, width, 1, no_arguments, 0, on_second}};
        announce(name, width, on_second, 1);
        announce(name, width, on_first);
        OK(call(name, +list, 2, 0));
    }
}

static void launch_from_modules(const char *code_object, hipStream_t on_first, hipStream_t on_second) {
    hipFunction_t functions[2];
    for (int gpu : {1, 0}) {
        hipModule_t module;
        OK(hipSetDevice(gpu));
        OK(hipModuleLoad(&module, code_object));
        OK(hipModuleGetFunction(&functions[gpu], module, "quick"));
    }
    void *pointer = nullptr, *arguments[] = {&pointer};
    announce("hipModuleLaunchKernel", 21, on_first);
    OK(hipModuleLaunchKernel(functions[0], 21, 1, 1, 1, 1, 1, 0, on_first, arguments, nullptr));
    announce("hipExtModuleLaunchKernel", 22, on_first);
    OK(hipExtModuleLaunchKernel(functions[0], 22, 1, 1, 1, 1, 1, 0, on_first, arguments, nullptr));

    struct {
        hipFunction_t function;
        dim3 grid, block;
        unsigned shared_bytes;
        hipStream_t stream;
        void **arguments;
    } list[] = {{functions[0], 23, 1, 0, on_first, arguments}, {functions[1], 23, 1, 0, on_second, arguments}};
    announce("hipModuleLaunchCooperativeKernelMultiDevice", 23, on_second, 1);
    announce("hipModuleLaunchCooperativeKernelMultiDevice", 23, on_first);
    OK(call("hipModuleLaunchCooperativeKernelMultiDevice", +list, 2, 0));

    if (!exists("hipLaunchKernelExC")) return;
    struct {
        dim3 grid, block;
        size_t shared_bytes;
        hipStream_t stream;
        void *attributes;
        unsigned attribute_count;
    } configuration = {25, 1, 0, on_first, nullptr, 0};
    announce("hipLaunchKernelExC", 25, on_first);
    OK(call("hipLaunchKernelExC", &configuration, KERNEL, +no_arguments));
    configuration.grid = 26;
    announce("hipDrvLaunchKernelEx", 26, on_first);
    OK(call("hipDrvLaunchKernelEx", &configuration, functions[0], +arguments, nullptr));
}

static hipGraphNode_t add_kernel(hipGraph_t graph, int width, std::vector<hipGraphNode_t> after) {
    hipKernelNodeParams kernel = {};
    kernel.func = KERNEL, kernel.kernelParams = no_arguments;
    kernel.gridDim = dim3(width), kernel.blockDim = dim3(1);
    hipGraphNode_t node;
    OK(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &kernel));
    return node;
}

static hipGraph_t new_graph() {
    hipGraph_t graph;
    OK(hipGraphCreate(&graph, 0));
    return graph;
}

static hipGraph_t chain(std::vector<int> widths) {
    hipGraph_t graph = new_graph();
    std::vector<hipGraphNode_t> last;
    for (int width : widths) last = {add_kernel(graph, width, last)};
    return graph;
}

static hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

static void every_way(const char *code_object) {
    hipStream_t first = new_stream(), second = new_stream(), on_other_gpu = new_stream(1);
    launch_by_pointer(first, second);
    launch_on_two_gpus(second, on_other_gpu);
    launch_from_modules(code_object, first, on_other_gpu);
    announce("hipExtLaunchKernel", 31, first);
    OK(hipExtLaunchKernel(KERNEL, 31, 1, no_arguments, 0, first, nullptr, nullptr, 0));
    announce("hipLaunchCooperativeKernel", 32, second);
    OK(hipLaunchCooperativeKernel(KERNEL, 32, 1, no_arguments, 0, second));
    announce("hipLaunchCooperativeKernel_spt", 33, hipStreamPerThread);
    OK(call("hipLaunchCooperativeKernel_spt", KERNEL, dim3(33), dim3(1), +no_arguments, 0, nullptr));
    announce("hipGraphLaunch_spt", 34, hipStreamPerThread);
    OK(hipGraphLaunch_spt(instantiate(chain({34})), nullptr));
    synchronize_all(2);
}

static hipGraphNode_t add_fill(hipGraph_t graph, char *at, size_t bytes, hipGraphNode_t after) {
    hipMemsetParams fill = {};
    fill.dst = at, fill.width = bytes, fill.height = 1, fill.elementSize = 1, fill.value = 7;
    hipGraphNode_t node;
    OK(hipGraphAddMemsetNode(&node, graph, &after, 1, &fill));
    return node;
}

// Launches the graph once for each mask, whose bits say which of the nodes are disabled.
static void launch_without(hipGraph_t graph, std::vector<hipGraphNode_t> nodes, std::vector<unsigned> masks) {
    hipGraphExec_t executable = instantiate(graph);
    unsigned disabled = 0;
    for (unsigned mask : masks) {
        for (size_t at = 0; at < nodes.size(); at++)
            if ((mask ^ disabled) >> at & 1) OK(hipGraphNodeSetEnabled(executable, nodes[at], !(mask >> at & 1)));
        disabled = mask;
        OK(hipGraphLaunch(executable, nullptr));
        OK(hipDeviceSynchronize());
    }
}

static void changing_graphs() {
    // Graph 1 has one kernel three times over, so that nothing but their places tells them apart.
    hipGraph_t graph = new_graph();
    hipGraphNode_t first = add_kernel(graph, 1, {}), second = add_kernel(graph, 1, {first});
    launch_without(graph, {first, second, add_kernel(graph, 1, {second})}, {0, 1, 2, 3, 4, 0});

    // Graphs 2 and 3 have branches, and the second begins with nodes that are disabled. Asked to
    // disable `lower_left`, HIP 7.2 disables `left`.
    graph = new_graph();
    hipGraphNode_t top = add_kernel(graph, 11, {}), left = add_kernel(graph, 12, {top});
    hipGraphNode_t lower_left = add_kernel(graph, 13, {left}), right = add_kernel(graph, 14, {top});
    add_kernel(graph, 15, {lower_left, right});
    launch_without(graph, {top, left, right}, {0, 2, 4, 1, 7, 0});
    launch_without(graph, {top, left, right}, {6, 4, 1, 0, 2});

    // Graph 4 has fills and copies that HIP makes in several parts.
    char *device, *host;
    OK(hipMalloc(&device, 1 << 20));
    OK(hipHostMalloc(&host, 1 << 20));
    graph = new_graph();
    hipGraphNode_t unaligned = add_fill(graph, device + 3, 1001, add_kernel(graph, 21, {}));
    hipGraphNode_t aligned = add_fill(graph, device + 4096, 4096, unaligned), rows, across;
    hipMemcpy3DParms by_rows = {};
    by_rows.srcPtr = {host, 131, 131, 4}, by_rows.dstPtr = {device, 133, 133, 4};
    by_rows.extent = make_hipExtent(99, 4, 1), by_rows.kind = hipMemcpyHostToDevice;
    OK(hipGraphAddMemcpyNode(&rows, graph, &aligned, 1, &by_rows));
    OK(hipGraphAddMemcpyNode1D(&across, graph, &rows, 1, device + 100000, device, 70001, hipMemcpyDeviceToDevice));
    add_kernel(graph, 22, {across});
    launch_without(graph, {unaligned, aligned, rows}, {0, 1, 6, 0});
}

// Another thread pauses and resumes the trace all the while. A graph's kernel is as wide as its
// node's number, and kernels of width 100 are launched in between.
static void storm() {
    hipStream_t stream = new_stream();
    hipGraphExec_t graph = instantiate(chain({1, 2, 3, 4, 5, 6, 7, 8}));
    std::atomic<bool> is_over{false};
    std::thread pauser([&] {
        while (!is_over) {
            call("roctxProfilerPause", uint64_t{0});
            call("roctxProfilerResume", uint64_t{0});
        }
    });
    enum { LAUNCHES = 1500 };
    for (int round = 1; round < LAUNCHES; round++) {
        OK(hipGraphLaunch(graph, stream));
        launch(100, stream);
    }
    is_over = true;
    pauser.join();
    OK(hipGraphLaunch(graph, stream));
    OK(hipStreamSynchronize(stream));
    printf("launches %d\n", LAUNCHES);
}

// For AMD_DIRECT_DISPATCH=0. Kernels of widths below 100 can be traced to their calls.
static void through_workers() {
    hipStream_t first = new_stream(), second = new_stream(), on_other_gpu = new_stream(1);
    char *memory;
    OK(hipMalloc(&memory, 1 << 20));
    call("roctxRangePushA", "step");
    int width = 0;
    for (int round = 0; round < 5; round++)
        for (hipStream_t stream : {first, second, hipStream_t{}}) {
            announce("hipLaunchKernel", ++width, stream);
            launch(width, stream);
            OK(hipMemsetAsync(memory, 0, 4096, stream));
            EXPECT(hipLaunchKernel(KERNEL, 1, 5000, no_arguments, 0, stream) != hipSuccess);
        }
    OK(hipSetDevice(1));
    for (hipStream_t stream : {on_other_gpu, hipStream_t{}}) {
        announce("hipLaunchKernel", ++width, stream, 1);
        launch(width, stream);
    }
    synchronize_all(2);

    // A captured launch runs no kernel, and a graph runs kernels that no launch stands for.
    hipGraph_t graph;
    OK(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
    launch(101, first);
    OK(hipStreamEndCapture(first, &graph));
    OK(hipGraphLaunch(instantiate(graph), first));
    announce("hipLaunchKernel", 102, first);
    launch(102, first);
    OK(hipDeviceSynchronize());
    announce("hipLaunchKernel", ++width, first);
    launch(width, first);
    OK(hipDeviceSynchronize());
    call("roctxRangePop");
}

int main(int argc, char **argv) {
    if (argc == 3 && !strcmp(argv[1], "every_way")) return every_way(argv[2]), 0;
#define SCENARIO(name) if (argc == 2 && !strcmp(argv[1], #name)) return name(), 0
    SCENARIO(changing_graphs);
    SCENARIO(storm);
    SCENARIO(through_workers);
    EXPECT(!"a known scenario");
}
