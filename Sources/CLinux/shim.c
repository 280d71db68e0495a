#define _GNU_SOURCE
#include "CLinux.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

const int AK_O_PATH = O_PATH;
const int AK_O_TMPFILE = O_TMPFILE;
const short AK_SPAWN_SETSID = POSIX_SPAWN_SETSID;

typedef union {
    struct cmsghdr alignment;
    char space[CMSG_SPACE(AK_MAX_DESCRIPTORS * sizeof(int))];
} control_buffer;

int ak_accept(int listener) { return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC); }

int ak_peer_credentials(int socket, pid_t *pid, uid_t *uid) {
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    int result = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    *pid = peer.pid;
    *uid = peer.uid;
    return result;
}

// The three calls that every frame passes through skip glibc, whose support for thread cancellation adds atomic
// operations to each.
int ak_wait(int poller, struct epoll_event *events, int capacity, int timeout) {
    return syscall(SYS_epoll_pwait, poller, events, capacity, timeout, NULL, 0);
}

ssize_t ak_send(int socket, const void *bytes, size_t length, const int *descriptors, int count) {
    if (count == 0) return syscall(SYS_sendto, socket, bytes, length, MSG_NOSIGNAL, NULL, 0);
    control_buffer control = {0};
    struct iovec vector = {(void *)bytes, length};
    struct msghdr message = {
        .msg_iov = &vector, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(count * sizeof(int));
    memcpy(CMSG_DATA(rights), descriptors, count * sizeof(int));
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t ak_send_pieces(int socket, const struct iovec *pieces, int count) {
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    return syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL);
}

ssize_t ak_receive(int socket, void *bytes, size_t length, int *descriptors, int *count, bool *truncated) {
    control_buffer control;
    struct iovec vector = {bytes, length};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t result = syscall(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
    struct cmsghdr *rights = result < 0 ? NULL : CMSG_FIRSTHDR(&message);
    *count = 0;
    *truncated = result >= 0 && (message.msg_flags & MSG_CTRUNC);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        *count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(descriptors, CMSG_DATA(rights), *count * sizeof(int));
    }
    return result;
}

int ak_unread_output(int socket) {
    int size;
    return ioctl(socket, SIOCOUTQ, &size) < 0 ? -1 : size;
}

int ak_unread_input(int socket) {
    int size;
    return ioctl(socket, SIOCINQ, &size) < 0 ? -1 : size;
}

// Older headers lack it. This is its number on x86, Arm and RISC-V.
#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

void ak_refuse_descriptors(int socket) { setsockopt(socket, SOL_SOCKET, SO_PASSRIGHTS, &(int){0}, sizeof(int)); }

int ak_usable_cpus(void) {
    cpu_set_t cpus;
    // The call fails on a machine with more CPUs than the set holds.
    return sched_getaffinity(0, sizeof cpus, &cpus) < 0 ? CPU_SETSIZE : CPU_COUNT(&cpus);
}

int ak_await_input(int first, int second, long nanoseconds) {
    struct pollfd wanted[] = {{.fd = first, .events = POLLIN}, {.fd = second, .events = POLLIN}};
    return ppoll(wanted, second < 0 ? 1 : 2, &(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

bool ak_await_semaphore(sem_t *semaphore, long long deadline) {
    struct timespec time = {.tv_sec = deadline / 1000000000, .tv_nsec = deadline % 1000000000};
    return sem_clockwait(semaphore, CLOCK_MONOTONIC, &time) == 0;
}

int ak_pidfd_open(pid_t pid) { return syscall(SYS_pidfd_open, pid, 0); }
int ak_set_dumpable(bool dumpable) { return prctl(PR_SET_DUMPABLE, (unsigned long)dumpable, 0L, 0L, 0L); }
int ak_set_subreaper(void) { return prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L); }
int ak_set_parent_death_signal(int signal) { return prctl(PR_SET_PDEATHSIG, (unsigned long)signal, 0L, 0L, 0L); }
int ak_name_thread(const char *name) { return prctl(PR_SET_NAME, name, 0L, 0L, 0L); }
int ak_pipe(int ends[2]) { return pipe2(ends, O_CLOEXEC); }
char **ak_environment(void) { return environ; }

// Older headers lack these parts of Landlock.
enum { LANDLOCK_ASK_VERSION = 1, LANDLOCK_VERSION_WITH_SCOPES = 6, LANDLOCK_ABSTRACT_SOCKETS = 1 };

bool ak_can_scope_abstract_sockets(void) {
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_ASK_VERSION) >= LANDLOCK_VERSION_WITH_SCOPES;
}

int ak_scope_abstract_sockets(void) {
    struct {
        uint64_t files, network, scoped;
    } wanted = {.scoped = LANDLOCK_ABSTRACT_SOCKETS};
    int rules = syscall(SYS_landlock_create_ruleset, &wanted, sizeof wanted, 0);
    if (rules < 0) return -1;
    int result = prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ? -1 : syscall(SYS_landlock_restrict_self, rules, 0);
    int failure = errno;
    close(rules);
    errno = failure;
    return result;
}

int ak_open_terminal(int model, int *outer, int *inner) {
    *outer = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*outer < 0) return -1;
    *inner = unlockpt(*outer) < 0 ? -1 : ioctl(*outer, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*inner < 0) {
        int failure = errno;
        close(*outer);
        errno = failure;
        return -1;
    }
    ak_copy_terminal_size(model, *inner);
    return 0;
}

bool ak_copy_terminal_size(int from, int to) {
    struct winsize size, earlier;
    if (ioctl(from, TIOCGWINSZ, &size) < 0 || ioctl(to, TIOCGWINSZ, &earlier) < 0) return false;
    return memcmp(&size, &earlier, sizeof size) != 0 && ioctl(to, TIOCSWINSZ, &size) == 0;
}

int ak_spawn_chdir(posix_spawn_file_actions_t *actions, const char *path) {
    return posix_spawn_file_actions_addchdir_np(actions, path);
}

int ak_spawn_close_from(posix_spawn_file_actions_t *actions, int first) {
    return posix_spawn_file_actions_addclosefrom_np(actions, first);
}

ssize_t ak_copy_range(int from, off_t *from_offset, int to, off_t *to_offset, size_t length) {
    return copy_file_range(from, from_offset, to, to_offset, length, 0);
}

int ak_start_writeback(int descriptor, off_t offset, off_t length) {
    return sync_file_range(descriptor, offset, length, SYNC_FILE_RANGE_WRITE);
}

int ak_rename_no_replace(int from_folder, const char *from, int to_folder, const char *to) {
    return renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE);
}

