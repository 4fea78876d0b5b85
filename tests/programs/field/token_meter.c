/* Preloaded into llama-bench, this prints the CPU time of each token, and then waits for a line of input.
 * So two runs can take turns. HIP spins while it waits for the GPU, which is left out of the time. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { HIP_ERROR_NOT_READY = 600 };

static uint64_t token_began_ns, waited_ns;

static uint64_t thread_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void read_line(const char *task, const char *file, char line[64]) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", task, file);
    line[0] = 0;
    FILE *opened = fopen(path, "r");
    if (!opened) return;
    if (!fgets(line, 64, opened)) line[0] = 0;
    fclose(opened);
}

/* The CPU time of rocscope's own threads so far. */
static uint64_t tracer_ns(void) {
    uint64_t total = 0;
    glob_t tasks;
    if (glob("/proc/self/task/*", 0, NULL, &tasks)) abort();
    for (size_t task = 0; task < tasks.gl_pathc; task++) {
        char line[64];
        read_line(tasks.gl_pathv[task], "comm", line);
        if (strncmp(line, "rocscope-", strlen("rocscope-"))) continue;
        read_line(tasks.gl_pathv[task], "schedstat", line);
        total += strtoull(line, NULL, 10);
    }
    globfree(&tasks);
    return total;
}

/* llama.cpp opens its HIP backend at run time, so RTLD_NEXT would not find HIP. */
static void *hip_function(const char *name) {
    void *hip = dlopen("libamdhip64.so.6", RTLD_NOW | RTLD_NOLOAD);
    if (!hip) hip = dlopen("libamdhip64.so.7", RTLD_NOW | RTLD_NOLOAD);
    if (!hip) abort();
    return dlsym(hip, name);
}

int hipStreamSynchronize(void *stream) {
    static int (*query)(void *), (*synchronize)(void *);
    if (!query) {
        query = hip_function("hipStreamQuery");
        synchronize = hip_function("hipStreamSynchronize");
    }
    uint64_t began_ns = thread_ns();
    while (query(stream) == HIP_ERROR_NOT_READY) usleep(100);
    waited_ns += thread_ns() - began_ns;
    return synchronize(stream);
}

/* llama-bench calls this at the end of each token. */
void llama_synchronize(void *context) {
    static int token;
    void (*synchronize)(void *) = dlsym(RTLD_NEXT, "llama_synchronize");
    synchronize(context);
    uint64_t own_ns = thread_ns() - token_began_ns - waited_ns;
    printf("\ntoken %d %lu %lu\n", token++, own_ns, tracer_ns());
    fflush(stdout);
    getchar();
    waited_ns = 0;
    token_began_ns = thread_ns();
}
