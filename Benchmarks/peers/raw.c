/*
 * The plain floors: an unsealed echo, direct or through a bare relay.
 *
 * A connection opens with one role byte, which is echoed (the "hello"). Frames
 * follow: a native 32-bit length, then the payload.
 */
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "roles.h"
#include "sockets.h"
#include "support.h"

enum { HEADER = 4, MAX_FDS = 4096 };
enum { ROLE_SERVICE = 'S', ROLE_CLIENT = 'C', ROLE_IDLE = 'I' };

static char tx[HEADER + LARGE], rx[HEADER + LARGE];

static int connect_as(const char *path, char role) {
    int fd = widen(connect_to(path));
    write_all(fd, &role, 1);
    read_some(fd, &role, 1);
    return fd;
}

/* Echoes whole frames until the peer closes. The first payload byte chooses
 * between one write per reply (0) and one write for all that arrived (1). */
static void echo_frames(int fd) {
    size_t have = 0;
    for (ssize_t n; (n = recv(fd, rx + have, sizeof rx - have, 0)) > 0;) {
        size_t parsed = 0, sent = 0;
        have += n;
        while (have - parsed >= HEADER) {
            uint32_t size;
            memcpy(&size, rx + parsed, HEADER);
            if (size == 0 || size > LARGE) die("frame", EBADMSG);
            if (have - parsed < HEADER + size) break;
            bool batched = rx[parsed + HEADER];
            parsed += HEADER + size;
            if (!batched) {
                write_all(fd, rx + sent, parsed - sent);
                sent = parsed;
            }
        }
        write_all(fd, rx + sent, parsed - sent);
        have -= parsed;
        if (parsed) memmove(rx, rx + parsed, have);
    }
}

void run_echo_direct(const char *path) {
    int listener = listen_on(path);
    for (ready();;) {
        int fd = widen(SYS(accept(listener, NULL, NULL)));
        char role;
        read_some(fd, &role, 1);
        write_all(fd, &role, 1);
        if (role == ROLE_CLIENT) echo_frames(fd);
        close(fd);
    }
}

void run_echo_relay(const char *path) {
    int fd = connect_as(path, ROLE_SERVICE);
    ready();
    echo_frames(fd);
}

static void watch(int epoll, int fd) {
    if (fd >= MAX_FDS) die("accept", EMFILE);
    SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}));
}

/* Copies bytes between one client and one service, with no parsing, routing or
 * policy. Blocking writes are safe: both ends always drain what they are owed. */
void run_relay(const char *path) {
    static char role[MAX_FDS];
    int listener = listen_on(path), epoll = SYS(epoll_create1(0)), service = -1, client = -1;
    watch(epoll, listener);
    for (ready();;) {
        struct epoll_event events[64];
        int count = SYS(epoll_wait(epoll, events, 64, -1));
        for (int i = 0; i < count; i++) {
            int fd = events[i].data.fd;
            if (fd == listener) {
                watch(epoll, widen(SYS(accept(listener, NULL, NULL))));
                continue;
            }
            ssize_t n = recv(fd, rx, 256 << 10, 0);
            if (n <= 0) {
                role[fd] = 0;
                close(fd);
            } else if (!role[fd]) {
                role[fd] = rx[0];
                if (role[fd] == ROLE_SERVICE) service = fd;
                if (role[fd] == ROLE_CLIENT) client = fd;
                write_all(fd, rx, 1);
            } else {
                write_all(fd == service ? client : service, rx, n);
            }
        }
    }
}

static void *raw_open(const char *path) {
    memcpy(tx + HEADER, payload, LARGE);
    return (void *)(intptr_t)connect_as(path, ROLE_CLIENT);
}

static void *raw_open_idle(const char *path) { return (void *)(intptr_t)connect_as(path, ROLE_IDLE); }

static void raw_close(void *c) { close((intptr_t)c); }

static void put_frame(char *p, uint32_t size, bool batched) {
    memcpy(p, &size, HEADER);
    p[HEADER] = batched;
}

static void raw_call(void *c, size_t size) {
    put_frame(tx, size, false);
    write_all((intptr_t)c, tx, HEADER + size);
    for (size_t got = 0; got < HEADER + size;) got += read_some((intptr_t)c, rx + got, HEADER + size - got);
    if (memcmp(rx, tx, HEADER)) die("reply", EBADMSG);
}

static long raw_pipeline(void *c, double until, bool batched) {
    const long frame = HEADER + SMALL;
    long sent = 0, bytes = 0;
    for (int i = 0; i < WINDOW; i++) put_frame(tx + i * frame, SMALL, batched);
    for (;;) {
        long room = now_us() < until ? WINDOW - (sent - bytes / frame) : 0;
        if (batched) write_all((intptr_t)c, tx, room * frame);
        else for (long i = 0; i < room; i++) write_all((intptr_t)c, tx, frame);
        sent += room;
        if (bytes == sent * frame) return sent;
        bytes += read_some((intptr_t)c, rx, sizeof rx);
    }
}

const struct transport RAW = {
    .open = raw_open,
    .open_idle = raw_open_idle,
    .close = raw_close,
    .call = raw_call,
    .pipeline = raw_pipeline,
    .can_batch = true,
};
