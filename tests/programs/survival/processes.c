/* processes NAME [ARGUMENT...]: what programs do to their own processes, with ROCTx alone. */
#include "../tracing/expect.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "roctx.h"

static char **command, **arguments;

/* Each text has its number, and is long enough for a few hundred to fill a buffer. */
static void numbered_marks(long first, long last) {
    for (long number = first; number <= last; number++) mark_as("%01000ld", number);
}

/* COUNT */
static void marks(void) { numbered_marks(1, atol(arguments[0])); }

/* A mark, and then many blocks' worth of markers that are neither marks nor ranges. */
static void mark_then_names(void) {
    mark("long ago");
    int (*name_thread)(const char *) = ROCTX(int, roctxNameOsThread, const char *);
    for (int n = 0; n < 50000; n++) name_thread("renamed");
    raise(SIGKILL);
}

static volatile int is_done;

static void *mark_until_done(void *unused) {
    long count = 0;
    while (!is_done) {
        numbered_marks(count + 1, count + 20);
        count += 20;
        /* The trace stays small however slow the forks are. */
        usleep(count < 3000 ? 500 : 50000);
    }
    printf("%d %d %ld\n", getpid(), gettid(), count);
    return NULL;
}

/* Prints the process, the thread and the number of marks of each that made any. */
static void forks_under_load(void) {
    pthread_t threads[3];
    for (int n = 0; n < 3; n++) EXPECT(!pthread_create(&threads[n], NULL, mark_until_done, NULL));
    char *again[] = {command[0], "marks", "300", NULL};
    for (int n = 0; n < 42; n++) {
        int kind = n % 7, status;
        pid_t child;
        if (kind == 6) EXPECT(!posix_spawn(&child, again[0], NULL, NULL, again, environ));
        else child = fork();
        if (child == 0) {
            if (kind < 4) numbered_marks(1, 300);
            if (kind == 0) fclose(stdout), exit(0);
            if (kind == 2) raise(SIGKILL);
            if (kind == 3 || kind == 4) execv(again[0], again);
            _exit(0);
        }
        EXPECT(waitpid(child, &status, 0) == child && status == (kind == 2 ? SIGKILL : 0));
        for (int images = kind == 3 ? 2 : kind != 5; images > 0; images--)
            dprintf(1, "%d %d 300\n", child, child);
    }
    is_done = 1;
    for (int n = 0; n < 3; n++) pthread_join(threads[n], NULL);
}

static volatile int is_marking;

static void *mark_once(void *unused) {
    is_marking = 1;
    numbered_marks(1, 1);
    return NULL;
}

static void wait_for_success(void) {
    int status;
    EXPECT(wait(&status) > 0 && status == 0);
}

/* COUNT: so many processes each fork twice while another thread makes their first mark. */
static void forks_at_the_start(void) {
    for (int n = atoi(arguments[0]); n > 0; n--) {
        if (fork()) {
            wait_for_success();
            continue;
        }
        pthread_t thread;
        EXPECT(!pthread_create(&thread, NULL, mark_once, NULL));
        while (!is_marking) {}
        /* Each catches the start at another point. */
        if (n % 2) usleep(n * 20);
        for (int child = 0; child < 2; child++)
            if (!fork()) alarm(60), mark_once(NULL), _exit(0);
        wait_for_success(), wait_for_success();
        pthread_join(thread, NULL), _exit(0);
    }
}

/* Starts eight workers, and kills them when its input ends. */
static void kills_its_workers(void) {
    pid_t workers[8];
    int ready[2];
    EXPECT(!pipe(ready));
    for (int n = 0; n < 8; n++) {
        if (!(workers[n] = fork())) {
            numbered_marks(1, 1500);
            EXPECT(write(ready[1], "", 1) == 1);
            for (;;) pause();
        }
        EXPECT(read(ready[0], &(char){0}, 1) == 1);
    }
    say("ready");
    wait_for_end_of_input();
    for (int n = 0; n < 8; n++) kill(workers[n], SIGKILL), waitpid(workers[n], NULL, 0);
}

static void close_all(int first) {
    for (int descriptor = first; descriptor < 64; descriptor++) close(descriptor);
}

/* FILE: leaves a daemon behind, which makes more marks once that file is there. */
static void leaves_a_daemon(void) {
    int ready[2];
    numbered_marks(1, 1);
    EXPECT(!pipe(ready));
    if (fork()) close(ready[1]), _exit(read(ready[0], &(char){0}, 1));
    setsid(), signal(SIGINT, SIG_IGN), alarm(120);
    numbered_marks(1, 10);
    EXPECT(!chdir("/"));
    close_all(0);
    while (access(arguments[0], F_OK)) usleep(2000);
    numbered_marks(11, 2000);
}

/* Closes descriptors that it does not know, again and again, and sees that its own file stays empty
 * and that it always gets the lowest number. */
