// One or more events of each kind that has a CSV file, on the last GPU.
#include <hip/hip_runtime.h>

#include "../tracing/expect.h"

#define OK(call) EXPECT((call) == hipSuccess)

namespace nn {
template <class T> __global__ void scale(T *, T) {}
}

int main() {
    static char host[1 << 20];
    int gpus;
    void *device;
    OK(hipGetDeviceCount(&gpus));
    OK(hipSetDevice(gpus - 1));
    OK(hipMalloc(&device, sizeof host));
    OK(hipMemcpy(device, host, sizeof host, hipMemcpyHostToDevice));
    ((void (*)(const char *))dlsym(RTLD_DEFAULT, "roctxMarkA"))("a mark");
    for (int i = 0; i < 3; i++) nn::scale<float><<<1, 64>>>(nullptr, 2);
    nn::scale<_Float16><<<1, 64>>>(nullptr, 2);
    OK(hipDeviceSynchronize());
    OK(hipFree(device));
}
