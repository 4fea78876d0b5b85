// planted SCENARIO [ARGUMENT]: a program with one reason for its GPU to be idle, or none. It prints
// the start and the end of each stretch in which it did what was planted, in CLOCK_BOOTTIME.
#include <hip/hip_runtime.h>

#include "../tracing/expect.h"

#include <cinttypes>
#include <csignal>
#include <sched.h>
#include <string>
#include <time.h>
#include <unordered_map>
#include <vector>

#define OK(call) EXPECT((call) == hipSuccess)

extern "C" __global__ void opening() {}
extern "C" __global__ void work() {}
extern "C" __global__ void brief() {}
extern "C" __global__ void tiny() {}
extern "C" __global__ void extra() {}
extern "C" __global__ void spilling(int index) {
    volatile int stack[4096];
    stack[index] = index;
}

static const uint64_t MS = 1000000;
static std::vector<uint64_t> stamps;
static const char *argument;
static char **words;
static void *on_gpu, *pinned;

template <class... Arguments> static void roctx(const char *name, Arguments... arguments) {
    ((void (*)(Arguments...))dlsym(RTLD_DEFAULT, name))(arguments...);
}

struct Range {
    explicit Range(const char *text) {
        static auto push = (int (*)(const char *))dlsym(RTLD_DEFAULT, "roctxRangePushA");
        push(text);
    }
    ~Range() {
        static auto pop = (int (*)())dlsym(RTLD_DEFAULT, "roctxRangePop");
        pop();
    }
};

