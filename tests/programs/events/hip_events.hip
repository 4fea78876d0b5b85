// hip_events NAME: one use of HIP. It prints its own view as lines of a name and numbers, for the
// test to hold against the trace. A kernel's width says which launch it was.
#include <hip/hip_runtime.h>

#include "../tracing/expect.h"

#include <string>
#include <thread>
#include <vector>

#define OK(call) EXPECT((call) == hipSuccess)

extern "C" __global__ void numbered() {}
template <class T> __global__ void scale(T *values) { *values *= 2; }

extern "C" hipError_t hipLaunchKernel_spt(const void *, dim3, dim3, void **, size_t, hipStream_t);
extern "C" hipError_t hipMemcpy_spt(void *, const void *, size_t, hipMemcpyKind);
extern "C" hipError_t hipMemset_spt(void *, int, size_t);
extern "C" int hsa_iterate_agents(int (*)(uint64_t, void *), void *);

template <class... Arguments> static uint64_t roctx(const char *name, Arguments... arguments) {
    return ((uint64_t(*)(Arguments...))dlsym(RTLD_DEFAULT, name))(arguments...);
}

struct Range {
    explicit Range(const char *text) { roctx("roctxRangePushA", text); }
    ~Range() { roctx("roctxRangePop"); }
};

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static void launch(int width, hipStream_t stream = nullptr) { numbered<<<width, 1, 0, stream>>>(); }

static void launch_per_thread(int width, hipStream_t stream) {
    void *no_arguments[1] = {};
    OK(hipLaunchKernel_spt((void *)numbered, width, 1, no_arguments, 0, stream));
}

// Memory, and whose it is: 0 for the host's, else one more than the GPU's ordinal.
struct Buffer {
    char *at;
    int owner;
};

enum { BUFFER_BYTES = 4 << 20 };

static Buffer on_gpu(int gpu) {
    Buffer buffer{nullptr, gpu + 1};
    OK(hipSetDevice(gpu));
    OK(hipMalloc(&buffer.at, BUFFER_BYTES));
    OK(hipSetDevice(0));
    return buffer;
}

static Buffer pinned() {
    Buffer buffer{};
    OK(hipHostMalloc(&buffer.at, BUFFER_BYTES));
    return buffer;
}

static Buffer mapped() {
    // hipMemAllocationProp as of HIP 6. The compiler's headers may be older, with another order.
    struct {
        hipMemAllocationType type;
        hipMemAllocationHandleType handle_type;
        hipMemLocation location;
        uint64_t unused[2];
    } properties = {hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}};
    hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
    hipMemGenericAllocationHandle_t memory;
    Buffer buffer{nullptr, 1};
    OK(hipMemCreate(&memory, BUFFER_BYTES, (hipMemAllocationProp *)&properties, 0));
    OK(hipMemAddressReserve((void **)&buffer.at, BUFFER_BYTES, 0, nullptr, 0));
    OK(hipMemMap(buffer.at, BUFFER_BYTES, 0, memory, 0));
    OK(hipMemSetAccess(buffer.at, BUFFER_BYTES, &access, 1));
    return buffer;
}

// Makes one copy in a range of its own, and prints: bytes, the two owners, and the stream.
template <class How>
static void step(const char *name, Buffer from, Buffer to, size_t bytes, hipStream_t stream, How how) {
    Range range(name);
    OK(how());
    OK(hipStreamSynchronize(stream));
    printf("%s %zu %d %d %zu\n", name, bytes, from.owner, to.owner, (size_t)stream);
}

static void linear(const char *name, Buffer from, Buffer to, size_t bytes, hipStream_t stream) {
    step(name, from, to, bytes, stream, [&] {
        return stream ? hipMemcpyAsync(to.at, from.at, bytes, hipMemcpyDefault, stream)
                      : hipMemcpy(to.at, from.at, bytes, hipMemcpyDefault);
    });
}

static void pitched(const char *name, Buffer from, Buffer to, size_t width, size_t pitch, hipStream_t stream) {
    enum { ROWS = 8 };
    step(name, from, to, width * ROWS, stream, [&] {
        return hipMemcpy2DAsync(to.at, pitch, from.at, 2 * pitch, width, ROWS, hipMemcpyDefault, stream);
    });
}

