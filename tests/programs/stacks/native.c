/* native SCENARIO [FILE...]: allocations and launches from awkward places, without frame pointers. */
#include "allocate.h"

#include <alloca.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>

static NOT_INLINED void handler(int signal) { ALLOCATE(101); }

static NOT_INLINED void interrupted(void) {
    signal(SIGUSR1, handler);
    EXPECT(raise(SIGUSR1) == 0);
}

static NOT_INLINED void realigned(int bytes) {
    volatile char aligned[64] __attribute__((aligned(64)));
    volatile char *more = alloca(bytes);
    aligned[0] = more[0] = 1;
    ALLOCATE(101 + aligned[0]);
}

static NOT_INLINED void on_fiber(void) { ALLOCATE(103); }

static void run_fiber(void) {
    static char stack[64 << 10];
    ucontext_t back, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &back;
    makecontext(&fiber, on_fiber, 0);
    swapcontext(&back, &fiber);
}

static sem_t is_locked, may_unlock;

static int hold_lock(struct dl_phdr_info *info, size_t size, void *unused) {
    sem_post(&is_locked);
    while (sem_wait(&may_unlock)) {}
    return 1;
}

static void *list_libraries(void *unused) {
    dl_iterate_phdr(hold_lock, NULL);
    return NULL;
}

/* Another thread holds the lock that the process's own unwinder would take. */
static NOT_INLINED void under_loader_lock(void) {
    pthread_t holder;
    pthread_create(&holder, NULL, list_libraries, NULL);
    while (sem_wait(&is_locked)) {}
    ALLOCATE(104);
    sem_post(&may_unlock);
    pthread_join(holder, NULL);
}

static void *on_thread(void *unused) {
    ALLOCATE(105);
    return NULL;
}

static NOT_INLINED void places(void) {
    find_pool();
    under_loader_lock();
    interrupted();
    realigned(getpid() % 100 + 1);
    run_fiber();
    for (int count = 0; count < 3; count++) {
        pthread_t thread;
        pthread_create(&thread, NULL, on_thread, NULL);
        pthread_join(thread, NULL);
    }
}

/* Each library allocates one page more than the last. */
static NOT_INLINED void libraries(char **paths) {
    find_pool();
    for (int pages = 101; *paths; paths++, pages++) {
        void *library = dlopen(*paths, RTLD_NOW);
        EXPECT(library);
        void (*allocate)(int) = dlsym(library, "allocate");
        printf("address: %p\n", allocate);
        allocate(pages);
        dlclose(library);
    }
}

static NOT_INLINED void in_either_process(void) {
    find_pool();
    ALLOCATE(101); // site: fork
    OK(hsa_shut_down());
}

static NOT_INLINED void forks(void) {
    for (int turn = 0; turn < 2; turn++) {
        int status;
        if (turn == 1 && fork() != 0) exit(wait(&status) < 0 || status != 0);
        in_either_process();
    }
}

static NOT_INLINED void launches(const char *code_object) {
    start(code_object);
    hsa_queue_t *queue = new_queue();
    for (int round = 0; round < 2; round++) {
        run(queue, dispatch("quick", BARRIER_BIT));
        run(queue, dispatch("slow", BARRIER_BIT));
    }
}

/* Each path has a stack of its own: a frame for each of its bits, on one of two lines. */
static NOT_INLINED int by_path(unsigned path) {
    volatile int depth;
    if (path == 1) {
        ALLOCATE(101);
        depth = 0;
    } else if (path & 1) {
        depth = by_path(path / 2) + 1; // site: odd
    } else {
        depth = by_path(path / 2) - 1; // site: even
    }
    return depth;
}

static NOT_INLINED void many(unsigned count) {
    find_pool();
    for (unsigned path = 0; path < count; path++) {
        by_path(1u << 31 | path);
        by_path(1);
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "places")) places();
    if (!strcmp(argv[1], "libraries")) libraries(argv + 2);
    if (!strcmp(argv[1], "forks")) forks();
    if (!strcmp(argv[1], "launches")) launches(argv[2]);
    if (!strcmp(argv[1], "many")) many(atoi(argv[2]));
    return 0;
}
