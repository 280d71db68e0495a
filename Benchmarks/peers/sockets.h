/* Blocking Unix stream sockets. Any failure ends the process. */
#pragma once
#include <stddef.h>

int listen_on(const char *path);
int connect_to(const char *path);

/* Enlarges the send buffer, as sd-bus does with its own, and returns the socket. */
int widen(int fd);

void write_all(int fd, const void *bytes, size_t size);
size_t read_some(int fd, void *bytes, size_t room);
