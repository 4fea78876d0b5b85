// What the drivers of RCCL share: checking results, and finding the other ranks.

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

// HIP and RCCL both return 0 for success.
#define CHECK(call)                                                      \
    do {                                                                 \
        if (const int status = (call)) {                                 \
            std::fprintf(stderr, "%s failed with %d\n", #call, status);  \
            std::exit(1);                                                \
        }                                                                \
    } while (0)

// ROCr 7.2 deletes itself at exit without joining its IPC thread. If that thread is scheduled late, it
// frees memory a second time and the process aborts, traced or not. One more reference keeps ROCr up.
inline void keep_rocr_from_shutting_down() {
    CHECK(reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "hsa_init"))());
}

inline const char* required_variable(const char* name) {
    const char* value = std::getenv(name);
    if (!value) {
        std::fprintf(stderr, "%s is not set: start the ranks with ranks.sh\n", name);
        std::exit(2);
    }
    return value;
}

// Rank 0 makes the id and renames its file into place, so the others never read half of it.
inline ncclUniqueId exchange_id(int rank, const std::string& name) {
    const std::string path = required_variable("RENDEZVOUS_FILE") + ("-" + name);
    ncclUniqueId id;
    if (rank == 0) {
        CHECK(ncclGetUniqueId(&id));
        const std::string partial = path + ".partial";
        std::ofstream(partial, std::ios::binary).write(id.internal, sizeof id.internal);
        std::filesystem::rename(partial, path);
    } else {
        while (!std::filesystem::exists(path)) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        std::ifstream(path, std::ios::binary).read(id.internal, sizeof id.internal);
    }
    return id;
}
