/* An echo over D-Bus, through sd-bus. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>

#include "bus.h"
#include "roles.h"
#include "sockets.h"
#include "support.h"

/* baselines.py gives busctl the same name. */
#define ECHO_NAME "org.example.Echo"

void *dbus_open(const char *path) {
    char bus_address[256];
    const char *unique;
    sd_bus *bus;
    snprintf(bus_address, sizeof bus_address, "unix:path=%s", path);
    BUS(sd_bus_new(&bus));
    BUS(sd_bus_set_address(bus, bus_address));
    BUS(sd_bus_set_bus_client(bus, true));
    BUS(sd_bus_start(bus));
    BUS(sd_bus_get_unique_name(bus, &unique)); /* waits for the reply to Hello */
    return bus;
}
static void dbus_close(void *bus) { sd_bus_close_unref(bus); }

void dbus_step(sd_bus *bus) {
    if (BUS(sd_bus_process(bus, NULL)) == 0) BUS(sd_bus_wait(bus, UINT64_MAX));
}

static int on_request(sd_bus_message *request, void *data, sd_bus_error *error) {
    sd_bus_message *reply;
    const void *bytes;
    size_t size;
    (void)data, (void)error;
    BUS(sd_bus_message_read_array(request, 'y', &bytes, &size));
    BUS(sd_bus_message_new_method_return(request, &reply));
    BUS(sd_bus_message_append_array(reply, 'y', bytes, size));
    BUS(sd_bus_send(NULL, reply, NULL));
    sd_bus_message_unref(reply);
    return 1;
}

void run_echo_dbus(const char *path) {
    sd_bus *bus = dbus_open(path);
    BUS(sd_bus_add_object(bus, NULL, "/", on_request, NULL));
    BUS(sd_bus_request_name(bus, ECHO_NAME, 0));
    for (ready();;) dbus_step(bus);
}

static sd_bus_message *new_request(sd_bus *bus, size_t size) {
    sd_bus_message *m;
    BUS(sd_bus_message_new_method_call(bus, &m, ECHO_NAME, "/", ECHO_NAME, "Echo"));
    BUS(sd_bus_message_append_array(m, 'y', payload, size));
    return m;
}

static void check_reply(sd_bus_message *reply, size_t expected) {
    const void *bytes;
    size_t size;
    BUS(-sd_bus_message_get_errno(reply));
    BUS(sd_bus_message_read_array(reply, 'y', &bytes, &size));
    if (size != expected) die("reply", EBADMSG);
}

static void dbus_call(void *bus, size_t size) {
    sd_bus_message *request = new_request(bus, size), *reply;
    BUS(sd_bus_call(bus, request, 0, NULL, &reply));
    check_reply(reply, size);
    sd_bus_message_unref(request);
    sd_bus_message_unref(reply);
}

static int on_reply(sd_bus_message *reply, void *done, sd_bus_error *error) {
    (void)error;
    check_reply(reply, SMALL);
    ++*(long *)done;
    return 1;
}

static long dbus_pipeline(void *bus, double until, bool batched) {
    long sent = 0, done = 0;
    (void)batched; /* sd-bus always writes one message at a time */
    for (;; dbus_step(bus)) {
        for (; sent - done < WINDOW && now_us() < until; sent++) {
            sd_bus_message *request = new_request(bus, SMALL);
            BUS(sd_bus_call_async(bus, NULL, request, on_reply, &done, 0));
            sd_bus_message_unref(request);
        }
        if (done == sent) return done;
    }
}

const struct transport DBUS = {
    .open = dbus_open,
    .open_idle = dbus_open,
    .close = dbus_close,
    .call = dbus_call,
    .pipeline = dbus_pipeline,
};

/* dbus-broker-launch needs the journal and connects to the standard bus, so
 * the broker is driven through its controller socket: see dbus-broker(1).
 * The policy allows everything. Its signature is not a stable interface; this
 * one is version 33's, and other versions may reject it. */
#define RULES "(bta(btbs)a(btssssuutt)a(btssssuutt))"
#define POLICY "(a(u" RULES ")a(buu" RULES ")a(ss)bs)"
#define ALLOW true, UINT64_C(1) /* verdict, priority */
#define ANY_MESSAGE ALLOW, "", "", "", "", 0u, 0u, UINT64_C(0), UINT64_MAX

void run_controller(const char *path, int fd) {
    int listener = listen_on(path);
    sd_bus *bus;
    SYS(fcntl(listener, F_SETFL, O_NONBLOCK));
    BUS(sd_bus_new(&bus));
    BUS(sd_bus_set_fd(bus, fd, fd));
    BUS(sd_bus_start(bus));
    BUS(sd_bus_call_method(
        bus, NULL, "/org/bus1/DBus/Broker", "org.bus1.DBus.Broker", "AddListener", NULL, NULL,
        "ohv", "/org/bus1/DBus/Listener/0", listener, POLICY,
        1, UINT32_MAX,                  /* one rule set, for every user: */
        ALLOW, 1, ALLOW, true, "",      /*   connect, own any name */
        1, ANY_MESSAGE, 1, ANY_MESSAGE, /*   send, receive */
        0, 0, false, "session"));       /* no group, SELinux or AppArmor rules */
    for (ready();;) dbus_step(bus);
}
