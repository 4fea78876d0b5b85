// What RCCL's header of its table does not list.

// Exports that are in no table. They are traced only where the library's exports are.
struct rcclOtherFunctions {
  uint64_t size;
  decltype(ncclBcast) *ncclBcast_fn;
  decltype(ncclCommInitRankScalable) *ncclCommInitRankScalable_fn;
  decltype(ncclGroupSimulateEnd) *ncclGroupSimulateEnd_fn;
  decltype(ncclResetDebugInit) *ncclResetDebugInit_fn;
};

// What the table has gained since ROCm 7.2. No package has the later headers. The names and types
// are those of AMD's published source. `later.rs` says how this part is used.
#if RCCL_API_TRACE_VERSION_PATCH == 2

struct ncclWaitSignalDesc_t;
typedef int ncclCommMemStat_t;

#define SLOT(name) ncclResult_t (*name##_fn)

struct rcclApiFuncTable_later {
  SLOT(ncclAlltoAll)(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                     ncclComm_t comm, hipStream_t stream);
  SLOT(ncclAlltoAllv)(const void *sendbuff, const size_t *sendcounts, const size_t *sdispls,
                      void *recvbuff, const size_t *recvcounts, const size_t *rdispls,
                      ncclDataType_t datatype, ncclComm_t comm, hipStream_t stream);
  SLOT(ncclCommRevoke)(ncclComm_t comm, int revokeFlags);
  SLOT(ncclCommSuspend)(ncclComm_t comm, int flags);
  SLOT(ncclCommResume)(ncclComm_t comm);
  SLOT(ncclCommMemStats)(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value);
  SLOT(ncclPutSignal)(const void *localbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                      unsigned int flags, ncclComm_t comm, hipStream_t stream);
  SLOT(ncclSignal)(int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm,
                   hipStream_t stream);
  SLOT(ncclWaitSignal)(int nDesc, ncclWaitSignalDesc_t *signalDescs, ncclComm_t comm,
                       hipStream_t stream);
  SLOT(ncclCommGetUniqueId)(ncclComm_t comm, ncclUniqueId *uniqueId);
  SLOT(ncclCommGrow)(ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                     ncclComm_t *newcomm, ncclConfig_t *config);
};

#endif
