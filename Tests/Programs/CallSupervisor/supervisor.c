#define _GNU_SOURCE
#include "CallSupervisor.h"

#include <errno.h>
#include <linux/filter.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// The headers of Linux 6.6 are the first to have these.
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

static int listener;
static pid_t program;
static sem_t is_filtered;
static decider *decide_call;

void require(bool holds, const char *action) {
    if (holds) return;
    fprintf(stderr, "%s: cannot %s: %m\n", program_invocation_short_name, action);
    _exit(125);
}

// Returns once the program and all its children have gone.
static void supervise(void) {
    // The program and the supervisor take turns, which is quicker on one core. An older kernel just refuses.
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    struct pollfd waiting = {.fd = listener, .events = POLLIN};
    while (poll(&waiting, 1, -1) > 0 && !(waiting.revents & POLLHUP)) {
        struct seccomp_notif request = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) continue;
        // Children inherit the filter, but their threads are not the program's.
        bool is_own = syscall(SYS_tgkill, program, request.pid, 0) == 0;
        int verdict = is_own ? decide_call(&request) : verdict_run;
        struct seccomp_notif_resp response = {
            .id = request.id,
            .error = verdict > 0 ? -verdict : 0,
            .flags = verdict == verdict_run ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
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

static int install_filter(const int *numbers, int count) {
    struct sock_filter steps[count + 3];
    steps[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (int index = 0; index < count; index++) {
        steps[1 + index] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, numbers[index], count - index, 0);
    }
    steps[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    steps[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    struct sock_fprog filter = {.len = count + 3, .filter = steps};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "give up new privileges");
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
}

void run_supervised(char **words, const int *numbers, int count, decider *decide) {
    program = getpid();
    decide_call = decide;
    sem_init(&is_filtered, 0, 0);
    pthread_t starter;
    require((errno = pthread_create(&starter, NULL, start_supervisor, NULL)) == 0, "start a thread");
    require((listener = install_filter(numbers, count)) >= 0, "install a seccomp filter with a listener");
    sem_post(&is_filtered);
    pthread_join(starter, NULL);
    execv(words[0], words);
    require(false, "run the program");
    _exit(125);
}
