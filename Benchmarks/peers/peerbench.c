/*
 * Request/reply baselines over Unix sockets and D-Bus.
 *
 * One program plays every role, and baselines.py starts them. Every role uses
 * only the socket it is given, never a system or session bus.
 *
 *   relay         PATH                      minimal epoll relay
 *   echo-direct   PATH                      echo service that listens on PATH
 *   echo-relay    PATH                      echo service behind the relay at PATH
 *   echo-sealed   FD                        sealed echo on one end of a socket pair
 *   echo-dbus     PATH                      echo service on the bus at PATH
 *   controller    PATH FD                   makes a dbus-broker listen on PATH
 *   listener      PATH                      hears signals on the bus at PATH
 *   emitter       PATH LISTENERS SECONDS    measures signals to that many of them
 *   client-raw    PATH BROKER ECHO SECONDS  measures, as measure.h describes
 *   client-sealed FD BROKER ECHO SECONDS    the same on the pair's other end
 *   client-dbus   PATH BROKER ECHO SECONDS  the same over D-Bus
 *
 * Servers print "ready" once they serve.
 */
#include <stdlib.h>
#include <string.h>

#include "roles.h"
#include "support.h"

int main(int argc, char **argv) {
#define ROLE(name, arguments) (argc == 2 + arguments && strcmp(argv[1], name) == 0)
    if (ROLE("relay", 1)) run_relay(argv[2]);
    else if (ROLE("echo-direct", 1)) run_echo_direct(argv[2]);
    else if (ROLE("echo-relay", 1)) run_echo_relay(argv[2]);
    else if (ROLE("echo-sealed", 1)) run_echo_sealed(atoi(argv[2]));
    else if (ROLE("echo-dbus", 1)) run_echo_dbus(argv[2]);
    else if (ROLE("controller", 2)) run_controller(argv[2], atoi(argv[3]));
    else if (ROLE("listener", 1)) run_listener(argv[2]);
    else if (ROLE("emitter", 3)) run_emitter(argv + 2);
    else if (ROLE("client-raw", 4)) run_client(&RAW, argv + 2);
    else if (ROLE("client-sealed", 4)) run_client(&SEALED, argv + 2);
    else if (ROLE("client-dbus", 4)) run_client(&DBUS, argv + 2);
    else die("arguments (see the top of peerbench.c)", EINVAL);
    return 0;
}
