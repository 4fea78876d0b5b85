/* Hands rocprofiler-register a HIP table of $SLOTS slots, made from the real one. It fails the
 * program if the tracer touches a slot that it cannot know. */
#include "../tracing/hip_tables.h"

int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

enum { MANY_SLOTS = 1000, NEW_FUNCTIONS = 3 };

static int on_hip_tables(void **real, void **compiler) {
    static void *longer[1 + MANY_SLOTS], *before[1 + MANY_SLOTS];
    size_t slots = atoi(getenv("SLOTS")), real_slots = (size_t)real[0] / 8 - 1;
    size_t known = slots < real_slots ? slots : real_slots, all = slots + real_slots - known;
    EXPECT(slots <= MANY_SLOTS);
    void **table = real;
    if (slots > real_slots) {
        table = memcpy(longer, real, (size_t)real[0]);
        for (int i = 0; i < NEW_FUNCTIONS; i++) table[slots - i] = abort;
    }
    table[0] = (void *)(8 + 8 * slots);
    memcpy(before, table, 8 + 8 * all);

    uint64_t id;
    rocprofiler_register_library_api_table("hip", NULL, 0, (void **)&table, 1, &id);
    EXPECT(!memcmp(before + 1 + known, table + 1 + known, 8 * (all - known)));
    /* HIP's exports go by its own table. */
    memcpy(real + 1, table + 1, 8 * known);
    return 0;
}
