/*
 * libappkinetics: AppKinetics for C, and for any language that can call C. See appkinetics(3).
 *
 * Ownership. A pointer that is returned without `const` is yours, and has an ak_*_free, which accepts NULL. A `const`
 * one lives as long as the object that it came from, while that is unchanged. A function takes over each `ak_value *`
 * that it is given, even when it fails, except the container of ak_value_append and ak_value_set. It only borrows all
 * else. NULL stands for the null value.
 *
 * Errors. A function with an `error` parameter returns NULL, false or -1 when it fails, and then sets `*error`, which
 * you free. `error` may be NULL.
 *
 * Threads. An app may be used from any number of threads at once. Any other object belongs to one thread at a time,
 * except where its function says otherwise. The library's own threads take no signals, and do not survive fork().
 * In the child of a process that has made an app, whatever needs them fails.
 *
 * Text is UTF-8. A `length` of -1 means that the text ends with a NUL. A function's `timeout` is in milliseconds, where
 * -1 is none. Times within values are in seconds, as in the worker protocol, and there a "timeout" of 0 is none.
 */
#ifndef APPKINETICS_H
#define APPKINETICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ak_app ak_app;
typedef struct ak_error ak_error;
typedef struct ak_request ak_request;
typedef struct ak_task ak_task;
typedef struct ak_value ak_value;

/* Values */

enum { AK_NULL, AK_BOOL, AK_INTEGER, AK_DOUBLE, AK_STRING, AK_BYTES, AK_ARRAY, AK_DICTIONARY };

/* Making a value never fails. One with text that is not UTF-8, or that was put together wrongly, fails where it is used. */
ak_value *ak_value_new_bool(bool content);
ak_value *ak_value_new_integer(int64_t content);
ak_value *ak_value_new_double(double content);
ak_value *ak_value_new_string(const char *text, ptrdiff_t length);
ak_value *ak_value_new_bytes(const void *bytes, size_t length);
ak_value *ak_value_new_array(void);
ak_value *ak_value_new_dictionary(void);
/* Bytes are spelled {"$base64": "..."}. Never paste text that is not your own into JSON: use ak_value_set. */
ak_value *ak_value_parse(const char *json, ptrdiff_t length, ak_error **error);
/* It takes the same short time whatever the size. */
ak_value *ak_value_copy(const ak_value *value);
void ak_value_append(ak_value *array, ak_value *element);
void ak_value_set(ak_value *dictionary, const char *key, ptrdiff_t length, ak_value *entry);
void ak_value_free(ak_value *value);

/* Each of these gives false, 0 or NULL for a value of another type, so they can be chained. */
int ak_value_type(const ak_value *value);
bool ak_value_bool(const ak_value *value);
int64_t ak_value_integer(const ak_value *value);
double ak_value_double(const ak_value *value);
/* It ends with a NUL, and may hold others. */
const char *ak_value_string(const ak_value *value);
const void *ak_value_bytes(const ak_value *value);
/* The bytes of a string or of bytes, the elements of an array, or the entries of a dictionary. */
size_t ak_value_size(const ak_value *value);
/* An array's element, or a dictionary's entry, in the order of the keys. */
const ak_value *ak_value_at(const ak_value *value, size_t index);
/* The key of that entry, as a string value. */
const ak_value *ak_value_key_at(const ak_value *dictionary, size_t index);
const ak_value *ak_value_get(const ak_value *dictionary, const char *key);
/* The value as one line of JSON. */
const char *ak_value_json(const ak_value *value);

/* Errors */

enum { AK_DELIVERED_NO, AK_DELIVERED_YES, AK_DELIVERED_UNKNOWN };

/* Such as "timedOut". An error that a service defines is a "serviceError", with a code of that service's. */
const char *ak_error_name(const ak_error *error);
int64_t ak_error_code(const ak_error *error);
/* The cause and the fix, for people. */
const char *ak_error_message(const ak_error *error);
/* Whether the provider got the request. After AK_DELIVERED_NO it is safe to send it again. */
int ak_error_delivered(const ak_error *error);
/* A dictionary with "name", "domain" and "delivered", and for a service error "userInfo". */
const ak_value *ak_error_data(const ak_error *error);
void ak_error_free(ak_error *error);

/* Apps */

/* Opens the app's container and connects, asking for the password if need be. With NULL, it is this program's app. */
ak_app *ak_authorize(const char *bundle_id, ak_error **error);
/* An app that can do nothing until the operation "authorize" has succeeded, which has options and need not block. */
ak_app *ak_app_new(ak_error **error);
/* Closes the app if it is open, which waits up to 5 s for requests to be answered. No other thread may still use it. */
void ak_app_free(ak_app *app);

