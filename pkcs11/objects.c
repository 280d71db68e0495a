#include <openssl/core_names.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <string.h>

#include "token.h"

enum { CERTIFICATE, PUBLIC_KEY, PRIVATE_KEY, OBJECTS_PER_CREDENTIAL };

struct object {
    CK_ATTRIBUTE *attributes;
    size_t count;
    /* Set once an attribute could not be made. */
    bool is_incomplete;
};

struct credential {
    char *id;
    struct key key;
    struct object objects[OBJECTS_PER_CREDENTIAL];
};

/* None is ever taken out, so that a handle keeps its meaning. */
static struct credential *credentials;
static size_t credential_count;

/* Making the objects */

static void add(struct object *object, CK_ATTRIBUTE_TYPE type, const void *value, size_t length) {
    CK_ATTRIBUTE *longer = reallocarray(object->attributes, object->count + 1, sizeof *longer);
    if (longer) object->attributes = longer;
    void *copy = longer && value ? OPENSSL_memdup(value, length) : NULL;
    if (!copy) {
        object->is_incomplete = true;
        return;
    }
    object->attributes[object->count++] = (CK_ATTRIBUTE){type, copy, length};
}

static void add_number(struct object *object, CK_ATTRIBUTE_TYPE type, CK_ULONG value) {
    add(object, type, &value, sizeof value);
}

static void add_flag(struct object *object, CK_ATTRIBUTE_TYPE type, CK_BBOOL value) {
    add(object, type, &value, sizeof value);
}

/* `encode` is one of libcrypto's i2d functions, each of which takes another type. */
#define ADD_DER(object, type, encode, source)           \
    do {                                                \
        unsigned char *der = NULL;                      \
        int length = encode(source, &der);              \
        add(object, type, der, der ? (size_t)length : 0); \
        OPENSSL_free(der);                              \
    } while (0)

static void add_big_number(struct object *object, CK_ATTRIBUTE_TYPE type, const EVP_PKEY *key, const char *name) {
    BIGNUM *number = NULL;
    unsigned char *bytes = EVP_PKEY_get_bn_param(key, name, &number) ? malloc(BN_num_bytes(number)) : NULL;
    add(object, type, bytes, bytes ? BN_bn2bin(number, bytes) : 0);
    free(bytes);
    BN_free(number);
}

static void add_key_attributes(struct object *object, const X509 *certificate, CK_KEY_TYPE type) {
    const EVP_PKEY *key = X509_get0_pubkey(certificate);
    add_number(object, CKA_KEY_TYPE, type);
    add_flag(object, CKA_DERIVE, CK_FALSE);
    add_flag(object, CKA_LOCAL, CK_FALSE);
    if (type == CKK_RSA) {
        add_big_number(object, CKA_MODULUS, key, OSSL_PKEY_PARAM_RSA_N);
        add_big_number(object, CKA_PUBLIC_EXPONENT, key, OSSL_PKEY_PARAM_RSA_E);
        add_number(object, CKA_MODULUS_BITS, EVP_PKEY_get_bits(key));
        return;
    }
    ADD_DER(object, CKA_EC_PARAMS, i2d_KeyParams, key);
    const ASN1_BIT_STRING *bits = X509_get0_pubkey_bitstr(certificate);
    ASN1_OCTET_STRING *point = ASN1_OCTET_STRING_new();
    if (point && ASN1_OCTET_STRING_set(point, ASN1_STRING_get0_data(bits), ASN1_STRING_length(bits))) {
        ADD_DER(object, CKA_EC_POINT, i2d_ASN1_OCTET_STRING, point);
    } else {
        object->is_incomplete = true;
    }
    ASN1_OCTET_STRING_free(point);
}

static void add_common_attributes(struct object *object, CK_OBJECT_CLASS class, const char *id, const X509 *certificate) {
    long id_length = 0;
    unsigned char *id_bytes = OPENSSL_hexstr2buf(id, &id_length);
    add_number(object, CKA_CLASS, class);
    add(object, CKA_ID, id_bytes, id_length);
    OPENSSL_free(id_bytes);
    add(object, CKA_LABEL, id, strlen(id));
    add_flag(object, CKA_TOKEN, CK_TRUE);
    /* The token has no PIN to log in with. The broker's lock takes its place. */
    add_flag(object, CKA_PRIVATE, CK_FALSE);
    add_flag(object, CKA_MODIFIABLE, CK_FALSE);
    ADD_DER(object, CKA_SUBJECT, i2d_X509_NAME, X509_get_subject_name(certificate));
}

