// viewed SCENARIO [COUNT]: programs to look at on the timeline.
#include <hip/hip_runtime.h>

#include <string>

#include "../tracing/expect.h"

#define OK(call) EXPECT((call) == hipSuccess)

extern "C" __global__ void layer() {}
extern "C" __global__ void layer_norm() {}
extern "C" __global__ void needle() {}
extern "C" __global__ void endless() {}

struct Range {
    explicit Range(const std::string &text) {
        static auto push = (int (*)(const char *))dlsym(RTLD_DEFAULT, "roctxRangePushA");
        push(text.c_str());
    }
    ~Range() {
        static auto pop = (int (*)())dlsym(RTLD_DEFAULT, "roctxRangePop");
        pop();
    }
};

// Each step has 8 queries and two kernels. Halfway through, one has a call and a kernel that no other has.
static void haystack(hipStream_t stream, int steps) {
    for (int step = 0; step < steps; step++) {
        Range range("step " + std::to_string(step));
        for (int query = 0, value; query < 8; query++) {
            if (step == steps / 2 && query == 4) OK(hipDriverGetVersion(&value));
            OK(hipGetDevice(&value));
        }
        layer<<<dim3(12, 2), 128, 0, stream>>>();
        if (step == steps / 2) needle<<<1, 64, 0, stream>>>();
        layer_norm<<<1, 64, 0, stream>>>();
        if (step % 100 == 99) OK(hipStreamSynchronize(stream));
    }
}

static void hang(hipStream_t stream) {
    Range range("first step");
    endless<<<1, 64, 0, stream>>>();
}

int main(int count, char **arguments) {
    EXPECT(count >= 2);
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    Range range("training");
    if (!strcmp(arguments[1], "hang")) {
        hang(stream);
    } else {
        haystack(stream, atoi(arguments[2]));
    }
    OK(hipStreamSynchronize(stream));
}
