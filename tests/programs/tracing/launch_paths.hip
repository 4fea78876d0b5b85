// launch_paths SCENARIO: launches that take the short path unless a plugin wants them. Kernels are told
// apart by the width of their grid.
#include <hip/hip_runtime.h>

#include <dlfcn.h>

#include <condition_variable>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "../survival/roctx.h"

#define OK(call) \
    ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #call), exit(1)))

extern "C" __global__ void even() {}
extern "C" __global__ void odd() {}

static void launch(unsigned width, hipStream_t stream) {
    (width % 2 ? odd : even)<<<dim3(width, 2, 3), dim3(1, 4, 2), 8 * (width % 5), stream>>>();
}

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

// It goes round more streams than a thread remembers, and round a block of lent signals several times.
static void mixed() {
    std::vector<hipStream_t> streams(11);
    for (hipStream_t &stream : streams) stream = new_stream();
    hipGraph_t captured;
    hipGraphExec_t graph;
    OK(hipStreamBeginCapture(streams[0], hipStreamCaptureModeGlobal));
    for (unsigned node = 1; node <= 70; node++) launch(1000 + node, streams[0]);
    OK(hipStreamEndCapture(streams[0], &captured));
    OK(hipGraphInstantiate(&graph, captured, nullptr, nullptr, 0));
    for (unsigned step = 0; step < 3; step++) {
        push(step % 2 ? "odd step" : "even step");
        for (unsigned width = 1; width <= 200; width++) launch(width, streams[width % (step ? 11 : 2)]);
        OK(hipGraphLaunch(graph, streams[step]));
        pop();
    }
    OK(hipDeviceSynchronize());
}

// Three threads launch on one stream in turns that are long enough to win the exclusive permit, and then
// all at once.
static void in_turns() {
    enum { THREADS = 3, TURNS = 6, LAUNCHES = 1100 };
    hipStream_t stream = new_stream();
    std::mutex mutex;
    std::condition_variable changed;
    unsigned turn = 0;
    auto work = [&](unsigned own) {
        for (unsigned mine = own; mine < TURNS; mine += THREADS) {
            std::unique_lock<std::mutex> lock(mutex);
            changed.wait(lock, [&] { return turn == mine; });
            for (unsigned i = 1; i <= LAUNCHES; i++) launch(mine * LAUNCHES + i, stream);
            turn++;
            changed.notify_all();
        }
        hipStream_t own_stream = new_stream();
        for (unsigned i = 1; i <= LAUNCHES; i++) launch((TURNS + own) * LAUNCHES + i, own_stream);
    };
    std::vector<std::thread> threads;
    for (unsigned own = 0; own < THREADS; own++) threads.emplace_back(work, own);
    for (std::thread &thread : threads) thread.join();
    OK(hipDeviceSynchronize());
}

int main(int argc, char **argv) {
    find_roctx();
#define SCENARIO(name) if (argc == 2 && !strcmp(argv[1], #name)) return name(), 0
    SCENARIO(mixed);
    SCENARIO(in_turns);
    return 2;
}
