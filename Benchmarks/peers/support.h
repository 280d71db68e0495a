/* Failure, clocks and the "ready" line, for every role. */
#pragma once
#include <errno.h>
#include <time.h>

__attribute__((noreturn)) void die(const char *what, int error);

/* Checks a libc call, which fails with -1 and errno. */
#define SYS(call) ({ long r_ = (call); if (r_ < 0) die(#call, errno); r_; })

double clock_us(clockid_t clock);
double now_us(void);

/* Tells the script that a server now serves. */
void ready(void);
