/* Opens HIP privately and finds its functions by name, as Python does. */
#include "expect.h"

int main(void) {
    EXPECT(!dlopen("libamdhip64.so", RTLD_NOW | RTLD_NOLOAD));
    void *hip = dlopen("libamdhip64.so", RTLD_NOW | RTLD_LOCAL);
    EXPECT(hip);
    int (*count_devices)(int *) = dlsym(hip, "hipGetDeviceCount");
    int (*allocate)(void **, size_t) = dlsym(hip, "hipMalloc");
    int (*fill)(void *, int, size_t) = dlsym(hip, "hipMemset");
    int (*synchronize)(void) = dlsym(hip, "hipDeviceSynchronize");
    int count;
    void *memory;
    EXPECT(count_devices(&count) == 0 && count == 1);
    EXPECT(allocate(&memory, 4096) == 0 && fill(memory, 1, 4096) == 0 && synchronize() == 0);
}
