// Two kernels for programs that load a module.
kernel void alpha(void) {}
kernel void beta(void) {}
