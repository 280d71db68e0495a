/* A program that keeps the PKCS #11 module loaded, as ssh-agent does. It prints the number of keys, or "failed", at
 * once and then after each SIGUSR1. */
#include <assert.h>
#include <dlfcn.h>
#include <p11-kit-1/p11-kit/pkcs11.h>
#include <signal.h>
#include <stdio.h>

static CK_FUNCTION_LIST *module;

static void check_nothing_works(void) {
    CK_INFO info;
    CK_TOKEN_INFO token;
    CK_ULONG count;
    CK_SESSION_HANDLE session;
    assert(module->C_GetInfo(&info) == CKR_CRYPTOKI_NOT_INITIALIZED);
    assert(module->C_GetSlotList(CK_TRUE, NULL, &count) == CKR_CRYPTOKI_NOT_INITIALIZED);
    assert(module->C_GetTokenInfo(0, &token) == CKR_CRYPTOKI_NOT_INITIALIZED);
    assert(module->C_GetMechanismList(0, NULL, &count) == CKR_CRYPTOKI_NOT_INITIALIZED);
    assert(module->C_OpenSession(0, CKF_SERIAL_SESSION, NULL, NULL, &session) == CKR_CRYPTOKI_NOT_INITIALIZED);
    assert(module->C_CloseAllSessions(0) == CKR_CRYPTOKI_NOT_INITIALIZED);
}

static void count_keys(CK_SESSION_HANDLE session) {
    CK_OBJECT_CLASS class = CKO_PRIVATE_KEY;
    CK_ATTRIBUTE wanted = {CKA_CLASS, &class, sizeof class};
    CK_OBJECT_HANDLE keys[8];
    CK_ULONG count;
    CK_RV result = module->C_FindObjectsInit(session, &wanted, 1);
    if (result != CKR_OK) {
        assert(result == CKR_DEVICE_ERROR || result == CKR_FUNCTION_FAILED);
        puts("failed");
        return;
    }
    assert(module->C_FindObjects(session, keys, 8, &count) == CKR_OK);
    assert(module->C_FindObjectsFinal(session) == CKR_OK);
    printf("%lu\n", count);
}

int main(int count, char **arguments) {
    assert(count == 2);
    setlinebuf(stdout);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    CK_C_GetFunctionList get_functions = dlsym(dlopen(arguments[1], RTLD_NOW), "C_GetFunctionList");
    assert(get_functions && get_functions(&module) == CKR_OK);
    check_nothing_works();
    CK_SESSION_HANDLE session;
    assert(module->C_Initialize(NULL) == CKR_OK);
    assert(module->C_OpenSession(1, CKF_SERIAL_SESSION, NULL, NULL, &session) == CKR_SLOT_ID_INVALID);
    assert(module->C_OpenSession(0, CKF_SERIAL_SESSION, NULL, NULL, &session) == CKR_OK);
    do {
        count_keys(session);
    } while (sigwaitinfo(&signals, NULL) == SIGUSR1);
    assert(module->C_Finalize(NULL) == CKR_OK);
    check_nothing_works();
    return 0;
}
