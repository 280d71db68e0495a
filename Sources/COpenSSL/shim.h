// cms.h declares its PEM functions only if this comes first.
#include <openssl/pem.h>

#include <openssl/cms.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/kdf.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/rsa.h>
#include <openssl/x509v3.h>

// RFC 2253, with letters beyond ASCII as they are.
static const unsigned long AK_NAME_FORMAT = XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB;

// OpenSSL's parameter lists are made with macros, which Swift cannot use. Its older calls build them more slowly.

static inline int ak_gcm_get_tag(EVP_CIPHER_CTX *context, void *tag) {
    OSSL_PARAM list[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, 16), OSSL_PARAM_END};
    return EVP_CIPHER_CTX_get_params(context, list);
}

static inline int ak_gcm_set_tag(EVP_CIPHER_CTX *context, void *tag) {
    OSSL_PARAM list[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, 16), OSSL_PARAM_END};
    return EVP_CIPHER_CTX_set_params(context, list);
}

static inline int ak_hkdf_sha256(EVP_KDF_CTX *context, const void *key, size_t key_size, const void *salt,
                                 size_t salt_size, const void *info, size_t info_size, void *output, size_t size) {
    OSSL_PARAM list[] = {
        OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, (char *)"SHA256", 6),
        OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, (void *)key, key_size),
        OSSL_PARAM_octet_string(OSSL_KDF_PARAM_SALT, (void *)salt, salt_size),
        OSSL_PARAM_octet_string(OSSL_KDF_PARAM_INFO, (void *)info, info_size), OSSL_PARAM_END};
    return EVP_KDF_derive(context, output, size, list);
}
