// This is slow.hip with one device buffer for all steps. See ../tutorial.md.
#include <hip/hip_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

constexpr int STEPS = 40, ITEMS = 1 << 16, BLOCK = 256;
constexpr size_t BYTES = ITEMS * sizeof(float);

static void check(hipError_t error) {
    if (error == hipSuccess) return;
    std::fprintf(stderr, "HIP failed: %s\n", hipGetErrorString(error));
    std::exit(1);
}

// The sleep stands for a read from a disk or a network.
static void read_batch(float *input, int step) {
    std::this_thread::sleep_for(std::chrono::milliseconds(40));
    for (int item = 0; item < ITEMS; item++) input[item] = float(item + step) / ITEMS;
}

__global__ void normalize(float *batch) {
    int item = blockIdx.x * BLOCK + threadIdx.x;
    batch[item] = (batch[item] - 0.5f) * 2.0f;
}

__global__ void score(const float *batch, float *scores) {
    int item = blockIdx.x * BLOCK + threadIdx.x;
    float value = batch[item];
    for (int round = 0; round < 5000000; round++) value = value * 0.999f + 0.001f;
    scores[item] = value;
}

int main() {
    float *input, *batch, *scores;
    check(hipHostMalloc(&input, BYTES));
    check(hipMalloc(&scores, STEPS * BYTES));

    check(hipMalloc(&batch, BYTES));
    for (int step = 0; step < STEPS; step++) {
        read_batch(input, step);
        check(hipMemcpy(batch, input, BYTES, hipMemcpyHostToDevice));
        normalize<<<ITEMS / BLOCK, BLOCK>>>(batch);
        score<<<ITEMS / BLOCK, BLOCK>>>(batch, scores + step * ITEMS);
    }
    check(hipFree(batch));

    check(hipDeviceSynchronize());
    check(hipFree(scores));
    check(hipHostFree(input));
}