static void closes_everything(void) {
    int own = dup2(open("own", O_RDWR | O_CREAT, 0600), 100);
    numbered_marks(1, 1);
    EXPECT(!chdir("/"));
    for (long number = 2; number <= 20000; number++) {
        numbered_marks(number, number);
        for (int round = 0; round < 5; round++) close(3), close(4), EXPECT(dup(own) == 3);
    }
    struct stat file;
    EXPECT(!fstat(own, &file) && file.st_size == 0);
}

static volatile int ticks, foreign_ticks;

static void tick(int signal) { ticks++, foreign_ticks += gettid() != getpid(); }

/* Two timers of 1 kHz break into every system call. Prints how many marks it made. */
static void interrupted(void) {
    struct sigaction action = {.sa_handler = tick};
    struct itimerval timer = {{0, 1000}, {0, 1000}};
    sigaction(SIGPROF, &action, NULL), sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_PROF, &timer, NULL), setitimer(ITIMER_REAL, &timer, NULL);
    long count = 0;
    for (; ticks < 100 || count < 20000; count += 100) numbered_marks(count + 1, count + 100);
    EXPECT(foreign_ticks == 0);
    printf("%ld\n", count);
}

static void note_signal(int signal) { dprintf(1, "signal %d\n", signal); }

/* Five million marks, and then a shut-down that is too slow for whoever sent SIGTERM. */
static void slow_to_stop(void) {
    signal(SIGTERM, note_signal);
    for (int n = 0; n < 5000000; n++) mark("one of five million");
    dprintf(1, "%d ready\n", getpid());
    for (;;) pause();
}

/* [apart]: prints each signal that it gets, and ends after a real-time one. */
static void counts_signals(void) {
    if (arguments[0]) setpgid(0, 0), alarm(120);
    mark("started");
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGINT), sigaddset(&set, SIGTERM), sigaddset(&set, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    if (isatty(0)) printf("foreground %d, typed %c\n", tcgetpgrp(0) == getpgrp(), getchar());
    say("ready");
    for (int signal; (signal = sigwaitinfo(&set, NULL)) != SIGRTMIN;) note_signal(signal);
}

/* Prints which signals are blocked, ignored and caught, with ROCTx in use if it is there. */
static void shows_its_signals(void) {
    if (mark) mark("started");
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        printf("%d %d %p\n", signal, sigismember(&blocked, signal), action.sa_handler);
    }
}

/* Marks each line of its input and answers it. The line "fork" is marked by a child. */
static void echoes(void) {
    for (char line[64]; scanf("%63s", line) == 1;) {
        if (!strcmp(line, "fork")) {
            if (!fork()) mark(line), _exit(0);
            wait(NULL);
        } else if (!strcmp(line, "pause")) ROCTX(int, roctxProfilerPause, uint64_t)(0);
        else if (!strcmp(line, "resume")) ROCTX(int, roctxProfilerResume, uint64_t)(0);
        else mark(line);
        printf("<%s>\n", line), fflush(stdout);
    }
}

/* COUNT: that many marks, and as many again when its input ends. */
static void two_halves(void) {
    long count = atol(arguments[0]);
    numbered_marks(1, count);
    say("half");
    wait_for_end_of_input();
    numbered_marks(count + 1, 2 * count);
    say("whole");
}

static pthread_barrier_t all_marked;

static void *mark_and_stay(void *unused) {
    numbered_marks(1, 10);
    pthread_barrier_wait(&all_marked);
    for (;;) pause();
}

/* COUNT: that many threads at once. When all have marked, it says so and waits for its input to end. */
static void crowd(void) {
    int count = atoi(arguments[0]);
    pthread_barrier_init(&all_marked, NULL, count + 1);
    for (int n = 0; n < count; n++) EXPECT(!pthread_create(&(pthread_t){0}, NULL, mark_and_stay, NULL));
    pthread_barrier_wait(&all_marked);
    printf("%ld KiB shared, %ld KiB private, all marked\n", status_kib("RssFile") + status_kib("RssShmem"), status_kib("RssAnon"));
    fflush(stdout);
    wait_for_end_of_input();
}

/* Is killed with two ranges open and five marks made, each of which may need a larger part of its lane. */
static void outgrows_its_lane(void) {
    static char text[40001];
    push("outer");
    snprintf(text, sizeof text, "%05000d", 0), push(text);
    int widths[] = {1, 10000, 1, 40000, 1};
    for (int n = 0; n < 5; n++) snprintf(text, sizeof text, "%0*d", widths[n], n + 1), mark(text);
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    EXPECT(argc >= 2);
    command = argv, arguments = argv + 2;
    find_roctx();
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(marks);
    SCENARIO(mark_then_names);
    SCENARIO(forks_under_load);
    SCENARIO(forks_at_the_start);
    SCENARIO(kills_its_workers);
    SCENARIO(leaves_a_daemon);
    SCENARIO(closes_everything);
    SCENARIO(interrupted);
    SCENARIO(slow_to_stop);
    SCENARIO(counts_signals);
    SCENARIO(shows_its_signals);
    SCENARIO(echoes);
    SCENARIO(two_halves);
    SCENARIO(crowd);
    SCENARIO(outgrows_its_lane);
    EXPECT(!"a known scenario");
}