static void copies() {
    Buffer host = pinned(), first = on_gpu(0), second = on_gpu(0), peer = on_gpu(1);
    Buffer pageable{(char *)calloc(1, BUFFER_BYTES), 0}, mapped_first = mapped(), mapped_second = mapped();
    hipStream_t stream = new_stream(), other = new_stream();
    Range outer("outer");
    linear("sync-up", host, first, 1000001, nullptr);
    linear("sync-down", first, host, 1000002, nullptr);
    linear("pageable-up", pageable, first, 3000003, nullptr);
    linear("pageable-down", first, pageable, 3000004, nullptr);
    linear("async-up", host, first, 1000005, stream);
    linear("async-down", first, host, 1000006, other);
    linear("small-up", host, first, 107, stream);
    linear("small-down", first, host, 108, stream);
    linear("blit", first, second, 70009, other);
    linear("blit-unaligned", {first.at + 3, 1}, {second.at + 5, 1}, 1010, nullptr);
    linear("mapped-up", host, mapped_first, 1000011, stream);
    linear("mapped-down", mapped_first, host, 1000012, stream);
    linear("mapped-blit", mapped_first, mapped_second, 70013, stream);
    pitched("pitched-up", host, first, 96, 256, stream);
    pitched("pitched-down", first, host, 100, 256, other);
    pitched("pitched-by-rows", host, first, 99, 131, stream);
    pitched("pitched-blit", first, second, 112, 256, stream);
    pitched("pitched-blit-unaligned", first, second, 101, 131, stream);
    step("peer", first, peer, 3000014, nullptr, [&] { return hipMemcpyPeer(peer.at, 1, first.at, 0, 3000014); });
    step("peer-back", peer, first, 1015, other,
         [&] { return hipMemcpyPeerAsync(first.at, 0, peer.at, 1, 1015, other); });
    step("per-thread", host, first, 1000016, hipStreamPerThread,
         [&] { return hipMemcpy_spt(first.at, host.at, 1000016, hipMemcpyDefault); });

    hipEvent_t before, after;
    OK(hipEventCreate(&before));
    OK(hipEventCreate(&after));
    OK(hipEventRecord(before, stream));
    step("timed", host, first, BUFFER_BYTES, stream, [&] {
        OK(hipMemcpyAsync(first.at, host.at, BUFFER_BYTES, hipMemcpyDefault, stream));
        return hipEventRecord(after, stream);
    });
    float milliseconds;
    OK(hipEventElapsedTime(&milliseconds, before, after));
    EXPECT(milliseconds > 0);
    printf("elapsed %.0f\n", milliseconds * 1e6);
    printf("buffers %zu %zu %zu\n", (size_t)host.at, (size_t)first.at, (size_t)peer.at);
    OK(hipHostFree(host.at));
    OK(hipFree(first.at));
    OK(hipFree(peer.at));
}

template <class Element> static hipArray *new_array(size_t width, size_t height, size_t depth) {
    hipChannelFormatDesc format = hipCreateChannelDesc<Element>();
    hipArray *array;
    OK(hipMalloc3DArray(&array, &format, make_hipExtent(width, height, depth), 0));
    return array;
}

// One end of a copy of a box: an array, or else a buffer with rows of 512 bytes.
struct BoxEnd {
    hipArray *array;
    Buffer buffer;
    BoxEnd(hipArray *array) : array(array), buffer{nullptr, 1} {}
    BoxEnd(Buffer buffer) : array(nullptr), buffer(buffer) {}
    hipPitchedPtr pitched() const { return array ? hipPitchedPtr{} : hipPitchedPtr{buffer.at, 512, 512, 8}; }
};

// The box is `width` by 3 by 2. Its width is in elements if either end is an array.
static void box(const char *name, BoxEnd from, BoxEnd to, size_t width, size_t element_bytes, hipStream_t stream) {
    hipMemcpy3DParms copy = {};
    copy.srcArray = from.array, copy.srcPtr = from.pitched();
    copy.dstArray = to.array, copy.dstPtr = to.pitched();
    copy.extent = make_hipExtent(width, 3, 2), copy.kind = hipMemcpyDefault;
    step(name, from.buffer, to.buffer, 6 * width * element_bytes, stream,
         [&] { return hipMemcpy3DAsync(&copy, stream); });
}