static uint64_t now() {
    timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

template <class Body> static void planted(Body body) {
    stamps.push_back(now());
    body();
    stamps.push_back(now());
}

// Four times: a kernel, a wait for it, and the fault.
template <class Fault> static void between_kernels(Fault fault) {
    for (int step = 0; step < 4; step++) {
        Range range("step");
        work<<<1, 64>>>();
        OK(hipDeviceSynchronize());
        fault();
    }
    work<<<1, 64>>>();
}

template <class Calls> static void repeated_between_kernels(Calls calls) {
    between_kernels([&] {
        planted([&] {
            for (uint64_t end = now() + 50 * MS; now() < end;) calls();
        });
    });
}

// All is launched while the first kernel runs.
static void clean() {
    OK(hipMemcpy(on_gpu, pinned, 1 << 20, hipMemcpyHostToDevice));
    Range range("all of it");
    opening<<<1, 64>>>();
    for (int step = 0; step < 40; step++) work<<<1, 64>>>();
    if (argument) extra<<<1, 64>>>();
}

static void synchronize() {
    for (int step = 0; step < 1000; step++) {
        brief<<<1, 64>>>();
        planted([] { OK(hipStreamSynchronize(nullptr)); });
    }
}

static void blocking_copy() {
    for (int step = 0; step < 500; step++) {
        brief<<<1, 64>>>();
        planted([] { OK(hipMemcpy(pinned, on_gpu, 1 << 16, hipMemcpyDeviceToHost)); });
    }
}

// The launches keep a pace that the simulator can follow, or they would pile up in the queue.
static void short_kernels() {
    for (int step = 0; step < 15000; step++) {
        tiny<<<1, 64>>>();
        for (uint64_t next = now() + 20000; now() < next;) {}
        planted([] {});
    }
}

static void allocation() {
    repeated_between_kernels([] {
        void *block;
        OK(hipMalloc(&block, 64 << 20));
        OK(hipFree(block));
    });
}

static void code_loading() {
    repeated_between_kernels([] {
        hipModule_t module;
        OK(hipModuleLoad(&module, argument));
        OK(hipModuleUnload(module));
    });
}

static void other_calls() {
    repeated_between_kernels([] {
        hipStream_t stream;
        OK(hipStreamCreate(&stream));
        OK(hipStreamDestroy(stream));
    });
}

static void own_code() {
    between_kernels([] {
        Range range("prepare batch");
        planted([] { usleep(50000); });
    });
}

static void paused() {
    between_kernels([] {
        roctx("roctxProfilerPause", uint64_t{0});
        planted([] { usleep(50000); });
        roctx("roctxProfilerResume", uint64_t{0});
    });
}

// The second kernel is launched at once, and waits behind a function on the host.
static void queued() {
    opening<<<1, 64>>>();
    OK(hipLaunchHostFunc(nullptr, [](void *) { planted([] { usleep(200000); }); }, nullptr));
    work<<<1, 64>>>();
}

// Each of these gets its scratch memory for one use.
static void scratch() {
    opening<<<1, 64>>>();
    for (int step = 0; step < 20; step++) spilling<<<4096, 64>>>(step);
}

// Some of everything, under names that a page must not take for markup.
static void tour() {
    roctx("roctxNameOsThread", "<b>main</b>");
    {
        Range range("cache");
        void *kept;
        OK(hipMalloc(&kept, 24 << 20));
    }
    for (int step = 0; step < 6; step++) {
        Range range("step");
        OK(hipMemcpyAsync(on_gpu, pinned, 1 << 20, hipMemcpyHostToDevice));
        for (int layer = 0; layer < 3; layer++) work<<<1, 64>>>();
        brief<<<1, 64>>>();
        OK(hipDeviceSynchronize());
        roctx("roctxMarkA", "/*DATA*/ ${1} \xff \xe2\x80\xa8");
        Range awkward("</script><!--<img src=x onerror=\"document.title='run'\">");
        usleep(20000);
    }
}

// Twenty steps, of which step 7 begins with a stall. They are known by their ranges, graphs or kernels.
static void stalling() {
    const bool has_ranges = !strcmp(argument, "ranges");
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    const auto launch = [&] {
        work<<<1, 64, 0, stream>>>();
        brief<<<1, 64, 0, stream>>>();
    };
    hipGraphExec_t graph = nullptr;
    if (!strcmp(argument, "graphs")) {
        hipGraph_t captured;
        OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        launch();
        OK(hipStreamEndCapture(stream, &captured));
        OK(hipGraphInstantiate(&graph, captured, nullptr, nullptr, 0));
    }
    const auto in_range = [&](const std::string &text, auto body) {
        if (!has_ranges) return body();
        Range range(text.c_str());
        body();
    };
    for (int step = 0; step < 20; step++) {
        in_range("step " + std::to_string(step), [&] {
            in_range("load", [&] { usleep(step == 7 ? 400000 : 0); });
            in_range("compute", [&] {
                if (graph) {
                    OK(hipGraphLaunch(graph, stream));
                } else {
                    launch();
                }
                OK(hipStreamSynchronize(stream));
            });
        });
    }
}

// Forty steps, unless the program is to be killed or to exit with an error in its fifth.
static void ending() {
    for (int step = 0; step < 40; step++) {
        if (step == 4 && !strcmp(argument, "kill")) raise(SIGKILL);
        if (step == 4 && !strcmp(argument, "exit")) exit(3);
        Range range("step");
        work<<<1, 64>>>();
        OK(hipDeviceSynchronize());
    }
}

// Fifty steps of `training SLEEP_US ROUNDS LAUNCHES [OBJECTS]`: the host sleeps, computes and makes objects
// for the next batch, copies that, launches four layers of so many kernels, and waits. The arithmetic
// keeps its speed on a core that is shared. Making objects slows down there, as an interpreter does.
static void training() {
    for (int step = 0; step < 50; step++) {
        Range whole(("step " + std::to_string(step)).c_str());
        {
            Range load("load");
            usleep(atoi(words[0]));
            volatile double sum = 1;
            for (int round = 0, rounds = atoi(words[1]); round < rounds; round++) sum = sum / 3 + 1;
            std::unordered_map<std::string, std::vector<int>> batch;
            for (int key = 0, keys = words[3] ? atoi(words[3]) : 0; key < keys; key++) batch[std::to_string(key)] = {key, key};
        }
        OK(hipMemcpyAsync(on_gpu, pinned, 1 << 18, hipMemcpyHostToDevice));
        for (int number = 0; number < 4; number++) {
            Range layer(("layer " + std::to_string(number)).c_str());
            for (int launch = 0; launch < atoi(words[2]); launch++) work<<<1, 64>>>();
        }
        OK(hipDeviceSynchronize());
    }
}

// Each step copies 16 MiB to the GPU and back, from pinned, registered or pageable memory.
static void copying() {
    const size_t bytes = 16 << 20;
    void *large, *host = calloc(bytes, 1);
    OK(hipMalloc(&large, bytes));
    if (!strcmp(argument, "pinned")) OK(hipHostMalloc(&host, bytes));
    if (!strcmp(argument, "registered")) OK(hipHostRegister(host, bytes, 0));
    for (int step = 0; step < 12; step++) {
        OK(hipMemcpyAsync(large, host, bytes, hipMemcpyHostToDevice));
        brief<<<1, 64>>>();
        OK(hipMemcpyAsync(host, large, bytes, hipMemcpyDeviceToHost));
    }
}

// Launches each kernel of each code object: `kernels FILE,NAME,GROUPS,WORK_ITEMS ...`.
static void kernels() {
    for (char **word = words; *word; word++) {
        const char *file = strtok(*word, ","), *name = strtok(nullptr, ",");
        const int groups = atoi(strtok(nullptr, ",")), work_items = atoi(strtok(nullptr, ","));
        hipModule_t module;
        hipFunction_t function;
        OK(hipModuleLoad(&module, file));
        OK(hipModuleGetFunction(&function, module, name));
        void *arguments[] = {&on_gpu};
        OK(hipModuleLaunchKernel(function, groups, 1, 1, work_items, 1, 1, 0, nullptr, arguments, nullptr));
    }
}

// Steps of 25 events each, as a framework makes them, with a wait now and then.
static void many() {
    for (long step = 0, steps = atol(argument) / 25; step < steps; step++) {
        Range range("step");
        for (int layer = 0; layer < 2; layer++) {
            Range range(layer ? "backward" : "forward");
            for (int query = 0, device; query < 4; query++) {
                OK(hipGetDevice(&device));
                OK(hipGetLastError());
            }
            layer ? tiny<<<1, 64>>>() : extra<<<1, 64>>>();
            OK(hipPeekAtLastError());
        }
        if (step % 1000 == 999) OK(hipDeviceSynchronize());
    }
}

// The same with no ranges, so that the steps have to be found from the kernels.
static void many_without_ranges() {
    for (long step = 0, steps = atol(argument) / 25; step < steps; step++) {
        for (int query = 0, device; query < 11; query++) OK(hipGetDevice(&device));
        extra<<<1, 64>>>();
        for (int query = 0; query < 10; query++) OK(hipGetLastError());
        tiny<<<1, 64>>>();
        if (step % 1000 == 999) OK(hipDeviceSynchronize());
    }
}

// Launches each kernel of `distinct.cl` once.
static void distinct() {
    hipModule_t module;
    OK(hipModuleLoad(&module, argument));
    for (int number = 10000; number < 15000; number++) {
        const auto symbol = "_ZN2at6native29vectorized_elementwise_kernelILi" + std::to_string(number) + "EEEvPf";
        hipFunction_t function;
        OK(hipModuleGetFunction(&function, module, symbol.c_str()));
        void *arguments[] = {&on_gpu};
        OK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    }
}

static void numbered_ranges() {
    for (long step = 0, steps = atol(argument); step < steps; step++) {
        Range range(("request " + std::to_string(step)).c_str());
    }
}

// With two cores the simulator's thread spins after each kernel. On a busy machine it then shares
// this thread's core, and the time that it takes from the program outweighs what is planted.
static void stay_on_one_core() {
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    EXPECT(sched_setaffinity(0, sizeof core, &core) == 0);
}

int main(int count, char **arguments) {
    if (count > 1 && !strcmp(arguments[1], "short_kernels")) stay_on_one_core();
    EXPECT(count >= 2);
    argument = arguments[2];
    words = arguments + 2;
    stamps.reserve(100000);
    OK(hipMalloc(&on_gpu, 1 << 20));
    OK(hipHostMalloc(&pinned, 1 << 20));
    // HIP sets its copies up at their first use.
    OK(hipMemcpy(pinned, on_gpu, 1 << 16, hipMemcpyDeviceToHost));
    void (*scenario)() = nullptr;
#define SCENARIO(name) if (!strcmp(arguments[1], #name)) scenario = name
    SCENARIO(clean);
    SCENARIO(synchronize);
    SCENARIO(blocking_copy);
    SCENARIO(short_kernels);
    SCENARIO(allocation);
    SCENARIO(code_loading);
    SCENARIO(other_calls);
    SCENARIO(own_code);
    SCENARIO(paused);
    SCENARIO(queued);
    SCENARIO(scratch);
    SCENARIO(tour);
    SCENARIO(stalling);
    SCENARIO(ending);
    SCENARIO(training);
    SCENARIO(copying);
    SCENARIO(kernels);
    SCENARIO(many);
    SCENARIO(many_without_ranges);
    SCENARIO(distinct);
    SCENARIO(numbered_ranges);
    EXPECT(scenario);
    scenario();
    OK(hipDeviceSynchronize());
    OK(hipFree(on_gpu));
    OK(hipHostFree(pinned));
    for (size_t index = 0; index < stamps.size(); index += 2) {
        printf("%" PRIu64 " %" PRIu64 "\n", stamps[index], stamps[index + 1]);
    }
}
