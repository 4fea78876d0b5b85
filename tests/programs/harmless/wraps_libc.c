/* Makes a mark in each of the C library's functions that a tracer is likely to call, as a program
 * that instruments its own I/O and memory does. Prints how many the program's own calls made. */
#include "common.h"

#include <fcntl.h>
#include <sys/syscall.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), __libc_free(void *);

static __thread int is_own_call;

static void mark(void) { roctxMarkA(is_own_call ? "the program's" : "another's"); }

void *malloc(size_t bytes) { return mark(), __libc_malloc(bytes); }

void *calloc(size_t items, size_t bytes) { return mark(), __libc_calloc(items, bytes); }

void free(void *block) { mark(), __libc_free(block); }

int mkdir(const char *path, mode_t mode) { return mark(), syscall(SYS_mkdir, path, mode); }

int wrapped_open(const char *path, int flags, mode_t mode) __asm__("open");
int wrapped_open(const char *path, int flags, mode_t mode) { return mark(), syscall(SYS_open, path, flags, mode); }

int wrapped_open64(const char *path, int flags, mode_t mode) __asm__("open64");
int wrapped_open64(const char *path, int flags, mode_t mode) { return wrapped_open(path, flags, mode); }

static void *work(void *unused) {
    is_own_call = 1;
    for (int round = 0; round < 100; round++) {
        void *volatile block = malloc(100);
        free(block);
        close(wrapped_open64("/dev/null", O_RDONLY, 0));
    }
    is_own_call = 0;
    return NULL;
}

int main(void) {
    for (int thread = 0; thread < 50; thread++) join(start_thread(work, NULL));
    printf("marks: %d\n", 50 * 100 * 3);
}
