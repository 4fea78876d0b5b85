/* Reads the simulator's files by each of libc's ways, as RCCL, ROCm SMI and JAX do. It needs two GPUs. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define FAILS(call, error) EXPECT((call) == -1 && errno == (error))
#define NODES "/sys/class/kfd/kfd/topology/nodes"
#define SECOND_GPU "/sys/devices/pci0000:02/0000:02:00.0"

/* What a program that was built for an older glibc calls for `stat`. */
int old_stat(int version, const char *path, struct stat *status);
__asm__(".symver old_stat, __xstat@GLIBC_2.2.5");

static int holds(int fd, const char *expected) {
    char text[64] = {0};
    return read(fd, text, sizeof text - 1) > 0 && !close(fd) && !strcmp(text, expected);
}

static void status(void) {
    struct stat status;
    struct statx extended;
    EXPECT(!stat(NODES "/2/properties", &status) && S_ISREG(status.st_mode));
    EXPECT(!old_stat(1, NODES "/2/io_links/1/", &status) && S_ISDIR(status.st_mode));
    EXPECT(!stat("/dev/kfd", &status) && S_ISCHR(status.st_mode));
    EXPECT(!lstat("/sys/class/drm/card1", &status) && S_ISLNK(status.st_mode));
    EXPECT(!stat("/sys/class/drm/card1", &status) && S_ISDIR(status.st_mode));
    EXPECT(!statx(AT_FDCWD, NODES, 0, STATX_TYPE, &extended) && S_ISDIR(extended.stx_mode));
    FAILS(stat(NODES "/3", &status), ENOENT);
    FAILS(stat("/sys/class/drm/card2", &status), ENOENT);
    FAILS(stat(NODES "/2/name/x", &status), ENOTDIR);
    EXPECT(!access("/dev/dri/renderD129", R_OK | W_OK) && !euidaccess(NODES, R_OK | X_OK));
    FAILS(faccessat(AT_FDCWD, NODES "/2/name", W_OK, 0), EACCES);
    FAILS(open(NODES "/2/name", O_WRONLY), EACCES);
}

static void links(void) {
    char path[PATH_MAX] = {0}, *made;
    EXPECT(readlink("/sys/class/drm/card1", path, sizeof path) > 0);
    EXPECT(!strcmp(path, "../../devices/pci0000:02/0000:02:00.0/drm/card1"));
    EXPECT(readlink("/sys/class/drm/card1", path, 5) == 5);
    FAILS(readlink(NODES, path, sizeof path), EINVAL);
    made = realpath("/sys/class/pci_bus/0000:02/../../0000:02:00.0", NULL);
    EXPECT(made && !strcmp(made, SECOND_GPU));
    free(made);
    EXPECT(realpath("/sys/class/drm/renderD129/device", path) && !strcmp(path, SECOND_GPU));
    EXPECT(holds(open("/sys/bus/pci/devices/0000:02:00.0/vendor", O_RDONLY), "0x1002\n"));
    made = realpath("/dev/./null", NULL);
    EXPECT(made && !strcmp(made, "/dev/null"));
    free(made);
}

static void folders(void) {
    struct stat status;
    int fd = openat(AT_FDCWD, NODES, O_RDONLY | O_DIRECTORY);
    DIR *folder = fdopendir(fd);
    EXPECT(folder && dirfd(folder) == fd);
    for (int pass = 0; pass < 2; pass++, rewinddir(folder)) {
        char names[64] = {0};
        for (struct dirent *entry; (entry = readdir(folder));) {
            EXPECT(entry->d_type == DT_DIR && !fstatat(fd, entry->d_name, &status, 0));
            strcat(names, entry->d_name);
        }
        EXPECT(!strcmp(names, "012"));
    }
    EXPECT(holds(openat(fd, "1/../2/name", O_RDONLY), "simulated\n"));
    EXPECT(!closedir(folder) && fcntl(fd, F_GETFD) == -1);
    EXPECT(!fstatat(open("/dev", O_RDONLY), "null", &status, 0) && S_ISCHR(status.st_mode));
}

static void *open_while_cancelled(void *path) {
    pthread_cancel(pthread_self());
    open(path, O_RDONLY);
    pthread_testcancel();
    return NULL;
}

static void cancellation(char *path) {
    pthread_t thread;
    void *result;
    EXPECT(!pthread_create(&thread, NULL, open_while_cancelled, path));
    EXPECT(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
}

int main(void) {
    status();
    links();
    folders();
    cancellation("/dev/null");
    cancellation(NODES "/1/name");
}
