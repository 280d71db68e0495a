// Usage: fail-call CONTROL PROGRAM [ARGUMENT...]
//
// Becomes PROGRAM, under a seccomp filter that lets a supervisor fail one of its file or socket system calls. While
// the file CONTROL holds a number, each such call of any thread counts it down. The call that takes it to zero fails,
// and its name replaces the number. CONTROL is read and written under its flock, so a test may arm it at any time.
#define _GNU_SOURCE
#include <CallSupervisor.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name, error) {SYS_##name, error, #name}

static const struct call {
    int number;
    int error;
    const char *name;
} calls[] = {
    CALL(openat, EMFILE), CALL(socket, EMFILE), CALL(accept4, EMFILE), CALL(pipe2, EMFILE),
    CALL(epoll_create1, EMFILE), CALL(eventfd2, EMFILE), CALL(timerfd_create, EMFILE), CALL(signalfd4, EMFILE),
    CALL(pidfd_open, EMFILE),
    CALL(write, ENOSPC), CALL(pwrite64, ENOSPC), CALL(mkdirat, ENOSPC), CALL(renameat2, ENOSPC),
    CALL(copy_file_range, ENOSPC), CALL(linkat, ENOSPC), CALL(epoll_ctl, ENOSPC),
    CALL(read, EIO), CALL(pread64, EIO), CALL(fsync, EIO), CALL(fdatasync, EIO), CALL(ftruncate, EIO),
    CALL(fstat, EIO), CALL(newfstatat, EIO), CALL(statx, EIO), CALL(getdents64, EIO), CALL(unlinkat, EIO),
    CALL(readlinkat, EIO), CALL(faccessat, EIO), CALL(fchmod, EIO), CALL(flock, ENOLCK),
    CALL(connect, EIO), CALL(getsockopt, EIO), CALL(sendmsg, EIO), CALL(sendto, EIO), CALL(recvmsg, EIO),
#ifdef SYS_renameat
    CALL(renameat, ENOSPC),
#endif
#ifdef SYS_mkdir
    CALL(mkdir, ENOSPC), CALL(unlink, EIO), CALL(readlink, EIO), CALL(access, EIO),
#endif
};
enum { call_count = sizeof calls / sizeof *calls };

static int control;

static bool can_fail(const struct seccomp_notif *request) {
    // Both programs make their event loop first. What comes before it is the dynamic loader.
    static bool has_started;
    const struct seccomp_data *call = &request->data;
    has_started |= call->nr == SYS_epoll_create1;
    if (!has_started) return false;
    // The kernel needs no resource to change or remove a watch, or for the counter of an eventfd or a timer.
    if (call->nr == SYS_epoll_ctl) return call->args[1] == EPOLL_CTL_ADD;
    return (call->nr != SYS_read && call->nr != SYS_write) || call->args[2] != sizeof(uint64_t);
}

// Returns the error for this call, or zero.
static int count_down(const struct call *call) {
    char text[32] = {0};
    require(flock(control, LOCK_EX) == 0 && pread(control, text, sizeof text - 1, 0) >= 0, "read the count");
    int left = atoi(text);
    if (left > 0) {
        int size = left == 1 ? sprintf(text, "%s", call->name) : sprintf(text, "%d", left - 1);
        require(pwrite(control, text, size, 0) == size && ftruncate(control, size) == 0, "write the count");
    }
    flock(control, LOCK_UN);
    return left == 1 ? call->error : 0;
}

static int decide(const struct seccomp_notif *request) {
    const struct call *call = calls;
    while (call->number != request->data.nr) call++;
    return can_fail(request) ? count_down(call) : verdict_run;
}

int main(int count, char **words) {
    if (count < 3) {
        fputs("Usage: fail-call CONTROL PROGRAM [ARGUMENT...]\n", stderr);
        return 2;
    }
    require((control = open(words[1], O_RDWR | O_CLOEXEC)) >= 0, "open the control file");
    int numbers[call_count];
    for (int index = 0; index < call_count; index++) numbers[index] = calls[index].number;
    run_supervised(words + 2, numbers, call_count, decide);
}
