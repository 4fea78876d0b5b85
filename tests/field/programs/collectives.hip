// Each way to ask RCCL for a collective, each in a range that names it. `ranks.sh` starts two of these.
// With the argument `die`, each kills itself inside a group.

#include <roctracer/roctx.h>

#include <csignal>
#include <vector>

#include "rccl_rank.h"

namespace {

constexpr size_t BUFFER_BYTES = 1 << 20;

int rank = 0;
char* input = nullptr;
char* output = nullptr;
hipStream_t stream = nullptr;

__global__ void compute(char* buffer) {
    buffer[threadIdx.x] += 1;
}

template <typename Body>
void in_range(const char* name, Body body) {
    roctxRangePush(name);
    body();
    CHECK(hipStreamSynchronize(stream));
    roctxRangePop();
}

ncclResult_t all_reduce(ncclComm_t communicator, size_t count) {
    return ncclAllReduce(input, output, count, ncclFloat, ncclSum, communicator, stream);
}

void each_operation(ncclComm_t world) {
    const size_t counts[] = {10, 10};
    const size_t offsets[] = {0, 10};
    CHECK(ncclAllReduce(input, output, 100, ncclFloat, ncclMax, world, stream));
    CHECK(ncclAllGather(input, output, 200, ncclHalf, world, stream));
    CHECK(ncclReduceScatter(input, output, 300, ncclDouble, ncclSum, world, stream));
    CHECK(ncclBroadcast(input, output, 400, ncclInt8, 1, world, stream));
    CHECK(ncclBcast(input, 500, ncclInt32, 0, world, stream));
    CHECK(ncclReduce(input, output, 600, ncclBfloat16, ncclProd, 1, world, stream));
    CHECK(ncclGather(input, output, 700, ncclUint8, 0, world, stream));
    CHECK(ncclScatter(input, output, 800, ncclInt64, 1, world, stream));
    CHECK(ncclAllToAll(input, output, 900, ncclFloat, world, stream));
    CHECK(ncclAllToAllv(input, counts, offsets, output, counts, offsets, ncclFloat, world, stream));
}

// The outer group has two communicators, and an inner group has a send and a receive.
void groups(ncclComm_t world, ncclComm_t reversed) {
    CHECK(ncclGroupStart());
    CHECK(all_reduce(world, 1));
    CHECK(all_reduce(reversed, 2));
    CHECK(ncclGroupStart());
    CHECK(ncclSend(input, 3, ncclFloat, 1 - rank, world, stream));
    CHECK(ncclRecv(output, 3, ncclFloat, 1 - rank, world, stream));
    CHECK(ncclGroupEnd());
    CHECK(all_reduce(world, 4));
    CHECK(ncclGroupEnd());
}

// Only rank 0 makes these mistakes, so they must take no number.
void mistakes(ncclComm_t world) {
    if (rank == 0) {
        CHECK(ncclBroadcast(input, output, 1, ncclFloat, 7, world, stream) != ncclInvalidArgument);
        CHECK(ncclGroupStart());
        CHECK(all_reduce(world, 1));
        CHECK(ncclBroadcast(input, output, 1, ncclFloat, 7, world, stream) != ncclInvalidArgument);
        CHECK(ncclGroupEnd() != ncclInvalidArgument);
    }
    CHECK(all_reduce(world, 5));
}

// The graph that is launched twice is an instance of a clone, and both of those are gone by then.
void graph(ncclComm_t world) {
    hipGraph_t captured = nullptr;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
    CHECK(all_reduce(world, 16));
    compute<<<1, 64, 0, stream>>>(output);
    CHECK(ncclGroupStart());
    CHECK(all_reduce(world, 32));
    CHECK(all_reduce(world, 64 << 10));
    CHECK(ncclGroupEnd());
    CHECK(hipStreamEndCapture(stream, &captured));

    hipGraph_t clone = nullptr;
    hipGraphExec_t instance = nullptr;
    CHECK(hipGraphClone(&clone, captured));
    CHECK(hipGraphInstantiate(&instance, clone, nullptr, nullptr, 0));
    CHECK(hipGraphDestroy(clone));
    for (int launch = 0; launch < 2; launch++) {
        CHECK(hipGraphLaunch(instance, stream));
        CHECK(hipStreamSynchronize(stream));
    }
    CHECK(all_reduce(world, 6));
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipGraphExecDestroy(instance));
    CHECK(hipGraphDestroy(captured));
}

void wait_for(ncclComm_t communicator, ncclResult_t state) {
    while (state == ncclInProgress) {
        std::this_thread::yield();
        CHECK(ncclCommGetAsyncError(communicator, &state));
    }
    CHECK(state);
}

// RCCL launches the group on a thread of its own, because it first has to connect the peers.
void non_blocking() {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t communicator = nullptr;
    const ncclResult_t state = ncclCommInitRankConfig(&communicator, 2, exchange_id(rank, "second"), rank, &config);
    wait_for(communicator, state);
    wait_for(communicator, all_reduce(communicator, 7));
    CHECK(ncclGroupStart());
    CHECK(ncclSend(input, 8, ncclFloat, 1 - rank, communicator, stream));
    CHECK(ncclRecv(output, 8, ncclFloat, 1 - rank, communicator, stream));
    wait_for(communicator, ncclGroupEnd());
    CHECK(hipStreamSynchronize(stream));
    wait_for(communicator, ncclCommFinalize(communicator));
    CHECK(ncclCommDestroy(communicator));
}

}  // namespace

int main(int argc, char**) {
    rank = std::atoi(required_variable("RANK"));
    CHECK(hipSetDevice(rank));
    CHECK(hipMalloc(&input, BUFFER_BYTES));
    CHECK(hipMalloc(&output, BUFFER_BYTES));
    CHECK(hipStreamCreate(&stream));
    ncclComm_t world = nullptr;
    CHECK(ncclCommInitRank(&world, 2, exchange_id(rank, "first"), rank));
    if (argc > 1) {
        CHECK(ncclGroupStart());
        CHECK(all_reduce(world, 1024));
        std::raise(SIGKILL);
    }

    ncclComm_t reversed = nullptr;
    ncclComm_t alone = nullptr;
    CHECK(ncclCommSplit(world, 0, -rank, &reversed, nullptr));
    CHECK(ncclCommSplit(world, rank, 0, &alone, nullptr));
    in_range("each", [&] { each_operation(world); });
    in_range("groups", [&] { groups(world, reversed); });
    in_range("mistakes", [&] { mistakes(world); });
    in_range("graph", [&] { graph(world); });
    in_range("alone", [&] { CHECK(all_reduce(alone, 9)); });
    in_range("non-blocking", non_blocking);
    for (ncclComm_t communicator : {alone, reversed, world}) {
        CHECK(ncclCommDestroy(communicator));
    }
    CHECK(hipFree(input));
    CHECK(hipFree(output));
    keep_rocr_from_shutting_down();
}
