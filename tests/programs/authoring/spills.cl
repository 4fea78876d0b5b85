/* Two kernels: one holds more values at once than it may have registers, and one does not. */
#define VALUES 96

__attribute__((amdgpu_num_vgpr(24))) kernel void crowded(volatile global float *data) {
    float values[VALUES];
#pragma unroll
    for (int i = 0; i < VALUES; i++) values[i] = data[i];
#pragma unroll
    for (int i = 0; i < VALUES; i++) data[i] = values[VALUES - 1 - i];
}

kernel void roomy(global float *data) { *data = 1; }
