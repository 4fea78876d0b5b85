// The work of an ordinary HIP program, for the benchmark's worker to call: kernels with arguments,
// launched by <<<>>> on streams in turn. Each function does its work `count` times.
#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#define OK(call) \
    ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #call), exit(1)))

__global__ void scale(float *x, float factor, int length) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < length) x[i] *= factor;
}

__global__ void add(float *y, const float *x, int length) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < length) y[i] += x[i];
}

namespace {

constexpr int LENGTH = 4096, BLOCK = 256, GRAPH_NODES = 100, STREAMS = 4;

struct State {
    hipStream_t streams[STREAMS];
    hipGraphExec_t graph;
    float *x, *y;

    void launch(uint64_t number, hipStream_t stream) {
        if (number & 2) {
            add<<<LENGTH / BLOCK, BLOCK, 0, stream>>>(y, x, LENGTH);
        } else {
            scale<<<LENGTH / BLOCK, BLOCK, 0, stream>>>(x, 0.5f, LENGTH);
        }
    }

    State() {
        for (hipStream_t &stream : streams) OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
        OK(hipMalloc(&x, LENGTH * sizeof *x));
        OK(hipMalloc(&y, LENGTH * sizeof *y));
        hipGraph_t captured;
        OK(hipStreamBeginCapture(streams[0], hipStreamCaptureModeGlobal));
        for (int node = 0; node < GRAPH_NODES; node++) launch(node, streams[0]);
        OK(hipStreamEndCapture(streams[0], &captured));
        OK(hipGraphInstantiate(&graph, captured, nullptr, nullptr, 0));
    }
};

State &state() {
    static State &made = *new State;
    return made;
}

// Launches from under `depth` frames. Each of the last six calls is made on one of two lines, by a bit
// of `path`, so there are 64 stacks.
__attribute__((noinline)) int descend(State &own, int depth, uint32_t path) {
    volatile int result = 0;
    if (depth == 1) {
        own.launch(0, own.streams[0]);
    } else if (depth <= 7 && (path >> (depth - 2) & 1)) {
        result = descend(own, depth - 1, path) + 1;
    } else {
        result = descend(own, depth - 1, path ^ 64) - 1;
    }
    return result;
}

}  // namespace

extern "C" {

void launch_on_two_streams(uint64_t count) {
    State &own = state();
    for (uint64_t i = 0; i < count; i++) own.launch(i, own.streams[i % 2]);
}

void launch_at_depth_30(uint64_t count) {
    State &own = state();
    static uint32_t random = 1;
    for (uint64_t i = 0; i < count; i++) {
        random = random * 1664525 + 1013904223;
        descend(own, 30, random >> 26);
    }
}

void launch_on_stream(uint64_t count, int stream) {
    State &own = state();
    for (uint64_t i = 0; i < count; i++) own.launch(i, own.streams[stream]);
}

void launch_graph_nodes(uint64_t count) {
    State &own = state();
    for (uint64_t i = 0; i < count / GRAPH_NODES; i++) OK(hipGraphLaunch(own.graph, own.streams[0]));
}

void launch_and_wait(uint64_t count) {
    State &own = state();
    for (uint64_t i = 0; i < count; i++) {
        own.launch(i, own.streams[i % 2]);
        OK(hipStreamSynchronize(own.streams[i % 2]));
    }
}

// `streams` is 1 or 2.
void call_on_streams(uint64_t count, int streams) {
    State &own = state();
    unsigned flags;
    for (uint64_t i = 0; i < count; i++) OK(hipStreamGetFlags(own.streams[i & (streams - 1)], &flags));
}

void synchronize_stream(int stream) { OK(hipStreamSynchronize(state().streams[stream])); }

}
