// collectives FILE RANK RANKS: one rank of the ring in FILE. It obeys its input, a word at a time:
//   collective, send   launch such a kernel
//   query              print whether all kernels are "done", or one is still "waiting" after 20 ms
//   abort              abort the communicator
//   wait               wait for all kernels, and print "finished"
#include "ring.h"

#include "../tracing/expect.h"

int main(int argc, char **argv) {
    EXPECT(argc == 4);
    Ring *ring = join_ring(argv[1], atoi(argv[2]), atoi(argv[3]));
    setlinebuf(stdout);
    for (char word[16]; scanf("%15s", word) == 1;) {
        if (!strcmp(word, "collective")) {
            launch_on_ring(ring, RING_COLLECTIVE, nullptr);
        } else if (!strcmp(word, "send")) {
            launch_on_ring(ring, RING_SEND_OR_RECEIVE, nullptr);
        } else if (!strcmp(word, "query")) {
            usleep(20000);
            puts(hipStreamQuery(nullptr) == hipSuccess ? "done" : "waiting");
        } else if (!strcmp(word, "abort")) {
            __atomic_store_n(ring->abort_flag, 1, __ATOMIC_RELEASE);
        } else {
            EXPECT(!strcmp(word, "wait") && hipDeviceSynchronize() == hipSuccess);
            puts("finished");
        }
    }
}