// The kernel grants a write lease only to a file's sole descriptor. If the file is opened during the lease, the holder
// gets a signal, so that is set to one which does nothing by default.
bool ak_is_only_opening(int descriptor) {
    if (fcntl(descriptor, F_SETSIG, SIGURG) < 0 || fcntl(descriptor, F_SETLEASE, F_WRLCK) < 0) return false;
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    return true;
}

int ak_signal_group_on_event(int descriptor, pid_t group, int signal) {
    if (fcntl(descriptor, F_SETOWN, -group) < 0 || fcntl(descriptor, F_SETSIG, signal) < 0) return -1;
    return fcntl(descriptor, F_SETFL, O_ASYNC);
}

int ak_memfd(const char *name) { return memfd_create(name, MFD_CLOEXEC); }

enum { ALL_SEALS = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE };

int ak_sealed_memfd(const char *name, const void *bytes, size_t length) {
    int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0) return -1;
    // A short write sets no error of its own.
    errno = ENOSPC;
    if (write(file, bytes, length) == (ssize_t)length && fcntl(file, F_ADD_SEALS, ALL_SEALS) == 0) return file;
    int failure = errno;
    close(file);
    errno = failure;
    return -1;
}

bool ak_is_sealed(int descriptor) {
    int seals = fcntl(descriptor, F_GET_SEALS);
    return seals >= 0 && (seals & ALL_SEALS) == ALL_SEALS;
}

int ak_is_memory_backed(const char *path) {
    struct statfs info;
    return statfs(path, &info) < 0 ? -1 : info.f_type == TMPFS_MAGIC || info.f_type == RAMFS_MAGIC;
}

void ak_buffer_output_by_line(void) {
    fflush(stdout);
    setvbuf(stdout, NULL, _IOLBF, 0);
}
