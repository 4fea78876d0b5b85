/* A program with no leak and no race, unless it is asked for one: `clean [leak|race]`. It has
 * threads, files and a child, and enough events for the trace's writer to be at work. */
#include "common.h"

static int racy;

static void *work(void *races) {
    for (int n = 0; n < 10000; n++) {
        roctxRangePushA("a step, with a text that is longer than the shortest");
        if (n % 100 == 0) roctxRangeStop(roctxRangeStartA("started"));
        roctxRangePop();
        if (races) racy++;
    }
    return NULL;
}

int main(int argc, char **argv) {
    const char *fault = argc > 1 ? argv[1] : "";
    void *races = strcmp(fault, "race") ? NULL : &racy;
    pthread_t threads[2] = {start_thread(work, races), start_thread(work, races)};
    for (int n = 0; n < 50; n++) {
        fclose(fopen("/dev/null", "r"));
        usleep(1000);
    }
    join(threads[0]), join(threads[1]);
    for (int n = 0; n < 10 && !strcmp(fault, "leak"); n++) {
        void *volatile lost = malloc(100);
        EXPECT(lost);
    }
    int status;
    if (fork()) EXPECT(wait(&status) > 0 && (status == 0 || *fault));
    else roctxMarkA("in the child");
}
