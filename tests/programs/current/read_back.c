/* read_back NAME CODE_OBJECT: launches graphs as HIP does from ROCm 7.13, inside the real HIP's
 * hipGraphLaunch. It needs longer_hip_table.c, which puts `launch_graph` there. */
#include "reserving.h"

#include <dlfcn.h>
#include <pthread.h>

#define HIP(name, ...) EXPECT(((int (*)())dlsym(hip, #name))(__VA_ARGS__) == 0)

static void *hip, *graph;
static hsa_queue_t *queue;
static __thread uint32_t nodes;
static __thread void (*before_reading)(void), (*after_reading)(void);

/* HIP would take any signal in the last slot for its own, and then not wait for the graph. */
int launch_graph(void *graph, void *stream) {
    volatile packet_t *last = launch_in_chunks(queue, nodes);
    if (before_reading) before_reading();
    EXPECT(last->completion_signal.handle == 0);
    if (after_reading) after_reading();
    return 0;
}

static void launch_nodes(uint32_t count) {
    nodes = count;
    HIP(hipGraphLaunch, graph, NULL);
}

/* Unlike a wait, this gives the tracer no cue. */
static void spin_until_fetched(uint64_t index) {
    while (hsa_queue_load_read_index_scacquire(queue) < index) usleep(100);
}

static void then_synchronize(void) { synchronize(queue); }

/* Each size is launched twice: once with a barrier inside the call, and once with none. */
static void sizes(void) {
    const uint32_t sizes[] = {1, 8, 9, 100, 1000};
    for (int i = 0; i < 10; i++) {
        after_reading = i % 2 ? then_synchronize : NULL;
        launch_nodes(sizes[i / 2]);
    }
    synchronize(queue);
}

/* The end of the call alone has to publish the last packet. */
static void no_further_call(void) {
    launch_nodes(20);
    spin_until_fetched(20);
    synchronize(queue);
}

static void *launch_one(void *unused) {
    launch(queue, numbered("quick", NO_SIGNAL));
    return NULL;
}

static void let_another_thread_ring(void) {
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, launch_one, NULL) && !pthread_join(thread, NULL));
}

static void another_thread(void) {
    before_reading = let_another_thread_ring;
    launch_nodes(20);
    synchronize(queue);
}

static void spin_on_the_graph(void) { spin_until_fetched(20); }

/* The thread waits for its last packet in a way that the tracer cannot see. */
static void unseen_wait(void) {
    before_reading = spin_on_the_graph;
    launch_nodes(20);
    synchronize(queue);
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    start(argv[2]);
    EXPECT(hip = dlopen("libamdhip64.so", RTLD_NOW));
    void *recipe, *node;
    HIP(hipGraphCreate, &recipe, 0);
    HIP(hipGraphAddEmptyNode, &node, recipe, NULL, 0L);
    HIP(hipGraphInstantiate, &graph, recipe, NULL, NULL, 0L);
    OK(hsa_queue_create(gpu, 1024, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
    SCENARIO(sizes);
    SCENARIO(no_further_call);
    SCENARIO(another_thread);
    SCENARIO(unseen_wait);
    EXPECT(!"a known scenario");
}
