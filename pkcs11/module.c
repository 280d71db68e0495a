/* A PKCS #11 module with one token, which holds the shared credentials and can only sign. */
#include <pthread.h>
#include <stddef.h>
#include <string.h>

#include "token.h"

static CK_FUNCTION_LIST functions;

/* The standard's texts are padded with spaces, and do not end with a NUL. */
#define SET_TEXT(field, text)               \
    do {                                    \
        memset(field, ' ', sizeof field);   \
        memcpy(field, text, strlen(text));  \
    } while (0)

static CK_RV get_info(CK_INFO *info) {
    CK_RV result = sessions_check_slot(0);
    if (result != CKR_OK) return result;
    if (!info) return CKR_ARGUMENTS_BAD;
    *info = (CK_INFO){.cryptokiVersion = functions.version, .libraryVersion = {1, 0}};
    SET_TEXT(info->manufacturerID, "AppKinetics");
    SET_TEXT(info->libraryDescription, "Shared credentials");
    return CKR_OK;
}

static CK_RV get_slots(CK_BBOOL, CK_SLOT_ID *slots, CK_ULONG *count) {
    CK_RV result = sessions_check_slot(0);
    if (result != CKR_OK) return result;
    if (!count) return CKR_ARGUMENTS_BAD;
    CK_ULONG room = *count;
    *count = 1;
    if (!slots) return CKR_OK;
    if (room < 1) return CKR_BUFFER_TOO_SMALL;
    slots[0] = 0;
    return CKR_OK;
}

static CK_RV get_slot_info(CK_SLOT_ID slot, CK_SLOT_INFO *info) {
    CK_RV result = sessions_check_slot(slot);
    if (result != CKR_OK) return result;
    if (!info) return CKR_ARGUMENTS_BAD;
    *info = (CK_SLOT_INFO){.flags = CKF_TOKEN_PRESENT};
    SET_TEXT(info->slotDescription, "Shared credentials");
    SET_TEXT(info->manufacturerID, "AppKinetics");
    return CKR_OK;
}

static CK_RV get_token_info(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    CK_RV result = sessions_check_slot(slot);
    if (result != CKR_OK) return result;
    if (!info) return CKR_ARGUMENTS_BAD;
    *info = (CK_TOKEN_INFO){
        .flags = CKF_TOKEN_INITIALIZED | CKF_WRITE_PROTECTED | CKF_PROTECTED_AUTHENTICATION_PATH,
        .ulSessionCount = CK_UNAVAILABLE_INFORMATION,
        .ulRwSessionCount = CK_UNAVAILABLE_INFORMATION,
        .ulTotalPublicMemory = CK_UNAVAILABLE_INFORMATION,
        .ulFreePublicMemory = CK_UNAVAILABLE_INFORMATION,
        .ulTotalPrivateMemory = CK_UNAVAILABLE_INFORMATION,
        .ulFreePrivateMemory = CK_UNAVAILABLE_INFORMATION,
    };
    SET_TEXT(info->label, "AppKinetics");
    SET_TEXT(info->manufacturerID, "AppKinetics");
    SET_TEXT(info->model, "Credentials");
    SET_TEXT(info->serialNumber, "1");
    SET_TEXT(info->utcTime, "");
    return CKR_OK;
}

static CK_RV get_mechanisms(CK_SLOT_ID slot, CK_MECHANISM_TYPE *list, CK_ULONG *count) {
    CK_RV result = sessions_check_slot(slot);
    if (result != CKR_OK) return result;
    return count ? signing_mechanisms(list, count) : CKR_ARGUMENTS_BAD;
}

static CK_RV get_mechanism_info(CK_SLOT_ID slot, CK_MECHANISM_TYPE type, CK_MECHANISM_INFO *info) {
    CK_RV result = sessions_check_slot(slot);
    if (result != CKR_OK) return result;
    return info ? signing_mechanism_info(type, info) : CKR_ARGUMENTS_BAD;
}

static CK_RV unsupported(void) { return CKR_FUNCTION_NOT_SUPPORTED; }

static void fill_functions(void) {
    /* No entry may be NULL. On Linux a function can ignore its arguments, so one serves for all that are left out. */
    CK_RV (*filler)(void) = unsupported;
    for (size_t at = offsetof(CK_FUNCTION_LIST, C_Initialize); at < sizeof functions; at += sizeof filler) {
        memcpy((char *)&functions + at, &filler, sizeof filler);
    }
    functions.version = (CK_VERSION){2, 40};
    functions.C_GetFunctionList = C_GetFunctionList;
    functions.C_GetInfo = get_info;
    functions.C_GetSlotList = get_slots;
    functions.C_GetSlotInfo = get_slot_info;
    functions.C_GetTokenInfo = get_token_info;
    functions.C_GetMechanismList = get_mechanisms;
    functions.C_GetMechanismInfo = get_mechanism_info;
    sessions_add_functions(&functions);
}

__attribute__((visibility("default"))) CK_RV C_GetFunctionList(CK_FUNCTION_LIST **list) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!list) return CKR_ARGUMENTS_BAD;
    pthread_once(&once, fill_functions);
    *list = &functions;
    return CKR_OK;
}
