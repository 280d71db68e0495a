#include <stdio.h>
#include <string.h>

#include "token.h"

static const char service[] = "org.appkinetics.credentials";
/* The app that stands for every program which is not registered itself. */
static const char shared_app[] = "org.appkinetics.pkcs11";

static ak_app *app;

static bool is_named(const ak_error *error, const char *name) { return strcmp(ak_error_name(error), name) == 0; }

static ak_app *authorize(ak_error **error) {
    ak_app *own = ak_authorize(NULL, error);
    if (own || !(is_named(*error, "applicationNotFound") || is_named(*error, "wrongExecutable"))) return own;
    ak_error_free(*error);
    *error = NULL;
    return ak_authorize(shared_app, error);
}

/* A blocked app can still call, and is expected to stop by itself. The program knows of no block, so the module stops. */
static ak_value *call_unless_restricted(const char *method, const ak_value *params, ak_error **error) {
    ak_value *screen = ak_value_new_dictionary();
    ak_value_set(screen, "screen", -1, ak_value_new_string("pkcs11", -1));
    ak_value_free(ak_run(app, "checkMayShow", screen, error));
    return *error ? NULL : ak_call(app, service, service, NULL, method, ak_value_copy(params), NULL, error);
}

static ak_value *call(const char *method, const ak_value *params, ak_error **error) {
    if (!app) app = authorize(error);
    if (!app) return NULL;
    ak_value *reply = call_unless_restricted(method, params, error);
    if (reply || !is_named(*error, "locked")) return reply;
    ak_error_free(*error);
    *error = NULL;
    ak_value_free(ak_run(app, "unlock", NULL, error));
    return *error ? NULL : call_unless_restricted(method, params, error);
}

static CK_RV result_for(const ak_error *error) {
    if (is_named(error, "serviceError")) return CKR_KEY_HANDLE_INVALID;
    if (is_named(error, "invalidParams")) return CKR_DATA_LEN_RANGE;
    if (is_named(error, "promptCancelled")) return CKR_FUNCTION_CANCELED;
    if (is_named(error, "notAllowed") || is_named(error, "blocked")) return CKR_FUNCTION_REJECTED;
    return CKR_DEVICE_ERROR;
}

ak_value *service_call(const char *method, ak_value *params, CK_RV *failure) {
    ak_error *error = NULL;
    ak_value *reply = call(method, params, &error);
    ak_value_free(params);
    if (reply) return reply;
    /* PKCS #11 has no way to pass on a cause or a fix. */
    fprintf(stderr, "appkinetics: %s\n", ak_error_message(error));
    *failure = result_for(error);
    ak_error_free(error);
    /* The app may have been closed for good, as by a restore, so the next call opens it anew. */
    if (*failure == CKR_DEVICE_ERROR) service_close();
    return NULL;
}

void service_close(void) {
    ak_app_free(app);
    app = NULL;
}
