/* Gives the real HIP's table the length that it has in ROCm 10.2, and serves two of the new slots with
 * older functions. It makes a stream by one, waits by the other, and ends with no exit handlers. */
#include "../tracing/hip_tables.h"

enum { SLOTS = 548 };
enum { DEVICE_SYNCHRONIZE = 66, STREAM_CREATE_WITH_PRIORITY = 336, CONTEXT_STREAM_CREATE = 522, CONTEXT_SYNCHRONIZE = 533 };

#define CALL(function, ...) EXPECT(((int (*)())(function))(__VA_ARGS__) == 0)

static void *original[1 + SLOTS], *longer[1 + SLOTS];

static int create_stream(void **stream, void *context, unsigned flags, int priority) {
    return ((int (*)())original[1 + STREAM_CREATE_WITH_PRIORITY])(stream, flags, priority);
}

static int on_hip_tables(void **real, void **compiler) {
    size_t bytes = (size_t)real[0];
    memcpy(original, real, bytes);
    memcpy(longer, real, bytes);
    longer[0] = (void *)sizeof longer;
    longer[1 + CONTEXT_STREAM_CREATE] = create_stream;
    longer[1 + CONTEXT_SYNCHRONIZE] = original[1 + DEVICE_SYNCHRONIZE];

    void *tables[] = {longer};
    uint64_t id;
    ((int (*)())dlsym(RTLD_DEFAULT, "rocprofiler_register_library_api_table"))("hip", NULL, 0, tables, 1L, &id);
    /* HIP's exports go by its own table. */
    memcpy(real + 1, longer + 1, bytes - 8);
    return 0;
}

int main(void) {
    void *hip = dlopen("libamdhip64.so", RTLD_NOW), *memory, *unused, *stream, *context = (void *)0x1234;
    EXPECT(hip);
    CALL(dlsym(hip, "hipMalloc"), &memory, 4096L);
    CALL(longer[1 + CONTEXT_STREAM_CREATE], &unused, context, 1, 0);
    CALL(longer[1 + CONTEXT_STREAM_CREATE], &stream, context, 1, -1);
    CALL(dlsym(hip, "hipMemsetAsync"), memory, 0, 4096L, stream);
    CALL(longer[1 + CONTEXT_SYNCHRONIZE], context);
    _exit(0);
}
