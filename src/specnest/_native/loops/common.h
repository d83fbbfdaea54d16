/* What both extension modules need: their start, and shapes and tables read from Python. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION /* NumPy 1.24 added nothing to it */
#include <Python.h>
#include <numpy/arrayobject.h>

#include "cpu.h"
#include "runs.h"

#if NPY_BYTE_ORDER != NPY_LITTLE_ENDIAN
#error "the compiled code is little-endian; the NumPy reference serves other machines"
#endif

/* Whether `obj` is a tuple of at least `size` items. If not, a TypeError is set. */
static inline bool is_tuple(PyObject *obj, Py_ssize_t size) {
    if (PyTuple_Check(obj) && PyTuple_GET_SIZE(obj) >= size) return true;
    PyErr_Format(PyExc_TypeError, "expected a tuple of at least %zd items", size);
    return false;
}

static inline bool has_arguments(Py_ssize_t given, Py_ssize_t wanted) {
    if (given != wanted) PyErr_Format(PyExc_TypeError, "expected %zd arguments", wanted);
    return given == wanted;
}

/* Append a tuple of sizes to dims[:rank]. Returns the new rank, or -1 with an error set. */
static inline int append_dims(npy_intp *dims, int rank, PyObject *shape) {
    if (!is_tuple(shape, 0)) return -1;
    if (PyTuple_GET_SIZE(shape) > NPY_MAXDIMS - rank) {
        PyErr_SetString(PyExc_ValueError, "too many dims");
        return -1;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(shape); i++) {
        dims[rank] = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, i));
        if (dims[rank++] == -1 && PyErr_Occurred()) return -1;
    }
    return rank;
}

/* Whether `obj` is a dtype of plain bytes, which are safe to write. If not, a TypeError is set. */
static inline bool is_plain_dtype(PyObject *obj) {
    PyArray_Descr *dtype = (PyArray_Descr *)obj;
    if (PyArray_DescrCheck(obj) && !PyDataType_REFCHK(dtype) && dtype->type_num != NPY_VOID) {
        return true;
    }
    PyErr_SetString(PyExc_TypeError, "expected a plain dtype");
    return false;
}

static inline PyObject *new_array(PyObject *dtype, int rank, npy_intp *dims) {
    Py_INCREF(dtype);
    return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)dtype, rank, dims, NULL, NULL, 0,
                                NULL);
}

/* Read the runs of a table of `column_size` bytes a column. On failure an error is set. */
static inline bool read_runs(Runs *runs, PyObject *repeat, PyObject *table, size_t column_size) {
    runs->repeat = PyLong_AsSize_t(repeat);
    if (PyErr_Occurred()) return false;
    runs->columns = PyBytes_Check(table) ? (size_t)PyBytes_GET_SIZE(table) / column_size : 0;
    if (runs->repeat && runs->columns) return true;
    PyErr_SetString(PyExc_ValueError, "malformed table of bounds");
    return false;
}

/* use_instruction_set(name) -> the name of the best set that this CPU runs, from that one down */
static inline PyObject *use_instruction_set(PyObject *module, PyObject *const *args,
                                            Py_ssize_t given) {
    const char *wanted = has_arguments(given, 1) ? PyUnicode_AsUTF8(args[0]) : NULL;
    if (!wanted) return NULL;
    const char *chosen = choose_instruction_set(wanted);
    if (chosen) return PyUnicode_FromString(chosen);
    return PyErr_Format(PyExc_ValueError, "there is no instruction set called %R", args[0]);
}

/* A module that leaves the GIL off in free-threaded Python. Its functions must therefore keep no
   state, and borrow items only from tuples, or from lists that no other thread has. */
static inline PyObject *new_module(PyModuleDef *definition) {
    PyObject *module = PyModule_Create(definition);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
