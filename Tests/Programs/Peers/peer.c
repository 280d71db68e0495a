/* The peer in C. Its main loop polls the app's descriptor, and each request has a thread. See README.md. */
#include <appkinetics.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SERVICE "com.example.test"
#define TOPIC "com.example.news"

static ak_app *app;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static int64_t added, held, cancelled, releases;

static ak_value *text(const char *string) { return ak_value_new_string(string, -1); }

static ak_value *with(ak_value *dictionary, const char *key, ak_value *entry) {
    if (!dictionary) dictionary = ak_value_new_dictionary();
    ak_value_set(dictionary, key, -1, entry);
    return dictionary;
}

static ak_value *field(const ak_value *dictionary, const char *key) { return ak_value_copy(ak_value_get(dictionary, key)); }

static ak_value *pair(ak_value *first, ak_value *second) {
    ak_value *array = ak_value_new_array();
    ak_value_append(array, first);
    if (second) ak_value_append(array, second);
    return array;
}

static ak_value *must_run(const char *operation, ak_value *arguments) {
    ak_error *error;
    ak_value *result = ak_run(app, operation, arguments, &error);
    if (result) return result;
    fprintf(stderr, "%s: %s\n", operation, ak_error_message(error));
    exit(1);
}

static ak_value *handle_of(const ak_value *thing) { return with(NULL, "handle", field(thing, "handle")); }

/* Providing */

static bool count(ak_request *request) {
    for (int64_t number = 0; number < ak_value_integer(ak_request_params(request)); number++) {
        ak_task *task = ak_request_yield(request, ak_value_new_integer(number), NULL);
        ak_value *result = ak_task_take_result(task, NULL);
        ak_task_free(task);
        if (!result) return false;
        ak_value_free(result);
    }
    return true;
}

static void hold(ak_request *request) {
    ak_request_watch(request, 1);
    pthread_mutex_lock(&mutex);
    int64_t round = releases;
    held++;
    while (releases == round && !ak_request_is_cancelled(request, 0)) pthread_cond_wait(&change, &mutex);
    if (releases == round) cancelled++;
    pthread_mutex_unlock(&mutex);
}

static ak_value *use_state(const char *method) {
    ak_value *result = NULL;
    pthread_mutex_lock(&mutex);
    if (!strcmp(method, "add")) result = ak_value_new_integer(++added);
    if (!strcmp(method, "release")) releases++;
    if (!strcmp(method, "state")) {
        result = with(NULL, "added", ak_value_new_integer(added));
        with(result, "held", ak_value_new_integer(held));
        with(result, "cancelled", ak_value_new_integer(cancelled));
    }
    pthread_cond_broadcast(&change);
    pthread_mutex_unlock(&mutex);
    return result;
}

static void provide(ak_request *request) {
    const char *method = ak_request_method(request);
    const ak_value *params = ak_request_params(request);
    const ak_value *attachments = ak_value_get(ak_request_details(request), "attachments");
    if (!strcmp(method, "echo")) {
        ak_request_reply(request, ak_value_copy(params), with(NULL, "attachments", ak_value_copy(attachments)));
    } else if (!strcmp(method, "sender")) {
        ak_request_reply(request, text(ak_request_sender(request)), NULL);
    } else if (!strcmp(method, "fail") || (!strcmp(method, "break") && count(request))) {
        ak_request_fail(request, 7, "No luck.", with(NULL, "why", ak_value_copy(params)));
    } else if (!strcmp(method, "store")) {
        ak_value_free(must_run("attachment.keep", with(handle_of(ak_value_at(attachments, 0)), "path", text("kept.bin"))));
        ak_request_reply(request, NULL, with(NULL, "attachments", pair(with(NULL, "file", text("kept.bin")), NULL)));
    } else if (!strcmp(method, "count")) {
        if (count(request)) ak_request_reply(request, text("done"), NULL);
    } else if (!strcmp(method, "halves")) {
        count(request);
        hold(request);
        if (count(request)) ak_request_reply(request, NULL, NULL);
    } else if (!strcmp(method, "progress")) {
        ak_request_progress(request, 0.5, "half");
        ak_request_reply(request, NULL, NULL);
    } else if (!strcmp(method, "hold")) {
        hold(request);
        ak_request_reply(request, NULL, NULL);
    } else if (!strcmp(method, "add") || !strcmp(method, "release") || !strcmp(method, "state")) {
        ak_request_reply(request, use_state(method), NULL);
    } else if (!strcmp(method, "publish")) {
        ak_value_free(must_run("publish", with(with(NULL, "topic", text(TOPIC)), "params", ak_value_copy(params))));
        ak_request_reply(request, NULL, NULL);
    } else {
        ak_request_fail(request, AK_METHOD_NOT_FOUND, "There is no such method.", NULL);
    }
}

/* Consuming */

static ak_value *failure(ak_error *error) {
    static const char *const deliveries[] = {"no", "yes", "unknown"};
    ak_value *fields = with(NULL, "name", text(ak_error_name(error)));
    with(fields, "code", ak_value_new_integer(ak_error_code(error)));
    with(fields, "message", text(ak_error_message(error)));
    with(fields, "delivered", text(deliveries[ak_error_delivered(error)]));
    with(fields, "userInfo", field(ak_error_data(error), "userInfo"));
    ak_error_free(error);
    return with(NULL, "error", fields);
}

