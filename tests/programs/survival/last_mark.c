/* A library whose destructor makes a mark, after the tracer's own destructor has run. */
#define _GNU_SOURCE
#include <dlfcn.h>

__attribute__((destructor)) static void mark_last(void) {
    ((void (*)(const char *))dlsym(RTLD_DEFAULT, "roctxMarkA"))("last");
}
