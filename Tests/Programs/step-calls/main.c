// Usage: step-calls EVENTS ORDERS PROGRAM [ARGUMENT...]
//
// Becomes PROGRAM, and lets a test hold it before each system call that changes a file or sends a message. EVENTS and
// ORDERS are named pipes. After the order "s", each such call is announced in EVENTS as its name, its thread and its
// first argument, and waits for the next order: "s" to run and stop again, or "r" to run freely.
#define _GNU_SOURCE
#include <CallSupervisor.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) {SYS_##name, #name}

static const struct call {
    int number;
    const char *name;
} calls[] = {
    CALL(fsync), CALL(fdatasync), CALL(write), CALL(pwrite64), CALL(copy_file_range), CALL(ftruncate), CALL(openat),
    CALL(mkdirat), CALL(linkat), CALL(symlinkat), CALL(renameat2), CALL(unlinkat), CALL(sendto), CALL(sendmsg),
    CALL(prctl),
#ifdef SYS_renameat
    CALL(renameat),
#endif
#ifdef SYS_mkdir
    CALL(mkdir), CALL(rmdir), CALL(link), CALL(symlink), CALL(rename), CALL(unlink),
#endif
};
enum { call_count = sizeof calls / sizeof *calls };

static int events, orders;

static bool changes_something(const struct seccomp_data *call) {
    if (call->nr == SYS_openat) return call->args[2] & O_CREAT;
    // Eight bytes wake the event loop.
    return call->nr != SYS_write || call->args[2] != sizeof(uint64_t);
}

// Returns whether to stop at the next call.
static bool take_order(void) {
    char order;
    require(read(orders, &order, 1) == 1, "read an order");
    return order == 's';
}

static int decide(const struct seccomp_notif *request) {
    static bool is_stepping;
    // The test has to see which file a descriptor stands for, which a process that is not dumpable hides.
    if (request->data.nr == SYS_prctl) return request->data.args[0] == PR_SET_DUMPABLE ? verdict_skip : verdict_run;
    if (!changes_something(&request->data)) return verdict_run;
    struct pollfd waiting = {.fd = orders, .events = POLLIN};
    if (!is_stepping && poll(&waiting, 1, 0) > 0) is_stepping = take_order();
    if (!is_stepping) return verdict_run;
    const struct call *call = calls;
    while (call->number != request->data.nr) call++;
    require(dprintf(events, "%s %u %d\n", call->name, request->pid, (int)request->data.args[0]) > 0, "announce a call");
    is_stepping = take_order();
    return verdict_run;
}

int main(int count, char **words) {
    if (count < 4) {
        fputs("Usage: step-calls EVENTS ORDERS PROGRAM [ARGUMENT...]\n", stderr);
        return 2;
    }
    require((events = open(words[1], O_RDWR | O_CLOEXEC)) >= 0, "open the pipe for events");
    require((orders = open(words[2], O_RDWR | O_CLOEXEC)) >= 0, "open the pipe for orders");
    int numbers[call_count];
    for (int index = 0; index < call_count; index++) numbers[index] = calls[index].number;
    run_supervised(words + 3, numbers, call_count, decide);
}
