#include "sockets.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "measure.h"
#include "support.h"

static struct sockaddr_un address(const char *path) {
    struct sockaddr_un a = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof a.sun_path) die(path, ENAMETOOLONG);
    strcpy(a.sun_path, path);
    return a;
}

int listen_on(const char *path) {
    struct sockaddr_un a = address(path);
    int fd = SYS(socket(AF_UNIX, SOCK_STREAM, 0));
    SYS(bind(fd, (struct sockaddr *)&a, sizeof a));
    SYS(listen(fd, SOMAXCONN));
    return fd;
}

int connect_to(const char *path) {
    struct sockaddr_un a = address(path);
    int fd = SYS(socket(AF_UNIX, SOCK_STREAM, 0));
    SYS(connect(fd, (struct sockaddr *)&a, sizeof a));
    return fd;
}

int widen(int fd) {
    SYS(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){4 * LARGE}, sizeof(int)));
    return fd;
}

void write_all(int fd, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) done += SYS(send(fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL));
}

size_t read_some(int fd, void *bytes, size_t room) {
    size_t got = SYS(recv(fd, bytes, room, 0));
    if (got == 0) die("recv", ECONNRESET);
    return got;
}
