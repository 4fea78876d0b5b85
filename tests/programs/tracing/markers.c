/* markers NAME [LIBRARY [direct]]: one use of ROCTx, with no GPU runtime. It checks each result.
 *
 * Built with -DLINKED, it is linked to the five functions that libroctx64 has. It finds the others
 * by name: in the global scope, or with "direct" in LIBRARY, which it opens privately. */
#include "expect.h"

#include <pthread.h>

void roctxMarkA(const char *);
int roctxRangePushA(const char *);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
void roctxRangeStop(uint64_t);
int roctxGetThreadId(uint64_t *);
int roctxProfilerPause(uint64_t);
int roctxProfilerResume(uint64_t);
int roctxNameOsThread(const char *);
int roctxNameHsaAgent(const char *, const void *);
int roctxNameHipDevice(const char *, int);
int roctxNameHipStream(const char *, const void *);
void roctxRegisterTracerCallback(int (*)(uint32_t, uint32_t, void *));

static void *scope = RTLD_DEFAULT;

#define FOUND(name) ((__typeof__(&name))dlsym(scope, #name))
#ifdef LINKED
#define OLD(name) name
#else
#define OLD(name) FOUND(name)
#endif
#define mark OLD(roctxMarkA)
#define push OLD(roctxRangePushA)
#define pop OLD(roctxRangePop)
#define start OLD(roctxRangeStartA)
#define stop OLD(roctxRangeStop)

static void in_a_thread(void *(*function)(void *)) {
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, function, NULL) && !pthread_join(thread, NULL));
}

static void one_mark(void) { mark("a mark"); }

static void many_marks(void) {
    for (int i = 0; i < 100000; i++) mark("one of many");
}

static void *stop_the_first(void *unused) {
    /* Levels are each thread's own. */
    EXPECT(pop() == -1 && push("other thread") == 0 && pop() == 0);
    stop(1);
    return NULL;
}

static void every_function(void) {
    EXPECT(pop() == -1);
    EXPECT(push("outer") == 0 && push("inner") == 1);
    mark("mark");
    EXPECT(pop() == 1);
    EXPECT(start("first") == 1 && start("second") == 2);
    in_a_thread(stop_the_first);
    EXPECT(pop() == 0 && pop() == -1);
    stop(999), stop(0), stop(1);
    mark("after the unknown ids");
    stop(2);

    mark(NULL);
    EXPECT(push(NULL) == 0 && pop() == 0 && start(NULL) == 3);
    stop(3);

    uint64_t thread = 0;
    EXPECT(FOUND(roctxGetThreadId)(&thread) == 0 && thread == gettid());
    EXPECT(FOUND(roctxProfilerPause)(0) == 0 && FOUND(roctxProfilerResume)(0) == 0);
    EXPECT(FOUND(roctxNameOsThread)("a thread") == 0);
    EXPECT(FOUND(roctxNameHsaAgent)("an agent", &thread) == 0);
    EXPECT(FOUND(roctxNameHipDevice)("a device", 0) == 0);
    EXPECT(FOUND(roctxNameHipStream)("a stream", NULL) == 0);
}

static void *mark_elsewhere(void *unused) { return mark("other thread"), NULL; }

static void pause_around_marks(uint64_t thread) {
    mark("before");
    /* Pauses do not nest. */
    EXPECT(FOUND(roctxProfilerPause)(thread) == 0 && FOUND(roctxProfilerPause)(thread) == 0);
    mark("paused");
    in_a_thread(mark_elsewhere);
    EXPECT(FOUND(roctxProfilerResume)(thread) == 0);
    mark("after");
}

static void process_paused(void) { pause_around_marks(0); }
static void thread_paused(void) { pause_around_marks(gettid()); }

static void push_while_paused(void) {
    EXPECT(push("parent") == 0);
    FOUND(roctxProfilerPause)(0);
    EXPECT(push("unseen") == 1);
    FOUND(roctxProfilerResume)(0);
    EXPECT(pop() == 1);
    mark("still inside");
    EXPECT(pop() == 0);
}

static void *push_and_leave(void *unused) { return push("left by a thread"), NULL; }

static void left_open(void) {
    push("never popped");
    start("never stopped");
    in_a_thread(push_and_leave);
    push("closed"), pop();
}

/* Each text of the file $TEXTS, where a NUL ends it, as a mark and as both kinds of range. */
static void texts(void) {
    FILE *file = fopen(getenv("TEXTS"), "r");
    EXPECT(file);
    char *text = NULL;
    for (size_t room = 0; getdelim(&text, &room, '\0', file) > 0;) {
        mark(text);
        push(text);
        uint64_t id = start(text);
        /* The text is the program's again as soon as the call returns. */
        memset(text, '?', strlen(text));
        pop(), stop(id);
    }
}

#ifdef LINKED
static int overheard;
static int overhear(uint32_t domain, uint32_t operation, void *data) { return overheard++, 0; }
#endif

int main(int argc, char **argv) {
    EXPECT(argc >= 2);
    if (argc > 2) {
        void *library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
        EXPECT(library);
        if (argc > 3) scope = library;
    }
#ifdef LINKED
    /* Another tool still hears of the calls. */
    roctxRegisterTracerCallback(overhear);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), EXPECT(overheard > 0), 0
#else
    EXPECT(!dlsym(RTLD_DEFAULT, "roctxRegisterTracerCallback"));
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), 0
#endif
    SCENARIO(one_mark);
    SCENARIO(many_marks);
    SCENARIO(every_function);
    SCENARIO(process_paused);
    SCENARIO(thread_paused);
    SCENARIO(push_while_paused);
    SCENARIO(left_open);
    SCENARIO(texts);
    EXPECT(!"a known scenario");
}
