/* A launcher that sets or unsets LD_PRELOAD, and then starts itself in every way that there is.
 *   starts VALUE|unset EXTRA_VARIABLES
 * Each child checks its words and that it sees the launcher's value, and leaves a mark with its way. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

/* There are more words than fit into registers. */
#define WORDS(way) self, "child", way, "it's", "b", "c", "d", "last", (char *)NULL
#define LIST(way) ((char *[]){WORDS(way)})
#define COMMAND(way) "\"$SELF\" child " way " \"it's\" b c d 'last'"

#define AFTER_VFORK(call) \
    do { \
        pid_t pid = vfork(); \
        if (!pid) call, _exit(1); \
        finish(pid); \
    } while (0)

static void finish(pid_t pid) {
    int status;
    EXPECT(waitpid(pid, &status, 0) == pid && status == 0);
}

static int child(int argc, char **argv) {
    const char *value = getenv("LD_PRELOAD");
    EXPECT(argc == 8 && !strcmp(argv[3], "it's") && !strcmp(argv[7], "last"));
    EXPECT(!strcmp(value ? value : "unset", getenv("WANTED")));
    EXPECT(!value || !*value || dlopen(value, RTLD_NOW | RTLD_NOLOAD));
    void (*mark)(const char *) = dlsym(RTLD_DEFAULT, "roctxMarkA");
    if (mark) mark(argv[2]);
    return 0;
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "child")) return child(argc, argv);
    char *self = argv[0], name[32];
    setenv("SELF", self, 1);
    setenv("WANTED", argv[1], 1);
    if (strcmp(argv[1], "unset")) setenv("LD_PRELOAD", argv[1], 1);
    else unsetenv("LD_PRELOAD");
    for (int i = 0; i < atoi(argv[2]); i++) {
        snprintf(name, sizeof name, "EXTRA_%d", i);
        setenv(name, "1", 1);
    }

    int file = open(self, O_RDONLY);
    AFTER_VFORK(execv(self, LIST("execv")));
    AFTER_VFORK(execvp(self, LIST("execvp")));
    AFTER_VFORK(execve(self, LIST("execve"), environ));
    AFTER_VFORK(execvpe(self, LIST("execvpe"), environ));
    AFTER_VFORK(fexecve(file, LIST("fexecve"), environ));
    AFTER_VFORK(execveat(AT_FDCWD, self, LIST("execveat"), environ, 0));
    AFTER_VFORK(execl(self, WORDS("execl")));
    AFTER_VFORK(execlp(self, WORDS("execlp")));
    AFTER_VFORK(execle(self, WORDS("execle"), environ));
    pid_t pid;
    EXPECT(!posix_spawn(&pid, self, NULL, NULL, LIST("posix_spawn"), environ));
    finish(pid);
    EXPECT(!posix_spawnp(&pid, self, NULL, NULL, LIST("posix_spawnp"), environ));
    finish(pid);
    EXPECT(system(COMMAND("system")) == 0);
    EXPECT(pclose(popen(COMMAND("popen"), "r")) == 0);

    EXPECT(execl("/absent", WORDS("none")) == -1 && errno == ENOENT);
    EXPECT(posix_spawn(&pid, "/absent", NULL, NULL, LIST("none"), environ) == ENOENT);
    EXPECT(system(NULL) && WEXITSTATUS(system("exit 7")) == 7);
    return 0;
}
