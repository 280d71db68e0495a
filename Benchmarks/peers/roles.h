/* The servers and transports that peerbench.c chooses from. */
#pragma once
#include "measure.h"

extern const struct transport RAW;
void run_relay(const char *path);
void run_echo_direct(const char *path);
void run_echo_relay(const char *path);

extern const struct transport SEALED;
void run_echo_sealed(int fd);

extern const struct transport DBUS;
void run_echo_dbus(const char *path);
void run_listener(const char *path);
/* The arguments are PATH, LISTENERS and SECONDS. It prints one JSON object. */
void run_emitter(char **arguments);
void run_controller(const char *path, int fd);
