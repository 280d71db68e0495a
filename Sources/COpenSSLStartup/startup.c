#include <openssl/crypto.h>

// By default OpenSSL frees its state in an exit handler, while the library's threads may still be using it. Only the
// first initialization in a process can decline that, so this one runs before the host's `main` can use OpenSSL.
__attribute__((constructor)) static void decline_exit_handler(void) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}
