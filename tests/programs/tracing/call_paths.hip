// call_paths [general]: makes plain, failing and nested calls, and then hangs two calls deep with a
// kernel in flight. With `general` another thread stays paused, which keeps every call off the fast path.
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../survival/roctx.h"

extern "C" __global__ void endless() {}

typedef int (*Visitor)(uint64_t agent, void *data);
enum { STOP_ITERATING = 1, AGENT_NODE = 16, NO_SUCH_THREAD = 1 << 23 };

static int iterate_agents(Visitor visit) {
    return ROCTX(int, hsa_iterate_agents, Visitor, void *)(visit, nullptr);
}

static int ask(uint64_t agent, void *) {
    uint32_t node;
    auto get_info = ROCTX(int, hsa_agent_get_info, uint64_t, int, void *);
    get_info(agent, AGENT_NODE, &node);
    get_info(0, AGENT_NODE, &node);
    (void)hipSetDevice(0);
    return STOP_ITERATING;
}

static int hang(uint64_t, void *) {
    say("ready");
    for (;;) pause();
}

int main(int argc, char **) {
    find_roctx();
    int value;
    (void)hipSetDevice(0);
    if (argc > 1) ROCTX(int, roctxProfilerPause, uint64_t)(NO_SUCH_THREAD);
    (void)hipDriverGetVersion(&value);

    push("outer");
    // These use up a block of correlation ids, and several segments of the ring.
    for (int call = 0; call < 5000; call++) (void)hipGetDevice(&value);
    push("a range whose text is too long for the fast path");
    (void)hipSetDevice(99);
    push("short");
    iterate_agents(ask);
    pop();
    pop();
    endless<<<1, 1>>>();
    iterate_agents([](uint64_t, void *) { return iterate_agents(hang); });
}
