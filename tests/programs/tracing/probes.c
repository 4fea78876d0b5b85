/* Puts a probe into every slot of HSA's and HIP's tables, beneath the tracer's wrappers. A probe
 * passes its call on, until the probes are armed; then it prints its number and fails the call. */
#include "hip_tables.h"

enum { PROBES = 2048, PROBE_BYTES = 16, HSA_TABLES = 4, HSA_ERROR = 0x1000 };

__attribute__((used)) static void *originals[PROBES];
__attribute__((used)) static int is_armed;
static int used;

__attribute__((used)) static long reached(int probe) {
    dprintf(STDOUT_FILENO, " %d", probe);
    return HSA_ERROR;
}

__attribute__((visibility("hidden"))) extern char probes[];
__asm__(".pushsection .text\n"
        ".balign 16\n"
        "probes:\n"
        ".set probe, 0\n"
        ".rept 2048\n"
        "    mov $probe, %r11d\n"
        "    jmp every_probe\n"
        "    .balign 16\n"
        "    .set probe, probe + 1\n"
        ".endr\n"
        "every_probe:\n"
        "    cmpl $0, is_armed(%rip)\n"
        "    jne 1f\n"
        "    lea originals(%rip), %r10\n"
        "    jmp *(%r10, %r11, 8)\n"
        "1:  mov %r11d, %edi\n"
        "    jmp reached\n"
        ".popsection");

/* Empty slots get one too: HIP 7.2 has exports that jump through such a slot. */
static void probe_slots(void **table, size_t header_bytes, size_t bytes) {
    for (size_t slot = header_bytes / 8; slot < bytes / 8; slot++) {
        EXPECT(used < PROBES);
        originals[used] = table[slot];
        table[slot] = probes + used++ * PROBE_BYTES;
    }
}

void arm_probes(int armed) { is_armed = armed; }

static int on_hip_tables(void **runtime, void **compiler) {
    probe_slots(runtime, 8, (size_t)runtime[0]);
    probe_slots(compiler, 8, (size_t)compiler[0]);
    return 1;
}

/* Each of HSA's tables begins with 16 bytes, of which the second four are its size. The root's
 * first slots are the core, AMD, finalizer and image tables. */
_Bool OnLoad(void **root) {
    for (int i = 0; i < HSA_TABLES; i++) probe_slots(root[2 + i], 16, ((uint32_t *)root[2 + i])[1]);
    return 1;
}
