#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include "support.h"

enum { IDLE_PEERS = 500, MAX_SAMPLES = 1 << 20 };

struct run {
    const struct transport *transport;
    const char *address;
    pid_t broker, echo;
    double span_us;
};

char payload[LARGE];
static double samples[MAX_SAMPLES];

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static void print_latency(const char *name, size_t n) {
    qsort(samples, n, sizeof *samples, ascending);
    printf("\"%s_p50_us\":%.2f,\"%s_p99_us\":%.2f,\"%s_samples\":%zu,",
           name, samples[n / 2], name, samples[n * 99 / 100], name, n);
}

/* RSS counts shared libraries; the anonymous part is the process's own. */
static void print_memory(const char *name, pid_t pid) {
    char line[256];
    long kib;
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *f = fopen(line, "r");
    if (!f) die(line, errno);
    while (fgets(line, sizeof line, f)) {
        if (sscanf(line, "VmRSS: %ld", &kib) == 1) printf("\"rss_%s_kib\":%ld,", name, kib);
        if (sscanf(line, "RssAnon: %ld", &kib) == 1) printf("\"anon_%s_kib\":%ld,", name, kib);
    }
    fclose(f);
}

static double cpu_us(pid_t pid) {
    clockid_t clock;
    int error = clock_getcpuclockid(pid, &clock);
    if (error) die("clock_getcpuclockid", error);
    return clock_us(clock);
}

/* The CPU time so far, in the kernel and outside it, of all threads. */
struct cpu {
    double broker_us, total_us;
};

static struct cpu read_cpu(const struct run *run) {
    double broker = run->broker ? cpu_us(run->broker) : 0;
    return (struct cpu){broker, broker + cpu_us(run->echo) + clock_us(CLOCK_PROCESS_CPUTIME_ID)};
}

static void time_connections(const struct run *run) {
    static void *idle[IDLE_PEERS];
    if (run->broker) print_memory("idle", run->broker);
    for (int i = 0; i < IDLE_PEERS; i++) {
        double start = now_us();
        idle[i] = run->transport->open_idle(run->address);
        samples[i] = now_us() - start;
    }
    if (run->broker) print_memory("500", run->broker);
    print_latency("connect", IDLE_PEERS);
    for (int i = 0; i < IDLE_PEERS; i++) run->transport->close(idle[i]);
}

static void time_calls(const struct run *run, void *connection, const char *name, size_t size) {
    double warm = now_us() + run->span_us / 10;
    while (now_us() < warm) run->transport->call(connection, size);

    struct cpu before = read_cpu(run);
    double start = now_us(), until = start + run->span_us;
    size_t n = 0;
    do {
        run->transport->call(connection, size);
        double end = now_us();
        samples[n++] = end - start;
        start = end;
    } while (start < until && n < MAX_SAMPLES);
    struct cpu after = read_cpu(run);

    if (run->broker) printf("\"%s_broker_cpu_us\":%.2f,", name, (after.broker_us - before.broker_us) / n);
    printf("\"%s_total_cpu_us\":%.2f,", name, (after.total_us - before.total_us) / n);
    print_latency(name, n);
}

static double rate(const struct run *run, void *connection, bool batched) {
    double start = now_us();
    long done = run->transport->pipeline(connection, start + run->span_us, batched);
    return done * 1e6 / (now_us() - start);
}

void run_client(const struct transport *transport, char **arguments) {
    struct run run = {
        .transport = transport,
        .address = arguments[0],
        .broker = atoi(arguments[1]),
        .echo = atoi(arguments[2]),
        .span_us = atof(arguments[3]) * 1e6,
    };
    /* Memory that was never written is the one shared zero page, which is unfairly quick to read. */
    memset(payload, 'x', sizeof payload);
    printf("{");

    /* Memory comes first, before large payloads grow the broker's heap. */
    if (transport->open_idle) time_connections(&run);

    void *connection = transport->open(run.address);
    time_calls(&run, connection, "rtt_64b", SMALL);
    time_calls(&run, connection, "rtt_64k", MEDIUM);
    time_calls(&run, connection, "rtt_1m", LARGE);
    if (transport->can_batch) printf("\"window64_batched_per_s\":%.0f,", rate(&run, connection, true));
    printf("\"window64_per_s\":%.0f}\n", rate(&run, connection, false));
    transport->close(connection);
}
