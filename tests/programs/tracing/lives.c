/* lives NAME CODE_OBJECT: programs that start and shut down the runtime in awkward ways. Kernels are
 * told apart by the width of their grid, which counts them from 1. */
#include "../current/reserving.h"

#include <pthread.h>
#include <sys/wait.h>

static const char *code_object;

static void ten_kernels(hsa_queue_t *queue) {
    for (int i = 0; i < 10; i++) launch(queue, numbered("quick", NO_SIGNAL));
}

static pthread_barrier_t all_ready;
static __thread int is_starting_first;

/* ROCr 6.3 makes the lock of hsa_init in the first call, with no protection, so two calls that begin
 * together can fail, traced or not. It reads its variables once it holds that lock, and the other
 * threads are let in then. */
char *getenv(const char *name) {
    if (is_starting_first && !strncmp(name, "HSA_", 4)) {
        is_starting_first = 0;
        pthread_barrier_wait(&all_ready);
        sched_yield();
    }
    return secure_getenv(name);
}

static void *start_too(void *unused) {
    pthread_barrier_wait(&all_ready);
    OK(hsa_init());
    return NULL;
}

/* Three threads enter hsa_init while the first is still inside it. Their references are dropped with
 * work in flight, and only the fourth shut-down is the last. */
static void concurrent_starts(void) {
    enum { OTHERS = 3 };
    pthread_t threads[OTHERS];
    pthread_barrier_init(&all_ready, NULL, OTHERS + 1);
    for (int i = 0; i < OTHERS; i++) EXPECT(!pthread_create(&threads[i], NULL, start_too, NULL));
    is_starting_first = 1;
    start(code_object);
    for (int i = 0; i < OTHERS; i++) EXPECT(!pthread_join(threads[i], NULL));

    hsa_queue_t *queue = new_queue();
    for (int i = 0; i <= OTHERS; i++) {
        ten_kernels(queue);
        OK(hsa_shut_down());
    }
    start(code_object);
    queue = new_queue();
    ten_kernels(queue);
    synchronize(queue);
}

/* The child never waits, so only a collecting thread of its own can record its kernels. */
static void fork_after_shut_down(void) {
    start(code_object);
    hsa_queue_t *queue = new_queue();
    ten_kernels(queue);
    synchronize(queue);
    OK(hsa_queue_destroy(queue));
    OK(hsa_shut_down());
    pid_t child = fork();
    if (child == 0) {
        start(code_object);
        ten_kernels(new_queue());
        puts("launched"), fflush(stdout);
        getchar();
        _exit(0);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

/* The queue is still there at the shut-down. */
static void shut_down(void) {
    start(code_object);
    hsa_queue_t *queue = new_queue();
    ten_kernels(queue);
    synchronize(queue);
    OK(hsa_shut_down());
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    code_object = argv[2];
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(concurrent_starts);
    SCENARIO(shut_down);
    SCENARIO(fork_after_shut_down);
    EXPECT(!"a known scenario");
}
