/* HSA's tables as C can see them: the runtime's own header for them is C++. */
#include "../simulator/raw_queue.h"

#include <dlfcn.h>

struct table {
    uint32_t major, bytes, step, reserved;
    void *slots[];
};

struct root {
    uint32_t major, bytes, step, reserved;
    struct table *core, *amd;
};

enum core_slot { AGENT_GET_INFO = 6, QUEUE_CREATE = 7, SIGNAL_STORE_SCRELEASE = 42, EXECUTABLE_FREEZE = 86 };
enum amd_slot { INTERCEPT_CREATE = 37, INTERCEPT_REGISTER = 38, RUNTIME_QUEUE_REGISTER = 41 };
