// hip_scenarios NAME: one use of HIP. Copies and fills are checked byte for byte; kernels' results
// are not, because the simulator does not execute kernels.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == hipSuccess)

using Bytes = std::vector<char>;

extern "C" __global__ void producer() {}
extern "C" __global__ void consumer() {}
extern "C" __global__ void spilling(int at) {
    volatile int stack[100];
    stack[at] = at;
}
__device__ int initialised[4] = {1, 2, 3, 4};

static Bytes pattern(size_t size) {
    Bytes bytes(size);
    for (size_t i = 0; i < size; i++) bytes[i] = i * 7 + i / 251;
    return bytes;
}

static char *upload(const Bytes &bytes) {
    char *device;
    OK(hipMalloc(&device, bytes.size()));
    OK(hipMemcpy(device, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
    return device;
}

static Bytes download(const char *device, size_t size) {
    Bytes bytes(size);
    OK(hipMemcpy(bytes.data(), device, size, hipMemcpyDeviceToHost));
    return bytes;
}

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    return stream;
}

static void linear_transfers(size_t size) {
    Bytes expected = pattern(size);
    char *from = upload(expected), *to = upload(Bytes(size));
    OK(hipMemcpy(to, from, size, hipMemcpyDeviceToDevice));
    OK(hipMemset(to + 3, 42, size / 2));
    memset(&expected[3], 42, size / 2);
    OK(hipMemsetD32(to + 8, 0x64636261, 2));
    memcpy(&expected[8], "abcdabcd", 8);
    OK(hipMemcpy(to + size - 11, from + 1, 10, hipMemcpyDeviceToDevice));
    memcpy(&expected[size - 11], &pattern(11)[1], 10);
    EXPECT(download(to, size) == expected);
    OK(hipFree(from));
    OK(hipFree(to));
}

static void pitched_transfers(size_t width) {
    enum { ROWS = 8, PITCH = 128 };
    char *host;
    OK(hipHostMalloc(&host, ROWS * width));
    Bytes rows = pattern(ROWS * width), expected(ROWS * PITCH);
    memcpy(host, rows.data(), rows.size());
    char *wide = upload(Bytes(ROWS * 256)), *narrow = upload(expected);
    OK(hipMemcpy2D(wide, 256, host, width, width, ROWS, hipMemcpyHostToDevice));
    OK(hipMemcpy2D(narrow, PITCH, wide, 256, width, ROWS, hipMemcpyDeviceToDevice));
    OK(hipMemset2D(narrow + PITCH + 5, PITCH, 42, 21, 3));
    for (int row = 0; row < ROWS; row++) memcpy(&expected[row * PITCH], &rows[row * width], width);
    for (int row = 1; row <= 3; row++) memset(&expected[row * PITCH + 5], 42, 21);
    EXPECT(download(narrow, expected.size()) == expected);
}

static void transfers() {
    for (size_t size : {100, 70001, 5 << 20}) linear_transfers(size);
    for (size_t width : {96, 99}) pitched_transfers(width);
    int values[4];
    OK(hipMemcpyFromSymbol(values, HIP_SYMBOL(initialised), sizeof values));
    EXPECT(values[3] == 4);
    void *too_much;
    EXPECT(hipMalloc(&too_much, 17ull << 30) == hipErrorOutOfMemory);
}

static void stream_values() {
    uint32_t *words;
    OK(hipHostMalloc(&words, 16));
    memset(words, 0, 16);
    hipStream_t stream = new_stream();
    OK(hipStreamWriteValue32(stream, &words[0], 7, 0));
    OK(hipStreamWaitValue32(stream, &words[1], 5, hipStreamWaitValueGte, 0xff));
    OK(hipStreamWriteValue64(stream, &words[2], 0x900000008, 0));
    while (__atomic_load_n(&words[0], __ATOMIC_ACQUIRE) != 7) std::this_thread::yield();
    __atomic_store_n(&words[1], 0x104, __ATOMIC_RELEASE);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT(hipStreamQuery(stream) == hipErrorNotReady && words[2] == 0);
    __atomic_store_n(&words[1], 6, __ATOMIC_RELEASE);
    OK(hipStreamSynchronize(stream));
    EXPECT(words[2] == 8 && words[3] == 9);
}

// Prints the milliseconds between the events around the producer.
static void streams() {
    hipStream_t first = new_stream(), second = new_stream();
    hipEvent_t before, after;
    OK(hipEventCreate(&before));
    OK(hipEventCreate(&after));
    OK(hipEventRecord(before, first));
    producer<<<dim3(4, 3, 2), dim3(16, 2), 0, first>>>();
    OK(hipEventRecord(after, first));
    OK(hipStreamWaitEvent(second, after, 0));
    consumer<<<1, 64, 0, second>>>();
    bool called = false;
    auto callback = [](hipStream_t, hipError_t, void *called) { *(bool *)called = true; };
    OK(hipStreamAddCallback(second, callback, &called, 0));
    OK(hipStreamSynchronize(second));
    EXPECT(called);
    float milliseconds;
    OK(hipEventElapsedTime(&milliseconds, before, after));
    printf("%f", milliseconds);
}

static void graphs() {
    enum { SIZE = 4096 };
    char *device = upload(Bytes(SIZE)), *host;
    OK(hipHostMalloc(&host, SIZE));
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    OK(hipMemsetAsync(device, 42, SIZE, stream));
    producer<<<1, 64, 0, stream>>>();
    consumer<<<1, 64, 0, stream>>>();
    OK(hipMemcpyAsync(host, device, SIZE, hipMemcpyDeviceToHost, stream));
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int launch = 0; launch < 3; launch++) {
        memset(host, 0, SIZE);
        OK(hipGraphLaunch(executable, stream));
        OK(hipStreamSynchronize(stream));
        EXPECT(Bytes(host, host + SIZE) == Bytes(SIZE, 42));
    }
}

