/* several_copies RUNTIME LIBRARY...: opens each copy of "hip", "roctx" or "hsa", and uses them all. */
#include "../tracing/expect.h"

#define CALL(library, name, ...) ((long (*)())dlsym(library, name))(__VA_ARGS__)
#define OK(library, name, ...) EXPECT((int)CALL(library, name, __VA_ARGS__) == 0)

static void *open_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    EXPECT(library);
    return library;
}

static void fill_on_a_stream(void *hip) {
    void *memory, *stream;
    OK(hip, "hipMalloc", &memory, 4096L);
    OK(hip, "hipStreamCreate", &stream);
    OK(hip, "hipMemsetAsync", memory, 0, 4096L, stream);
    OK(hip, "hipStreamSynchronize", stream);
}

/* Only the last two copies start the GPU. Each has a last error of its own, which shows that calls
 * reach the copy that they were made on. */
static void use_hip(int count, char **paths, void **copies) {
    for (int i = 0; i < count; i++) EXPECT(CALL(copies[i], "hipGetErrorName", i));
    void *one = copies[count - 2], *other = copies[count - 1];
    fill_on_a_stream(one);
    fill_on_a_stream(other);
    EXPECT((int)CALL(other, "hipSetDevice", 99) != 0);
    OK(one, "hipPeekAtLastError");
    EXPECT((int)CALL(other, "hipPeekAtLastError") != 0);
    EXPECT(dlclose(other) == 0);
    OK(open_library(paths[count - 1]), "hipDeviceSynchronize");
}

/* Each copy gives its range the same id. The first range to start is the last to stop. */
static void use_roctx(int count, char **paths, void **copies) {
    long ids[count];
    for (int i = 0; i < count; i++) {
        char text[] = {'a' + i, 0};
        ids[i] = CALL(copies[i], "roctxRangeStartA", text);
        EXPECT(ids[i] == ids[0]);
    }
    for (int i = count - 1; i >= 0; i--) CALL(copies[i], "roctxRangeStop", ids[i]);
    EXPECT(dlclose(copies[0]) == 0);
    CALL(open_library(paths[0]), "roctxMarkA", "opened again");
}

/* A driver may refuse the second ROCr, so this prints whether each has started. */
static void use_hsa(int count, void **copies) {
    for (int i = 0; i < count; i++) printf("%d\n", (int)CALL(copies[i], "hsa_init") == 0);
    fflush(stdout);
    _exit(0);
}

int main(int argc, char **argv) {
    int count = argc - 2;
    void *copies[count];
    for (int i = 0; i < count; i++) copies[i] = open_library(argv[2 + i]);
    if (!strcmp(argv[1], "hip")) use_hip(count, argv + 2, copies);
    if (!strcmp(argv[1], "roctx")) use_roctx(count, argv + 2, copies);
    if (!strcmp(argv[1], "hsa")) use_hsa(count, copies);
}
