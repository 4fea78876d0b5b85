/* Makes the simulated driver look like WSL's to everything but ROCr itself, which finds its GPUs by other
 * means there. /dev/kfd and the topology are missing, and the driver's clock is CLOCK_MONOTONIC. It has
 * to be preloaded before the simulator. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static int is_hidden(const char *path, void *caller) {
    Dl_info library;
    if (strcmp(path, "/dev/kfd") && !strstr(path, "/kfd/topology")) return 0;
    return !dladdr(caller, &library) || !strstr(library.dli_fname, "libhsa");
}

#define HIDING(name)                                                                  \
    int name(const char *path, int flags, int mode) {                                 \
        if (is_hidden(path, __builtin_return_address(0))) return errno = ENOENT, -1;  \
        return ((int (*)(const char *, int, ...))dlsym(RTLD_NEXT, #name))(path, flags, mode); \
    }
HIDING(open)
HIDING(open64)

static int64_t read_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* The simulated driver has already left this offset of CLOCK_BOOTTIME out. */
static long namespace_seconds;

__attribute__((constructor)) static void read_namespace(void) {
    FILE *offsets = fopen("/proc/self/timens_offsets", "r");
    if (!offsets) return;
    if (fscanf(offsets, "monotonic %*d %*d boottime %ld", &namespace_seconds) != 1) namespace_seconds = 0;
    fclose(offsets);
}

int ioctl(int file, unsigned long request, uint64_t *counters) {
    enum { KFD_GET_CLOCK_COUNTERS = 'K' << 8 | 5, SYSTEM_CLOCK = 2, SECOND = 1000000000 };
    int status = ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(file, request, counters);
    if (status == 0 && (request & 0xffff) == KFD_GET_CLOCK_COUNTERS) {
        /* The test puts the two clocks a whole number of seconds apart. */
        int64_t lead = read_ns(CLOCK_BOOTTIME) - read_ns(CLOCK_MONOTONIC) - namespace_seconds * SECOND;
        counters[SYSTEM_CLOCK] -= (lead + SECOND / 2) / SECOND * SECOND;
    }
    return status;
}
