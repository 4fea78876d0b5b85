// A data-parallel training loop. In each step every GPU runs one kernel, and then all of them
// reduce 4 KiB and 64 MiB.
//
//   all_reduce gpus COUNT   one process drives COUNT GPUs
//   all_reduce rank         one process of those that `ranks.sh` starts drives the GPU of its rank
//   all_reduce failing-rank as `rank`, but rank 1 passes half the size in step 3 and dies at step 7.
//                           Rank 0 dies once it has launched that step
//
// Planted fault: in step 7, the host is 20 ms late with the work of GPU 1.

#include <roctracer/roctx.h>
#include <unistd.h>

#include <vector>

#include "rccl_rank.h"

namespace {

constexpr int STEPS = 20;
constexpr size_t SMALL_BYTES = 4 << 10;
constexpr size_t LARGE_BYTES = 64 << 20;
constexpr int LATE_STEP = 7;
constexpr int LATE_GPU = 1;
constexpr std::chrono::milliseconds DELAY{20};
constexpr int DISAGREEING_STEP = 3;

struct Worker {
    int gpu = 0;
    ncclComm_t communicator = nullptr;
    hipStream_t stream = nullptr;
    float* gradients = nullptr;
};

std::vector<Worker> connect_as_rank() {
    const int rank = std::atoi(required_variable("RANK"));
    const int ranks = std::atoi(required_variable("WORLD_SIZE"));
    CHECK(hipSetDevice(rank));
    const ncclUniqueId id = exchange_id(rank, "world");
    Worker worker{rank};
    CHECK(ncclCommInitRank(&worker.communicator, ranks, id, rank));
    return {worker};
}

std::vector<Worker> connect_gpus(int count) {
    std::vector<ncclComm_t> communicators(count);
    CHECK(ncclCommInitAll(communicators.data(), count, nullptr));
    std::vector<Worker> workers;
    for (int gpu = 0; gpu < count; gpu++) {
        workers.push_back({gpu, communicators[gpu]});
    }
    return workers;
}

__global__ void backward(float* gradients) {
    gradients[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

void all_reduce(const std::vector<Worker>& workers, size_t bytes) {
    CHECK(ncclGroupStart());
    for (const Worker& worker : workers) {
        CHECK(ncclAllReduce(worker.gradients, worker.gradients, bytes / sizeof(float), ncclFloat,
                            ncclSum, worker.communicator, worker.stream));
    }
    CHECK(ncclGroupEnd());
}

void train_step(const std::vector<Worker>& workers, int step) {
    roctxRangePush(("step " + std::to_string(step)).c_str());
    for (const Worker& worker : workers) {
        CHECK(hipSetDevice(worker.gpu));
        if (step == LATE_STEP && worker.gpu == LATE_GPU) {
            std::this_thread::sleep_for(DELAY);
        }
        backward<<<256, 256, 0, worker.stream>>>(worker.gradients);
        CHECK(hipGetLastError());
    }
    all_reduce(workers, SMALL_BYTES);
    all_reduce(workers, LARGE_BYTES);
    for (const Worker& worker : workers) {
        CHECK(hipStreamSynchronize(worker.stream));
    }
    roctxRangePop();
}

// It ends with no exit handlers, as a job that hangs does when it is killed.
[[noreturn]] void fail(const std::vector<Worker>& workers) {
    const bool is_at_fault = workers[0].gpu == LATE_GPU;
    for (int step = 0; step < LATE_STEP; step++) {
        all_reduce(workers, is_at_fault && step == DISAGREEING_STEP ? SMALL_BYTES / 2 : SMALL_BYTES);
        all_reduce(workers, LARGE_BYTES);
        CHECK(hipStreamSynchronize(workers[0].stream));
    }
    if (!is_at_fault) {
        all_reduce(workers, SMALL_BYTES);
        all_reduce(workers, LARGE_BYTES);
    }
    _exit(0);
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    std::vector<Worker> workers;
    if (arguments.size() == 2 && arguments[0] == "gpus") {
        workers = connect_gpus(std::stoi(arguments[1]));
    } else if (arguments.size() == 1 && (arguments[0] == "rank" || arguments[0] == "failing-rank")) {
        workers = connect_as_rank();
    } else {
        std::fputs("usage: all_reduce gpus COUNT | all_reduce rank | all_reduce failing-rank\n", stderr);
        return 2;
    }

    for (Worker& worker : workers) {
        CHECK(hipSetDevice(worker.gpu));
        CHECK(hipMalloc(&worker.gradients, LARGE_BYTES));
        CHECK(hipStreamCreate(&worker.stream));
    }
    if (arguments[0] == "failing-rank") {
        fail(workers);
    }
    for (int step = 0; step < STEPS; step++) {
        train_step(workers, step);
    }
    for (const Worker& worker : workers) {
        CHECK(ncclCommDestroy(worker.communicator));
        CHECK(hipStreamDestroy(worker.stream));
        CHECK(hipFree(worker.gradients));
    }
    keep_rocr_from_shutting_down();
    std::printf("trained for %d steps\n", STEPS);
}
