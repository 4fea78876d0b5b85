// Prints how often the injected library has allocated: while the program warms up, and then in as many
// calls, ranges, launches and graphs again. The writer's and the watcher's threads are left out, since they
// work by the block and by the second.
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <link.h>
#include <sys/prctl.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "../survival/roctx.h"

static std::atomic<uintptr_t> library_start, library_end;
static std::atomic<long> allocations;

static void count(void *caller) {
    char thread[16];
    if ((uintptr_t)caller < library_start || (uintptr_t)caller >= library_end) return;
    prctl(PR_GET_NAME, thread);
    allocations += strcmp(thread, "rocscope-writer") && strcmp(thread, "rocscope-watch");
}

#ifndef __HIP_DEVICE_COMPILE__
#define COUNTED(name, parameters, arguments)                                     \
    extern "C" void *__libc_##name parameters;                                   \
    extern "C" void *counted_##name parameters __asm__(#name);                   \
    __attribute__((visibility("default"))) void *counted_##name parameters {     \
        return count(__builtin_return_address(0)), __libc_##name arguments;      \
    }
COUNTED(malloc, (size_t bytes), (bytes))
COUNTED(calloc, (size_t items, size_t bytes), (items, bytes))
COUNTED(realloc, (void *memory, size_t bytes), (memory, bytes))
#endif

static int find_library(dl_phdr_info *library, size_t, void *) {
    for (int n = 0; strstr(library->dlpi_name, "librocscope_preload") && n < library->dlpi_phnum; n++)
        if (library->dlpi_phdr[n].p_flags & PF_X) {
            library_start = library->dlpi_addr + library->dlpi_phdr[n].p_vaddr;
            library_end = library_start + library->dlpi_phdr[n].p_memsz;
        }
    return 0;
}

extern "C" __global__ void step() {}

int main() {
    dl_iterate_phdr(find_library, nullptr);
    find_roctx();
    hipStream_t stream;
    if (hipStreamCreate(&stream)) return 1;
    hipGraph_t graph;
    hipGraphExec_t executable;
    if (hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal)) return 1;
    for (int node = 0; node < 4; node++) step<<<1, 1, 0, stream>>>();
    if (hipStreamEndCapture(stream, &graph) || hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0)) return 1;
    for (int half = 0; half < 2; half++) {
        for (int round = 0; round < 600; round++) {
            push("a round"), mark("a mark");
            for (int launch = 0, device; launch < 16; launch++) {
                step<<<1, 1, 0, stream>>>();
                if (hipGetDevice(&device)) return 1;
            }
            if (hipGraphLaunch(executable, stream) || hipStreamSynchronize(stream)) return 1;
            pop();
        }
        printf("%ld\n", allocations.exchange(0));
    }
}
