// Prints how often the injected library has allocated on the program's thread: while the program warms
// up, and then in as many calls, ranges, launches and graphs again.
#include <hip/hip_runtime.h>

#include <dlfcn.h>

#include <cstdarg>
#include <cstdio>

#include "../survival/roctx.h"

extern "C" __global__ void step() {}

int main() {
    auto allocations = (long (*)())dlsym(RTLD_DEFAULT, "rocscope_allocations_of_thread");
    long before = 0;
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
        printf("%ld\n", allocations() - before);
        before = allocations();
    }
}
