#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void die(const char *what, int error) {
    fprintf(stderr, "peerbench: %s: %s\n", what, strerror(error));
    exit(1);
}

double clock_us(clockid_t clock) {
    struct timespec t;
    SYS(clock_gettime(clock, &t));
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

double now_us(void) { return clock_us(CLOCK_MONOTONIC); }

void ready(void) {
    puts("ready");
    fflush(stdout);
}
