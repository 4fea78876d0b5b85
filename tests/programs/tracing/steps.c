/* Makes COUNT marks inside a range, says "ready", and closes the range when its input ends.
 *   steps COUNT same|distinct|threads
 * With "threads", each mark is made by a thread of its own, one after another. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

static void (*mark)(const char *);

static void *mark_once(void *unused) { return mark("step"), unused; }

int main(int argc, char **argv) {
    int (*push)(const char *) = dlsym(RTLD_DEFAULT, "roctxRangePushA");
    int (*pop)(void) = dlsym(RTLD_DEFAULT, "roctxRangePop");
    mark = dlsym(RTLD_DEFAULT, "roctxMarkA");
    EXPECT(argc == 3 && push && pop && mark);
    push("all steps");
    for (long step = 0; step < atol(argv[1]); step++) {
        char text[64] = "step";
        pthread_t thread;
        if (!strcmp(argv[2], "distinct")) snprintf(text, sizeof text, "step %040ld", step);
        if (strcmp(argv[2], "threads")) mark(text);
        else EXPECT(!pthread_create(&thread, NULL, mark_once, NULL) && !pthread_join(thread, NULL));
    }
    puts("ready"), fflush(stdout);
    while (getchar() != EOF) {}
    return pop();
}
