#include <pthread.h>
#include <stdlib.h>

#include "token.h"

enum { MOST_SESSIONS = 1024 };

struct session {
    bool is_open;
    bool is_signing;
    struct signing signing;
    /* NULL unless a search is under way. */
    CK_OBJECT_HANDLE *found;
    CK_ULONG found_count;
    CK_ULONG given_count;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_initialized;
static struct session sessions[MOST_SESSIONS];

/* Takes the lock, which `leave` gives back. It returns NULL, with the reason in `*result`, for a session that is not open. */
static struct session *enter(CK_SESSION_HANDLE handle, CK_RV *result) {
    pthread_mutex_lock(&lock);
    bool is_open = handle >= 1 && handle <= MOST_SESSIONS && sessions[handle - 1].is_open;
    *result = is_open ? CKR_OK : is_initialized ? CKR_SESSION_HANDLE_INVALID : CKR_CRYPTOKI_NOT_INITIALIZED;
    return is_open ? &sessions[handle - 1] : NULL;
}

static CK_RV leave(CK_RV result) {
    pthread_mutex_unlock(&lock);
    return result;
}

CK_RV sessions_check_slot(CK_SLOT_ID slot) {
    if (!is_initialized) return CKR_CRYPTOKI_NOT_INITIALIZED;
    return slot == 0 ? CKR_OK : CKR_SLOT_ID_INVALID;
}

static void end(struct session *session) {
    free(session->found);
    *session = (struct session){0};
}

static CK_RV initialize(void *arguments) {
    const CK_C_INITIALIZE_ARGS *wishes = arguments;
    if (wishes && wishes->pReserved) return CKR_ARGUMENTS_BAD;
    if (wishes && wishes->flags & CKF_LIBRARY_CANT_CREATE_OS_THREADS) return CKR_NEED_TO_CREATE_THREADS;
    if (wishes && wishes->CreateMutex && !(wishes->flags & CKF_OS_LOCKING_OK)) return CKR_CANT_LOCK;
    pthread_mutex_lock(&lock);
    if (is_initialized) return leave(CKR_CRYPTOKI_ALREADY_INITIALIZED);
    is_initialized = true;
    return leave(CKR_OK);
}

static CK_RV finalize(void *reserved) {
    if (reserved) return CKR_ARGUMENTS_BAD;
    pthread_mutex_lock(&lock);
    if (!is_initialized) return leave(CKR_CRYPTOKI_NOT_INITIALIZED);
    for (size_t i = 0; i < MOST_SESSIONS; i++) end(&sessions[i]);
    objects_free();
    service_close();
    is_initialized = false;
    return leave(CKR_OK);
}

static CK_RV open_session(CK_SLOT_ID slot, CK_FLAGS flags, void *, CK_NOTIFY, CK_SESSION_HANDLE *handle) {
    if (!handle) return CKR_ARGUMENTS_BAD;
    if (!(flags & CKF_SERIAL_SESSION)) return CKR_SESSION_PARALLEL_NOT_SUPPORTED;
    pthread_mutex_lock(&lock);
    CK_RV result = sessions_check_slot(slot);
    if (result != CKR_OK) return leave(result);
    /* One that asks to write is opened all the same, since OpenSSH always asks. */
    for (size_t i = 0; i < MOST_SESSIONS; i++) {
        if (sessions[i].is_open) continue;
        sessions[i].is_open = true;
        *handle = i + 1;
        return leave(CKR_OK);
    }
    return leave(CKR_SESSION_COUNT);
}

static CK_RV close_session(CK_SESSION_HANDLE handle) {
    CK_RV result;
    struct session *session = enter(handle, &result);
    if (session) end(session);
    return leave(result);
}

static CK_RV close_all_sessions(CK_SLOT_ID slot) {
    CK_RV result = sessions_check_slot(slot);
    if (result != CKR_OK) return result;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MOST_SESSIONS; i++) end(&sessions[i]);
    return leave(CKR_OK);
}

static CK_RV get_session_info(CK_SESSION_HANDLE handle, CK_SESSION_INFO *info) {
    CK_RV result;
    if (!info) return CKR_ARGUMENTS_BAD;
    if (enter(handle, &result)) *info = (CK_SESSION_INFO){0, CKS_RO_USER_FUNCTIONS, CKF_SERIAL_SESSION, 0};
    return leave(result);
}

