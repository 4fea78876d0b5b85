/* ROCTx by name, as rocscope exports it. It needs <dlfcn.h>, <stdarg.h>, <stdio.h>,
 * <stdlib.h> and <string.h>. */
#define ROCTX(result, name, ...) ((result (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static int (*push)(const char *);
static int (*pop)(void);
static void (*mark)(const char *);

static inline void find_roctx(void) {
    push = ROCTX(int, roctxRangePushA, const char *);
    pop = ROCTX(int, roctxRangePop, void);
    mark = ROCTX(void, roctxMarkA, const char *);
}

static inline void mark_as(const char *format, ...) {
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    mark(text);
}

static inline void say(const char *line) { puts(line), fflush(stdout); }

static inline void wait_for_end_of_input(void) {
    while (getchar() != EOF) {}
}

/* A line of /proc/self/status, such as RssAnon. */
static inline long status_kib(const char *name) {
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (!strncmp(line, name, strlen(name))) value = atol(line + strlen(name) + 1);
    fclose(status);
    return value;
}
