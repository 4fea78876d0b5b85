/* A client of librocprofiler-sdk that only counts what it is given, and prints that at its end. It takes the
 * records of the kind RECORDS, or else the callbacks of the kind CALLBACKS. */
#include <stdint.h>
#include <stdio.h>

enum { BUFFER_BYTES = 1 << 20, LOSSLESS = 2 };

struct record {
    uint64_t words[8];
};

int rocprofiler_create_context(uint64_t *);
int rocprofiler_start_context(uint64_t);
int rocprofiler_create_buffer(uint64_t, size_t, size_t, int, void *, void *, uint64_t *);
int rocprofiler_configure_buffer_tracing_service(uint64_t, int, int *, size_t, uint64_t);
int rocprofiler_configure_callback_tracing_service(uint64_t, int, int *, size_t, void *, void *);

static uint64_t events;

#ifdef RECORDS
static void on_batch(uint64_t context, uint64_t buffer, void *headers, size_t count) { events += count; }

static void subscribe(uint64_t context) {
    uint64_t buffer = 0;
    rocprofiler_create_buffer(context, BUFFER_BYTES, BUFFER_BYTES / 2, LOSSLESS, on_batch, NULL, &buffer);
    rocprofiler_configure_buffer_tracing_service(context, RECORDS, NULL, 0, buffer);
}
#else
static void on_call(struct record record) { events++; }

static void subscribe(uint64_t context) {
    rocprofiler_configure_callback_tracing_service(context, CALLBACKS, NULL, 0, on_call, NULL);
}
#endif

static int initialize(void) {
    uint64_t context = 0;
    rocprofiler_create_context(&context);
    subscribe(context);
    return rocprofiler_start_context(context);
}

static void finalize(void) { fprintf(stderr, "events: %lu\n", events); }

void *rocprofiler_configure(void) {
    static void *hooks[] = {(void *)32, initialize, finalize, NULL};
    return hooks;
}
