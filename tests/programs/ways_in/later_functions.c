/* Calls each function that the current ROCr has beyond those of 7.2. It prints a line for each call:
 * the name, the status, and the arguments. Calls that the simulated driver cannot serve, or that
 * need objects of another API, are made so that the runtime refuses them. */
#include "../simulator/raw_queue.h"

#include "../current/later_hsa.h"

#include <dlfcn.h>

typedef uint64_t word_t;

static hsa_status_t call(const char *name, int count, const word_t *words) {
    hsa_status_t (*function)() = dlsym(RTLD_DEFAULT, name);
    EXPECT(function);
    hsa_status_t status =
        function(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7], words[8]);
    printf("%s %d", name, status);
    for (int i = 0; i < count; i++) printf(" %lu", words[i]);
    printf("\n");
    return status;
}

#define CALL(name, ...) call("hsa_amd_" name, sizeof (word_t[]){__VA_ARGS__} / 8, (word_t[9]){__VA_ARGS__})
#define AT(object) (word_t)&(object)

static hsa_status_t first_pool(hsa_amd_memory_pool_t pool, void *found) {
    *(hsa_amd_memory_pool_t *)found = pool;
    return HSA_STATUS_INFO_BREAK;
}

static void use_queues(void) {
    queue_descriptor_t descriptors[2];
    for (int i = 0; i < 2; i++)
        descriptors[i] = (queue_descriptor_t){
            .version = 1, .ring_bytes = 4096 << i, .priority = PRIORITY_NORMAL, .private_bytes = UINT32_MAX};
    OK(CALL("queue_create", gpu.handle, AT(descriptors), 2));
    EXPECT(descriptors[0].queue->size == 64 && descriptors[1].queue->size == 128);

    hsa_queue_t *counted;
    OK(CALL("counted_queue_acquire", gpu.handle, HSA_QUEUE_TYPE_MULTI, PRIORITY_HIGH, 0, 77, 0, AT(counted)));
    OK(CALL("counted_queue_release", (word_t)counted));
    CALL("queue_signal_external_semaphore", 0, 0, 1L << 40);
    CALL("queue_wait_external_semaphore", 0, 0, 1L << 41);
}

static void use_memory(void) {
    hsa_amd_memory_pool_t pool;
    char *memory;
    hsa_amd_agent_iterate_memory_pools(gpu, first_pool, &pool);
    OK(hsa_amd_memory_pool_allocate(pool, 1 << 16, 0, (void **)&memory));
    copy_operation_t copy = {.version = 1, .signal = new_signal(), .source = memory, .source_agent = gpu,
                             .destination = memory + 4096, .destination_agent = gpu, .size = 100};
    OK(CALL("memory_async_batch_copy", AT(copy), 1, 0, 0));
    wait_for(copy.signal);

    uint32_t event_id;
    word_t imported;
    OK(CALL("signal_get_event_id", copy.signal.handle, AT(event_id)));
    CALL("svm_discard_batch_async", 0, 0, 3, 0, 0, copy.signal.handle);
    CALL("svm_discard_and_prefetch_batch_async", 0, 0, 3, AT(gpu), 1, 0, 0, copy.signal.handle);
    CALL("vmem_export_fabric_handle", 0, 1L << 42, 1L << 43);
    /* The first two words are one handle of 16 bytes. */
    CALL("vmem_import_fabric_handle", 1L << 44, 1L << 45, AT(imported));
    CALL("vmem_get_vmem_info", 0, 0);
    CALL("interop_map_buffer_with_size", 0, 0, 5, 6, 1L << 46, 0, 0, 0, 8);
    CALL("image_create_v2", gpu.handle, 0, 0, 0, HSA_ACCESS_PERMISSION_RW, 0);
}

int main(void) {
    OK(hsa_init());
    OK(hsa_iterate_agents(note_agent, NULL));
    OK(CALL("agent_preload", gpu.handle, 0));
    CALL("agent_set_attribute", gpu.handle, 0, 0);
    CALL("external_semaphore_handle_open", gpu.handle, 0, 0);
    CALL("external_semaphore_handle_close", 0);
    use_queues();
    use_memory();
}
