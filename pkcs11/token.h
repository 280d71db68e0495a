/* What the parts of the PKCS #11 module share. The service and the objects are used with the module's one lock held. */
#ifndef APPKINETICS_TOKEN_H
#define APPKINETICS_TOKEN_H

#include <appkinetics.h>
#include <p11-kit/pkcs11.h>

/* service.c: the way to the credential service. */

/* Takes over `params`. It returns the reply, or NULL after saying why on standard error and setting `*failure`. */
ak_value *service_call(const char *method, ak_value *params, CK_RV *failure);
void service_close(void);

/* objects.c: each credential as a certificate, a public key and a private key. */

struct key {
    const char *id;
    CK_KEY_TYPE type;
    CK_ULONG signature_size;
};

/* Asks the service anew. The handles are the caller's to free, and those of the best credential come first. */
CK_RV objects_find(const CK_ATTRIBUTE *wanted, CK_ULONG wanted_count, CK_OBJECT_HANDLE **handles, CK_ULONG *count);
CK_RV objects_get_attributes(CK_OBJECT_HANDLE handle, CK_ATTRIBUTE *attributes, CK_ULONG count);
/* False unless the handle is a private key's. The ID lasts until objects_free. */
bool objects_private_key(CK_OBJECT_HANDLE handle, struct key *key);
void objects_free(void);

/* signing.c */

struct signing {
    struct key key;
    /* NULL except with PSS. */
    const char *hash;
    CK_ULONG salt_length;
};

CK_RV signing_mechanisms(CK_MECHANISM_TYPE *list, CK_ULONG *count);
CK_RV signing_mechanism_info(CK_MECHANISM_TYPE type, CK_MECHANISM_INFO *info);
CK_RV signing_begin(struct signing *signing, const CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key);
/* `signature` has room for the key's signature_size. */
CK_RV signing_finish(const struct signing *signing, const CK_BYTE *data, CK_ULONG length, CK_BYTE *signature);

/* sessions.c: the entry points that need the lock. */

void sessions_add_functions(CK_FUNCTION_LIST *list);
/* Whether the module is initialized and has this slot. It needs no lock, which another thread may hold during a prompt. */
CK_RV sessions_check_slot(CK_SLOT_ID slot);

#endif
