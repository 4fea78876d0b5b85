/* Fills, copies and shares memory through HIP. It has no kernel of its own, so it fits any GPU. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define HIP(name, ...) EXPECT(((int (*)())dlsym(hip, #name))(__VA_ARGS__) == 0)

enum { TO_DEVICE = 1, TO_HOST = 2, ON_DEVICE = 3 };

int main(void) {
    const size_t bytes = 1 << 20;
    void *hip = dlopen("libamdhip64.so", RTLD_NOW);
    EXPECT(hip);
    char *in = malloc(bytes), *out = malloc(bytes), *first, *second, ipc_handle[64];
    for (size_t i = 0; i < bytes; i++) in[i] = i * 7 + i / 251;
    HIP(hipMalloc, &first, bytes);
    HIP(hipMalloc, &second, bytes);
    HIP(hipMemcpy, first, in, bytes, TO_DEVICE);
    HIP(hipMemset, first + 5, 42, (size_t)1000);
    HIP(hipMemcpy, second, first, bytes, ON_DEVICE);
    HIP(hipIpcGetMemHandle, ipc_handle, second);
    HIP(hipMemcpy, out, second, bytes, TO_HOST);
    memset(in + 5, 42, 1000);
    EXPECT(!memcmp(in, out, bytes));
}
