// Streams that wait for each other, for copies and for the host. The first argument names a scenario.
//
// No scenario depends on how fast the host is. Each first closes a gate: a host function that holds a
// stream up until all the work has been launched.
#include <hip/hip_runtime.h>

#include <atomic>
#include <string>

#include "../tracing/expect.h"

#define OK(call) EXPECT((call) == hipSuccess)

__global__ void warm() {}
__global__ void produce() {}
__global__ void beside() {}
__global__ void consume() {}
__global__ void stuck() {}

static std::atomic<bool> is_open;

static void gate(void *) {
    while (!is_open) usleep(100);
}

static void nap(void *) { usleep(30000); }

static void nap_as_callback(hipStream_t, hipError_t, void *) { nap(nullptr); }

static hipStream_t new_stream(int gpu = 0) {
    hipStream_t stream;
    OK(hipSetDevice(gpu));
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    warm<<<1, 1, 0, stream>>>();
    OK(hipStreamSynchronize(stream));
    return stream;
}

// Makes `waiter` wait for all that `first` has been given. The GPU of `first` is the current one.
static hipEvent_t order(hipStream_t first, hipStream_t waiter) {
    hipEvent_t event;
    OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    OK(hipEventRecord(event, first));
    OK(hipStreamWaitEvent(waiter, event, 0));
    return event;
}

static void open_and_wait(hipStream_t stream) {
    is_open = true;
    OK(hipStreamSynchronize(stream));
}

// `consume` waits for `produce`, on this GPU. `beside` runs meanwhile, and nothing waits for it.
static void events(int consuming_gpu) {
    hipStream_t consumer = new_stream(consuming_gpu), other = new_stream(), producer = new_stream();
    OK(hipLaunchHostFunc(producer, gate, nullptr));
    order(producer, other);
    beside<<<1, 1, 0, other>>>();
    produce<<<1, 1, 0, producer>>>();
    printf("event: %llu\n", (unsigned long long)order(producer, consumer));
    OK(hipSetDevice(consuming_gpu));
    consume<<<1, 1, 0, consumer>>>();
    open_and_wait(consumer);
    OK(hipStreamSynchronize(other));
}

// Two GPUs take turns, and the host waits for each.
static void turns() {
    hipStream_t streams[] = {new_stream(0), new_stream(1)};
    for (int turn = 0; turn < 8; turn++) {
        OK(hipSetDevice(turn % 2));
        produce<<<1, 1, 0, streams[turn % 2]>>>();
        OK(hipStreamSynchronize(streams[turn % 2]));
    }
}

static void host_functions() {
    hipStream_t stream = new_stream();
    OK(hipLaunchHostFunc(stream, gate, nullptr));
    produce<<<1, 1, 0, stream>>>();
    OK(hipLaunchHostFunc(stream, nap, nullptr));
    OK(hipStreamAddCallback(stream, nap_as_callback, nullptr, 0));
    consume<<<1, 1, 0, stream>>>();
    printf("function: %llu\nfunction: %llu\nfunction: %llu\n", (unsigned long long)gate,
           (unsigned long long)nap, (unsigned long long)nap_as_callback);
    open_and_wait(stream);
}

constexpr size_t COPIED_BYTES = 8 << 20;

// Returns a function that gives a stream one copy, which is large enough for a copy engine.
static auto new_copier() {
    void *host, *device;
    OK(hipHostMalloc(&host, COPIED_BYTES));
    OK(hipMalloc(&device, COPIED_BYTES));
    return [=](hipStream_t stream) {
        OK(hipMemcpyAsync(device, host, COPIED_BYTES, hipMemcpyHostToDevice, stream));
    };
}

static void copy() {
    hipStream_t stream = new_stream();
    auto upload = new_copier();
    OK(hipLaunchHostFunc(stream, gate, nullptr));
    upload(stream);
    consume<<<1, 1, 0, stream>>>();
    open_and_wait(stream);
}

static void graph() {
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    produce<<<1, 1, 0, stream>>>();
    beside<<<1, 1, 0, stream>>>();
    consume<<<1, 1, 0, stream>>>();
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int launch = 0; launch < 5; launch++) OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
}

// A graph that begins with a copy, and has a host node and two branches.
static void mixed_graph() {
    hipStream_t stream = new_stream(), branch = new_stream();
    auto upload = new_copier();
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    upload(stream);
    OK(hipLaunchHostFunc(stream, nap, nullptr));
    order(stream, branch);
    produce<<<1, 1, 0, stream>>>();
    beside<<<1, 1, 0, branch>>>();
    order(branch, stream);
    consume<<<1, 1, 0, stream>>>();
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int launch = 0; launch < 2; launch++) OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
}

// Three streams in a line, of which the first is held up for ever by `root`. It ends with its input.
static void blocked(const std::string &root) {
    hipStream_t first = new_stream(), second = new_stream(), third = new_stream();
    if (root == "kernel") {
        stuck<<<1, 1, 0, first>>>();
    } else {
        OK(hipLaunchHostFunc(first, gate, nullptr));
    }
    order(first, second);
    produce<<<1, 1, 0, second>>>();
    order(second, third);
    consume<<<1, 1, 0, third>>>();
    puts("ready");
    fflush(stdout);
    getchar();
    _exit(0);
}

// Launches and waits, with nothing that depends on anything.
static void plain() {
    hipStream_t stream = new_stream();
    for (int launch = 0; launch < 20; launch++) {
        warm<<<1, 1, 0, stream>>>();
        OK(hipStreamSynchronize(stream));
    }
}

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    const std::string scenario = argv[1];
    if (scenario == "events") events(0);
    else if (scenario == "events_across_gpus") events(1);
    else if (scenario == "turns") turns();
    else if (scenario == "host_functions") host_functions();
    else if (scenario == "copy") copy();
    else if (scenario == "graph") graph();
    else if (scenario == "mixed_graph") mixed_graph();
    else if (scenario == "blocked" && argc > 2) blocked(argv[2]);
    else if (scenario == "plain") plain();
    else EXPECT(!"a known scenario");
}
