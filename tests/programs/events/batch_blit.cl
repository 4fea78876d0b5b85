/* It has the name and the arguments of HIP's kernel for a batch of copies. */
kernel void __amd_rocclr_copyBufferBatch(global ulong *descriptors, uint workgroup_size, uint stride) {
    descriptors[workgroup_size] = stride;
}