static ak_value *read_files(const ak_value *attachments) {
    ak_value *files = ak_value_new_array();
    for (size_t index = 0; index < ak_value_size(attachments); index++) {
        const ak_value *attachment = ak_value_at(attachments, index);
        ak_value_append(files, pair(field(attachment, "name"), must_run("attachment.read", handle_of(attachment))));
        ak_value_free(must_run("release", handle_of(attachment)));
    }
    return files;
}

static ak_value *call(const ak_value *order) {
    const char *method = ak_value_string(ak_value_get(order, "method"));
    ak_value *options = with(NULL, "timeout", field(order, "timeout"));
    if (!strcmp(method, "progress")) with(options, "progress", ak_value_new_bool(true));
    if (ak_value_get(order, "attach")) {
        with(options, "attachments", pair(with(with(NULL, "name", text("note.txt")), "data", field(order, "attach")), NULL));
    }
    const char *to = ak_value_string(ak_value_get(order, "to"));
    ak_task *task = ak_start_call(app, to, SERVICE, NULL, method, field(order, "params"), options, AK_WILL_WAIT);
    ak_value *result = with(NULL, "progress", NULL);
    while (ak_task_wait(task, -1) != AK_DONE) {
        ak_value *note = ak_task_take_progress(task);
        if (note) with(result, "progress", pair(field(note, "fraction"), field(note, "message")));
        ak_value_free(note);
    }
    ak_error *error;
    ak_value *reply = ak_task_take_result(task, &error);
    ak_task_free(task);
    if (!reply) {
        ak_value_free(result);
        return failure(error);
    }
    with(with(result, "params", field(reply, "params")), "files", read_files(ak_value_get(reply, "attachments")));
    ak_value_free(reply);
    return result;
}

static ak_value *route(const ak_value *order) {
    ak_value *arguments = with(with(NULL, "to", field(order, "to")), "service", text(SERVICE));
    return with(with(arguments, "method", field(order, "method")), "params", field(order, "params"));
}

static ak_value *stream(const ak_value *order) {
    ak_value *opened = must_run("stream", route(order));
    ak_value *items = ak_value_new_array();
    ak_value *result = NULL;
    while (!result) {
        ak_error *error;
        ak_value *batch = ak_run(app, "next", handle_of(opened), &error);
        const ak_value *listed = ak_value_get(batch, "items");
        for (size_t index = 0; index < ak_value_size(listed) && !result; index++) {
            ak_value_append(items, field(ak_value_at(listed, index), "params"));
            if ((int64_t)ak_value_size(items) == ak_value_integer(ak_value_get(order, "take"))) result = ak_value_new_dictionary();
        }
        if (!batch) result = failure(error);
        if (ak_value_bool(ak_value_get(batch, "done"))) result = with(NULL, "reply", field(ak_value_get(batch, "reply"), "params"));
        ak_value_free(batch);
    }
    ak_value_free(must_run("release", opened));
    return with(result, "items", items);
}

static ak_value *listen_once(const ak_value *order) {
    ak_value *opened = must_run("subscribe", with(NULL, "topic", text(TOPIC)));
    ak_value_free(call(order));
    ak_value *batch = must_run("next", handle_of(opened));
    const ak_value *event = ak_value_at(ak_value_get(batch, "items"), 0);
    ak_value *result = with(with(NULL, "sender", field(event, "sender")), "params", field(event, "params"));
    ak_value_free(batch);
    ak_value_free(must_run("release", opened));
    return result;
}

static ak_value *consume(const char *method, const ak_value *order) {
    if (!strcmp(method, "call")) return call(order);
    if (!strcmp(method, "stream")) return stream(order);
    if (!strcmp(method, "listen")) return listen_once(order);
    ak_value_free(must_run("send", route(order)));
    return ak_value_new_dictionary();
}

static void *answer(void *request) {
    if (!strcmp(ak_request_service(request), SERVICE)) {
        provide(request);
    } else {
        ak_request_reply(request, consume(ak_request_method(request), ak_request_params(request)), NULL);
    }
    ak_request_free(request);
    return NULL;
}

int main(void) {
    ak_error *error;
    app = ak_authorize(NULL, &error);
    if (app && ak_provide(app, SERVICE, NULL, NULL, NULL, &error)) ak_provide(app, "com.example.drive", NULL, NULL, NULL, &error);
    struct pollfd news = {.fd = error ? -1 : ak_descriptor(app, &error), .events = POLLIN};
    puts("ready");
    fflush(stdout);
    while (!error) {
        poll(&news, 1, -1);
        while (ak_next_change(app)) use_state("wake");
        for (ak_request *request; (request = ak_next_request(app, 0, &error));) {
            pthread_t thread;
            if (pthread_create(&thread, NULL, answer, request)) abort();
            pthread_detach(thread);
        }
    }
    fprintf(stderr, "%s\n", ak_error_message(error));
    return 1;
}
