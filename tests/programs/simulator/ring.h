// What RCCL's kernels are given: a communicator whose ring has a buffer from each rank to the next.
// The buffers are in a file that all ranks map, as with RCCL's transport by shared memory.
#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdlib>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum RingWork : uint32_t { RING_SEND_OR_RECEIVE, RING_COLLECTIVE };

struct Ring {
    enum { MAX_RANKS = 8, BUFFER_BYTES = 4096 };
    struct Connection {
        char *buffer;
        uint64_t unused[18];
    };
    struct Peer {
        Connection send[3], receive[3];
    };
    struct Channel {
        Peer **peers;
        int previous, next;
    };

    int rank, ranks, node, nodes;
    uint64_t unused[4];
    uint32_t *abort_flag;
    Channel *channels;
    Channel channel;
    Peer *peer_addresses[MAX_RANKS];
    Peer peers[MAX_RANKS];
    uint32_t is_aborted;
};

// The simulator knows the kernel by the name of this type.
struct alignas(16) ncclDevKernelArgsStorage {
    Ring *ring;
    uint64_t channel_mask[2];
    uint32_t storage, work_mask;
    void *work;
    alignas(16) uint32_t batch[4];
};

__global__ void ncclDevKernel_Generic(ncclDevKernelArgsStorage) {}

// Joins the ring of the ranks that name the same file.
inline Ring *join_ring(const char *path, int rank, int ranks) {
    const size_t bytes = ranks * Ring::BUFFER_BYTES;
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, bytes) != 0) abort();
    void *mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    char *buffers;
    Ring *ring;
    if (hipHostRegister(mapped, bytes, hipHostRegisterMapped) != hipSuccess ||
        hipHostGetDevicePointer((void **)&buffers, mapped, 0) != hipSuccess ||
        hipHostMalloc(&ring, sizeof(Ring)) != hipSuccess)
        abort();

    const int previous = (rank + ranks - 1) % ranks, next = (rank + 1) % ranks;
    *ring = Ring{rank, ranks, 0, 1};
    ring->abort_flag = &ring->is_aborted;
    ring->channels = &ring->channel;
    ring->channel = {ring->peer_addresses, previous, next};
    for (int peer = 0; peer < ranks; peer++) ring->peer_addresses[peer] = &ring->peers[peer];
    ring->peers[next].send[0].buffer = buffers + next * Ring::BUFFER_BYTES;
    ring->peers[previous].receive[0].buffer = buffers + rank * Ring::BUFFER_BYTES;
    return ring;
}

inline void launch_on_ring(Ring *ring, RingWork work, hipStream_t stream) {
    const ncclDevKernelArgsStorage arguments = {ring, {1, 0}, 0, ~0u, nullptr, {work << 15}};
    ncclDevKernel_Generic<<<1, 64, 0, stream>>>(arguments);
}
