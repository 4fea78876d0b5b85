/* A program that is its own tool. It prints the SDK's version as the linker and as dlopen find it, and the
 * number of HSA calls that it has been told of. */
#include "../tracing/expect.h"

int rocprofiler_get_version(uint32_t *, uint32_t *, uint32_t *);
int hsa_init(void);
int hsa_system_get_info(int, void *);

#ifdef IS_TOOL
struct record {
    uint64_t words[8];
};
int rocprofiler_create_context(uint64_t *);
int rocprofiler_start_context(uint64_t);
int rocprofiler_configure_callback_tracing_service(uint64_t, int, int *, size_t, void *, void *);

static int callbacks;

static void count(struct record record, void *word, void *data) { callbacks++; }

static int initialize(void *finalize_now, void *data) {
    uint64_t context = 0;
    int hsa_core = 1, system_get_info = 2;
    EXPECT(!rocprofiler_create_context(&context));
    EXPECT(!rocprofiler_configure_callback_tracing_service(context, hsa_core, &system_get_info, 1, count, NULL));
    return rocprofiler_start_context(context);
}

static void finalize(void *data) { printf("callbacks %d\n", callbacks); }

void *rocprofiler_configure(void) {
    static void *hooks[] = {(void *)32, initialize, finalize, NULL};
    return hooks;
}
#endif

int main(void) {
    uint32_t major = 0;
    rocprofiler_get_version(&major, NULL, NULL);
    printf("linked %u\n", major);
    void *opened = dlopen("librocprofiler-sdk.so", RTLD_NOW);
    EXPECT(opened);
    ((__typeof__(rocprofiler_get_version) *)dlsym(opened, "rocprofiler_get_version"))(&major, NULL, NULL);
    printf("opened %u\n", major);

    EXPECT(hsa_init() == 0);
    for (int call = 0; call < 3; call++) EXPECT(hsa_system_get_info(0, &(uint16_t){0}) == 0);
}