static void make_certificate(struct object *object, const struct key *key, const X509 *certificate) {
    add_common_attributes(object, CKO_CERTIFICATE, key->id, certificate);
    add_number(object, CKA_CERTIFICATE_TYPE, CKC_X_509);
    add_flag(object, CKA_TRUSTED, CK_FALSE);
    ADD_DER(object, CKA_ISSUER, i2d_X509_NAME, X509_get_issuer_name(certificate));
    ADD_DER(object, CKA_SERIAL_NUMBER, i2d_ASN1_INTEGER, X509_get0_serialNumber(certificate));
    ADD_DER(object, CKA_VALUE, i2d_X509, certificate);
}

static void make_public_key(struct object *object, const struct key *key, const X509 *certificate) {
    static const CK_ATTRIBUTE_TYPE unable[] = {CKA_ENCRYPT, CKA_VERIFY, CKA_VERIFY_RECOVER, CKA_WRAP};
    add_common_attributes(object, CKO_PUBLIC_KEY, key->id, certificate);
    add_key_attributes(object, certificate, key->type);
    for (size_t i = 0; i < sizeof unable / sizeof *unable; i++) add_flag(object, unable[i], CK_FALSE);
}

static void make_private_key(struct object *object, const struct key *key, const X509 *certificate) {
    /* The key has been in a file, so it has not always been out of reach. */
    static const CK_ATTRIBUTE_TYPE untrue[] = {
        CKA_DECRYPT,          CKA_SIGN_RECOVER,      CKA_UNWRAP,             CKA_EXTRACTABLE,
        CKA_ALWAYS_SENSITIVE, CKA_NEVER_EXTRACTABLE, CKA_ALWAYS_AUTHENTICATE};
    add_common_attributes(object, CKO_PRIVATE_KEY, key->id, certificate);
    add_key_attributes(object, certificate, key->type);
    add_flag(object, CKA_SIGN, CK_TRUE);
    add_flag(object, CKA_SENSITIVE, CK_TRUE);
    for (size_t i = 0; i < sizeof untrue / sizeof *untrue; i++) add_flag(object, untrue[i], CK_FALSE);
}

static void free_credential(struct credential *credential) {
    for (struct object *object = credential->objects; object < credential->objects + OBJECTS_PER_CREDENTIAL; object++) {
        for (size_t i = 0; i < object->count; i++) OPENSSL_free(object->attributes[i].pValue);
        free(object->attributes);
    }
    free(credential->id);
}

static bool add_credential(const char *id, const X509 *certificate) {
    const EVP_PKEY *key = X509_get0_pubkey(certificate);
    struct credential *longer = reallocarray(credentials, credential_count + 1, sizeof *longer);
    if (longer) credentials = longer;
    struct credential made = {.id = key && longer ? strdup(id) : NULL};
    if (!made.id) return false;
    made.key = EVP_PKEY_is_a(key, "RSA") ? (struct key){made.id, CKK_RSA, EVP_PKEY_get_size(key)}
                                         : (struct key){made.id, CKK_EC, (EVP_PKEY_get_bits(key) + 7) / 8 * 2};
    make_certificate(&made.objects[CERTIFICATE], &made.key, certificate);
    make_public_key(&made.objects[PUBLIC_KEY], &made.key, certificate);
    make_private_key(&made.objects[PRIVATE_KEY], &made.key, certificate);
    for (int kind = 0; kind < OBJECTS_PER_CREDENTIAL; kind++) {
        if (!made.objects[kind].is_incomplete) continue;
        free_credential(&made);
        return false;
    }
    credentials[credential_count++] = made;
    return true;
}

/* Finds or makes the objects of one entry of the service's list. `*index` is SIZE_MAX for one that is not valid now. */
static CK_RV take_credential(const ak_value *entry, size_t *index) {
    const char *id = ak_value_string(ak_value_get(entry, "id"));
    const ak_value *der = ak_value_get(entry, "certificate");
    const unsigned char *start = ak_value_bytes(der);
    X509 *certificate = id && start ? d2i_X509(NULL, &start, (long)ak_value_size(der)) : NULL;
    if (!certificate) return CKR_DEVICE_ERROR;
    CK_RV result = CKR_OK;
    *index = SIZE_MAX;
    if (X509_cmp_timeframe(NULL, X509_get0_notBefore(certificate), X509_get0_notAfter(certificate)) == 0) {
        *index = 0;
        while (*index < credential_count && strcmp(credentials[*index].id, id) != 0) ++*index;
        if (*index == credential_count && !add_credential(id, certificate)) result = CKR_HOST_MEMORY;
    }
    X509_free(certificate);
    return result;
}

