/* Kernels whose occupancy is limited by one thing each. A name ends with its workgroup's size. */
#define KERNEL(name, size) __attribute__((reqd_work_group_size(size, 1, 1))) kernel void name##_##size(global int *out)

#define WITH_VGPRS(last) KERNEL(v##last, 256) { __asm__ volatile("" ::: "v" #last); }
WITH_VGPRS(7)
WITH_VGPRS(63)
WITH_VGPRS(64)
WITH_VGPRS(95)
WITH_VGPRS(96)
WITH_VGPRS(130)
WITH_VGPRS(200)
WITH_VGPRS(255)

#define WITH_LDS(kib, size)                 \
    KERNEL(lds##kib, size) {                \
        local volatile int shared[kib * 256]; \
        *out = shared[*out];                \
    }
WITH_LDS(4, 64)
WITH_LDS(12, 256)
WITH_LDS(20, 128)
WITH_LDS(40, 256)
WITH_LDS(64, 1024)

KERNEL(plain, 768) { *out = 1; }

#ifdef __gfx90a__
KERNEL(accumulating, 256) { __asm__ volatile("" ::: "v100", "a150"); }
KERNEL(scalar, 256) { __asm__ volatile("" ::: "s101"); }
#endif

/* Built with two values of VARIANT, it has one symbol and the same registers, but other code. */
KERNEL(variant, 64) { *out = VARIANT; }
