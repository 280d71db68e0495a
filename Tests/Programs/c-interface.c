/* Checks what appkinetics.h promises, as the app com.example.c. Its argument names the part. It prints "passed". */
#include <appkinetics.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SELF "com.example.c"
#define SERVICE "com.example.test"
#define CHECK(condition) check((condition), #condition, __LINE__)
#define FAILS(result, name, words) check_failure(!(result), name, words, __LINE__)

static ak_app *app;
static ak_error *error;

static void check(bool holds, const char *condition, int line) {
    if (holds) return;
    fprintf(stderr, "Line %d: %s does not hold. %s\n", line, condition, error ? ak_error_message(error) : "");
    exit(1);
}

static void check_failure(bool has_failed, const char *name, const char *words, int line) {
    check(has_failed && error, "that it fails", line);
    check(!strcmp(ak_error_name(error), name), name, line);
    check(strstr(ak_error_message(error), words), words, line);
    ak_error_free(error);
    error = NULL;
}

static ak_value *parse(const char *json) { return ak_value_parse(json, -1, NULL); }

/* It frees the value. */
static bool is(ak_value *value, const char *json) {
    bool is_equal = value && !strcmp(ak_value_json(value), json);
    if (!is_equal) fprintf(stderr, "It is %s\n", ak_value_json(value));
    ak_value_free(value);
    return is_equal;
}

static ak_value *call(const char *method, ak_value *params) {
    return ak_call(app, SELF, SERVICE, NULL, method, params, NULL, &error);
}

static ak_task *start(const char *method) { return ak_start_call(app, SELF, SERVICE, "1", method, NULL, NULL, 0); }

static bool has_news(int timeout) {
    return poll(&(struct pollfd){.fd = ak_descriptor(app, NULL), .events = POLLIN}, 1, timeout) == 1;
}

static void check_values(void) {
    ak_value *value = ak_value_new_dictionary();
    ak_value *list = ak_value_new_array();
    ak_value_append(list, ak_value_new_double(1));
    ak_value_append(list, NULL);
    ak_value_append(list, ak_value_new_bytes(NULL, 0));
    ak_value_set(value, "list", -1, list);
    ak_value_set(value, "a\0b", 3, ak_value_new_string("c\0d", 3));
    ak_value *copy = ak_value_copy(value);
    ak_value_set(value, "list", -1, ak_value_new_bool(true));
    CHECK(is(value, "{\"a\\u0000b\":\"c\\u0000d\",\"list\":true}"));

    const char *borrowed = ak_value_string(ak_value_at(copy, 0));
    CHECK(ak_value_size(copy) == 2 && ak_value_size(ak_value_key_at(copy, 0)) == 3);
    CHECK(ak_value_double(ak_value_at(ak_value_get(copy, "list"), 0)) == 1);
    CHECK(ak_value_type(ak_value_at(ak_value_get(copy, "list"), 2)) == AK_BYTES);
    CHECK(!ak_value_at(copy, 2) && !ak_value_at(copy, (size_t)-1) && !ak_value_key_at(copy, (size_t)-1));
    CHECK(!ak_value_string(ak_value_get(ak_value_get(copy, "none"), "deeper")) && !ak_value_integer(copy));
    CHECK(!memcmp(borrowed, "c\0d", 4) && !strcmp(ak_value_json(NULL), "null"));
    ak_value_free(copy);
    FAILS(ak_value_parse("{1}", -1, &error), "invalidArgument", "column 2");
}

