/*
 * The module _appkinetics: the objects of appkinetics.h as Python's, each freed with its last reference.
 * _appkinetics.pyi describes it. Only a function that may wait lets go of the interpreter's lock, which is what
 * allows threads to share tasks and requests.
 */
#include "values.h"

typedef struct {
    PyObject_HEAD
    /* An ak_app, ak_task or ak_request, and for a hold the app. */
    void *pointer;
    /* For a hold: the app's object, and the handle's number until it is released. */
    PyObject *owner;
    int64_t number;
} Wrapper;

static PyObject *app_type, *task_type, *request_type, *hold_type, *error_maker;

static Wrapper *allocate(PyObject *type) { return (Wrapper *)PyType_GenericAlloc((PyTypeObject *)type, 0); }

static void deallocate(Wrapper *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *raise_error(ak_error *error) {
    PyObject *exception = PyObject_CallFunction(error_maker, "LsN", (long long)ak_error_code(error), ak_error_message(error),
                                                read_value(ak_error_data(error)));
    ak_error_free(error);
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

/* Tasks */

static PyObject *wrap_task(ak_task *task) {
    Wrapper *wrapper = allocate(task_type);
    if (wrapper) {
        wrapper->pointer = task;
    } else {
        ak_task_free(task);
    }
    return (PyObject *)wrapper;
}

static void task_free(Wrapper *self) {
    ak_task_free(self->pointer);
    deallocate(self);
}

static PyObject *task_wait(Wrapper *self, PyObject *arguments) {
    int timeout;
    if (!PyArg_ParseTuple(arguments, "i", &timeout)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int status = ak_task_wait(self->pointer, timeout);
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(status);
}

static PyObject *task_take_progress(Wrapper *self, PyObject *) { return take_value(ak_task_take_progress(self->pointer)); }

static PyObject *task_take_result(Wrapper *self, PyObject *) {
    ak_error *error;
    ak_value *result = ak_task_take_result(self->pointer, &error);
    return result ? take_value(result) : raise_error(error);
}

static PyObject *task_take_reply(Wrapper *self, PyObject *) {
    ak_error *error;
    ak_value *reply = ak_task_take_result(self->pointer, &error);
    if (!reply) return raise_error(error);
    PyObject *params = read_value(ak_value_get(reply, "params"));
    PyObject *parts = params ? Py_BuildValue("NN", params, read_value(ak_value_get(reply, "attachments"))) : NULL;
    ak_value_free(reply);
    return parts;
}

static PyObject *task_cancel(Wrapper *self, PyObject *) {
    ak_task_cancel(self->pointer);
    Py_RETURN_NONE;
}

static PyObject *task_watch(Wrapper *self, PyObject *arguments) {
    unsigned long long tag;
    if (!PyArg_ParseTuple(arguments, "K", &tag)) return NULL;
    ak_task_watch(self->pointer, tag);
    Py_RETURN_NONE;
}

/* Requests */

static void request_free(Wrapper *self) {
    ak_request_free(self->pointer);
    deallocate(self);
}

static PyObject *request_read(Wrapper *self, PyObject *) {
    ak_request *request = self->pointer;
    return Py_BuildValue("sssN", ak_request_service(request), ak_request_version(request), ak_request_method(request),
                         read_value(ak_request_params(request)));
}

static PyObject *request_sender(Wrapper *self, PyObject *) { return PyUnicode_FromString(ak_request_sender(self->pointer)); }

static PyObject *request_details(Wrapper *self, PyObject *) { return read_value(ak_request_details(self->pointer)); }

static PyObject *request_is_cancelled(Wrapper *self, PyObject *arguments) {
    int timeout;
    if (!PyArg_ParseTuple(arguments, "i", &timeout)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    bool is_cancelled = ak_request_is_cancelled(self->pointer, timeout);
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(is_cancelled);
}

static PyObject *request_progress(Wrapper *self, PyObject *arguments) {
    double fraction;
    const char *message;
    if (!PyArg_ParseTuple(arguments, "dy", &fraction, &message)) return NULL;
    ak_request_progress(self->pointer, fraction, message);
    Py_RETURN_NONE;
}

static bool parse_content(PyObject *arguments, ak_value *content[2]) {
    PyObject *params, *options;
    return PyArg_UnpackTuple(arguments, "content", 2, 2, &params, &options) && export_both(params, options, content);
}

static PyObject *request_start_item(Wrapper *self, PyObject *arguments) {
    ak_value *content[2];
    if (!parse_content(arguments, content)) return NULL;
    return wrap_task(ak_request_yield(self->pointer, content[0], content[1]));
}

static PyObject *request_reply(Wrapper *self, PyObject *arguments) {
    ak_value *content[2];
    if (!parse_content(arguments, content)) return NULL;
    ak_request_reply(self->pointer, content[0], content[1]);
    Py_RETURN_NONE;
}

static PyObject *request_fail(Wrapper *self, PyObject *arguments) {
    long long code;
    const char *message;
    PyObject *data;
    ak_value *exported;
    if (!PyArg_ParseTuple(arguments, "LyO", &code, &message, &data) || !export_value(data, &exported)) return NULL;
    ak_request_fail(self->pointer, code, message, exported);
    Py_RETURN_NONE;
}

static PyObject *request_watch(Wrapper *self, PyObject *arguments) {
    unsigned long long tag;
    if (!PyArg_ParseTuple(arguments, "K", &tag)) return NULL;
    ak_request_watch(self->pointer, tag);
    Py_RETURN_NONE;
}

/* Holds */

static PyObject *hold_release(Wrapper *self, PyObject *) {
    if (self->number == 0) Py_RETURN_NONE;
    ak_value *arguments = ak_value_new_dictionary();
    ak_value_set(arguments, "handle", -1, ak_value_new_integer(self->number));
    self->number = 0;
    /* It takes effect at once, so there is nothing to wait for. */
    ak_task_free(ak_start(self->pointer, "release", arguments));
    Py_RETURN_NONE;
}

static void hold_free(Wrapper *self) {
    Py_DECREF(hold_release(self, NULL));
    Py_DECREF(self->owner);
    deallocate(self);
}

/* Apps */

static PyObject *new_app(PyObject *, PyObject *maker) {
    if (!error_maker) error_maker = Py_NewRef(maker);
    Wrapper *app = allocate(app_type);
    if (!app) return NULL;
    ak_error *error;
    app->pointer = ak_app_new(&error);
    if (app->pointer) return (PyObject *)app;
    Py_DECREF(app);
    return raise_error(error);
}

static void app_free(Wrapper *self) {
    PyThreadState *thread = PyEval_SaveThread();
    ak_app_free(self->pointer);
    PyEval_RestoreThread(thread);
    deallocate(self);
}

static PyObject *app_start(Wrapper *self, PyObject *arguments) {
    const char *operation;
    PyObject *given;
    ak_value *exported;
    if (!PyArg_ParseTuple(arguments, "sO", &operation, &given) || !export_value(given, &exported)) return NULL;
    return wrap_task(ak_start(self->pointer, operation, exported));
}

static PyObject *app_start_call(Wrapper *self, PyObject *arguments) {
    const char *to, *service, *version, *method;
    PyObject *params, *options;
    int will_wait;
    ak_value *content[2];
    if (!PyArg_ParseTuple(arguments, "sszsOOp", &to, &service, &version, &method, &params, &options, &will_wait)) return NULL;
    if (!export_both(params, options, content)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ak_task *task = ak_start_call(self->pointer, to, service, version, method, content[0], content[1], will_wait ? AK_WILL_WAIT : 0);
    PyEval_RestoreThread(thread);
    return wrap_task(task);
}

static PyObject *app_next_request(Wrapper *self, PyObject *arguments) {
    int timeout;
    if (!PyArg_ParseTuple(arguments, "i", &timeout)) return NULL;
    ak_error *error;
    PyThreadState *thread = PyEval_SaveThread();
    ak_request *request = ak_next_request(self->pointer, timeout, &error);
    PyEval_RestoreThread(thread);
    if (error) return raise_error(error);
    if (!request) Py_RETURN_NONE;
    Wrapper *wrapper = allocate(request_type);
    if (wrapper) {
        wrapper->pointer = request;
    } else {
        ak_request_free(request);
    }
    return (PyObject *)wrapper;
}

static PyObject *app_next_change(Wrapper *self, PyObject *) { return PyLong_FromUnsignedLongLong(ak_next_change(self->pointer)); }

static PyObject *app_descriptor(Wrapper *self, PyObject *) {
    ak_error *error;
    int descriptor = ak_descriptor(self->pointer, &error);
    return descriptor < 0 ? raise_error(error) : PyLong_FromLong(descriptor);
}

static PyObject *app_hold(Wrapper *self, PyObject *arguments) {
    long long number;
    if (!PyArg_ParseTuple(arguments, "L", &number)) return NULL;
    Wrapper *hold = allocate(hold_type);
    if (!hold) return NULL;
    hold->pointer = self->pointer;
    hold->owner = Py_NewRef((PyObject *)self);
    hold->number = number;
    return (PyObject *)hold;
}

/* The module */

#define METHOD(kind, name, convention) {#name, (PyCFunction)kind##_##name, convention, NULL}

static PyMethodDef app_methods[] = {
    METHOD(app, start, METH_VARARGS),
    METHOD(app, start_call, METH_VARARGS),
    METHOD(app, next_request, METH_VARARGS),
    METHOD(app, next_change, METH_NOARGS),
    METHOD(app, descriptor, METH_NOARGS),
    METHOD(app, hold, METH_VARARGS),
    {0},
};

static PyMethodDef task_methods[] = {
    METHOD(task, wait, METH_VARARGS),
    METHOD(task, take_progress, METH_NOARGS),
    METHOD(task, take_result, METH_NOARGS),
    METHOD(task, take_reply, METH_NOARGS),
    METHOD(task, cancel, METH_NOARGS),
    METHOD(task, watch, METH_VARARGS),
    {0},
};

static PyMethodDef request_methods[] = {
    METHOD(request, read, METH_NOARGS),
    METHOD(request, sender, METH_NOARGS),
    METHOD(request, details, METH_NOARGS),
    METHOD(request, is_cancelled, METH_VARARGS),
    METHOD(request, progress, METH_VARARGS),
    METHOD(request, start_item, METH_VARARGS),
    METHOD(request, reply, METH_VARARGS),
    METHOD(request, fail, METH_VARARGS),
    METHOD(request, watch, METH_VARARGS),
    {0},
};

static PyMethodDef hold_methods[] = {METHOD(hold, release, METH_NOARGS), {0}};
static PyMethodDef functions[] = {{"new_app", new_app, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_appkinetics", .m_size = -1, .m_methods = functions};

static PyObject *add_type(PyObject *module, const char *name, PyMethodDef *methods, void (*destroy)(Wrapper *)) {
    PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_dealloc, destroy}, {0}};
    PyType_Spec spec = {name, sizeof(Wrapper), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    PyObject *type = PyType_FromSpec(&spec);
    if (type && PyModule_AddType(module, (PyTypeObject *)type) < 0) Py_CLEAR(type);
    return type;
}

PyMODINIT_FUNC PyInit__appkinetics(void) {
    PyObject *module = PyModule_Create(&definition);
    bool is_ready = module && prepare_values() &&
                    (app_type = add_type(module, "_appkinetics.App", app_methods, app_free)) &&
                    (task_type = add_type(module, "_appkinetics.Task", task_methods, task_free)) &&
                    (request_type = add_type(module, "_appkinetics.Request", request_methods, request_free)) &&
                    (hold_type = add_type(module, "_appkinetics.Hold", hold_methods, hold_free));
    if (!is_ready) Py_CLEAR(module);
    return module;
}
