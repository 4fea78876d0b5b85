/* An allocator with the habits of tcmalloc and jemalloc. Its `mmap` goes straight to the kernel, and
 * it reads files as it starts, at which time it cannot serve an allocation. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

static enum { NEW, STARTING, READY } state;

void *mmap(void *at, size_t bytes, int access, int flags, int fd, off_t offset) {
    return (void *)syscall(SYS_mmap, at, bytes, access, flags, fd, offset);
}
void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

static void start(void) {
    if (state == STARTING) abort();
    if (state == READY) return;
    state = STARTING;
    char text[64];
    struct stat status;
    int fd = open("/proc/self/stat", O_RDONLY);
    if (fd < 0 || close(fd) || readlink("/proc/self", text, sizeof text) <= 0) abort();
    if (access("/proc", R_OK) || stat("/proc", &status)) abort();
    state = READY;
}

void *malloc(size_t bytes) { return start(), __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return start(), __libc_calloc(count, bytes); }

/* Before glibc 2.34, `dlsym` allocates. The jump keeps the caller, from which RTLD_NEXT counts. */
__attribute__((visibility("hidden"))) void *allocate_and_find_dlsym(void) {
    start();
    return dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
}
__asm__(".text; .globl dlsym; .type dlsym, @function; dlsym:"
        "push %rdi; push %rsi; push %rsi; call allocate_and_find_dlsym;"
        "pop %rsi; pop %rsi; pop %rdi; jmp *%rax");
