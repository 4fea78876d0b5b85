/* batch_blit CODE_OBJECT: launches a batch of three copies as HIP does after 7.2. It prints each
 * copy's source and its node, its destination and its node, and its bytes. */
#include "../simulator/raw_queue.h"

static hsa_status_t first_pool(hsa_amd_memory_pool_t pool, void *found) {
    *(hsa_amd_memory_pool_t *)found = pool;
    return HSA_STATUS_INFO_BREAK;
}

static char *allocate(hsa_agent_t agent) {
    hsa_amd_memory_pool_t pool;
    void *memory;
    hsa_amd_agent_iterate_memory_pools(agent, first_pool, &pool);
    OK(hsa_amd_memory_pool_allocate(pool, 1 << 16, 0, &memory));
    OK(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
    return memory;
}

typedef struct {
    char *source, *destination;
    uint64_t elements;
    uint32_t element_bytes, last_bytes;
} copy_t;

int main(int argc, char **argv) {
    start(argv[1]);
    char *host = allocate(cpu), *device = allocate(gpu);
    copy_t *copies = (copy_t *)allocate(cpu);
    copies[0] = (copy_t){host, device, 100, 16, 7};
    copies[1] = (copy_t){device + 4100, host + 4100, 50, 4, 0};
    copies[2] = (copy_t){device + 8192, device + 12288, 0, 16, 3};
    printf("copy %zu 0 %zu 1 1607\n", (size_t)host, (size_t)device);
    printf("copy %zu 1 %zu 0 200\n", (size_t)device + 4100, (size_t)host + 4100);
    printf("copy %zu 1 %zu 1 3\n", (size_t)device + 8192, (size_t)device + 12288);

    copy_t **arguments = (copy_t **)allocate(cpu);
    *arguments = copies;
    packet_t packet = dispatch("__amd_rocclr_copyBufferBatch", BARRIER_BIT);
    packet.kernarg_address = arguments;
    packet.workgroup_size_x = 256, packet.workgroup_size_y = 1, packet.workgroup_size_z = 1;
    packet.grid_size_x = 512, packet.grid_size_y = 3, packet.grid_size_z = 1;
    run(new_queue(), packet);
}