/*
 * Calls a method, and returns {"params": ..., "attachments": [...]}. `version` and `options` may be NULL.
 * The options are "timeout", "attachments", "foreground", "activationToken" and "progress".
 */
ak_value *ak_call(ak_app *app, const char *to, const char *service, const char *version, const char *method,
                  ak_value *params, ak_value *options, ak_error **error);
/* Runs any other operation, such as "stream", "publish", "files.write" or "sql.query", and returns its result. */
ak_value *ak_run(ak_app *app, const char *operation, ak_value *arguments, ak_error **error);

/* Tasks: the same two, without blocking. Starting never returns NULL, and any failure is the task's outcome. */

enum { AK_PENDING, AK_PROGRESSED, AK_DONE };

enum { AK_WILL_WAIT = 1 };

/* With that flag, it may spend some milliseconds waiting for the reply, which is the quickest way to get one. */
ak_task *ak_start_call(ak_app *app, const char *to, const char *service, const char *version, const char *method,
                       ak_value *params, ak_value *options, unsigned flags);
ak_task *ak_start(ak_app *app, const char *operation, ak_value *arguments);
/* Returns AK_PROGRESSED while progress waits to be taken, and AK_PENDING at the timeout or after a signal handler. */
int ak_task_wait(ak_task *task, int timeout);
/* The latest {"fraction": ..., "message": ...} that has not been taken, or NULL. */
ak_value *ak_task_take_progress(ak_task *task);
/* Waits for the outcome, and returns it. Only the first call gets it. */
ak_value *ak_task_take_result(ak_task *task, ak_error **error);
/* The task then ends, with "cancelled" unless it was too late. Any thread may call it. */
void ak_task_cancel(ak_task *task);
/* Cancels the task if it has not ended. */
void ak_task_free(ak_task *task);

/* Providing */

/* Runs on the library's thread, and must not block. The request is yours, and can be answered later, on any thread. */
typedef void (*ak_handler)(ak_request *request, void *context);

/*
 * Serves a version of a service until the app is closed. Without a handler, requests wait for ak_next_request.
 * `context` must last until ak_app_free has returned on a thread of your own.
 */
bool ak_provide(ak_app *app, const char *service, const char *version, ak_handler handler, void *context,
                ak_error **error);
/* NULL, with `*error` set to NULL, at the timeout or after a signal handler. It fails once the app is closed. */
ak_request *ak_next_request(ak_app *app, int timeout, ak_error **error);

/* The calling app's bundle ID, which has been proved. */
const char *ak_request_sender(const ak_request *request);
const char *ak_request_service(const ak_request *request);
/* The version as it was provided, however the caller has spelled it. */
const char *ak_request_version(const ak_request *request);
const char *ak_request_method(const ak_request *request);
const ak_value *ak_request_params(const ak_request *request);
/* A dictionary with "attachments", and where they apply "stream", "oneWay", "foreground" and "activationToken". */
const ak_value *ak_request_details(const ak_request *request);
/* Whether the caller has gone, or the stream has broken. It waits for that as ak_task_wait does. Any thread may ask. */
bool ak_request_is_cancelled(const ak_request *request, int timeout);
/* It never waits, and any thread may call it. `fraction` is from 0 to 1, and `message` may be NULL. */
void ak_request_progress(ak_request *request, double fraction, const char *message);
/* Sends a stream's next item. Wait for the task before the next, since the reader may be behind. */
ak_task *ak_request_yield(ak_request *request, ak_value *params, ak_value *options);
/* Its options and an item's are "attachments", "foreground" and "activationToken". A send gets no reply of two NULLs. */
void ak_request_reply(ak_request *request, ak_value *params, ak_value *options);

enum { AK_METHOD_NOT_FOUND = -32601, AK_INVALID_PARAMS = -32602 };

/* `code` is one of those two, or the service's own. `data` becomes "userInfo", unless it is from ak_error_data. */
void ak_request_fail(ak_request *request, int64_t code, const char *message, ak_value *data);
/* It releases the request's attachments. A call that has not been answered fails, and a send gets no reply. */
void ak_request_free(ak_request *request);

/* Main loops */

/* It is readable while ak_next_request or ak_next_change has news. Never read or close it. */
int ak_descriptor(ak_app *app, ak_error **error);
/* Has ak_next_change return `tag`, which is not 0, whenever the task has progressed or ended. */
void ak_task_watch(ak_task *task, uint64_t tag);
/* The same, once the request is cancelled. */
void ak_request_watch(ak_request *request, uint64_t tag);
/* The next such tag, or 0. It never waits, and never gives the tag of something that has been freed. */
uint64_t ak_next_change(ak_app *app);

#ifdef __cplusplus
}
#endif

#endif
