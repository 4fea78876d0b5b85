/* fibers NAME: has a first event on a stack of 16 KiB, with a guard page below it. */
#include "common.h"

#include <hsa/hsa.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 16 << 10, GUARD_BYTES = 1 << 20 };

static void *on_a_fiber(void *body) {
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(!mprotect(memory + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE));
    ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory + GUARD_BYTES, .ss_size = STACK_BYTES};
    fiber.uc_link = &caller;
    makecontext(&fiber, body, 0);
    swapcontext(&caller, &fiber);
    return NULL;
}

/* Enough events to fill a buffer several times over. */
static void make_markers(void) {
    roctxRangePushA("on a fiber");
    for (int n = 0; n < 20000; n++) roctxMarkA("a mark on a fiber, with a text of some length");
    roctxRangeStop(roctxRangeStartA("started on a fiber"));
    roctxRangePop();
}

static void exit_here(void) { exit(0); }

static void markers(void) {
    on_a_fiber(make_markers);
    join(start_thread(on_a_fiber, make_markers));
    on_a_fiber(exit_here);
}

static void make_a_call(void) {
    uint16_t version;
    EXPECT(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version) == HSA_STATUS_SUCCESS);
}

static void start_hsa(void) { EXPECT(hsa_init() == HSA_STATUS_SUCCESS); }

static void hsa(void) {
    on_a_fiber(start_hsa);
    join(start_thread(on_a_fiber, make_a_call));
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    SCENARIO(markers);
    SCENARIO(hsa);
    EXPECT(!"a known scenario");
}