static void arrays() {
    Buffer host = pinned(), device = on_gpu(0), pageable{(char *)calloc(1, BUFFER_BYTES), 0}, array{nullptr, 1};
    hipStream_t stream = new_stream();
    hipArray *line = new_array<unsigned char>(300, 0, 0), *plane = new_array<float>(64, 32, 0);
    const hipMemcpyKind up = hipMemcpyHostToDevice, down = hipMemcpyDeviceToHost, across = hipMemcpyDeviceToDevice;
    step("line-up", host, array, 101, nullptr, [&] { return hipMemcpyHtoA(line, 7, host.at, 101); });
    step("line-down", array, host, 102, nullptr, [&] { return hipMemcpyAtoH(host.at, line, 7, 102); });
    step("plane-up", host, array, 40 * 5, stream,
         [&] { return hipMemcpy2DToArrayAsync(plane, 4, 1, host.at + 64, 128, 40, 5, up, stream); });
    step("plane-down", array, host, 44 * 6, stream,
         [&] { return hipMemcpy2DFromArrayAsync(host.at + 64, 128, plane, 4, 1, 44, 6, down, stream); });
    step("pageable-plane-up", pageable, array, 256 * 32, nullptr,
         [&] { return hipMemcpy2DToArray(plane, 0, 0, pageable.at, 256, 256, 32, up); });
    step("pageable-plane-down", array, pageable, 256 * 31, nullptr,
         [&] { return hipMemcpy2DFromArray(pageable.at, 256, plane, 0, 0, 256, 31, down); });
    step("plane-in", device, array, 48 * 7, stream,
         [&] { return hipMemcpy2DToArrayAsync(plane, 0, 0, device.at + 32, 128, 48, 7, across, stream); });
    step("plane-out", array, device, 52 * 8, stream,
         [&] { return hipMemcpy2DFromArrayAsync(device.at + 32, 128, plane, 0, 0, 52, 8, across, stream); });

    hipArray *volume = new_array<float4>(16, 8, 4), *narrow = new_array<ushort2>(16, 8, 4);
    box("volume-up", host, volume, 9, sizeof(float4), stream);
    box("volume-down", volume, host, 10, sizeof(float4), stream);
    box("volume-in", device, narrow, 11, sizeof(ushort2), stream);
    box("volume-across", volume, new_array<float4>(16, 8, 4), 12, sizeof(float4), stream);
    box("narrow-across", narrow, new_array<ushort2>(16, 8, 4), 13, sizeof(ushort2), nullptr);
    printf("buffers %zu %zu\n", (size_t)host.at, (size_t)device.at);
}

__attribute__((used)) __device__ char variable[100000];

static void rarer_copies() {
    Buffer host = pinned(), first = on_gpu(0), second = on_gpu(0), symbol{nullptr, 1};
    hipStream_t stream = new_stream();
    step("to-symbol", host, symbol, 90001, stream,
         [&] { return hipMemcpyToSymbolAsync(HIP_SYMBOL(variable), host.at, 90001, 8, hipMemcpyHostToDevice, stream); });
    step("from-symbol", symbol, first, 90002, stream,
         [&] { return hipMemcpyFromSymbolAsync(first.at, HIP_SYMBOL(variable), 90002, 8, hipMemcpyDeviceToDevice, stream); });
    step("driver-up", host, first, 90003, stream, [&] { return hipMemcpyHtoDAsync(first.at, host.at, 90003, stream); });
    step("driver-down", first, host, 90004, stream, [&] { return hipMemcpyDtoHAsync(host.at, first.at, 90004, stream); });
    step("driver-across", first, second, 90005, stream,
         [&] { return hipMemcpyDtoDAsync(second.at, first.at, 90005, stream); });
    step("with-stream", first, host, 90006, stream,
         [&] { return hipMemcpyWithStream(host.at, first.at, 90006, hipMemcpyDefault, stream); });
    box("box-up", host, first, 100, 1, stream);
    box("box-across", first, second, 101, 1, stream);

    using Batch = hipError_t(void **, void **, size_t *, size_t, void *, size_t *, size_t, size_t *, hipStream_t);
    if (Batch *batch = (Batch *)dlsym(RTLD_DEFAULT, "hipMemcpyBatchAsync")) {
        void *to[] = {second.at, second.at + 100000}, *from[] = {first.at, first.at + 100000};
        size_t sizes[] = {70001, 70002}, failed;
        step("batch", first, second, 140003, stream,
             [&] { return batch(to, from, sizes, 2, nullptr, nullptr, 0, &failed, stream); });
    }
}

