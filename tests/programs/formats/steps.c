/* steps CODE_OBJECT STEPS MARKS [PROGRAM...]: one rank of a job, on HSA alone. It then becomes PROGRAM.
 *
 * Each step is a range with two more inside: three kernels that run together, and then one on each
 * queue, the last being slow if the step has this rank's number. MARKS ranges with no kernel follow.
 * With $OTHER_HOST set it is on another machine, whose wall clock is 100 s ahead. */
#include "../simulator/raw_queue.h"

#include <dlfcn.h>
#include <sys/syscall.h>

int gethostname(char *name, size_t room) {
    return snprintf(name, room, "%s", getenv("OTHER_HOST") ? "other" : "first") < 0;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && getenv("OTHER_HOST")) time->tv_sec += 100;
    return result;
}

static void push(const char *word, int number) {
    char text[32];
    snprintf(text, sizeof text, number < 0 ? "%s" : "%s %d", word, number);
    ((int (*)(const char *))dlsym(RTLD_DEFAULT, "roctxRangePushA"))(text);
}

static void pop(void) { ((int (*)(void))dlsym(RTLD_DEFAULT, "roctxRangePop"))(); }

static void submit_by_adding(hsa_queue_t *queue, const packet_t *packets, int count) {
    uint64_t first = hsa_queue_add_write_index_screlease(queue, count);
    for (int i = 0; i < count; i++) put(queue, first + i, packets[i]);
    ring(queue);
}

int main(int argc, char **argv) {
    EXPECT(argc >= 4);
    int rank = getenv("RANK") ? atoi(getenv("RANK")) : -1;
    start(argv[1]);
    hsa_queue_t *queues[] = {new_queue(), new_queue()};
    for (int step = 0; step < atoi(argv[2]); step++) {
        packet_t packets[] = {dispatch("quick", BARRIER_BIT), dispatch("quick", ANY_ORDER),
                              dispatch("quick", ANY_ORDER), dispatch("quick", BARRIER_BIT),
                              dispatch(step == rank ? "slow" : "quick", BARRIER_BIT)};
        push("step", step);
        push("forward", -1), submit_by_adding(queues[0], packets, 3), pop();
        push("backward", -1), submit_by_adding(queues[0], packets + 3, 1);
        submit_by_adding(queues[1], packets + 4, 1), pop();
        for (int i = 0; i < 5; i++) wait_for(packets[i].completion_signal);
        pop();
    }
    for (int mark = 0; mark < atoi(argv[3]); mark++) push("idle", mark), pop();
    OK(hsa_shut_down());
    if (argc > 4) execv(argv[4], argv + 4);
}
