/* The measurements, which are the same for every transport. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum { SMALL = 64, MEDIUM = 64 << 10, LARGE = 1 << 20 };
enum { WINDOW = 64 };

/* The bytes that a client sends. */
extern char payload[LARGE];

struct transport {
    void *(*open)(const char *address);
    /* Opens a connection that makes no calls. Where this is null, connecting is not measured. */
    void *(*open_idle)(const char *address);
    void (*close)(void *connection);
    /* Makes one round trip, with that many bytes each way. */
    void (*call)(void *connection, size_t size);
    /* Keeps WINDOW small calls in flight until that time, and returns how many it made. */
    long (*pipeline)(void *connection, double until, bool batched);
    /* Whether the pipeline can choose between a write for each message and one for many. */
    bool can_batch;
};

/* Measures a transport and prints one JSON object. The arguments are ADDRESS, BROKER, ECHO and SECONDS.
 * BROKER and ECHO are the servers' process IDs, with 0 for no broker. SECONDS is the length of each timed phase. */
void run_client(const struct transport *transport, char **arguments);
