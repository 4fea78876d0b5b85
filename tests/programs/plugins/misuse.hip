// misuse NAME: HIP programs that misuse memory, and one that only seems to. A test finds a line by
// the comment at its end.
#include <hip/hip_runtime.h>

#include "common.h"

#define OK(call) EXPECT((call) == hipSuccess)

struct View {
    int count;
    float *values;
};

extern "C" __global__ void scale(float *values, int factor) { values[threadIdx.x] *= factor; }
extern "C" __global__ void clear(View view) { view.values[threadIdx.x] = view.count; }
extern "C" __global__ void ignore(float *values, float *unused) { values[threadIdx.x] = 1; }
extern "C" __global__ void up_to(float *begin, float *end) {
    for (float *each = begin + threadIdx.x; each < end; each += 64) *each = 1;
}
extern "C" __global__ void crash(float *values) { *values = 1; }

static char host[8192];

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

// HIP's own status for a misuse differs from release to release, so none is checked.
static void everything() {
    float *leaked, *small, *stale, *in_graph;
    hipStream_t stream = new_stream();
    for (int i = 0; i < 3; i++) OK(hipMalloc(&leaked, 1000));  // site: leak
    OK(hipMalloc(&small, 1024));  // site: small
    OK(hipMalloc(&stale, 4096));  // site: stale
    OK(hipMalloc(&in_graph, 2048));  // site: graph's block
    printf("stale: %p\n", stale);

    (void)hipMemcpy(small, host, 1025, hipMemcpyHostToDevice);  // site: copy
    (void)hipMemsetAsync(small + 128, 0, 1024, stream);  // site: fill

    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    scale<<<1, 64, 0, stream>>>(small, 1);
    scale<<<1, 64, 0, stream>>>(in_graph, 2);  // site: capture
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));

    OK(hipFree(stale));  // site: first free
    (void)hipFree(stale);  // site: second free
    for (int i = 0; i < 5; i++) scale<<<1, 64, 0, stream>>>(stale + 4, i);  // site: pointer
    clear<<<1, 64, 0, stream>>>(View{7, stale});  // site: struct
    OK(hipFree(in_graph));  // site: graph's free
    OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
    OK(hipFree(small));
}

static void innocent() {
    float *live, *freed, *again;
    OK(hipMalloc(&live, 4096));
    OK(hipMalloc(&freed, 4096));
    OK(hipMemcpy(live, host, 4096, hipMemcpyHostToDevice));
    OK(hipMemset(live + 1023, 0, 4));
    scale<<<1, 64>>>(freed, 2);
    OK(hipFree(freed));
    ignore<<<1, 64>>>(live, freed);
    up_to<<<1, 64>>>(live, freed);
    OK(hipMalloc(&again, 4096));
    scale<<<1, 64>>>(again, 3);
    OK(hipFree(again));
    OK(hipFree(live));
    OK(hipFree(nullptr));
    printf("live: %p\nfreed: %p\n", live, freed);
}

// The simulator crashes the kernel `crash`, at or past its argument.
static void crashing(bool is_freed) {
    float *live, *block;
    OK(hipMalloc(&live, 4096));
    OK(hipMalloc(&block, 4 << 20));  // site: crash's block
    printf("block: %p\n", block);
    fflush(stdout);
    scale<<<1, 64>>>(live, 2);
    if (is_freed) OK(hipFree(block));  // site: crash's free
    crash<<<1, 1>>>(block);  // site: crash
    // HIP 7.2 returns an error where HIP 6 aborts.
    while (hipStreamQuery(nullptr) == hipErrorNotReady) usleep(1000);
    abort();
}

static void crash_in_live() { crashing(false); }
static void crash_in_freed() { crashing(true); }

// Prints the status of each call, for a plugin to fail some.
static void copes() {
    float *blocks[4] = {};
    for (float *&block : blocks) {
        printf("malloc: %d", hipMalloc(&block, 4096));
        hipError_t peeked = hipPeekAtLastError(), last = hipGetLastError();
        printf(" %d %d %d %s\n", peeked, last, hipGetLastError(), block ? "set" : "unset");
    }
    scale<<<1, 64>>>(blocks[0], 2);
    printf("launch: %d\n", hipGetLastError());
    OK(hipDeviceSynchronize());
    for (float *block : blocks) OK(hipFree(block));
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
#define SCENARIO(name) \
    if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(everything);
    SCENARIO(innocent);
    SCENARIO(crash_in_live);
    SCENARIO(crash_in_freed);
    SCENARIO(copes);
    EXPECT(!"a known scenario");
}
