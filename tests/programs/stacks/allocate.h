/* An allocation from plain HSA, whose size tells the tests which one it is. */
#include "../simulator/raw_queue.h"

#define NOT_INLINED __attribute__((noinline))

static hsa_amd_memory_pool_t pool;

static inline hsa_status_t note_pool(hsa_amd_memory_pool_t found, void *unused) {
    pool = found;
    return HSA_STATUS_INFO_BREAK;
}

static inline void find_pool(void) {
    OK(hsa_init());
    OK(hsa_iterate_agents(note_agent, NULL));
    hsa_amd_agent_iterate_memory_pools(cpu, note_pool, NULL);
}

#define ALLOCATE(pages) \
    do { \
        void *memory; \
        OK(hsa_amd_memory_pool_allocate(pool, (pages) * 4096, 0, &memory)); \
        OK(hsa_amd_memory_pool_free(memory)); \
    } while (0)
