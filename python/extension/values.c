#include "values.h"

/* The library has the limit on nesting. This only stops a value that contains itself. */
enum { DEEPEST = 200 };

static PyObject *mapping_class, *sequence_class;

static ak_value *export_nested(PyObject *object, int depth);

bool prepare_values(void) {
    PyObject *classes = PyImport_ImportModule("collections.abc");
    if (!classes) return false;
    mapping_class = PyObject_GetAttrString(classes, "Mapping");
    sequence_class = mapping_class ? PyObject_GetAttrString(classes, "Sequence") : NULL;
    Py_DECREF(classes);
    return sequence_class != NULL;
}

static void refuse_type(const char *format, PyObject *object) {
    PyObject *name = PyType_GetName(Py_TYPE(object));
    if (name) PyErr_Format(PyExc_TypeError, format, name);
    Py_XDECREF(name);
}

static void add_entry(ak_value *dictionary, PyObject *pair, int depth) {
    PyObject *key, *entry;
    if (!PyArg_UnpackTuple(pair, "items", 2, 2, &key, &entry)) return;
    if (!PyUnicode_Check(key)) {
        refuse_type("A key has the type %U. Keys must be strings.", key);
        return;
    }
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(key, &length);
    if (text) ak_value_set(dictionary, text, length, export_nested(entry, depth));
}

/* It works on a copy, since a part's own code could change the container meanwhile. */
static ak_value *export_container(PyObject *object, bool is_mapping, int depth) {
    if (depth > DEEPEST) {
        PyErr_SetString(PyExc_ValueError, "A value contains itself, or is nested far past the limit.");
        return NULL;
    }
    PyObject *parts = is_mapping ? PyMapping_Items(object) : PySequence_List(object);
    if (!parts) return NULL;
    ak_value *container = is_mapping ? ak_value_new_dictionary() : ak_value_new_array();
    for (Py_ssize_t index = 0; !PyErr_Occurred() && index < PyList_Size(parts); index++) {
        PyObject *part = Py_NewRef(PyList_GetItem(parts, index));
        if (is_mapping) {
            add_entry(container, part, depth + 1);
        } else {
            ak_value_append(container, export_nested(part, depth + 1));
        }
        Py_DECREF(part);
    }
    Py_DECREF(parts);
    return container;
}

static ak_value *export_string(PyObject *object) {
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    return text ? ak_value_new_string(text, length) : NULL;
}

static ak_value *export_bytes(PyObject *object) {
    PyObject *bytes = PyBytes_FromObject(object);
    if (!bytes) return NULL;
    ak_value *value = ak_value_new_bytes(PyBytes_AsString(bytes), PyBytes_Size(bytes));
    Py_DECREF(bytes);
    return value;
}

static ak_value *export_integer(PyObject *object) {
    int overflow;
    long long integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow) PyErr_SetString(PyExc_OverflowError, "An integer does not fit 64 signed bits. Send it as a string.");
    return ak_value_new_integer(integer);
}

/* After a failure an exception is set, and what has been made so far is still returned. */
static ak_value *export_nested(PyObject *object, int depth) {
    if (object == Py_None) return NULL;
    if (PyUnicode_Check(object)) return export_string(object);
    if (PyBytes_Check(object)) return export_bytes(object);
    if (PyBool_Check(object)) return ak_value_new_bool(object == Py_True);
    if (PyLong_Check(object)) return export_integer(object);
    if (PyFloat_Check(object)) return ak_value_new_double(PyFloat_AsDouble(object));
    if (PyDict_Check(object)) return export_container(object, true, depth);
    if (PyList_Check(object) || PyTuple_Check(object)) return export_container(object, false, depth);
    if (PyByteArray_Check(object) || PyMemoryView_Check(object)) return export_bytes(object);
    if (PyObject_IsInstance(object, mapping_class) == 1) return export_container(object, true, depth);
    if (!PyErr_Occurred() && PyObject_IsInstance(object, sequence_class) == 1) return export_container(object, false, depth);
    if (!PyErr_Occurred()) refuse_type("A %U cannot be sent. Use None, bool, int, float, str, bytes, a list or a dict.", object);
    return NULL;
}

bool export_value(PyObject *object, ak_value **value) {
    *value = export_nested(object, 0);
    if (!PyErr_Occurred()) return true;
    ak_value_free(*value);
    return false;
}

bool export_both(PyObject *first, PyObject *second, ak_value *values[2]) {
    if (!export_value(first, &values[0])) return false;
    if (export_value(second, &values[1])) return true;
    ak_value_free(values[0]);
    return false;
}

static PyObject *read_array(const ak_value *array) {
    size_t size = ak_value_size(array);
    PyObject *list = PyList_New(size);
    for (size_t index = 0; list && index < size; index++) {
        PyObject *element = read_value(ak_value_at(array, index));
        if (!element || PyList_SetItem(list, index, element) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *read_dictionary(const ak_value *dictionary) {
    size_t size = ak_value_size(dictionary);
    PyObject *entries = PyDict_New();
    for (size_t index = 0; entries && index < size; index++) {
        PyObject *key = read_value(ak_value_key_at(dictionary, index));
        PyObject *entry = key ? read_value(ak_value_at(dictionary, index)) : NULL;
        if (!entry || PyDict_SetItem(entries, key, entry) < 0) Py_CLEAR(entries);
        Py_XDECREF(key);
        Py_XDECREF(entry);
    }
    return entries;
}

PyObject *read_value(const ak_value *value) {
    switch (ak_value_type(value)) {
    case AK_BOOL: return PyBool_FromLong(ak_value_bool(value));
    case AK_INTEGER: return PyLong_FromLongLong(ak_value_integer(value));
    case AK_DOUBLE: return PyFloat_FromDouble(ak_value_double(value));
    case AK_STRING: return PyUnicode_FromStringAndSize(ak_value_string(value), ak_value_size(value));
    case AK_BYTES: return PyBytes_FromStringAndSize(ak_value_bytes(value), ak_value_size(value));
    case AK_ARRAY: return read_array(value);
    case AK_DICTIONARY: return read_dictionary(value);
    default: Py_RETURN_NONE;
    }
}

PyObject *take_value(ak_value *value) {
    PyObject *object = read_value(value);
    ak_value_free(value);
    return object;
}
