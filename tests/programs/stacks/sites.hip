// sites [hang]: GPU work from lines that the tests find by their `site:` comments.
#include <hip/hip_runtime.h>

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#define OK(call) ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), exit(1)))
#define NOT_INLINED __attribute__((noinline))

__global__ void scale(float *) {}
extern "C" __global__ void slow() {}
extern "C" __global__ void endless() {}
extern "C" __global__ void trunk() {}
extern "C" __global__ void left() {}
extern "C" __global__ void right() {}
extern "C" __global__ void added() {}
extern "C" __global__ void nested() {}
extern "C" __global__ void updated() {}

constexpr size_t LEAKED_BYTES = 3 << 20;

namespace net {

__attribute__((always_inline)) inline void layer(float *memory) {
    scale<<<1, 64>>>(memory); // site: layer
}

NOT_INLINED void forward(float *memory) {
    layer(memory); // site: forward
    OK(hipGetLastError());
}

} // namespace net

NOT_INLINED void wait_for_slow_kernel() {
    slow<<<1, 1>>>(); // site: slow
    OK(hipDeviceSynchronize()); // site: wait
}

// The two branches have kernels of one size, and the trunk has one kernel twice.
NOT_INLINED hipGraph_t capture(hipStream_t stream) {
    hipStream_t side;
    hipEvent_t fork, join;
    OK(hipStreamCreate(&side));
    OK(hipEventCreate(&fork));
    OK(hipEventCreate(&join));
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    trunk<<<1, 1, 0, stream>>>(); // site: first trunk
    OK(hipEventRecord(fork, stream));
    OK(hipStreamWaitEvent(side, fork, 0));
    right<<<1, 1, 0, side>>>(); // site: right
    left<<<1, 1, 0, stream>>>(); // site: left
    OK(hipEventRecord(join, side));
    OK(hipStreamWaitEvent(stream, join, 0));
    trunk<<<1, 1, 0, stream>>>(); // site: last trunk
    hipGraph_t graph;
    OK(hipStreamEndCapture(stream, &graph));
    return graph;
}

// The node that is added second runs first.
NOT_INLINED hipGraph_t build() {
    hipGraph_t graph;
    hipGraphNode_t later, earlier;
    hipKernelNodeParams launch = {};
    launch.func = reinterpret_cast<void *>(added);
    launch.gridDim = launch.blockDim = dim3(1);
    OK(hipGraphCreate(&graph, 0));
    OK(hipGraphAddKernelNode(&later, graph, nullptr, 0, &launch)); // site: later node
    OK(hipGraphAddKernelNode(&earlier, graph, nullptr, 0, &launch)); // site: earlier node
    OK(hipGraphAddDependencies(graph, &earlier, &later, 1));
    return graph;
}

// The kernel reaches its graph as the child of a clone.
NOT_INLINED hipGraph_t nest(hipStream_t stream) {
    hipGraph_t child, parent, clone;
    hipGraphNode_t node;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    nested<<<1, 1, 0, stream>>>(); // site: nested
    OK(hipStreamEndCapture(stream, &child));
    OK(hipGraphCreate(&parent, 0));
    OK(hipGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
    OK(hipGraphClone(&clone, parent));
    return clone;
}

NOT_INLINED void update(hipStream_t stream) {
    hipGraph_t first, second;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    updated<<<1, 1, 0, stream>>>(); // site: before the update
    OK(hipStreamEndCapture(stream, &first));
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    updated<<<2, 1, 0, stream>>>(); // site: after the update
    OK(hipStreamEndCapture(stream, &second));
    hipGraphExec_t executable;
    hipGraphNode_t failed;
    hipGraphExecUpdateResult result;
    OK(hipGraphInstantiate(&executable, first, nullptr, nullptr, 0));
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
    OK(hipGraphExecUpdate(executable, second, &failed, &result));
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
}

NOT_INLINED void launch_twice(hipGraph_t graph, hipStream_t stream) {
    hipGraphExec_t executable;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    OK(hipGraphDestroy(graph));
    for (int launch = 0; launch < 2; launch++) {
        OK(hipGraphLaunch(executable, stream));
        OK(hipStreamSynchronize(stream));
    }
}

int main(int argc, char **) {
    float *memory;
    OK(hipMalloc(&memory, LEAKED_BYTES)); // site: leak
    for (int step = 0; step < 3; step++) net::forward(memory); // site: main
    scale<<<1, 64>>>(memory); // site: direct
    static char bytes[1 << 20];
    OK(hipMemcpy(memory, bytes, sizeof bytes, hipMemcpyHostToDevice)); // site: copy
    wait_for_slow_kernel();
    usleep(100000);
    scale<<<1, 64>>>(memory); // site: after the gap

    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    launch_twice(capture(stream), stream);
    launch_twice(build(), stream);
    launch_twice(nest(stream), stream);
    update(stream);
    if (argc > 1) {
        endless<<<1, 1, 0, stream>>>(); // site: endless
        printf("pid: %d\n", getpid());
        fflush(stdout);
        OK(hipStreamSynchronize(stream)); // site: stuck
    }
    OK(hipDeviceSynchronize());
}
