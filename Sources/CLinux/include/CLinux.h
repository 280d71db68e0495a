// What Swift's Glibc module lacks: Linux-only headers, GNU extensions, macros and variadic calls.
// Each function returns what the call that it wraps returns, and leaves errno as that call set it.
#ifndef CLINUX_H
#define CLINUX_H

#include <malloc.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/types.h>

// The most that the kernel passes in one message (SCM_MAX_FD).
enum { AK_MAX_DESCRIPTORS = 253 };

extern const int AK_O_PATH;
extern const int AK_O_TMPFILE;
extern const short AK_SPAWN_SETSID;

int ak_accept(int listener);
int ak_peer_credentials(int socket, pid_t *pid, uid_t *uid);
int ak_wait(int poller, struct epoll_event *events, int capacity, int timeout);
ssize_t ak_send(int socket, const void *bytes, size_t length, const int *descriptors, int count);
ssize_t ak_send_pieces(int socket, const struct iovec *pieces, int count);
// `descriptors` has room for AK_MAX_DESCRIPTORS.
ssize_t ak_receive(int socket, void *bytes, size_t length, int *descriptors, int *count, bool *truncated);
// The kernel memory taken by what was sent and not yet read, or -1.
int ak_unread_output(int socket);
int ak_unread_input(int socket);
void ak_refuse_descriptors(int socket);
int ak_usable_cpus(void);
/// Sleeps until a descriptor is readable, or for that long, which must be under a second. `second` may be -1.
/// It returns what ppoll does.
int ak_await_input(int first, int second, long nanoseconds);
// False at the deadline, which is in nanoseconds on CLOCK_MONOTONIC, and once a signal handler has run.
bool ak_await_semaphore(sem_t *semaphore, long long deadline);

int ak_pidfd_open(pid_t pid);
int ak_set_dumpable(bool dumpable);
int ak_set_subreaper(void);
int ak_set_parent_death_signal(int signal);
// Has the kernel send a signal to a process group whenever the descriptor becomes ready. It replaces the status flags.
int ak_signal_group_on_event(int descriptor, pid_t group, int signal);
// Whether the kernel can do the next, as Linux can from 6.12 on where Landlock is enabled.
bool ak_can_scope_abstract_sockets(void);
// Keeps this thread, and all that it starts, from the abstract sockets of other processes. It cannot be undone.
int ak_scope_abstract_sockets(void);
// A new terminal like the one behind `model`. Both ends are close-on-exec.
int ak_open_terminal(int model, int *outer, int *inner);
// Returns whether that has changed anything.
bool ak_copy_terminal_size(int from, int to);
int ak_name_thread(const char *name);
int ak_pipe(int ends[2]);
int ak_spawn_chdir(posix_spawn_file_actions_t *actions, const char *path);
int ak_spawn_close_from(posix_spawn_file_actions_t *actions, int first);
char **ak_environment(void);
// Has stdio write each line of standard output at once, as it does to a terminal.
void ak_buffer_output_by_line(void);

ssize_t ak_copy_range(int from, off_t *from_offset, int to, off_t *to_offset, size_t length);
int ak_start_writeback(int descriptor, off_t offset, off_t length);
int ak_rename_no_replace(int from_folder, const char *from, int to_folder, const char *to);
bool ak_is_only_opening(int descriptor);
int ak_memfd(const char *name);
// A file in memory with these contents, which nobody can change.
int ak_sealed_memfd(const char *name, const void *bytes, size_t length);
bool ak_is_sealed(int descriptor);
// 1 for a tmpfs or ramfs, 0 for any other file system, or -1.
int ak_is_memory_backed(const char *path);

#endif
