#include <seccomp.h>

// Swift cannot use a macro that takes an argument.
static inline uint32_t ak_seccomp_failure(int number) { return SCMP_ACT_ERRNO(number); }
