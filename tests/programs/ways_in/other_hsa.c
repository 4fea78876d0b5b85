/* Makes the real HSA's tables look like another release's, as $RELEASE says, and hands them to
 * rocprofiler-register. It fails the program if the tracer touches a slot that it cannot know. */
#include "hsa_tables.h"

int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

enum { MANY_SLOTS = 200, NEW_FUNCTIONS = 3, STEP_OF_7_2 = 8, STEP_OF_10_2 = 22, PRECISE_TIMESTAMPS = 94 };

static hsa_status_t ask_for_precision(void) { return puts("precise timestamps"), HSA_STATUS_SUCCESS; }

static int slots_of(const struct table *table) { return (table->bytes - sizeof *table) / 8; }

/* Expects the table's slots from `first` up to `end` to come back as they were. */
static void hand_over(struct root *root, struct table *table, int first, int end) {
    void *before[MANY_SLOTS];
    uint64_t id;
    memcpy(before, table->slots, end * 8);
    rocprofiler_register_library_api_table("hsa", NULL, 0, (void **)&root, 1, &id);
    EXPECT(!memcmp(before + first, table->slots + first, (end - first) * 8));
}

_Bool OnLoad(struct root *root) {
    const char *release = getenv("RELEASE");
    int amd_slots = slots_of(root->amd);
    if (!strcmp(release, "shorter")) {
        root->amd->bytes = sizeof *root->amd + INTERCEPT_CREATE * 8;
        hand_over(root, root->amd, INTERCEPT_CREATE, amd_slots);
    } else if (!strcmp(release, "longer")) {
        /* Each new function makes a queue, as hsa_amd_queue_create does. */
        struct table *longer = calloc(1, sizeof *longer + MANY_SLOTS * 8);
        memcpy(longer, root->amd, root->amd->bytes);
        longer->bytes = sizeof *longer + MANY_SLOTS * 8;
        for (int i = 1; i <= NEW_FUNCTIONS; i++) longer->slots[MANY_SLOTS - i] = root->core->slots[QUEUE_CREATE];
        root->amd = longer;
        hand_over(root, longer, amd_slots, MANY_SLOTS);

        __typeof__(hsa_queue_create) *create = longer->slots[MANY_SLOTS - 1];
        hsa_queue_t *queue;
        OK(hsa_iterate_agents(note_agent, NULL));
        OK(create(gpu, QUEUE_SLOTS, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
        for (int i = 0; i < 5; i++) run(queue, barrier(HSA_PACKET_TYPE_BARRIER_AND, (hsa_signal_t){0}, (hsa_signal_t){0}));
    } else if (!strcmp(release, "10.2")) {
        struct table *later = calloc(1, sizeof *later + MANY_SLOTS * 8);
        memcpy(later, root->amd, root->amd->bytes);
        later->bytes = sizeof *later + (PRECISE_TIMESTAMPS + 1) * 8;
        later->step = STEP_OF_10_2;
        later->slots[PRECISE_TIMESTAMPS] = ask_for_precision;
        root->amd = later;
        hand_over(root, later, 0, 0);
    } else if (!strcmp(release, "later")) {
        root->amd->step = 1000;
        hand_over(root, root->amd, 0, 0);
    } else if (!strcmp(release, "major")) {
        root->core->major++;
        hand_over(root, root->core, 0, slots_of(root->core));
    } else {
        EXPECT(!strcmp(release, "7.2"));
        root->amd->step = STEP_OF_7_2;
        hand_over(root, root->amd, 0, 0);
    }
    return 1;
}
