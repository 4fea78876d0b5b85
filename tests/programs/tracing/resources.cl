/* Two kernels that differ in every resource that a trace reports. */
kernel void light(global int *out) { *out = 1; }

kernel void heavy(global int *out, long first, long second, int at) {
    volatile local int shared[300];
    volatile int own[50];
    shared[at] = first;
    own[at] = second;
    __asm__ volatile("" ::: "v41", "a9", "s52");
    *out = shared[at + 1] + own[at + 1];
}