// Each fill is in a range of its own, and prints its bytes and its stream.
static void fills() {
    char *at = on_gpu(0).at;
    hipStream_t stream = new_stream();
    auto fill = [](const char *name, size_t bytes, hipStream_t stream, auto how) {
        Range range(name);
        OK(how());
        OK(hipStreamSynchronize(stream));
        printf("%s %zu %zu\n", name, bytes, (size_t)stream);
    };
    fill("unaligned", 1001, stream, [&] { return hipMemsetAsync(at + 3, 1, 1001, stream); });
    fill("halves", 2 * 1002, stream, [&] { return hipMemsetD16Async(at, 1, 1002, stream); });
    fill("words", 4 * 1003, stream, [&] { return hipMemsetD32Async(at, 1, 1003, stream); });
    fill("rows", 100 * 4, stream, [&] { return hipMemset2DAsync(at, 256, 1, 100, 4, stream); });
    fill("box", 101 * 8 * 2, stream,
         [&] { return hipMemset3DAsync({at, 256, 256, 8}, 1, make_hipExtent(101, 8, 2), stream); });
    fill("per-thread", 1004, hipStreamPerThread, [&] { return hipMemset_spt(at, 1, 1004); });
    fill("default", 1005, nullptr, [&] { return hipMemset(at, 1, 1005); });
    fill("value", 4, stream, [&] { return hipStreamWriteValue32(stream, at, 1, 0); });
}

// Makes and destroys streams until one has the address of an earlier one. Kernels count from 100.
static void reuse_an_address() {
    std::vector<hipStream_t> earlier;
    for (bool is_reused = false; !is_reused;) {
        EXPECT(earlier.size() < 200);
        hipStream_t stream = new_stream();
        for (hipStream_t each : earlier) is_reused |= each == stream;
        if (!is_reused) roctx("roctxNameHipStream", "short-lived", stream);
        launch(100 + earlier.size(), stream);
        OK(hipStreamSynchronize(stream));
        OK(hipStreamDestroy(stream));
        earlier.push_back(stream);
        printf("passing %zu\n", (size_t)stream);
    }
}

static void streams() {
    hipStream_t plain, flagged = new_stream(), urgent;
    OK(hipStreamCreate(&plain));
    OK(hipStreamCreateWithPriority(&urgent, 0, -1));
    printf("created %zu %zu %zu\n", (size_t)flagged, (size_t)plain, (size_t)urgent);
    launch(1);
    {
        Range outer("outer");
        launch(2, flagged);
        {
            Range inner("inner");
            roctx("roctxMarkA", "a mark");
            launch(3, plain);
        }
        uint64_t started = roctx("roctxRangeStartA", "started");
        launch(4, urgent);
        roctx("roctxRangeStop", started);
        std::thread([] {
            launch(5, hipStreamPerThread);
            launch_per_thread(6, nullptr);
            OK(hipStreamSynchronize(hipStreamPerThread));
        }).join();
    }
    launch_per_thread(7, nullptr);
    launch(8, hipStreamPerThread);
    launch_per_thread(9, flagged);
    launch(10);
    OK(hipDeviceSynchronize());
    reuse_an_address();
}

static hipGraphNode_t add_kernel(hipGraph_t graph, int width, std::vector<hipGraphNode_t> after) {
    void *no_arguments[1] = {};
    hipKernelNodeParams kernel = {};
    kernel.func = (void *)numbered, kernel.kernelParams = no_arguments;
    kernel.gridDim = dim3(width), kernel.blockDim = dim3(1);
    hipGraphNode_t node;
    OK(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &kernel));
    return node;
}

static hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

template <class Work> static hipGraphExec_t capture(hipStream_t stream, Work work) {
    hipGraph_t graph;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    work();
    OK(hipStreamEndCapture(stream, &graph));
    return instantiate(graph);
}

// Three graphs are launched in turn three times, and then the second is made anew.
static void graphs() {
    hipStream_t captured = new_stream(), stream = new_stream();
    Buffer host = pinned(), first = on_gpu(0), second = on_gpu(0);
    hipGraph_t diamond;
    OK(hipGraphCreate(&diamond, 0));
    hipGraphNode_t top = add_kernel(diamond, 11, {}), left = add_kernel(diamond, 12, {top});
    add_kernel(diamond, 15, {add_kernel(diamond, 13, {left}), add_kernel(diamond, 14, {top})});
    hipGraphExec_t all[] = {
        capture(captured, [&] { launch(1, captured), launch(1, captured); }),
        instantiate(diamond),
        capture(captured, [&] {
            launch(21, captured);
            OK(hipMemcpyAsync(first.at, host.at, 1000001, hipMemcpyHostToDevice, captured));
            OK(hipMemcpyAsync(second.at, first.at, 70002, hipMemcpyDeviceToDevice, captured));
            launch(22, captured);
        }),
    };
    for (int round = 0; round < 3; round++) {
        Range range("round");
        for (hipGraphExec_t graph : all) OK(hipGraphLaunch(graph, stream));
        launch(31, stream);
    }
    OK(hipStreamSynchronize(stream));
    OK(hipGraphExecDestroy(all[1]));
    OK(hipGraphLaunch(instantiate(diamond), stream));
    OK(hipDeviceSynchronize());
}

