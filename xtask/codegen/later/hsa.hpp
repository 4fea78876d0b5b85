// What ROCr has added to AMD's table since the headers of ROCm 7.2, up to step 22 in ROCm 10.2.
// No package has the later headers, so this file describes the additions to the generator. The
// names and layouts are those of AMD's published source. `later.rs` says how the file is used.

#if HSA_AMD_EXT_API_TABLE_STEP_VERSION == 8
extern "C" {

// Queues that are made from descriptors.

#define HSA_AMD_QUEUE_CREATE_DESC_VERSION 1

typedef enum {
  HSA_AMD_QUEUE_ENGINE_COMPUTE = 0,
  HSA_AMD_QUEUE_ENGINE_SDMA = 1,
  HSA_AMD_QUEUE_ENGINE_AIE = 2,
} hsa_amd_queue_engine_t;

struct hsa_amd_compute_queue_params_t {
  const uint32_t *cu_mask;
  hsa_queue_type32_t type;
  uint32_t private_segment_size;
  uint32_t cu_mask_count;  // In bits.
  uint32_t reserved[3];
};

struct hsa_amd_queue_create_desc_t {
  uint16_t version;
  uint16_t flags;       // Bits of hsa_amd_queue_create_flag_t.
  uint8_t engine_type;  // An hsa_amd_queue_engine_t.
  uint8_t reserved_header[3];
  uint32_t queue_size_bytes;
  hsa_amd_queue_priority_t priority;
  void (*callback)(hsa_status_t status, hsa_queue_t *source, void *data);
  void *callback_data;
  hsa_queue_t *queue;  // The result, which is null if this queue could not be made.
  // Another engine keeps its own parameters in these 32 bytes.
  hsa_amd_compute_queue_params_t compute;
  uint32_t traffic_class;
  uint8_t reserved[20];
};
static_assert(sizeof(hsa_amd_queue_create_desc_t) == 96);

hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, hsa_amd_queue_create_desc_t *descs,
                                  uint32_t num_descs);

// Queues that the runtime shares among those who ask.

hsa_status_t hsa_amd_counted_queue_acquire(
    hsa_agent_t agent, hsa_queue_type32_t type, hsa_amd_queue_priority_t priority,
    void (*callback)(hsa_status_t status, hsa_queue_t *source, void *data), void *data,
    uint64_t flags, hsa_queue_t **queue);
hsa_status_t hsa_amd_counted_queue_release(hsa_queue_t *queue);

// Batches of copies.

#define HSA_AMD_MEMORY_COPY_OP_VERSION 1

typedef enum {
  HSA_AMD_MEMORY_COPY_OP_LINEAR = 0,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST = 1,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP = 2,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRC = 3,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_DST = 4,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST = 5,
} hsa_amd_memory_copy_op_type_t;

// With `num_entries` at 0, an operation is one copy, and each union holds `one`. Otherwise each
// holds a `list` of that length, except that a broadcast keeps one source and one size.
struct hsa_amd_memory_copy_op_t {
  uint16_t version;
  uint16_t type;  // An hsa_amd_memory_copy_op_type_t.
  uint16_t num_entries;
  uint16_t traffic_class;
  hsa_signal_t completion_signal;
  union { void *one; void **list; } src;
  hsa_agent_t src_agent;
  union { hsa_agent_t one; hsa_agent_t *list; } dst_agent;
  union { void *one; void **list; } dst;
  union { size_t one; size_t *list; } size;
  size_t dst_size;  // Only a single swap has a second size.
  uint64_t wait[4];    // A word of memory that the engine polls before it copies.
  uint64_t signal[3];  // A word of memory that the engine writes afterwards.
  uint64_t reserved;
};
static_assert(sizeof(hsa_amd_memory_copy_op_t) == 128);

hsa_status_t hsa_amd_memory_async_batch_copy(const hsa_amd_memory_copy_op_t *copy_ops,
                                             uint32_t num_copy_ops, uint32_t num_dep_signals,
                                             const hsa_signal_t *dep_signals);

// Agents, signals and clocks.

typedef enum {
  HSA_AMD_AGENT_ATTRIBUTE_REQUEST_PERSISTING_L2_CACHE_SIZE = 0,
} hsa_amd_agent_attribute_t;

hsa_status_t hsa_amd_agent_preload(hsa_agent_t agent, uint64_t flags);
hsa_status_t hsa_amd_agent_set_attribute(hsa_agent_t agent, hsa_amd_agent_attribute_t attribute,
                                         void *value);
