#include <uninorm.h>

// The forms are named by macros that take an address, which Swift cannot use.

static inline uninorm_t ak_nfc(void) { return UNINORM_NFC; }
static inline uninorm_t ak_nfd(void) { return UNINORM_NFD; }
