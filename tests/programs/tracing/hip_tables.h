/* Gives a preloaded library the real HIP's two tables before any later library can have them. */
#include "expect.h"

/* Each table is its size in bytes, and then its slots. Returns whether the next library, which may
 * be the tracer, is to hear that HIP is being loaded. */
static int on_hip_tables(void **runtime, void **compiler);

/* The first thing that an export calls is the function that returns its table. */
static void **table_of(void *hip, const char *export) {
    enum { CALL = 0xe8, CALL_BYTES = 5 };
    unsigned char *code = memchr(dlsym(hip, export), CALL, 64);
    EXPECT(code);
    int32_t distance;
    memcpy(&distance, code + 1, sizeof distance);
    return ((void **(*)(void))(code + CALL_BYTES + distance))();
}

/* Returns the function to go on to, if any. */
__attribute__((used)) static void *before_constructors(void *caller) {
    Dl_info library;
    if (dladdr(caller, &library) && strstr(library.dli_fname, "libamdhip64.so")) {
        void *hip = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        if (!on_hip_tables(table_of(hip, "hipApiName"), table_of(hip, "__hipRegisterFatBinary")))
            return NULL;
    }
    return dlsym(RTLD_NEXT, "__gmon_start__");
}

/* Every library calls this just before its constructors. It jumps to the next definition, so that
 * this finds the same return address. */
__asm__(".pushsection .text\n"
        ".globl __gmon_start__\n"
        ".type __gmon_start__, @function\n"
        "__gmon_start__:\n"
        "    mov (%rsp), %rdi\n"
        "    push %rdi\n"
        "    call before_constructors\n"
        "    pop %rdi\n"
        "    test %rax, %rax\n"
        "    jz 1f\n"
        "    jmp *%rax\n"
        "1:  ret\n"
        ".popsection");
