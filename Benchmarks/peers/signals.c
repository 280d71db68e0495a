/* Signals over D-Bus, from one emitter to some listeners. Each listener confirms the last signal of a burst, which
 * shows when all have it and keeps the emitter from outrunning the broker's quota. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bus.h"
#include "roles.h"

#define NEWS "org.example.News"

/* bench-probe publishes the same number at once. */
enum { BURST = 256, BURSTS_IN_FLIGHT = 4 };

static int on_signal(sd_bus_message *signal, void *bus, sd_bus_error *error) {
    const void *bytes;
    size_t size;
    (void)error;
    BUS(sd_bus_message_read_array(signal, 'y', &bytes, &size));
    if (size != SMALL) die("signal", EBADMSG);
    if (strcmp(sd_bus_message_get_member(signal), "Last") != 0) return 1;

    sd_bus_message *confirmation;
    BUS(sd_bus_message_new_signal(bus, &confirmation, "/emitter", NEWS, "Got"));
    BUS(sd_bus_message_set_destination(confirmation, sd_bus_message_get_sender(signal)));
    BUS(sd_bus_send(bus, confirmation, NULL));
    sd_bus_message_unref(confirmation);
    return 1;
}

void run_listener(const char *path) {
    sd_bus *bus = dbus_open(path);
    BUS(sd_bus_match_signal(bus, NULL, NULL, "/", NEWS, NULL, on_signal, bus));
    for (ready();;) dbus_step(bus);
}

static int on_confirmation(sd_bus_message *confirmation, void *count, sd_bus_error *error) {
    (void)confirmation, (void)error;
    ++*(long *)count;
    return 1;
}

static void emit_burst(sd_bus *bus, int count) {
    for (int i = 1; i <= count; i++) {
        sd_bus_message *signal;
        BUS(sd_bus_message_new_signal(bus, &signal, "/", NEWS, i == count ? "Last" : "Item"));
        BUS(sd_bus_message_append_array(signal, 'y', payload, SMALL));
        BUS(sd_bus_send(bus, signal, NULL));
        sd_bus_message_unref(signal);
    }
}

/* The signals a second that reach every listener. */
static double rate(sd_bus *bus, int listeners, int burst, int in_flight, double span_us) {
    long bursts = 0, confirmations = 0;
    sd_bus_slot *match;
    BUS(sd_bus_match_signal(bus, &match, NULL, "/emitter", NEWS, "Got", on_confirmation, &confirmations));
    double start = now_us();
    for (;; dbus_step(bus)) {
        for (; bursts - confirmations / listeners < in_flight && now_us() < start + span_us; bursts++) {
            emit_burst(bus, burst);
        }
        if (confirmations == bursts * listeners) break;
    }
    sd_bus_slot_unref(match);
    return bursts * burst * 1e6 / (now_us() - start);
}

void run_emitter(char **arguments) {
    sd_bus *bus = dbus_open(arguments[0]);
    int listeners = atoi(arguments[1]);
    double span_us = atof(arguments[2]) * 1e6;
    memset(payload, 'x', SMALL);
    rate(bus, listeners, BURST, BURSTS_IN_FLIGHT, span_us / 10);
    printf("{\"flowing_per_s\":%.0f,", rate(bus, listeners, BURST, BURSTS_IN_FLIGHT, span_us));
    printf("\"confirmed_per_s\":%.0f}\n", rate(bus, listeners, 1, 1, span_us));
}
