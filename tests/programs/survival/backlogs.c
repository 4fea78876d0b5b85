/* backlogs SCENARIO CODE_OBJECT: dies with much work in flight, or after much has finished. */
#include "../current/reserving.h"

#include <signal.h>

static const char *code_object;

static hsa_status_t add_kernel(hsa_executable_t unused, hsa_agent_t agent, hsa_executable_symbol_t symbol,
                               void *next) {
    return hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, (*(uint64_t **)next)++);
}

/* Launches more distinct kernels than the board has slots for, on queues that stay busy, and waits for
 * them. Then it launches three that do not finish. The code object is loaded many times for that. */
static void many_kernels(void) {
    enum { LOADS = 6, QUEUES = 2 };
    static uint64_t kernels[LOADS * 300];
    uint64_t *end = kernels;
    for (int i = 0; i < LOADS; i++) {
        load(code_object);
        OK(hsa_executable_iterate_agent_symbols(executable, gpu, add_kernel, &end));
    }
    hsa_queue_t *queues[QUEUES] = {new_queue(), new_queue()};
    packet_t packet = numbered("from_module", NO_SIGNAL), endless = packet;
    for (uint64_t *kernel = kernels; kernel < end; kernel++) {
        packet.kernel_object = *kernel;
        for (int i = 0; i < QUEUES; i++) launch(queues[i], packet);
        if ((kernel - kernels) % 32 == 0) synchronize(queues[0]), synchronize(queues[1]);
    }
    for (int i = 0; i < QUEUES; i++) synchronize(queues[i]);
    printf("%ld\n", QUEUES * (end - kernels)), fflush(stdout);

    launch(queues[1], barrier(HSA_PACKET_TYPE_BARRIER_AND | BARRIER_BIT, new_signal(), NO_SIGNAL));
    launch(queues[1], endless);
    for (int i = 0; i < 2; i++) packet.kernel_object = kernels[i], launch(queues[1], packet);
    kill(getpid(), SIGKILL);
}

/* One engine is stuck before many copies. Another makes a copy on the same route, which is waited for. */
static void overtaking_copy(void) {
    enum { STUCK = 100 };
    char *memory;
    OK(hsa_amd_memory_lock(aligned_alloc(4096, 8192), 8192, &gpu, 1, (void **)&memory));
    hsa_signal_t never = new_signal(), done = new_signal();
    for (int i = 0; i < STUCK; i++)
        OK(hsa_amd_memory_async_copy_on_engine(memory + 4096, gpu, memory, cpu, 1, 1, &never, new_signal(), 1, 0));
    OK(hsa_amd_memory_async_copy_on_engine(memory + 4096, gpu, memory, cpu, 2, 0, NULL, done, 2, 0));
    wait_for(done);
    kill(getpid(), SIGKILL);
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    start(code_object = argv[2]);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(many_kernels);
    SCENARIO(overtaking_copy);
    EXPECT(!"a known scenario");
}