static void large_graph() {
    hipStream_t stream = new_stream();
    hipGraphExec_t graph = capture(stream, [&] {
        for (int node = 1; node <= 1000; node++) launch(node, stream);
    });
    for (int i = 0; i < 300; i++) OK(hipGraphLaunch(graph, stream));
    OK(hipStreamSynchronize(stream));
}

static void arguments() {
    void *memory;
    OK(hipMalloc(&memory, 12345));
    printf("malloc %zu\n", (size_t)&memory);
    numbered<<<dim3(2, 3, 4), dim3(5, 6, 7), 128>>>();
    OK(hipDeviceSynchronize());
    EXPECT(hipSetDevice(99) == hipErrorInvalidDevice);
    EXPECT(!strcmp(hipGetErrorName(hipErrorOutOfMemory), "hipErrorOutOfMemory"));
    hipModule_t module;
    for (std::string path : {std::string("no-such-file"), std::string(5000, 'x')}) {
        EXPECT(hipModuleLoad(&module, path.c_str()) != hipSuccess);
        memset(&path[0], '?', path.size());
    }
    int device;
    EXPECT(hipDeviceGetByPCIBusId(&device, nullptr) == hipErrorInvalidValue);
}

// Device n runs a kernel of width n + 1. Prints each one's PCI domain, bus, device and function.
static void devices() {
    int count;
    OK(hipGetDeviceCount(&count));
    for (int device = 0; device < count; device++) {
        char address[32];
        unsigned parts[4];
        OK(hipDeviceGetPCIBusId(address, sizeof address, device));
        EXPECT(sscanf(address, "%x:%x:%x.%x", parts, parts + 1, parts + 2, parts + 3) == 4);
        printf("pci %u %u %u %u\n", parts[0], parts[1], parts[2], parts[3]);
        OK(hipSetDevice(device));
        launch(device + 1);
        OK(hipDeviceSynchronize());
    }
}

static void names() {
    roctx("roctxNameHipDevice", "first choice", 0);
    roctx("roctxNameOsThread", "replaced");
    roctx("roctxNameOsThread", "the \"main\" one");
    new_stream();
    roctx("roctxNameHipStream", "uploads", new_stream());
    roctx("roctxNameHipStream", "the default", nullptr);
    std::thread([] {
        roctx("roctxNameOsThread", "worker");
        printf("worker %d\n", gettid());
        roctx("roctxNameHipStream", "the worker's own", hipStreamPerThread);
        launch(2, hipStreamPerThread);
        OK(hipStreamSynchronize(hipStreamPerThread));
    }).join();
    launch(3, hipStreamPerThread);
    uint64_t cpu;
    hsa_iterate_agents([](uint64_t agent, void *first) { return *(uint64_t *)first = agent, 1; }, &cpu);
    roctx("roctxNameHsaAgent", "the host", &cpu);
    launch(1);
    OK(hipDeviceSynchronize());
}

// Each of five parts has two kernels, a copy and a mark. Parts 2 and 4 are the selected regions.
static void regions() {
    Buffer host = pinned(), device = on_gpu(0);
    for (int part = 1; part <= 5; part++) {
        if (part % 2 == 0) roctx("roctxProfilerResume", uint64_t{0});
        roctx("roctxMarkA", std::to_string(part).c_str());
        launch(part);
        scale<float><<<10 + part, 1>>>(nullptr);
        OK(hipMemcpy(device.at, host.at, 1000000 + part, hipMemcpyHostToDevice));
        if (part % 2 == 0) roctx("roctxProfilerPause", uint64_t{0});
    }
    OK(hipDeviceSynchronize());
}

static void three_kernels() {
    launch(1);
    scale<float><<<2, 1>>>(nullptr);
    scale<int><<<3, 1>>>(nullptr);
    OK(hipMemcpy(on_gpu(0).at, on_gpu(0).at, 70001, hipMemcpyDeviceToDevice));
    OK(hipDeviceSynchronize());
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(copies);
    SCENARIO(arrays);
    SCENARIO(rarer_copies);
    SCENARIO(fills);
    SCENARIO(streams);
    SCENARIO(graphs);
    SCENARIO(large_graph);
    SCENARIO(arguments);
    SCENARIO(devices);
    SCENARIO(names);
    SCENARIO(regions);
    SCENARIO(three_kernels);
    EXPECT(!"a known scenario");
}
