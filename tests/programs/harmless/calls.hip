// calls NAME: HIP calls that end in some other way than by returning, or that are interrupted. The
// program's `operator new` is its way into the middle of a call.
#include "common.h"

#include <hip/hip_runtime.h>

#include <atomic>
#include <utility>

static thread_local void (*on_allocation)();

#ifndef __HIP_DEVICE_COMPILE__
void *operator new(size_t bytes) {
    if (auto interrupt = std::exchange(on_allocation, nullptr)) interrupt();
    return malloc(bytes ? bytes : 1);
}
#endif

extern "C" __global__ void work() {}

static void call_with(void (*interrupt)()) {
    hipGraph_t graph;
    on_allocation = interrupt;
    (void)hipGraphCreate(&graph, 0);
    EXPECT(!"the call returns");
}

static void query() {
    int device;
    EXPECT(hipGetDevice(&device) == hipSuccess);
}

// A call from here is traced only if the unwound one has ended.
struct QueriesAtItsEnd {
    ~QueriesAtItsEnd() { query(); }
};

static std::atomic<bool> is_inside;

static void *be_cancelled(void *) {
    QueriesAtItsEnd guard;
    query();
    call_with([] { is_inside = true, pause(); });
    return nullptr;
}

static void *exit_inside(void *) {
    QueriesAtItsEnd guard;
    query();
    call_with([] { pthread_exit(&is_inside); });
    return nullptr;
}

// Three calls are unwound, and there are six queries.
static void unwinds() {
    try {
        QueriesAtItsEnd guard;
        query();
        call_with([] { throw 5; });
    } catch (int thrown) {
        EXPECT(thrown == 5);
    }
    pthread_t cancelled = start_thread(be_cancelled, nullptr);
    while (!is_inside) usleep(100);
    EXPECT(!pthread_cancel(cancelled) && join(cancelled) == PTHREAD_CANCELED);
    EXPECT(join(start_thread(exit_inside, nullptr)) == &is_inside);
}

static std::atomic<long> queries;

static void *query_until_cancelled(void *) {
    for (;; queries++) {
        pthread_testcancel();
        query();
    }
}

static void cancels_queries() {
    query(), queries++;
    for (int round = 0; round < 50; round++) {
        pthread_t thread = start_thread(query_until_cancelled, nullptr);
        usleep(round * 20);
        EXPECT(!pthread_cancel(thread) && join(thread) == PTHREAD_CANCELED);
    }
    printf("queries: %ld\n", queries.load());
}

static void ticks_in_queries() {
    static std::atomic<long> ticks;
    query(), queries++;
    tick_every(200, [](int) { query(), ticks++; });
    for (; ticks < 500; queries++) query();
    tick_every(0, SIG_IGN);
    printf("queries: %ld\n", queries + ticks);
}

static void dies_inside() {
    query();
    call_with([] { raise(SIGKILL); });
}

static void region_of_a_thread() {
    work<<<1, 1>>>();
    roctxRangePushA("pushed in the pause");
    roctxProfilerResume(gettid());
    for (int launch = 0; launch < 3; launch++) work<<<2, 1>>>();
    roctxProfilerPause(gettid());
    roctxRangePop();
    work<<<3, 1>>>();
    EXPECT(hipDeviceSynchronize() == hipSuccess);
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    SCENARIO(unwinds);
    SCENARIO(cancels_queries);
    SCENARIO(ticks_in_queries);
    SCENARIO(dies_inside);
    SCENARIO(region_of_a_thread);
    EXPECT(!"a known scenario");
}
