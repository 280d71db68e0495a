/* Turns Python's values into the library's, and back. */
#pragma once
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <appkinetics.h>

/* Each of these returns false or NULL with an exception set when it fails. */
bool prepare_values(void);

/* The caller owns `*value`, which is NULL for None. */
bool export_value(PyObject *object, ak_value **value);
bool export_both(PyObject *first, PyObject *second, ak_value *values[2]);

PyObject *read_value(const ak_value *value);
/* Reads a value that the library has handed over, and frees it. */
PyObject *take_value(ak_value *value);
