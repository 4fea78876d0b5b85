/* Kernels to dispatch by name. The simulator never executes them. */
kernel void quick(global int *out) { *out = 1; }
kernel void slow(global int *out) { *out = 2; }
kernel void endless(global int *out) { *out = 3; }
kernel void unlisted(global int *out) { *out = 4; }
