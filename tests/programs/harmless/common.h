/* What the programs of the suite `harmless` share. */
#include "../tracing/expect.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#ifdef __cplusplus
extern "C" {
#endif
void roctxMarkA(const char *);
int roctxRangePushA(const char *);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
void roctxRangeStop(uint64_t);
/* The old ROCTx library lacks these, so only a traced program has them. */
__attribute__((weak)) int roctxProfilerPause(uint64_t);
__attribute__((weak)) int roctxProfilerResume(uint64_t);
#ifdef __cplusplus
}
#endif

#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0

static inline pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, body, argument));
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    EXPECT(!pthread_join(thread, &result));
    return result;
}

static inline void wait_for_file(const char *path) {
    while (access(path, F_OK)) usleep(1000);
}

/* Has SIGALRM come with this period, or never again if it is 0. */
static inline void tick_every(long microseconds, void (*handler)(int)) {
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &timer, NULL);
}