/* There is no PIN, so logging in and out only checks the session. */
static CK_RV log_out(CK_SESSION_HANDLE handle) {
    CK_RV result;
    enter(handle, &result);
    return leave(result);
}

static CK_RV log_in(CK_SESSION_HANDLE handle, CK_USER_TYPE, CK_UTF8CHAR *, CK_ULONG) { return log_out(handle); }

static CK_RV get_attributes(CK_SESSION_HANDLE handle, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *list, CK_ULONG count) {
    CK_RV result;
    if (!list && count) return CKR_ARGUMENTS_BAD;
    return leave(enter(handle, &result) ? objects_get_attributes(object, list, count) : result);
}

static CK_RV begin_finding(CK_SESSION_HANDLE handle, CK_ATTRIBUTE *wanted, CK_ULONG count) {
    CK_RV result;
    if (!wanted && count) return CKR_ARGUMENTS_BAD;
    struct session *session = enter(handle, &result);
    if (!session) return leave(result);
    if (session->found) return leave(CKR_OPERATION_ACTIVE);
    session->given_count = 0;
    result = objects_find(wanted, count, &session->found, &session->found_count);
    /* The standard allows a search fewer kinds of failure than a signature. */
    bool is_allowed = result == CKR_OK || result == CKR_DEVICE_ERROR || result == CKR_HOST_MEMORY;
    return leave(is_allowed ? result : CKR_FUNCTION_FAILED);
}

static CK_RV find(CK_SESSION_HANDLE handle, CK_OBJECT_HANDLE *objects, CK_ULONG room, CK_ULONG *count) {
    CK_RV result;
    if (!objects || !count) return CKR_ARGUMENTS_BAD;
    struct session *session = enter(handle, &result);
    if (!session) return leave(result);
    if (!session->found) return leave(CKR_OPERATION_NOT_INITIALIZED);
    for (*count = 0; *count < room && session->given_count < session->found_count; ++*count) {
        objects[*count] = session->found[session->given_count++];
    }
    return leave(CKR_OK);
}

static CK_RV end_finding(CK_SESSION_HANDLE handle) {
    CK_RV result;
    struct session *session = enter(handle, &result);
    if (!session) return leave(result);
    if (!session->found) return leave(CKR_OPERATION_NOT_INITIALIZED);
    free(session->found);
    session->found = NULL;
    return leave(CKR_OK);
}

static CK_RV begin_signing(CK_SESSION_HANDLE handle, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    CK_RV result;
    if (!mechanism) return CKR_ARGUMENTS_BAD;
    struct session *session = enter(handle, &result);
    if (!session) return leave(result);
    if (session->is_signing) return leave(CKR_OPERATION_ACTIVE);
    result = signing_begin(&session->signing, mechanism, key);
    session->is_signing = result == CKR_OK;
    return leave(result);
}

static CK_RV sign(CK_SESSION_HANDLE handle, CK_BYTE *data, CK_ULONG length, CK_BYTE *signature, CK_ULONG *size) {
    CK_RV result;
    struct session *session = enter(handle, &result);
    if (!session) return leave(result);
    if (!session->is_signing) return leave(CKR_OPERATION_NOT_INITIALIZED);
    if (!data || !size) {
        session->is_signing = false;
        return leave(CKR_ARGUMENTS_BAD);
    }
    CK_ULONG room = *size;
    *size = session->signing.key.signature_size;
    /* Asking for the size leaves the operation open. */
    if (!signature) return leave(CKR_OK);
    if (room < *size) return leave(CKR_BUFFER_TOO_SMALL);
    session->is_signing = false;
    return leave(signing_finish(&session->signing, data, length, signature));
}

void sessions_add_functions(CK_FUNCTION_LIST *list) {
    list->C_Initialize = initialize;
    list->C_Finalize = finalize;
    list->C_OpenSession = open_session;
    list->C_CloseSession = close_session;
    list->C_CloseAllSessions = close_all_sessions;
    list->C_GetSessionInfo = get_session_info;
    list->C_Login = log_in;
    list->C_Logout = log_out;
    list->C_GetAttributeValue = get_attributes;
    list->C_FindObjectsInit = begin_finding;
    list->C_FindObjects = find;
    list->C_FindObjectsFinal = end_finding;
    list->C_SignInit = begin_signing;
    list->C_Sign = sign;
}