static void check_misuse(void) {
    FAILS(call("m", ak_value_new_string("\xff", -1)), "invalidArgument", "not UTF-8");
    FAILS(call(NULL, parse("[1]")), "invalidArgument", "method is NULL");
    FAILS(ak_run(NULL, "info", parse("{}"), &error), "invalidArgument", "app is NULL");
    FAILS(ak_run(app, "files.reed", NULL, &error), "methodNotFound", "files.read");
    FAILS(ak_call(app, SELF, SERVICE, NULL, "m", NULL, parse("{\"timeot\": 1}"), &error), "invalidArgument", "timeout");
    FAILS(ak_run(app, "authorize", NULL, &error), "invalidArgument", "already");
    FAILS(ak_authorize("com.example.absent", &error), "applicationNotFound", "com.example.absent");
    CHECK(!ak_authorize("com.example.absent", NULL));

    ak_value *value = ak_value_new_integer(1);
    ak_value_append(value, parse("2"));
    FAILS(call("m", value), "invalidArgument", "no array");
    value = parse("{\"\\u00e9\": 1}");
    ak_value_set(value, "e\xcc\x81", -1, NULL);
    FAILS(call("m", value), "invalidArgument", "Unicode form");
    value = NULL;
    for (int depth = 0; depth < 200000; depth++) {
        ak_value *outer = ak_value_new_array();
        ak_value_append(outer, value);
        value = outer;
    }
    FAILS(call("m", value), "limitExceeded", "nested");

    ak_app *unopened = ak_app_new(NULL);
    FAILS(ak_run(unopened, "info", NULL, &error), "notAuthorized", "authorize");
    ak_task_free(ak_start(unopened, "authorize", NULL));
    ak_app_free(unopened);
}

static void echo_on_library_thread(ak_request *request, void *context) {
    if (!strcmp(ak_request_method(request), "block")) {
        ak_error *refusal;
        ak_value_free(ak_run(context, "info", NULL, &refusal));
        ak_request_fail(request, ak_error_code(refusal), ak_error_message(refusal), ak_value_copy(ak_error_data(refusal)));
        ak_error_free(refusal);
    } else if (strcmp(ak_request_method(request), "drop")) {
        ak_request_reply(request, ak_value_copy(ak_request_params(request)), NULL);
        ak_request_reply(request, parse("\"too late\""), NULL);
    }
    ak_request_free(request);
}

static void *call_often(void *first) {
    for (intptr_t number = (intptr_t)first; number < (intptr_t)first + 300; number++) {
        ak_value *reply = ak_call(app, SELF, SERVICE, NULL, "echo", ak_value_new_integer(number), NULL, NULL);
        CHECK(ak_value_integer(ak_value_get(reply, "params")) == number);
        ak_value_free(reply);
    }
    return NULL;
}

static void check_handlers(void) {
    CHECK(ak_provide(app, SERVICE, NULL, echo_on_library_thread, app, &error));
    FAILS(ak_provide(app, SERVICE, "1", NULL, NULL, &error), "invalidArgument", "already provided");
    CHECK(is(call("echo", parse("[1]")), "{\"attachments\":[],\"params\":[1]}"));
    FAILS(call("block", NULL), "invalidArgument", "library's thread");
    CHECK(!call("drop", NULL) && ak_error_delivered(error) == AK_DELIVERED_YES);
    FAILS(false, "providerExited", "dropped");
    call_often((void *)5000);
    /* A thread that has kept a busy lane to itself must give it back for a call that it does not wait for. */
    ak_task *task = start("echo");
    CHECK(is(ak_task_take_result(task, &error), "{\"attachments\":[],\"params\":null}"));
    ak_task_free(task);
    pthread_t threads[4];
    for (intptr_t index = 0; index < 4; index++) pthread_create(&threads[index], NULL, call_often, (void *)(index * 1000 + 1));
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
}

static void check_main_loop(void) {
    CHECK(ak_provide(app, SERVICE, NULL, NULL, NULL, &error));
    CHECK(!has_news(0) && !ak_next_request(app, 1, &error) && !error);
    ak_task *task = start("first");
    ak_task_watch(task, 11);
    CHECK(has_news(-1) && !ak_next_change(app));
    ak_request *request = ak_next_request(app, 0, &error);
    CHECK(!strcmp(ak_request_sender(request), SELF) && !strcmp(ak_request_version(request), "1.0.0.0"));
    CHECK(!has_news(0) && ak_task_wait(task, 1) == AK_PENDING && !ak_request_is_cancelled(request, 0));

    ak_task_cancel(task);
    CHECK(has_news(0) && ak_next_change(app) == 11 && ak_task_wait(task, 0) == AK_DONE);
    FAILS(ak_task_take_result(task, &error), "cancelled", "cancelled");
    FAILS(ak_task_take_result(task, &error), "invalidArgument", "taken already");
    ak_request_watch(request, 12);
    CHECK(has_news(-1) && ak_next_change(app) == 12 && ak_request_is_cancelled(request, 0));
    ak_request_free(request);

    ak_task_watch(task, 13);
    CHECK(has_news(0));
    ak_task_free(task);
    CHECK(!has_news(0) && !ak_next_change(app));

    task = ak_start(app, "nonsense", NULL);
    ak_task_watch(task, 14);
    CHECK(ak_next_change(app) == 14);
    ak_task_free(task);
}