hsa_status_t hsa_amd_signal_get_event_id(hsa_signal_t signal, uint32_t *event_id);
hsa_status_t hsa_amd_enable_high_precision_timestamps();

// Memory. A struct that is only passed by address needs no fields here.

struct hsa_amd_vmem_handle_info_t;
struct hsa_ext_image_descriptor_v2_t;
struct hsa_fabric_handle_t { uint8_t handle[16]; };

hsa_status_t hsa_amd_svm_discard_batch_async(void **ptrs, size_t *sizes, uint32_t count,
                                             uint32_t num_dep_signals,
                                             const hsa_signal_t *dep_signals,
                                             hsa_signal_t completion_signal);
hsa_status_t hsa_amd_svm_discard_and_prefetch_batch_async(
    void **ptrs, size_t *sizes, uint32_t count, const hsa_agent_t *dst_agents,
    uint32_t num_dst_agents, uint32_t num_dep_signals, const hsa_signal_t *dep_signals,
    hsa_signal_t completion_signal);
hsa_status_t hsa_amd_vmem_export_fabric_handle(hsa_fabric_handle_t *fabric_handle,
                                               hsa_amd_vmem_alloc_handle_t handle, uint64_t flags);
hsa_status_t hsa_amd_vmem_import_fabric_handle(hsa_fabric_handle_t fabric_handle,
                                               hsa_amd_vmem_alloc_handle_t *handle);
hsa_status_t hsa_amd_vmem_get_vmem_info(hsa_amd_vmem_alloc_handle_t alloc_handle,
                                        hsa_amd_vmem_handle_info_t *info);
hsa_status_t hsa_amd_interop_map_buffer_with_size(uint32_t num_agents, hsa_agent_t *agents,
                                                  hsa_handle_t interop_handle, uint32_t flags,
                                                  size_t size_hint, size_t *size, void **ptr,
                                                  size_t *metadata_size, const void **metadata);
hsa_status_t hsa_amd_image_create_v2(hsa_agent_t agent,
                                     const hsa_ext_image_descriptor_v2_t *image_descriptor,
                                     const hsa_amd_image_descriptor_t *image_layout,
                                     const void *image_data,
                                     hsa_access_permission_t access_permission,
                                     hsa_ext_image_t *image);

// Semaphores of other APIs.

struct hsa_amd_external_semaphore_handle_descriptor_t;
struct hsa_amd_external_semaphore_t { uint64_t handle; };

hsa_status_t hsa_amd_external_semaphore_handle_open(
    hsa_agent_t agent, const hsa_amd_external_semaphore_handle_descriptor_t *desc,
    hsa_amd_external_semaphore_t *out_sem);
hsa_status_t hsa_amd_external_semaphore_handle_close(hsa_amd_external_semaphore_t sem);
hsa_status_t hsa_amd_queue_signal_external_semaphore(hsa_queue_t *queue,
                                                     hsa_amd_external_semaphore_t sem,
                                                     uint64_t value);
hsa_status_t hsa_amd_queue_wait_external_semaphore(hsa_queue_t *queue,
                                                   hsa_amd_external_semaphore_t sem,
                                                   uint64_t value);
}

#define SLOT(name) decltype(name) *name##_fn

struct AmdExtTable_later {
  SLOT(hsa_amd_counted_queue_acquire);  // Slot 76.
  SLOT(hsa_amd_counted_queue_release);
  SLOT(hsa_amd_memory_async_batch_copy);
  SLOT(hsa_amd_agent_preload);
  SLOT(hsa_amd_svm_discard_batch_async);
  SLOT(hsa_amd_signal_get_event_id);
  SLOT(hsa_amd_external_semaphore_handle_open);
  SLOT(hsa_amd_external_semaphore_handle_close);
  SLOT(hsa_amd_vmem_export_fabric_handle);
  SLOT(hsa_amd_vmem_import_fabric_handle);
  SLOT(hsa_amd_queue_create);
  SLOT(hsa_amd_queue_signal_external_semaphore);
  SLOT(hsa_amd_queue_wait_external_semaphore);
  SLOT(hsa_amd_image_create_v2);
  SLOT(hsa_amd_interop_map_buffer_with_size);  // Step 18 ends here.
  SLOT(hsa_amd_svm_discard_and_prefetch_batch_async);
  SLOT(hsa_amd_agent_set_attribute);
  SLOT(hsa_amd_vmem_get_vmem_info);
  SLOT(hsa_amd_enable_high_precision_timestamps);  // Slot 94.
};

#define HSA_AMD_EXT_API_TABLE_STEP_VERSION_later 22

#endif
