// workload SCENARIO [FILE]: small HIP programs for the example plugins to look at.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == hipSuccess)

extern "C" int roctxRangePushA(const char *message);
extern "C" int roctxRangePop();

enum { STEPS = 12, BYTES = 4096 };

__global__ void scale(float *data, float factor) { *data *= factor; }

struct Range {
    explicit Range(const std::string &message) { roctxRangePushA(message.c_str()); }
    ~Range() { roctxRangePop(); }
};

// Seven calls of HIP's runtime, of which one fails, and three kernels. Prints the allocation.
static void calls() {
    Range range("calls");
    float *device;
    OK(hipMalloc(&device, BYTES));
    printf("%p", device);
    EXPECT(hipSetDevice(99) == hipErrorInvalidDevice);
    for (int i = 0; i < 3; i++) scale<<<dim3(2, 3), 64>>>(device, 2);
    OK(hipDeviceSynchronize());
    OK(hipFree(device));
}

// Waits in each step on one thread, and in a loop inside one range on another.
static void wasteful() {
    float *device, loss;
    OK(hipMalloc(&device, BYTES));
    Range train("train");
    std::thread loader([] {
        Range range("loader");
        hipStream_t stream;
        OK(hipStreamCreate(&stream));
        for (int i = 0; i < 2 * STEPS; i++) OK(hipStreamSynchronize(stream));
    });
    for (int i = 0; i < STEPS; i++) {
        Range step("step " + std::to_string(i));
        {
            Range forward("forward");
            scale<<<1, 64>>>(device, 2);
        }
        OK(hipMemcpy(&loss, device, sizeof loss, hipMemcpyDeviceToHost));
    }
    loader.join();
    OK(hipDeviceSynchronize());
}

// The same steps, with a blocking call only before the loop and after it.
static void tidy() {
    float *device, *losses;
    OK(hipMalloc(&device, BYTES));
    OK(hipHostMalloc(&losses, BYTES));
    Range train("train");
    OK(hipMemcpy(device, losses, BYTES, hipMemcpyHostToDevice));
    for (int i = 0; i < STEPS; i++) {
        Range step("step " + std::to_string(i));
        scale<<<1, 64>>>(device, 2);
        OK(hipMemcpy(device + 1 + i, device, sizeof(float), hipMemcpyDeviceToDevice));
        OK(hipMemcpyAsync(losses + i, device, sizeof(float), hipMemcpyDeviceToHost));
    }
    OK(hipDeviceSynchronize());
}

// Loads a code object from memory, which is gone long before the program ends.
static void module(const char *path) {
    calls();
    std::ifstream file(path, std::ios::binary);
    std::vector<char> image(std::istreambuf_iterator<char>(file), {});
    hipModule_t module;
    hipFunction_t function;
    OK(hipModuleLoadData(&module, image.data()));
    OK(hipModuleGetFunction(&function, module, "crowded"));
    OK(hipModuleUnload(module));
    std::fill(image.begin(), image.end(), 0);
}

int main(int argc, char **argv) {
    std::string scenario = argc > 1 ? argv[1] : "";
    if (scenario == "calls") return calls(), 0;
    if (scenario == "wasteful") return wasteful(), 0;
    if (scenario == "tidy") return tidy(), 0;
    if (scenario == "module" && argc == 3) return module(argv[2]), 0;
    EXPECT(!"a known scenario");
}
