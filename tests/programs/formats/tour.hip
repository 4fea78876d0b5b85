// A little of all that an export must hold. It dies inside a call and a range, with a kernel stuck.
// Each text of the file $TEXTS, where a NUL ends it, is a mark, a range around a kernel, and an argument.
#include <hip/hip_runtime.h>

#include "../tracing/expect.h"

#include <glob.h>

#include <string>
#include <thread>

#define OK(call) EXPECT((call) == hipSuccess)
#define JOIN(a, b) a##b
#define TWICE(a) JOIN(a, a)
#define TIMES_16(a) TWICE(TWICE(TWICE(TWICE(a))))
#define LONG_NAME TIMES_16(TIMES_16(TIMES_16(TIMES_16(k))))

extern "C" __global__ void numbered() {}
extern "C" __global__ void endless() {}
extern "C" __global__ void LONG_NAME() {}
namespace nn { template <class T> __global__ void scale(T *values, int) { *values *= 2; } }

extern "C" int hsa_iterate_agents(int (*)(uint64_t, void *), void *);

// Whether no other thread is running, or waiting for a CPU or a disk.
static bool others_sleep() {
    glob_t files;
    if (glob("/proc/self/task/*/stat", 0, nullptr, &files)) exit(1);
    int awake = 0;
    for (size_t index = 0; index < files.gl_pathc; index++) {
        char state = 'S';
        FILE *file = fopen(files.gl_pathv[index], "r");
        if (file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1) awake += state != 'S';
        if (file) fclose(file);
    }
    globfree(&files);
    return awake <= 1;
}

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

static void launch(int width, hipStream_t stream) { numbered<<<width, 1, 0, stream>>>(); }

static void use_text(const char *text, hipStream_t stream) {
    roctx("roctxMarkA", text);
    Range range(text);
    launch(100, stream);
    int device;
    EXPECT(hipDeviceGetByPCIBusId(&device, text) != hipSuccess);
}

int main() {
    enum { BYTES = 3 << 20 };
    hipStream_t first = new_stream(), second = new_stream(), stuck = new_stream();
    uint64_t cpu;
    hsa_iterate_agents([](uint64_t agent, void *first) { return *(uint64_t *)first = agent, 1; }, &cpu);
    roctx("roctxNameHsaAgent", "the 'host'", &cpu);
    roctx("roctxNameHipDevice", "left, \"GPU\"", 0);
    roctx("roctxNameHipStream", "上传\n\xff", first);
    roctx("roctxNameOsThread", "the \\main\\ one");

    char *host, *device, *other;
    OK(hipHostMalloc(&host, BYTES));
    OK(hipMalloc(&device, BYTES));
    OK(hipMalloc(&other, BYTES + 4096));
    uint64_t started = roctx("roctxRangeStartA", "started");
    {
        Range outer("outer");
        {
            Range inner("inner");
            Range innermost("innermost");
            launch(1, first);
            nn::scale<float><<<dim3(2, 3, 4), dim3(5, 6, 7), 128, first>>>(nullptr, 0);
        }
        roctx("roctxRangeStop", started);
        launch(2, second);
        OK(hipMemcpyAsync(device, host, 1000001, hipMemcpyHostToDevice, first));
        OK(hipMemcpyAsync(other, device, 70002, hipMemcpyDeviceToDevice, first));
        OK(hipMemcpy(host, device, 1000003, hipMemcpyDeviceToHost));
    }
    std::thread([&] {
        roctx("roctxNameOsThread", "worker");
        Range range("on the worker");
        LONG_NAME<<<3, 1, 0, second>>>();
    }).join();

    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(second, hipStreamCaptureModeGlobal));
    launch(11, second), launch(12, second);
    OK(hipMemcpyAsync(other, device, 70004, hipMemcpyDeviceToDevice, second));
    OK(hipStreamEndCapture(second, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int round = 0; round < 2; round++) OK(hipGraphLaunch(executable, second));

    FILE *file = fopen(getenv("TEXTS"), "r");
    EXPECT(file);
    char *text = nullptr;
    for (size_t room = 0; getdelim(&text, &room, '\0', file) > 0;) use_text(text, second);
    use_text(nullptr, second);
    roctx("roctxMarkA", "window opens");
    roctx("roctxProfilerPause", uint64_t{0}), roctx("roctxProfilerResume", uint64_t{0});
    OK(hipDeviceSynchronize());
    OK(hipFree(other));

    roctx("roctxRangePushA", "never popped");
    endless<<<1, 1, 0, stuck>>>();
    // The tracer looks at every queue when this wait returns.
    launch(4, first);
    OK(hipStreamSynchronize(first));
    // ROCr's own thread is still making calls, and one of those must not be left unfinished too.
    while (!others_sleep()) usleep(1000);
    hsa_iterate_agents([](uint64_t, void *) -> int { _exit(0); }, nullptr);
}
