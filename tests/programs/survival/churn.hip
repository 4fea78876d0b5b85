// churn NAME MODULE: programs that keep making and ending things which have definitions. MODULE is
// many_kernels.cl, compiled. Each launch is one more work-item wide than the number of its kernel.
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "roctx.h"

#define OK(call) ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), exit(1)))

static const char *module_file;
static int (*name_thread)(const char *);
static int (*name_stream)(const char *, hipStream_t);

static hipModule_t load() {
    hipModule_t module;
    OK(hipModuleLoad(&module, module_file));
    return module;
}

static void launch(hipModule_t module, int number, hipStream_t stream) {
    const char *part = "a_name_that_is_as_long_as_those_of_a_frameworks_templates_";
    char name[256];
    snprintf(name, sizeof name, "%s%s%s%s%02x", part, part, part, part, number);
    hipFunction_t function;
    void *out = nullptr, *arguments[] = {&out};
    OK(hipModuleGetFunction(&function, module, name));
    OK(hipModuleLaunchKernel(function, number + 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

static std::string long_name(int number) { return std::to_string(number) + std::string(1000, '.'); }

// Prints by how many KiB the process grows in so many rounds, after a quarter as many.
template <class Round> static void print_growth(const char *kind, int rounds, Round round) {
    auto resident = [] { return status_kib("RssAnon"); };
    for (int number = 0; number < rounds / 4; number++) round(number);
    long before = resident();
    for (int number = 0; number < rounds; number++) round(number);
    printf("%s grew %ld\n", kind, resident() - before);
}

static void grows() {
    print_growth("modules", 60, [](int number) {
        hipModule_t module = load();
        launch(module, number, nullptr);
        OK(hipDeviceSynchronize());
        OK(hipModuleUnload(module));
    });
    print_growth("names", 100000, [](int number) { name_thread(std::to_string(number).c_str()); });
    print_growth("threads", 6000, [](int number) {
        std::thread([=] { name_thread(long_name(number).c_str()); }).join();
    });
    print_growth("streams", 200, [](int number) {
        hipStream_t stream;
        OK(hipStreamCreate(&stream));
        name_stream(std::string(30000, 'a' + number % 26).c_str(), stream);
        OK(hipStreamDestroy(stream));
    });
    mark("module unloaded");
}

// Launches each kernel of a module that it then unloads, goes on to define over 16 MB of kernels of
// which half stay loaded, and at last launches one of the first of those.
static void crowds_out() {
    hipModule_t module = load(), first_kept = load();
    for (int number = 0; number < 256; number++) launch(module, number, nullptr);
    OK(hipDeviceSynchronize());
    OK(hipModuleUnload(module));
    for (int round = 0; round < 140; round++) {
        load();
        OK(hipModuleUnload(load()));
    }
    launch(first_kept, 7, nullptr);
    OK(hipDeviceSynchronize());
}

// Until its input ends, does rounds that each have a module, a stream and a thread of their own, one
// launch, and 200 numbered marks. The stream and the thread are named after the launch's width.
static void serves() {
    static std::atomic<bool> is_done;
    std::thread input([] { wait_for_end_of_input(), is_done = true; });
    long marks = 0;
    for (int round = 0; !is_done; round++) {
        hipModule_t module = load();
        hipStream_t stream;
        OK(hipStreamCreate(&stream));
        std::string width = std::to_string(round % 256 + 1);
        name_stream(width.c_str(), stream);
        std::thread([&] {
            name_thread("about to be named");
            name_thread(width.c_str());
            launch(module, round % 256, stream);
            OK(hipStreamSynchronize(stream));
        }).join();
        OK(hipStreamDestroy(stream));
        OK(hipModuleUnload(module));
        for (int left = 200; left > 0; left--) mark_as("%01000ld", ++marks);
        if (round % 50 == 0) printf("round %d\n", round), fflush(stdout);
    }
    input.join();
}

int main(int, char **argv) {
    module_file = argv[2];
    find_roctx();
    name_thread = ROCTX(int, roctxNameOsThread, const char *);
    name_stream = ROCTX(int, roctxNameHipStream, const char *, hipStream_t);
    if (!strcmp(argv[1], "grows")) grows();
    if (!strcmp(argv[1], "crowds_out")) crowds_out();
    if (!strcmp(argv[1], "serves")) serves();
}
