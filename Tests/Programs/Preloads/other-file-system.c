// Loaded with LD_PRELOAD, it gives every file system the habits of NFS and eCryptfs, which the tests cannot mount:
// flock on a file is a lock on all its bytes, there are no unnamed files, a rename takes no flags, and a name has 143
// bytes at most. flock(2), open(2) and rename(2) describe the first three.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fail(int error) {
    errno = error;
    return -1;
}

static bool is_too_long(const char *path) {
    const char *slash = strrchr(path, '/');
    return strlen(slash ? slash + 1 : path) > 143;
}

int flock(int file, int operation) {
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return syscall(SYS_flock, file, operation);
    struct flock whole = {.l_type = operation & LOCK_EX ? F_WRLCK : operation & LOCK_SH ? F_RDLCK : F_UNLCK};
    return fcntl(file, operation & LOCK_NB ? F_OFD_SETLK : F_OFD_SETLKW, &whole);
}

int openat(int folder, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    if ((flags & O_TMPFILE) == O_TMPFILE) return fail(EOPNOTSUPP);
    return is_too_long(path) ? fail(ENAMETOOLONG) : syscall(SYS_openat, folder, path, flags, mode);
}

int fstatat(int folder, const char *path, struct stat *status, int flags) {
    return is_too_long(path) ? fail(ENAMETOOLONG) : syscall(SYS_newfstatat, folder, path, status, flags);
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    return flags ? fail(EINVAL) : syscall(SYS_renameat2, from_folder, from, to_folder, to, 0);
}
