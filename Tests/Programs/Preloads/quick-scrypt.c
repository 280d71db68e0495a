// Loaded with LD_PRELOAD, it has scrypt do the least work that it can, whatever cost is asked for. It is for tests that
// set hundreds of passwords to see what becomes of the keyring. Tests of the password itself pay the full cost.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <openssl/evp.h>

int EVP_PBE_scrypt(const char *password, size_t password_length, const unsigned char *salt, size_t salt_length,
                   uint64_t n, uint64_t r, uint64_t p, uint64_t memory, unsigned char *key, size_t key_length) {
    (void)n;
    (void)r;
    (void)p;
    __typeof__(EVP_PBE_scrypt) *real = dlsym(RTLD_NEXT, "EVP_PBE_scrypt");
    return real(password, password_length, salt, salt_length, 2, 1, 1, memory, key, key_length);
}
