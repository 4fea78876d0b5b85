// hangs [finishes]: each GPU runs three kernels, and then the last GPU one that never ends, with two
// more behind it. The main thread waits for those, while another has nothing to do.
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "roctx.h"

#define OK(call) ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), exit(1)))

extern "C" __global__ void healthy() {}
template <class T> __global__ void endless(T *) {}

int main(int argc, char **) {
    find_roctx();
    ROCTX(int, roctxNameOsThread, const char *)("trainer");
    int gpus;
    OK(hipGetDeviceCount(&gpus));
    push("epoch \x1b[2J");
    push("warm-up");
    for (int gpu = 0; gpu < gpus; gpu++) {
        OK(hipSetDevice(gpu));
        for (int launch = 0; launch < 3; launch++) healthy<<<1, 1>>>();
        OK(hipDeviceSynchronize());
    }
    char *memory, bytes[4096] = {};
    OK(hipMalloc(&memory, sizeof bytes));
    OK(hipMemcpy(memory, bytes, sizeof bytes, hipMemcpyHostToDevice));
    OK(hipFree(memory));
    pop();
    if (argc > 1) return pop();

    std::promise<void> has_called;
    std::thread([&] {
        (void)hipSetDevice(99);
        has_called.set_value();
        for (;;) pause();
    }).detach();
    has_called.get_future().wait();

    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    ROCTX(int, roctxNameHipStream, const char *, hipStream_t)("gradients", stream);
    push("step 7");
    endless<float><<<1, 1, 0, stream>>>(nullptr);
    healthy<<<1, 1, 0, stream>>>();
    healthy<<<1, 1, 0, stream>>>();
    OK(hipStreamSynchronize(stream));
}
