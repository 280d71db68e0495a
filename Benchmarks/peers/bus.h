/* What the D-Bus roles share. Any failure ends the process. */
#pragma once
#include <systemd/sd-bus.h>

#include "support.h"

/* Checks an sd-bus call, which fails with a negative errno. */
#define BUS(call) ({ int r_ = (call); if (r_ < 0) die(#call, -r_); r_; })

/* Returns an sd_bus. */
void *dbus_open(const char *path);
/* Handles one message, or waits for one. */
void dbus_step(sd_bus *bus);
