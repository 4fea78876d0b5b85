/* The same layout as kernels.cl under other names, so that it can load at the same addresses. */
kernel void QUICK(global int *out) { *out = 1; }
kernel void SLOW(global int *out) { *out = 2; }
kernel void ENDLESS(global int *out) { *out = 3; }
kernel void UNLISTED(global int *out) { *out = 4; }
