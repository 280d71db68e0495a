/*
 * The echo of the benchmarks in C.
 *
 *     echo                   provides it, with a handler on the library's thread
 *     echo PROVIDER SECONDS  calls it, and prints the median round trip
 */
#include <appkinetics.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SERVICE "com.example.bench"

enum { SIZE = 64, MOST_SAMPLES = 1 << 20 };

static ak_error *error;
static double samples[MOST_SAMPLES];

static int fail(void) {
    fprintf(stderr, "echo: %s\n", error ? ak_error_message(error) : "The echo is not the call.");
    return 1;
}

static double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static void echo(ak_request *request, void *context) {
    (void)context;
    ak_request_reply(request, ak_value_copy(ak_request_params(request)), NULL);
    ak_request_free(request);
}

static size_t sample(ak_app *app, const char *provider, double span_us) {
    char payload[SIZE];
    memset(payload, 'x', SIZE);
    size_t count = 0;
    for (double start = now_us(), until = start + span_us; start < until && count < MOST_SAMPLES;) {
        ak_value *reply = ak_call(app, provider, SERVICE, NULL, "echo", ak_value_new_bytes(payload, SIZE), NULL, &error);
        if (ak_value_size(ak_value_get(reply, "params")) != SIZE) exit(fail());
        ak_value_free(reply);
        double end = now_us();
        samples[count++] = end - start;
        start = end;
    }
    return count;
}

int main(int argc, char **argv) {
    ak_app *app = ak_authorize(NULL, &error);
    if (!app) return fail();
    if (argc < 3) {
        if (!ak_provide(app, SERVICE, NULL, echo, NULL, &error)) return fail();
        /* No request waits here, so this returns once the app is closed. */
        while (!error) ak_next_request(app, -1, &error);
        return fail();
    }
    sample(app, argv[1], atof(argv[2]) * 1e5);
    size_t count = sample(app, argv[1], atof(argv[2]) * 1e6);
    qsort(samples, count, sizeof *samples, ascending);
    printf("{\"rtt_p50_us\":%.2f}\n", samples[count / 2]);
    ak_app_free(app);
    return 0;
}
