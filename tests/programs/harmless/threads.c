/* threads NAME: what programs do to their threads and signals, with ROCTx alone. Each prints its
 * counts as `KEY: VALUE`. */
#include "common.h"

#include <fcntl.h>
#include <stdatomic.h>

static atomic_long marks, ticks;

static void mark(const char *text) {
    roctxMarkA(text);
    marks++;
}

static void *cancel_and_mark(void *cancel) {
    ((int (*)(pthread_t))cancel)(pthread_self());
    mark("with a cancellation pending");
    roctxRangeStop(roctxRangeStartA("a range"));
    pthread_testcancel();
    return NULL;
}

/* The first thread has the process's first event. The others find `pthread_cancel` as Python's
 * ctypes does, which passes over any library in front of the C library. */
static void pending_cancellation(void) {
    void *from_libc = dlsym(dlopen("libpthread.so.0", RTLD_NOW), "pthread_cancel");
    EXPECT(join(start_thread(cancel_and_mark, pthread_cancel)) == PTHREAD_CANCELED);
    mark("takes the first thread's buffer");
    EXPECT(join(start_thread(cancel_and_mark, from_libc)) == PTHREAD_CANCELED);
    printf("marks: %ld\n", marks);
}

static void *mark_until_cancelled(void *first_text) {
    mark("warms up");
    mark(first_text);
    for (;;) {
        pthread_testcancel();
        mark("again");
    }
}

static void cancels_at_any_moment(void) {
    for (int round = 0; round < 100; round++) {
        pthread_t thread = start_thread(mark_until_cancelled, "first");
        usleep(round * 10);
        EXPECT(!pthread_cancel(thread) && join(thread) == PTHREAD_CANCELED);
    }
    printf("marks: %ld\n", marks);
}

/* The plugin's callback goes on only once `pthread_cancel` has returned. */
static void cancels_inside_a_callback(void) {
    pthread_t thread = start_thread(mark_until_cancelled, "hold");
    wait_for_file("held");
    EXPECT(!pthread_cancel(thread));
    close(creat("released", 0600));
    EXPECT(join(thread) == PTHREAD_CANCELED);
    printf("marks: %ld\n", marks);
}

static void on_tick(int signal) {
    roctxMarkA("tick");
    roctxRangePushA("tick's range");
    roctxRangePop();
    ticks++;
}

/* The timer is running before the first event. */
static void ticks_in_ranges(void) {
    long rounds = 0;
    tick_every(200, on_tick);
    for (; ticks < 1000; rounds++) {
        EXPECT(roctxRangePushA("loop") == 0);
        if (rounds % 16 == 0) roctxRangeStop(roctxRangeStartA("started"));
        EXPECT(roctxRangePop() == 0);
    }
    tick_every(0, SIG_IGN);
    printf("rounds: %ld\nticks: %ld\n", rounds, ticks);
}

static atomic_int allocating;

static void *allocate_until_ticked(void *unused) {
    for (long before = ticks; ticks == before;) {
        void *volatile block = malloc(100000);
        free(block);
        allocating = 1;
    }
    /* Its buffer stays taken, so that each thread needs a new one. */
    for (;;) pause();
}

/* Each thread has its first event in a handler that most likely interrupted `malloc`. */
static void interrupt_malloc_with(void (*handler)(int)) {
    signal(SIGUSR1, handler);
    roctxMarkA("starts the tracer");
    for (int round = 1; round <= 40; round++) {
        allocating = 0;
        pthread_t thread = start_thread(allocate_until_ticked, NULL);
        while (!allocating) usleep(50);
        pthread_kill(thread, SIGUSR1);
        while (ticks < round) usleep(50);
    }
    printf("ticks: %ld\n", ticks);
}

static void ticks_in_malloc(void) {
    interrupt_malloc_with(on_tick);
}

static void raise_a_tick(int signal) {
    raise(SIGUSR2);
}

/* The handler with the events interrupts only the handler that interrupted `malloc`. */
static void nested_ticks_in_malloc(void) {
    signal(SIGUSR2, on_tick);
    interrupt_malloc_with(raise_a_tick);
}

