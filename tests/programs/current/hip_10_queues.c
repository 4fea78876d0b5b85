/* Has an older HIP make its queues as HIP 10 does: by hsa_amd_queue_create, and from 10.2 with the
 * ring in device memory, which $RING_IN_DEVICE_MEMORY asks for here. Nothing else of HIP 10 is
 * imitated. Calls from anywhere but HIP go on as they are. */
#define _GNU_SOURCE
#include "later_hsa.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* Linking ROCr would load it into programs that do not use it. */
static void *from_rocr(const char *name) {
    return dlsym(dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
}

static int is_in_hip(void *code) {
    Dl_info library;
    return dladdr(code, &library) && strstr(library.dli_fname, "libamdhip64");
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t packets, hsa_queue_type32_t type,
                              queue_callback_t callback, void *data, uint32_t private_bytes,
                              uint32_t group_bytes, hsa_queue_t **queue) {
    if (!is_in_hip(__builtin_return_address(0))) {
        __typeof__(hsa_queue_create) *create = from_rocr("hsa_queue_create");
        return create(agent, packets, type, callback, data, private_bytes, group_bytes, queue);
    }
    queue_descriptor_t descriptor = {
        .version = 1,
        .flags = getenv("RING_IN_DEVICE_MEMORY") ? RING_IN_DEVICE_MEMORY : 0,
        .engine = ENGINE_COMPUTE,
        .ring_bytes = packets * sizeof(hsa_kernel_dispatch_packet_t),
        .priority = PRIORITY_NORMAL,
        .callback = callback,
        .callback_data = data,
        .type = type,
        .private_bytes = private_bytes};
    queue_create_t *create = from_rocr("hsa_amd_queue_create");
    hsa_status_t status = create(agent, &descriptor, 1);
    *queue = descriptor.queue;
    return status;
}
