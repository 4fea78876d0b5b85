/* slow_disk slow|stalls|stuck: 5,000 long marks, on a disk that takes 20 ms for each write, that takes
 * over a minute for its third, or that never finishes one. It stands in front of the C library for
 * that, and prints how often it gave up the processor of its own accord. */
#include "../tracing/expect.h"

#include <stdarg.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

#include "roctx.h"

static int is_stuck, stalls, writes;

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    if (stalls && ++writes == 3) syscall(SYS_nanosleep, &(struct timespec){61, 0}, NULL);
    do syscall(SYS_nanosleep, &(struct timespec){0, 20000000}, NULL);
    while (is_stuck);
    return syscall(SYS_pwrite64, file, bytes, count, offset);
}

static long naps(void) {
    struct rusage usage;
    EXPECT(!getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

int main(int argc, char **argv) {
    find_roctx();
    is_stuck = !strcmp(argv[1], "stuck");
    stalls = !strcmp(argv[1], "stalls");
    if (stalls) say("marking");
    long before = 0;
    for (long number = 1; number <= 5000; number++) {
        /* By now its buffer has its full size, and making that may have had to wait for the disk. */
        if (number == 2000) before = naps();
        mark_as("%01000ld", number);
    }
    printf("%ld\n", naps() - before);
}
