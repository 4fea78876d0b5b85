// The kernels of a small neural network. Matrices are row-major, with one sample to a row.

namespace nn {

constexpr int TILE = 16;

// c = a * b, where c is m x n and the inner dimension is k. A transposed operand is stored with
// its dimensions exchanged. Blocks are TILE x TILE threads, one for each element of c.
template <bool TransposeA, bool TransposeB>
__global__ void gemm(const float *a, const float *b, float *c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE + 1];
    __shared__ float b_tile[TILE][TILE + 1];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float sum = 0;
    for (int start = 0; start < k; start += TILE) {
        const int ak = start + x, bk = start + y;
        a_tile[y][x] = row < m && ak < k ? a[TransposeA ? ak * m + row : row * k + ak] : 0;
        b_tile[y][x] = column < n && bk < k ? b[TransposeB ? column * k + bk : bk * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += a_tile[y][i] * b_tile[i][x];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct Identity {
    __device__ static float apply(float value) { return value; }
};

struct Relu {
    __device__ static float apply(float value) { return fmaxf(value, 0); }
};

template <typename Activation>
__global__ void add_bias(float *values, const float *bias, int rows, int columns) {
    const int i = thread_index();
    if (i < rows * columns) values[i] = Activation::apply(values[i] + bias[i % columns]);
}

__global__ void relu_backward(float *gradient, const float *activations, int count) {
    const int i = thread_index();
    if (i < count && activations[i] <= 0) gradient[i] = 0;
}

// Adds the batch's mean loss to *loss, and gives its gradient with respect to the logits.
__global__ void softmax_cross_entropy(const float *logits, const int *labels, float *gradient,
                                      float *loss, int rows, int classes) {
    const int row = thread_index();
    if (row >= rows) return;
    logits += row * classes;
    gradient += row * classes;

    float largest = logits[0], sum = 0;
    for (int i = 1; i < classes; i++) largest = fmaxf(largest, logits[i]);
    for (int i = 0; i < classes; i++) sum += expf(logits[i] - largest);
    for (int i = 0; i < classes; i++)
        gradient[i] = (expf(logits[i] - largest) / sum - (i == labels[row])) / rows;
    atomicAdd(loss, (logf(sum) + largest - logits[labels[row]]) / rows);
}

__global__ void column_sums(const float *matrix, float *sums, int rows, int columns) {
    const int column = thread_index();
    if (column >= columns) return;
    float sum = 0;
    for (int row = 0; row < rows; row++) sum += matrix[row * columns + column];
    sums[column] = sum;
}

__global__ void sgd_update(float *parameters, const float *gradient, float rate, int count) {
    const int i = thread_index();
    if (i < count) parameters[i] -= rate * gradient[i];
}

} // namespace nn
