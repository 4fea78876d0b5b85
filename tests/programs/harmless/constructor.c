/* As a library, makes marks in its constructor once the program lets it. As a program,
 * `constructor LIBRARY early|late|joined` opens that library while another thread has the first event:
 * either the constructor is running by then, or it begins while the plugins start. With `joined` the
 * constructor waits for that thread. */
#include "common.h"

#ifdef LIBRARY
extern void in_constructor(void);

__attribute__((constructor)) static void construct(void) {
    in_constructor();
    for (int n = 0; n < 20; n++) roctxMarkA("in a constructor");
}
#else
static int is_early, is_joined;
static pthread_t starter;

static void *start_the_tracer(void *unused) { return roctxMarkA("first"), NULL; }

static void let_the_start_begin(void) {
    starter = start_thread(start_the_tracer, NULL);
    usleep(150000);
}

void in_constructor(void) {
    if (is_early) let_the_start_begin();
    if (is_joined) join(starter);
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    is_joined = !strcmp(argv[2], "joined");
    is_early = is_joined || !strcmp(argv[2], "early");
    if (!is_early) let_the_start_begin();
    EXPECT(dlopen(argv[1], RTLD_NOW));
    if (!is_joined) join(starter);
}
#endif
