/* Does what its arguments say, one after another:
 *   mark=TEXT  push=TEXT  pop  null  many=COUNT   ROCTx; "many" makes marks with distinct texts
 *   gpu=CODE_OBJECT  launch=KERNEL  sync          HSA; "launch" does not wait
 *   mpi                                           a real MPI_Barrier, and a mark with MPI's rank
 *   say=TEXT  wait  sleep=MS  exit=STATUS         "wait" is for a line of input
 *   exec                                          starts anew with the rest, under the same id
 * A value $NAME is that of the variable. */
#include "../simulator/raw_queue.h"

#include <dlfcn.h>

#define CALL(library, name, type) ((type)dlsym(library, name))
#define ROCTX(name) CALL(RTLD_DEFAULT, name, int (*)(const char *))

static void meet_the_other_ranks(void) {
    void *mpi = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    EXPECT(mpi);
    void *world = dlsym(mpi, "ompi_mpi_comm_world");
    int rank;
    char text[32];
    EXPECT(!CALL(mpi, "MPI_Init", int (*)(void *, void *))(NULL, NULL));
    EXPECT(!CALL(mpi, "MPI_Comm_rank", int (*)(void *, int *))(world, &rank));
    snprintf(text, sizeof text, "before %d", rank), ROCTX("roctxMarkA")(text);
    EXPECT(!CALL(mpi, "MPI_Barrier", int (*)(void *))(world));
    snprintf(text, sizeof text, "after %d", rank), ROCTX("roctxMarkA")(text);
    EXPECT(!CALL(mpi, "MPI_Finalize", int (*)(void))());
}

int main(int argc, char **argv) {
    hsa_queue_t *queue = NULL;
    packet_t last;
    for (int i = 1; i < argc; i++) {
        const char *equals = strchr(argv[i], '='), *value = equals ? equals + 1 : "";
        char text[64];
        if (value[0] == '$') value = getenv(value + 1);
#define IS(word) (!strncmp(argv[i], word, strlen(word)))
        if (IS("mark")) ROCTX("roctxMarkA")(value);
        else if (IS("push")) ROCTX("roctxRangePushA")(value);
        else if (IS("pop")) ROCTX("roctxRangePop")(NULL);
        else if (IS("null")) ROCTX("roctxMarkA")(NULL);
        else if (IS("many"))
            for (long n = 0; n < atol(value); n++)
                snprintf(text, sizeof text, "step %ld", n), ROCTX("roctxMarkA")(text);
        else if (IS("gpu")) start(value), queue = new_queue();
        else if (IS("launch")) last = submit(queue, dispatch(value, BARRIER_BIT));
        else if (IS("sync")) wait_for(last.completion_signal);
        else if (IS("mpi")) meet_the_other_ranks();
        else if (IS("say")) puts(value ? value : "(unset)"), fflush(stdout);
        else if (IS("wait")) fgets(text, sizeof text, stdin);
        else if (IS("sleep")) usleep(1000 * atoi(value));
        else if (IS("exit")) return atoi(value);
        else if (IS("exec")) argv[i] = argv[0], execv(argv[0], argv + i);
        else EXPECT(!"a known word");
    }
}