void objects_free(void) {
    for (size_t i = 0; i < credential_count; i++) free_credential(&credentials[i]);
    free(credentials);
    credentials = NULL;
    credential_count = 0;
}

/* Reading them */

static CK_OBJECT_HANDLE handle_of(size_t index, int kind) { return index * OBJECTS_PER_CREDENTIAL + kind + 1; }

static const struct credential *credential_of(CK_OBJECT_HANDLE handle, int *kind) {
    if (handle == CK_INVALID_HANDLE || (handle - 1) / OBJECTS_PER_CREDENTIAL >= credential_count) return NULL;
    *kind = (handle - 1) % OBJECTS_PER_CREDENTIAL;
    return &credentials[(handle - 1) / OBJECTS_PER_CREDENTIAL];
}

static const CK_ATTRIBUTE *attribute_of(const struct object *object, CK_ATTRIBUTE_TYPE type) {
    for (size_t i = 0; i < object->count; i++) {
        if (object->attributes[i].type == type) return &object->attributes[i];
    }
    return NULL;
}

static bool matches(const struct object *object, const CK_ATTRIBUTE *wanted, CK_ULONG count) {
    for (CK_ULONG i = 0; i < count; i++) {
        const CK_ATTRIBUTE *own = attribute_of(object, wanted[i].type);
        if (!own || !wanted[i].pValue || own->ulValueLen != wanted[i].ulValueLen) return false;
        if (memcmp(own->pValue, wanted[i].pValue, own->ulValueLen) != 0) return false;
    }
    return true;
}

CK_RV objects_find(const CK_ATTRIBUTE *wanted, CK_ULONG wanted_count, CK_OBJECT_HANDLE **handles, CK_ULONG *count) {
    CK_RV result = CKR_OK;
    ak_value *reply = service_call("list", ak_value_new_dictionary(), &result);
    if (!reply) return result;
    const ak_value *list = ak_value_get(reply, "params");
    *count = 0;
    *handles = calloc(ak_value_size(list) + 1, OBJECTS_PER_CREDENTIAL * sizeof **handles);
    if (!*handles) result = CKR_HOST_MEMORY;
    for (size_t i = 0; result == CKR_OK && i < ak_value_size(list); i++) {
        size_t index = SIZE_MAX;
        result = take_credential(ak_value_at(list, i), &index);
        for (int kind = 0; result == CKR_OK && index != SIZE_MAX && kind < OBJECTS_PER_CREDENTIAL; kind++) {
            if (matches(&credentials[index].objects[kind], wanted, wanted_count)) {
                (*handles)[(*count)++] = handle_of(index, kind);
            }
        }
    }
    ak_value_free(reply);
    if (result != CKR_OK) {
        free(*handles);
        *handles = NULL;
    }
    return result;
}

static bool is_secret(CK_ATTRIBUTE_TYPE type) {
    return type == CKA_VALUE || (type >= CKA_PRIVATE_EXPONENT && type <= CKA_COEFFICIENT);
}

CK_RV objects_get_attributes(CK_OBJECT_HANDLE handle, CK_ATTRIBUTE *attributes, CK_ULONG count) {
    int kind;
    const struct credential *credential = credential_of(handle, &kind);
    if (!credential) return CKR_OBJECT_HANDLE_INVALID;
    /* The standard has every attribute dealt with, even after one has failed. */
    CK_RV result = CKR_OK;
    for (CK_ATTRIBUTE *asked = attributes; asked < attributes + count; asked++) {
        const CK_ATTRIBUTE *own = attribute_of(&credential->objects[kind], asked->type);
        if (!own) {
            result = kind == PRIVATE_KEY && is_secret(asked->type) ? CKR_ATTRIBUTE_SENSITIVE : CKR_ATTRIBUTE_TYPE_INVALID;
            asked->ulValueLen = CK_UNAVAILABLE_INFORMATION;
        } else if (asked->pValue && asked->ulValueLen < own->ulValueLen) {
            result = CKR_BUFFER_TOO_SMALL;
            asked->ulValueLen = CK_UNAVAILABLE_INFORMATION;
        } else {
            if (asked->pValue) memcpy(asked->pValue, own->pValue, own->ulValueLen);
            asked->ulValueLen = own->ulValueLen;
        }
    }
    return result;
}

bool objects_private_key(CK_OBJECT_HANDLE handle, struct key *key) {
    int kind;
    const struct credential *credential = credential_of(handle, &kind);
    if (!credential || kind != PRIVATE_KEY) return false;
    *key = credential->key;
    return true;
}
