/* A code object for a program to load and unload. */
kernel void from_module(global int *out) { *out = 1; }
