/* raw_arguments MODULE [lost]: launches module.cl's kernel through plain HSA, on a queue with no
 * error callback. With `lost`, a second packet's arguments are at an address that is not mapped. */
#include "../simulator/raw_queue.h"

int main(int argc, char **argv) {
    static uint64_t arguments[64] __attribute__((aligned(64)));
    start(argv[1]);
    hsa_queue_t *queue = new_queue();
    for (uint64_t launch = 1; launch <= 2; launch++) {
        packet_t packet = dispatch("from_module", BARRIER_BIT);
        arguments[0] = launch << 12;
        packet.kernarg_address = launch == 2 && argc > 2 ? (void *)4096 : arguments;
        run(queue, packet);
    }
}
