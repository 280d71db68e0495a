// Loaded with LD_PRELOAD, it lets a test make the disk hang. STUCK_DISK names a folder. While that holds a named pipe
// of the right name, a call waits until the test has opened that pipe and closed it again:
//
//   sync     every sync of the registry
//   touch    every deletion or access check of a file that is named "stuck"
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void wait_at(const char *name) {
    char path[PATH_MAX], byte;
    snprintf(path, sizeof path, "%s/%s", getenv("STUCK_DISK"), name);
    int pipe = open(path, O_RDONLY | O_CLOEXEC);
    if (pipe < 0) return;
    while (read(pipe, &byte, 1) > 0) continue;
    close(pipe);
}

static void wait_if_registry(int file) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/registry.db")) wait_at("sync");
}

static void wait_if_stuck(const char *path) {
    const char *slash = strrchr(path, '/');
    if (strcmp(slash ? slash + 1 : path, "stuck") == 0) wait_at("touch");
}

int fsync(int file) {
    wait_if_registry(file);
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    wait_if_registry(file);
    return syscall(SYS_fdatasync, file);
}

int unlinkat(int folder, const char *path, int flags) {
    wait_if_stuck(path);
    return syscall(SYS_unlinkat, folder, path, flags);
}

int access(const char *path, int mode) {
    wait_if_stuck(path);
    return syscall(SYS_faccessat, AT_FDCWD, path, mode);
}
