// Usage: fail-call CONTROL PROGRAM [ARGUMENT...]
//
// Becomes PROGRAM, under a seccomp filter that lets a supervisor fail one of its file or socket system calls. While
// the file CONTROL holds a number, each such call of any thread counts it down. The call that takes it to zero fails,
// and its name replaces the number. CONTROL is read and written under its flock, so a test may arm it at any time.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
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
    CALL(copy_file_range, ENOSPC), CALL(epoll_ctl, ENOSPC),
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

static int control, listener;
static pid_t program;
static sem_t is_filtered;

static void require(bool holds, const char *action) {
    if (holds) return;
    fprintf(stderr, "fail-call: cannot %s: %m\n", action);
    _exit(125);
}

static bool can_fail(const struct seccomp_notif *request) {
    // Both programs make their event loop first. What comes before it is the dynamic loader.
    static bool has_started;
    const struct seccomp_data *call = &request->data;
    has_started |= call->nr == SYS_epoll_create1;
    // Children inherit the filter, but their threads are not the program's.
    if (!has_started || syscall(SYS_tgkill, program, request->pid, 0) != 0) return false;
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

// Returns once the program and all its children have gone.
static void supervise(void) {
    struct pollfd waiting = {.fd = listener, .events = POLLIN};
    while (poll(&waiting, 1, -1) > 0 && !(waiting.revents & POLLHUP)) {
        struct seccomp_notif request = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) continue;
        const struct call *call = calls;
        while (call->number != request.data.nr) call++;
        int error = can_fail(&request) ? count_down(call) : 0;
        struct seccomp_notif_resp response = {
            .id = request.id, .error = -error, .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
}

// A thread that is older than the filter is free of it, and so is its child, which still inherits the listener.
static void *start_supervisor(void *unused) {
    sem_wait(&is_filtered);
    pid_t child = fork();
    require(child >= 0, "start the supervisor");
    if (child > 0) return unused;
    close(STDOUT_FILENO);
    supervise();
    _exit(0);
}

static int install_filter(void) {
    struct sock_filter steps[call_count + 3] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (int index = 0; index < call_count; index++) {
        steps[1 + index] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[index].number, call_count - index, 0);
    }
    steps[call_count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    steps[call_count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    struct sock_fprog filter = {.len = call_count + 3, .filter = steps};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "give up new privileges");
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
}

int main(int count, char **words) {
    if (count < 3) {
        fputs("Usage: fail-call CONTROL PROGRAM [ARGUMENT...]\n", stderr);
        return 2;
    }
    require((control = open(words[1], O_RDWR | O_CLOEXEC)) >= 0, "open the control file");
    program = getpid();
    sem_init(&is_filtered, 0, 0);
    pthread_t starter;
    require((errno = pthread_create(&starter, NULL, start_supervisor, NULL)) == 0, "start a thread");
    require((listener = install_filter()) >= 0, "install a seccomp filter with a listener");
    sem_post(&is_filtered);
    pthread_join(starter, NULL);
    execv(words[2], words + 2);
    require(false, "run the program");
}
