// Runs a program under a seccomp filter that lets a second process decide on some of its system calls. It needs
// Linux 5.8 and no privileges.
#ifndef CALL_SUPERVISOR_H
#define CALL_SUPERVISOR_H

#include <linux/seccomp.h>
#include <stdbool.h>

// Let the call run, or have it seem to succeed without running. Any other verdict is the errno that it fails with.
enum { verdict_run = 0, verdict_skip = -1 };

// Runs in the supervisor, for one call at a time. Calls of the program's children always run.
typedef int decider(const struct seccomp_notif *request);

// Ends the process unless `holds`.
void require(bool holds, const char *action);

// Becomes the program in `words`. `numbers` are the system calls to decide on.
_Noreturn void run_supervised(char **words, const int *numbers, int count, decider *decide);

#endif
