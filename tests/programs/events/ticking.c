/* ticking MILLISECONDS: for that long, makes marks whose texts count up from 0. Prints their number. */
#include "../tracing/expect.h"

#include <time.h>

static long now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int main(int argc, char **argv) {
    void (*mark)(const char *) = dlsym(RTLD_DEFAULT, "roctxMarkA");
    EXPECT(argc == 2 && mark);
    int count = 0;
    for (long end = 0; count < 2 || now_ms() < end; usleep(2000)) {
        char text[16];
        snprintf(text, sizeof text, "%d", count++);
        mark(text);
        if (!end) end = now_ms() + atol(argv[1]);
    }
    printf("marks %d\n", count);
}
