// A Kokkos program with each kind of annotation. With -DWITH_HIP, its kernel "fill" also has the GPU
// fill a buffer, as a kernel of Kokkos's HIP back end would launch one.

#include <Kokkos_Core.hpp>

#include <cstdio>
#include <cstdlib>

#ifdef WITH_HIP
extern "C" {
int hipMalloc(void** buffer, size_t bytes);
int hipMemset(void* buffer, int value, size_t bytes);
int hipDeviceSynchronize();
}
#endif

static void use_gpu() {
#ifdef WITH_HIP
    void* buffer;
    if (hipMalloc(&buffer, 1 << 20) || hipMemset(buffer, 1, 1 << 20) || hipDeviceSynchronize()) {
        std::abort();
    }
#endif
}

static void step(Kokkos::View<int*> values) {
    Kokkos::Profiling::pushRegion("step");
    Kokkos::parallel_for("fill", values.size(), [=](int index) {
        values(index) = index;
        if (index == 0) {
            use_gpu();
        }
    });
    int sum = 0;
    Kokkos::parallel_reduce("sum", values.size(), [=](int index, int& part) { part += values(index); }, sum);
    Kokkos::parallel_scan("prefix", values.size(), [=](int index, int& part, bool) { part += values(index); });
    Kokkos::Profiling::popRegion();
    std::printf("sum %d\n", sum);
}

int main(int argc, char** argv) {
    Kokkos::initialize(argc, argv);
    {
        Kokkos::View<int*> values("values", 8);
        Kokkos::View<int*> copy("copy", 8);
        uint32_t first = 0;
        uint32_t second = 0;
        Kokkos::Profiling::createProfileSection("first section", &first);
        Kokkos::Profiling::createProfileSection("second section", &second);

        // The sections overlap without nesting.
        Kokkos::Profiling::startSection(first);
        step(values);
        Kokkos::Profiling::startSection(second);
        Kokkos::Profiling::stopSection(first);
        step(values);
        Kokkos::Profiling::stopSection(second);
        Kokkos::Profiling::destroyProfileSection(first);
        Kokkos::Profiling::destroyProfileSection(second);

        Kokkos::Profiling::markEvent("done");
        Kokkos::deep_copy(copy, values);
    }
    Kokkos::finalize();
    std::printf("%d arguments are left\n", argc - 1);
}
