/* hip_by_name LIBRARY: opens that HIP, fills memory on both sides of a reset, and asks for versions.
 * It prints whether hipGetProcAddress was there to find the second fill. */
#include "../tracing/expect.h"

int main(int argc, char **argv) {
    void *hip = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), *memory;
    if (!hip) return fprintf(stderr, "%s\n", dlerror()), 1;
    int (*runtime_version)(int *) = dlsym(hip, "hipRuntimeGetVersion");
    int (*driver_version)(int *) = dlsym(hip, "hipDriverGetVersion");
    int (*find)(const char *, void *, int, uint64_t, int *) = dlsym(hip, "hipGetProcAddress");
    int (*allocate)(void **, size_t) = dlsym(hip, "hipMalloc");
    int (*fill)(void *, int, size_t) = dlsym(hip, "hipMemset");
    int (*synchronize)(void) = dlsym(hip, "hipDeviceSynchronize");
    int (*reset)(void) = dlsym(hip, "hipDeviceReset");
    int version, found;

    EXPECT(allocate(&memory, 4096) == 0 && fill(memory, 1, 4096) == 0 && synchronize() == 0);
    EXPECT(reset() == 0 && runtime_version(&version) == 0 && driver_version(&version) == 0);
    if (find) {
        fill = NULL;
        EXPECT(find("hipMemset", &fill, 600, 0, &found) == 0 && fill);
        puts("found by hipGetProcAddress");
    }
    EXPECT(allocate(&memory, 4096) == 0 && fill(memory, 2, 4096) == 0 && synchronize() == 0);
}
