// What HIP has added to its runtime table since step 25, up to step 37 in ROCm 10.2.
// No package has the later headers, so this file describes the additions to the generator. The
// names and types are those of AMD's published source. `later.rs` says how the file is used.

#if HIP_RUNTIME_API_TABLE_STEP_VERSION == 25

// A struct that is only passed by address needs no fields here.
struct hipDevResource;
struct hipDevSmResourceGroupParams;
typedef struct ihipDevResourceDesc_t *hipDevResourceDesc_t;
typedef struct ihipExecutionCtx_t *hipExecutionCtx_t;

enum hipDevResourceType {
  hipDevResourceTypeInvalid = 0,
  hipDevResourceTypeSm = 1,
  hipDevResourceTypeWorkqueueConfig = 1000,
  hipDevResourceTypeWorkqueue = 10000,
};

enum hipFlushGPUDirectRDMAWritesTarget {
  hipFlushGPUDirectRDMAWritesTargetCurrentDevice = 0,
};

enum hipFlushGPUDirectRDMAWritesScope {
  hipFlushGPUDirectRDMAWritesToOwner = 100,
  hipFlushGPUDirectRDMAWritesToAllDevices = 200,
};

#define SLOT(name) hipError_t (*name##_fn)

struct HipDispatchTable_later {
  // Step 26 begins at slot 517.
  SLOT(hipMemPrefetchBatchAsync)(void **dev_ptrs, size_t *sizes, size_t count,
                                 hipMemLocation *prefetch_locs, size_t *prefetch_loc_idxs,
                                 size_t num_prefetch_locs, unsigned long long flags,
                                 hipStream_t stream);

  // Step 27 adds clusters of workgroups.
  SLOT(hipOccupancyMaxPotentialClusterSize)(int *cluster_size, const void *f,
                                            const hipLaunchConfig_t *config);
  SLOT(hipOccupancyMaxActiveClusters)(int *num_clusters, const void *f,
                                      const hipLaunchConfig_t *config);

  // Step 28 adds execution contexts, each of which owns a part of a GPU.
  SLOT(hipGreenCtxCreate)(hipExecutionCtx_t *ctx, hipDevResourceDesc_t desc, int device,
                          unsigned flags);
  SLOT(hipExecutionCtxDestroy)(hipExecutionCtx_t ctx);
  SLOT(hipExecutionCtxStreamCreate)(hipStream_t *stream, hipExecutionCtx_t greenctx, unsigned flags,
                                    int priority);
  SLOT(hipDeviceGetDevResource)(hipDevice_t device, hipDevResource *resource,
                                hipDevResourceType type);
  SLOT(hipDevSmResourceSplitByCount)(hipDevResource *result, unsigned *nb_groups,
                                     const hipDevResource *input, hipDevResource *remainder,
                                     unsigned flags, unsigned min_count);
  SLOT(hipDevSmResourceSplit)(hipDevResource *result, unsigned nb_groups,
                              const hipDevResource *input, hipDevResource *remainder,
                              unsigned flags, hipDevSmResourceGroupParams *group_params);
  SLOT(hipDevResourceGenerateDesc)(hipDevResourceDesc_t *ph_desc, hipDevResource *resources,
                                   unsigned nb_resources);
  SLOT(hipDeviceGetExecutionCtx)(hipExecutionCtx_t *ctx, int device);
  SLOT(hipExecutionCtxGetDevResource)(hipExecutionCtx_t ctx, hipDevResource *resource,
                                      hipDevResourceType type);
  SLOT(hipExecutionCtxGetDevice)(int *device, hipExecutionCtx_t ctx);
  SLOT(hipExecutionCtxGetId)(hipExecutionCtx_t ctx, unsigned long long *ctx_id);
  SLOT(hipStreamGetDevResource)(hipStream_t h_stream, hipDevResource *resource,
                                hipDevResourceType type);
  SLOT(hipExecutionCtxRecordEvent)(hipExecutionCtx_t ctx, hipEvent_t event);
  SLOT(hipExecutionCtxSynchronize)(hipExecutionCtx_t ctx);
  SLOT(hipExecutionCtxWaitEvent)(hipExecutionCtx_t ctx, hipEvent_t event);

  // Step 29 adds a library's variables.
  SLOT(hipLibraryGetGlobal)(void **dptr, size_t *bytes, hipLibrary_t library, const char *name);
  SLOT(hipLibraryGetManaged)(void **dptr, size_t *bytes, hipLibrary_t library, const char *name);

  // Step 30 adds the discarding of managed memory.
  SLOT(hipMemDiscardBatchAsync)(void **dev_ptrs, size_t *sizes, size_t count,
                                unsigned long long flags, hipStream_t stream);
  SLOT(hipDrvMemDiscardBatchAsync)(hipDeviceptr_t *dptrs, size_t *sizes, size_t count,
                                   unsigned long long flags, hipStream_t stream);
  SLOT(hipMemDiscardAndPrefetchBatchAsync)(void **dptrs, size_t *sizes, size_t count,
                                           hipMemLocation *prefetch_locs, size_t *prefetch_loc_idxs,
                                           size_t num_prefetch_locs, unsigned long long flags,
                                           hipStream_t stream);
  SLOT(hipDrvMemDiscardAndPrefetchBatchAsync)(hipDeviceptr_t *dptrs, size_t *sizes, size_t count,
                                              hipMemLocation *prefetch_locs,
                                              size_t *prefetch_loc_idxs, size_t num_prefetch_locs,
                                              unsigned long long flags, hipStream_t stream);

  // Steps 31 to 37 add one function each.
  SLOT(hipMemGetDefaultMemPool)(hipMemPool_t *mem_pool, hipMemLocation *location,
                                hipMemAllocationType type);
  SLOT(hipDeviceGetLuid)(char *luid, unsigned *device_node_mask, hipDevice_t device);
  SLOT(hipInitDevice)(int device, unsigned device_flags, unsigned flags);
  SLOT(hipModuleEnumerateFunctions)(hipFunction_t *functions, unsigned num_functions,
                                    hipModule_t module);
  SLOT(hipDeviceFlushGPUDirectRDMAWrites)(hipFlushGPUDirectRDMAWritesTarget target,
                                          hipFlushGPUDirectRDMAWritesScope scope);
  SLOT(hipLibraryGetModule)(hipModule_t *p_mod, hipLibrary_t library);
  SLOT(hipKernelSetAttributeForDevice)(hipKernel_t kernel, hipFuncAttribute attr, int value,
                                       int device);
};

#define HIP_RUNTIME_API_TABLE_STEP_VERSION_later 37

#endif