static void check_closing(void) {
    CHECK(ak_provide(app, SERVICE, NULL, NULL, NULL, &error));
    ak_app *other = ak_authorize(NULL, &error);
    ak_task *waiting = ak_start_call(other, SELF, SERVICE, NULL, "last", NULL, NULL, 0);
    CHECK(has_news(-1));
    ak_task *closing = ak_start(app, "close", parse("{\"gracePeriod\": 600}"));
    ak_request *request = ak_next_request(app, -1, &error);
    ak_request_reply(request, parse("7"), NULL);
    FAILS(ak_next_request(app, -1, &error), "cancelled", "closed");
    CHECK(!has_news(0) && is(ak_task_take_result(closing, &error), "null"));
    CHECK(is(ak_task_take_result(waiting, &error), "{\"attachments\":[],\"params\":7}"));

    /* Each object may outlive its app. */
    ak_app_free(other);
    ak_app_free(app);
    app = NULL;
    CHECK(!strcmp(ak_request_method(request), "last"));
    ak_request_free(request);
    ak_task_free(waiting);
    ak_task_free(closing);
}

static void check_handles(void) {
    /* The limit on handles would end this, if those of results that nobody took were kept. */
    ak_value_free(ak_run(app, "files.write", parse("{\"path\": \"a\", \"data\": \"b\"}"), &error));
    for (int round = 0; round < 600; round++) {
        ak_task *task = ak_start(app, "files.attachment", parse("{\"path\": \"a\"}"));
        if (round % 8) ak_task_wait(task, -1);
        ak_task_free(task);
    }
    ak_value *kept = ak_run(app, "files.attachment", parse("{\"path\": \"a\"}"), &error);
    CHECK(ak_value_integer(ak_value_get(kept, "size")) == 1);
    ak_value_free(kept);
}

static void ignore(int number) { (void)number; }

static void check_signals(void) {
    CHECK(ak_provide(app, SERVICE, NULL, NULL, NULL, &error));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    CHECK(!ak_next_request(app, -1, &error) && !error);
    ak_task *task = ak_start_call(app, SELF, SERVICE, NULL, "m", NULL, parse("{\"timeout\": 0}"), AK_WILL_WAIT);
    CHECK(ak_task_wait(task, -1) == AK_PENDING);
    ak_task_free(task);
    FAILS(ak_call(app, SELF, SERVICE, NULL, "m", NULL, parse("{\"timeout\": 0.05}"), &error), "timedOut", SELF);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void check_fork(void) {
    CHECK(ak_provide(app, SERVICE, NULL, NULL, NULL, &error));
    ak_task *task = start("m");
    ak_request *request = ak_next_request(app, -1, &error);
    pid_t child = fork();
    if (child == 0) {
        FAILS(call("m", NULL), "notAuthorized", "fork");
        FAILS(ak_authorize(NULL, &error), "notAuthorized", "fork");
        FAILS(ak_next_request(app, -1, &error), "notAuthorized", "fork");
        CHECK(ak_task_wait(task, -1) == AK_DONE);
        FAILS(ak_task_take_result(task, &error), "notAuthorized", "fork");
        ak_request_reply(request, parse("\"child\""), NULL);
        ak_request_free(request);
        ak_task_free(task);
        ak_app_free(app);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    ak_request_reply(request, parse("\"parent\""), NULL);
    ak_request_free(request);
    CHECK(is(ak_task_take_result(task, &error), "{\"attachments\":[],\"params\":\"parent\"}"));
    ak_task_free(task);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*check)(void);
    } parts[] = {
        {"values", check_values},   {"misuse", check_misuse},   {"handlers", check_handlers}, {"main-loop", check_main_loop},
        {"closing", check_closing}, {"handles", check_handles}, {"signals", check_signals},   {"fork", check_fork},
    };
    CHECK(count == 2 && (app = ak_authorize(NULL, &error)));
    for (size_t index = 0; index < sizeof parts / sizeof *parts; index++) {
        if (strcmp(parts[index].name, arguments[1])) continue;
        parts[index].check();
        puts("passed");
    }
    ak_app_free(app);
    app = NULL;
    return 0;
}
