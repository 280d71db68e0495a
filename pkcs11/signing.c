#include <openssl/ec.h>
#include <string.h>

#include "token.h"

/* Each signs a digest that the program has made. RSA without padding is not offered, since it would also decrypt. */
static const CK_MECHANISM_TYPE mechanisms[] = {CKM_RSA_PKCS, CKM_RSA_PKCS_PSS, CKM_ECDSA};

static const struct {
    CK_MECHANISM_TYPE hash;
    CK_RSA_PKCS_MGF_TYPE mask;
    const char *name;
} hashes[] = {
    {CKM_SHA_1, CKG_MGF1_SHA1, "sha1"},      {CKM_SHA224, CKG_MGF1_SHA224, "sha224"},
    {CKM_SHA256, CKG_MGF1_SHA256, "sha256"}, {CKM_SHA384, CKG_MGF1_SHA384, "sha384"},
    {CKM_SHA512, CKG_MGF1_SHA512, "sha512"},
};

CK_RV signing_mechanisms(CK_MECHANISM_TYPE *list, CK_ULONG *count) {
    CK_ULONG room = *count;
    *count = sizeof mechanisms / sizeof *mechanisms;
    if (!list) return CKR_OK;
    if (room < *count) return CKR_BUFFER_TOO_SMALL;
    memcpy(list, mechanisms, sizeof mechanisms);
    return CKR_OK;
}

CK_RV signing_mechanism_info(CK_MECHANISM_TYPE type, CK_MECHANISM_INFO *info) {
    if (type == CKM_ECDSA) {
        *info = (CK_MECHANISM_INFO){224, 521, CKF_SIGN | CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS};
    } else if (type == CKM_RSA_PKCS || type == CKM_RSA_PKCS_PSS) {
        *info = (CK_MECHANISM_INFO){1024, 16384, CKF_SIGN};
    } else {
        return CKR_MECHANISM_INVALID;
    }
    return CKR_OK;
}

CK_RV signing_begin(struct signing *signing, const CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    CK_MECHANISM_INFO info;
    *signing = (struct signing){0};
    if (signing_mechanism_info(mechanism->mechanism, &info) != CKR_OK) return CKR_MECHANISM_INVALID;
    if (!objects_private_key(key, &signing->key)) return CKR_KEY_HANDLE_INVALID;
    if ((mechanism->mechanism == CKM_ECDSA) != (signing->key.type == CKK_EC)) return CKR_KEY_TYPE_INCONSISTENT;
    if (mechanism->mechanism != CKM_RSA_PKCS_PSS) return CKR_OK;

    const CK_RSA_PKCS_PSS_PARAMS *pss = mechanism->pParameter;
    if (!pss || mechanism->ulParameterLen != sizeof *pss) return CKR_MECHANISM_PARAM_INVALID;
    signing->salt_length = pss->sLen;
    for (size_t i = 0; i < sizeof hashes / sizeof *hashes; i++) {
        if (hashes[i].hash == pss->hashAlg && hashes[i].mask == pss->mgf) signing->hash = hashes[i].name;
    }
    return signing->hash && pss->sLen < signing->key.signature_size ? CKR_OK : CKR_MECHANISM_PARAM_INVALID;
}

/* The service gives the two numbers in DER, and PKCS #11 wants them side by side. */
static bool write_ecdsa(const unsigned char *der, size_t length, CK_BYTE *signature, int half) {
    ECDSA_SIG *parsed = d2i_ECDSA_SIG(NULL, &der, (long)length);
    bool is_written = parsed && BN_bn2binpad(ECDSA_SIG_get0_r(parsed), signature, half) == half &&
                      BN_bn2binpad(ECDSA_SIG_get0_s(parsed), signature + half, half) == half;
    ECDSA_SIG_free(parsed);
    return is_written;
}

CK_RV signing_finish(const struct signing *signing, const CK_BYTE *data, CK_ULONG length, CK_BYTE *signature) {
    ak_value *params = ak_value_new_dictionary();
    ak_value_set(params, "id", -1, ak_value_new_string(signing->key.id, -1));
    ak_value_set(params, "digest", -1, ak_value_new_bytes(data, length));
    if (signing->hash) {
        ak_value_set(params, "hash", -1, ak_value_new_string(signing->hash, -1));
        ak_value_set(params, "pssSaltLength", -1, ak_value_new_integer((int64_t)signing->salt_length));
    }
    CK_RV result = CKR_DEVICE_ERROR;
    ak_value *reply = service_call("signDigest", params, &result);
    const ak_value *made = ak_value_get(ak_value_get(reply, "params"), "signature");
    const unsigned char *bytes = ak_value_bytes(made);
    CK_ULONG size = signing->key.signature_size;
    if (bytes && signing->key.type == CKK_EC) {
        if (write_ecdsa(bytes, ak_value_size(made), signature, (int)size / 2)) result = CKR_OK;
    } else if (bytes && ak_value_size(made) == size) {
        memcpy(signature, bytes, size);
        result = CKR_OK;
    }
    ak_value_free(reply);
    return result;
}