/* The process has no event but those of its handler. */
static void first_ticks_in_malloc(void) {
    void *volatile blocks[64] = {0};
    tick_every(300, on_tick);
    for (unsigned n = 0; ticks < 3; n++) {
        free(blocks[n * 7 % 64]);
        blocks[n * 7 % 64] = malloc(2000 + n % 5000);
    }
    tick_every(0, SIG_IGN);
    printf("ticks: %ld\n", ticks);
}

static volatile sig_atomic_t wants_pause, has_switched;

static void switch_recording(int signal) {
    (wants_pause ? roctxProfilerPause : roctxProfilerResume)(0);
    has_switched = 1;
}

/* A handler pauses and resumes by turns, wherever it finds the thread. */
static void pauses_in_a_handler(void) {
    signal(SIGALRM, switch_recording);
    for (int round = 0; round < 400; round++) {
        wants_pause = round % 2 == 0;
        has_switched = 0;
        ualarm(50, 0);
        while (!has_switched) roctxMarkA("filler");
        roctxMarkA(wants_pause ? "paused" : "resumed");
    }
}

static void exit_now(int signal) { exit(7); }

static void exits_in_a_handler(void) {
    roctxMarkA("starts the tracer");
    tick_every(2000, exit_now);
    for (;;) roctxRangeStop(roctxRangeStartA("started"));
}

static void say_goodbye(void) {
    roctxMarkA("in an exit handler");
    printf("goodbye\n");
}

static void *outlive(void *main_thread) {
    join(*(pthread_t *)main_thread);
    usleep(100000);
    roctxMarkA("after main");
    printf("the last thread ends\n");
    return NULL;
}

/* The output is in the stream's buffer until the process exits. */
static void main_exits_first(void) {
    static pthread_t main_thread;
    main_thread = pthread_self();
    atexit(say_goodbye);
    start_thread(outlive, &main_thread);
    pthread_exit(NULL);
}

static void main_marks_and_exits(void) {
    roctxMarkA("in main");
    main_exits_first();
}

/* The child's only thread ends by returning. */
static void *fork_and_return(void *unused) {
    int status;
    if (fork()) EXPECT(wait(&status) > 0 && status == 0);
    else roctxMarkA("in the child");
    return NULL;
}

static void forked_thread_returns(void) {
    roctxMarkA("in main");
    join(start_thread(fork_and_return, NULL));
}

static void exits_beside_a_callback(void) {
    start_thread(mark_until_cancelled, "stick");
    wait_for_file("stuck");
}

static void many_marks(void) {
    for (int n = 0; n < 100000; n++) roctxMarkA("one of many");
}

static void *mark_as_other(void *text) { return roctxMarkA(text), NULL; }

static void *leave_a_region_open(void *unused) {
    roctxProfilerResume(gettid());
    return mark_as_other("in a thread's own region");
}

static void regions_of_threads(void) {
    roctxMarkA("outside: before");
    roctxProfilerResume(gettid());
    roctxProfilerResume(gettid());
    roctxMarkA("in the region");
    join(start_thread(mark_as_other, "outside: another thread"));
    roctxProfilerPause(gettid());
    roctxMarkA("in the outer region");
    roctxProfilerPause(gettid());
    roctxMarkA("outside: after");
    join(start_thread(leave_a_region_open, NULL));
    join(start_thread(mark_as_other, "outside: the next thread"));
    roctxProfilerResume(gettid());
    roctxProfilerPause(0);
    roctxMarkA("outside: all are paused");
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    SCENARIO(pending_cancellation);
    SCENARIO(cancels_at_any_moment);
    SCENARIO(cancels_inside_a_callback);
    SCENARIO(ticks_in_ranges);
    SCENARIO(ticks_in_malloc);
    SCENARIO(nested_ticks_in_malloc);
    SCENARIO(first_ticks_in_malloc);
    SCENARIO(pauses_in_a_handler);
    SCENARIO(exits_in_a_handler);
    SCENARIO(main_exits_first);
    SCENARIO(main_marks_and_exits);
    SCENARIO(forked_thread_returns);
    SCENARIO(exits_beside_a_callback);
    SCENARIO(many_marks);
    SCENARIO(regions_of_threads);
    EXPECT(!"a known scenario");
}
