/* slow_disk slow|stuck: 5,000 long marks, on a disk that takes 20 ms for each write or that never
 * finishes one. It stands in front of the C library for that, and prints how often it was put to sleep. */
#include "../tracing/expect.h"

#include <stdarg.h>
#include <sys/syscall.h>
#include <time.h>

#include "roctx.h"

static int is_stuck, naps;

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    do syscall(SYS_nanosleep, &(struct timespec){0, 20000000}, NULL);
    while (is_stuck);
    return syscall(SYS_pwrite64, file, bytes, count, offset);
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
    naps += gettid() == getpid();
    return syscall(SYS_clock_nanosleep, clock, flags, time, left), 0;
}

int nanosleep(const struct timespec *time, struct timespec *left) {
    return clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
}

int main(int argc, char **argv) {
    find_roctx();
    is_stuck = !strcmp(argv[1], "stuck");
    for (long number = 1; number <= 5000; number++) mark_as("%01000ld", number);
    printf("%d\n", naps);
}
