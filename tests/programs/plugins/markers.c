/* markers NAME: programs that need no GPU, and so start at once. */
#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>

#include "common.h"

enum { THREADS = 4, MARKS = 5000 };

static void *numbered_marks(void *unused) {
    for (int number = 0; number < MARKS; number++) {
        char text[16];
        snprintf(text, sizeof text, "%d", number);
        roctxMarkA(text);
    }
    return unused;
}

static int flood(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) EXPECT(!pthread_create(&threads[i], 0, numbered_marks, 0));
    for (int i = 0; i < THREADS; i++) EXPECT(!pthread_join(threads[i], 0));
    roctxRangePushA("flooded");
    roctxRangePop();
    return 0;
}

static int few(void) {
    roctxRangePushA("range");
    for (int i = 0; i < 3; i++) roctxMarkA("mark");
    roctxRangePop();
    puts("the program reached its end");
    return 0;
}

static int keeps_errno(void) {
    for (int i = 0; i < MARKS; i++) {
        errno = EDOM;
        roctxRangePushA("range");
        EXPECT(errno == EDOM);
        roctxMarkA("mark");
        EXPECT(errno == EDOM);
        roctxRangePop();
        EXPECT(errno == EDOM);
    }
    return 0;
}

static pthread_barrier_t all_ready, all_calling;

static void *calls_for_ever(void *unused) {
    pthread_barrier_wait(&all_ready);
    roctxRangePushA("first");
    pthread_barrier_wait(&all_calling);
    for (;;) roctxMarkA("busy");
    return unused;
}

/* The threads race to make the first call, and are still calling as the process exits. */
static void start_busy_threads(void) {
    pthread_barrier_init(&all_ready, 0, THREADS);
    pthread_barrier_init(&all_calling, 0, THREADS + 1);
    pthread_t thread;
    for (int i = 0; i < THREADS; i++) EXPECT(!pthread_create(&thread, 0, calls_for_ever, 0));
    pthread_barrier_wait(&all_calling);
}

static int busy_exit(void) {
    start_busy_threads();
    return 3;
}

static void in_child(const char *range) {
    pid_t child = fork();
    if (child == 0) {
        if (range) roctxRangePushA(range);
        exit(7);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static int forks(void) {
    start_busy_threads();
    for (int i = 0; i < 5; i++) {
        in_child("child");
        in_child(0);
    }
    roctxRangePushA("parent");
    return 0;
}

/* A batch of marks for each line of input. The batches are large enough to wrap a buffer. */
static int on_request(void) {
    char line[64];
    for (int batch = 0; fgets(line, sizeof line, stdin); batch++) {
        for (int number = 0; number < 4 * MARKS; number++) {
            snprintf(line, sizeof line, "%d.%d", batch, number);
            roctxMarkA(line);
        }
        printf("batch %d done\n", batch);
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
#define SCENARIO(name) \
    if (!strcmp(argv[1], #name)) return name()
    SCENARIO(flood);
    SCENARIO(few);
    SCENARIO(keeps_errno);
    SCENARIO(busy_exit);
    SCENARIO(forks);
    SCENARIO(on_request);
    EXPECT(!"a known scenario");
}
