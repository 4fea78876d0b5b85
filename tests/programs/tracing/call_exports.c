/* call_exports MODE LIBRARY FUNCTION...: calls each function with zeroed arguments over the armed
 * probes of probes.c, and prints a line of its name and the probes that it reached.
 *
 * "survey" makes each call in a child, which a function that bypasses the probes is free to crash.
 * "marked" makes them all here, with a ROCTx mark before each and after the last. */
#include "expect.h"

#include <sys/resource.h>
#include <sys/wait.h>

/* Six words go in registers, and this covers the most that any function takes from the stack. */
typedef struct {
    long words[64];
} stacked_t;

static void call(void *library, const char *name) {
    static long result[8];
    void (*function)(void *, long, long, long, long, long, stacked_t) = dlsym(library, name);
    EXPECT(function);
    /* This one returns a structure, and so takes the place for it first. */
    void *first = strcmp(name, "hipCreateChannelDesc") ? NULL : result;
    function(first, 0, 0, 0, 0, 0, (stacked_t){});
}

int main(int argc, char **argv) {
    void *library = dlopen(argv[2], RTLD_NOW);
    void (*arm_probes)(int) = dlsym(RTLD_DEFAULT, "arm_probes");
    void (*mark)(const char *) = dlsym(RTLD_DEFAULT, "roctxMarkA");
    EXPECT(library && arm_probes && !setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    if (strstr(argv[2], "hsa-runtime")) {
        /* Twice, so that the tracer does not take the probed hsa_shut_down for the last. */
        int (*init)(void) = dlsym(library, "hsa_init");
        EXPECT(init() == 0 && init() == 0);
    }
    int is_survey = !strcmp(argv[1], "survey");
    arm_probes(1);
    for (int i = 3; i < argc; i++) {
        dprintf(STDOUT_FILENO, "%s", argv[i]);
        if (is_survey) {
            if (fork() == 0) call(library, argv[i]), _exit(0);
            EXPECT(wait(NULL) > 0);
        } else {
            mark(argv[i]);
            call(library, argv[i]);
        }
        dprintf(STDOUT_FILENO, "\n");
    }
    if (!is_survey) mark("the end");
    _exit(0);
}