// Hands a buffer from each GPU to the next. GPU n runs one kernel, of n + 1 workgroups.
static void every_gpu() {
    int gpus;
    OK(hipGetDeviceCount(&gpus));
    Bytes expected = pattern(70001);
    char *buffer = upload(expected);
    for (int gpu = 0; gpu < gpus; gpu++) {
        OK(hipSetDevice(gpu));
        producer<<<gpu + 1, 1>>>();
        char *next;
        OK(hipMalloc(&next, expected.size()));
        OK(hipMemcpyPeer(next, gpu, buffer, gpu ? gpu - 1 : 0, expected.size()));
        OK(hipDeviceSynchronize());
        buffer = next;
    }
    EXPECT(download(buffer, expected.size()) == expected);
}

// More streams than HIP has queues. Thread n's have n + 1 workgroups.
static void flood() {
    std::vector<std::thread> threads;
    for (int n = 0; n < 8; n++)
        threads.emplace_back([n] {
            hipStream_t stream = new_stream();
            for (int i = 0; i < 2000; i++) producer<<<n + 1, 1, 0, stream>>>();
            OK(hipStreamSynchronize(stream));
        });
    for (std::thread &thread : threads) thread.join();
}

static void scratch() {
    for (int i = 0; i < 3; i++) spilling<<<1, 64>>>(i);
    OK(hipDeviceSynchronize());
}

// Maps two buffers, and then again the other way round. Each has a range of its own, because HIP 6.1
// maps a whole reservation, whatever size it is given.
static void virtual_memory() {
    const size_t SIZE = 2 << 20;
    // hipMemAllocationProp as of HIP 6. The compiler's headers may be older, with another order.
    struct {
        hipMemAllocationType type;
        hipMemAllocationHandleType handle_type;
        hipMemLocation location;
        uint64_t unused[2];
    } properties = {hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}};
    hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
    hipMemGenericAllocationHandle_t buffers[2];
    for (auto &buffer : buffers)
        OK(hipMemCreate(&buffer, SIZE, (hipMemAllocationProp *)&properties, 0));
    char *ranges[2];
    for (char *&range : ranges) OK(hipMemAddressReserve((void **)&range, SIZE, 0, nullptr, 0));
    Bytes contents[] = {pattern(SIZE), Bytes(SIZE, 42)};
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < 2; i++) {
            OK(hipMemMap(ranges[i], SIZE, 0, buffers[i ^ turn], 0));
            OK(hipMemSetAccess(ranges[i], SIZE, &access, 1));
            if (turn == 0) OK(hipMemcpy(ranges[i], contents[i].data(), SIZE, hipMemcpyHostToDevice));
            EXPECT(download(ranges[i], SIZE) == contents[i ^ turn]);
        }
        for (char *range : ranges) OK(hipMemUnmap(range, SIZE));
    }
    for (auto buffer : buffers) OK(hipMemRelease(buffer));
    for (char *range : ranges) OK(hipMemAddressFree(range, SIZE));
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(transfers);
    SCENARIO(stream_values);
    SCENARIO(streams);
    SCENARIO(graphs);
    SCENARIO(every_gpu);
    SCENARIO(flood);
    SCENARIO(virtual_memory);
    SCENARIO(scratch);
    EXPECT(!"a known scenario");
}
