/* Stands in for AMD's new ROCTx library: each export jumps through one of three tables, which the
 * first call hands to rocprofiler-register. It prints each mark that reaches it. */
#include "expect.h"

int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

static __thread int depth;
static uint64_t last_id;

static void mark(const char *text) { dprintf(1, "marked %s\n", text ? text : "nothing"); }
static int push(const char *text) { return depth++; }
static int pop(void) { return depth ? --depth : -1; }
static uint64_t start(const char *text) { return ++last_id; }
static int thread_id(uint64_t *id) { return *id = gettid(), 0; }
static int nothing(void) { return 0; }

/* Each is its size in bytes, and then its slots. */
static void *core[] = {(void *)56, mark, push, pop, start, nothing, thread_id};
static void *control[] = {(void *)24, nothing, nothing};
static void *names[] = {(void *)40, nothing, nothing, nothing, nothing};

static void *slot(void **table, int index) {
    static int is_registered;
    uint64_t id;
    void *tables[] = {core, control, names};
    if (!is_registered++) rocprofiler_register_library_api_table("roctx", NULL, 500, tables, 3, &id);
    return table[1 + index];
}

/* No function takes more than two words, or returns more than one. */
#define EXPORT(name, table, index) \
    long name(long first, long second) { return ((long (*)(long, long))slot(table, index))(first, second); }

EXPORT(roctxMarkA, core, 0)
EXPORT(roctxRangePushA, core, 1)
EXPORT(roctxRangePop, core, 2)
EXPORT(roctxRangeStartA, core, 3)
EXPORT(roctxRangeStop, core, 4)
EXPORT(roctxGetThreadId, core, 5)
EXPORT(roctxProfilerPause, control, 0)
EXPORT(roctxProfilerResume, control, 1)
EXPORT(roctxNameOsThread, names, 0)
EXPORT(roctxNameHsaAgent, names, 1)
EXPORT(roctxNameHipDevice, names, 2)
EXPORT(roctxNameHipStream, names, 3)
