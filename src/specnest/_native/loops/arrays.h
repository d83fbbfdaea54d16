/* What the loops share about NumPy arrays, and the zeros of a whole nest. */
#pragma once
#include <float.h>
#include <math.h>

#include "common.h"

/* Other threads may run during work on more elements than this. */
#define LONG_JOB 16384
#define PAUSE_IF_LONG(elements) ((elements) > LONG_JOB ? PyEval_SaveThread() : NULL)
#define RESUME(thread) ((thread) ? PyEval_RestoreThread(thread) : (void)0)

/* Drop any error, since the Python code meets the same fault and names its leaf. False for an
   interrupt, which must get out. */
static bool forget_error(void) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyErr_Clear();
    return true;
}

static PyObject *decline(void) { return forget_error() ? Py_NewRef(Py_None) : NULL; }

static bool is_contiguous_array(PyObject *obj, int rank) {
    return PyArray_Check(obj) && PyArray_NDIM((PyArrayObject *)obj) == rank &&
           PyArray_ISCARRAY_RO((PyArrayObject *)obj);
}

static bool are_parallel(PyObject *list, PyObject *tuple) {
    if (PyList_Check(list)) return is_tuple(tuple, PyList_GET_SIZE(list));
    PyErr_SetString(PyExc_TypeError, "expected a list");
    return false;
}

static bool same_dims(const npy_intp *a, const npy_intp *b, Py_ssize_t rank) {
    for (Py_ssize_t axis = 0; axis < rank; axis++) {
        if (a[axis] != b[axis]) return false;
    }
    return true;
}

/* An array from a pickle or a file has a dtype that equals the usual one, but is another object. */
static bool same_dtype(PyArray_Descr *a, PyArray_Descr *b) {
    return a == b || (a->kind == b->kind && PyArray_EquivTypes(a, b));
}

static PyArrayObject *array_at(PyObject *list, Py_ssize_t i) {
    return (PyArrayObject *)PyList_GET_ITEM(list, i);
}

/* The size of one element of the dims before `axis`, in a contiguous array. */
static size_t bytes_from(PyArrayObject *array, int axis) {
    size_t bytes = (size_t)PyArray_ITEMSIZE(array);
    for (; axis < PyArray_NDIM(array); axis++) bytes *= (size_t)PyArray_DIM(array, axis);
    return bytes;
}

static bool is_python_number(PyObject *obj) {
    return PyFloat_CheckExact(obj) || PyLong_CheckExact(obj) || PyBool_Check(obj);
}

static bool is_text(PyArray_Descr *dtype) { return strchr("USOT", dtype->kind) != NULL; }

static bool is_numeric(PyArray_Descr *dtype) {
    return PyTypeNum_ISNUMBER(dtype->type_num) && PyArray_ISNBO(dtype->byteorder);
}

/* An array of objects goes by the dtype "string", whatever it holds. */
static bool holds_strings(PyArrayObject *array) {
    if (PyArray_TYPE(array) != NPY_OBJECT) return is_text(PyArray_DESCR(array));
    if (!PyArray_IS_C_CONTIGUOUS(array)) return false;
    PyObject **items = PyArray_DATA(array);
    for (npy_intp i = 0, size = PyArray_SIZE(array); i < size; i++) {
        if (!items[i] || !(PyUnicode_Check(items[i]) || PyBytes_Check(items[i]))) return false;
    }
    return true;
}

/* An array over memory that `owner` keeps alive. Null strides mean contiguous ones. */
static PyArrayObject *view_of(PyObject *owner, PyArray_Descr *dtype, int rank, const npy_intp *dims,
                              const npy_intp *strides, void *data, int flags) {
    Py_INCREF(dtype);
    PyObject *view = PyArray_NewFromDescr(&PyArray_Type, dtype, rank, (npy_intp *)dims,
                                          (npy_intp *)strides, data, flags, NULL);
    if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(owner)) < 0) Py_CLEAR(view);
    return (PyArrayObject *)view;
}

/* A loop does the leaves that it can, and gives back (results, the positions of the rest). `step`
   gives a leaf's result, or NULL to leave it to Python, which then also names any fault. */
typedef PyObject *(*LeafStep)(PyObject *leaf, Py_ssize_t position, void *context);

/* Note a leaf that is left to Python. False on an interrupt, or when memory has run out. */
static bool leave(PyObject **rest, Py_ssize_t position) {
    if (!forget_error()) return false;
    PyObject *number = PyLong_FromSsize_t(position);
    bool ok = number && (*rest || (*rest = PyList_New(0))) && PyList_Append(*rest, number) == 0;
    Py_XDECREF(number);
    return ok;
}

static PyObject *each_leaf(PyObject *leaves, LeafStep step, void *context) {
    if (!PyList_Check(leaves)) return PyErr_Format(PyExc_TypeError, "expected a list of leaves");
    if (!step && !forget_error()) return NULL;
    PyObject *results = PyList_New(PyList_GET_SIZE(leaves)), *rest = NULL;
    for (Py_ssize_t i = 0; results && i < PyList_GET_SIZE(results); i++) {
        PyObject *result = step ? step(PyList_GET_ITEM(leaves, i), i, context) : NULL;
        PyList_SET_ITEM(results, i, result ? result : Py_NewRef(Py_None));
        if (!result && !leave(&rest, i)) Py_CLEAR(results);
    }
    if (results && !rest) rest = PyTuple_New(0);
    PyObject *both = results && rest ? PyTuple_Pack(2, results, rest) : NULL;
    Py_XDECREF(results);
    Py_XDECREF(rest);
    return both;
}

#define MAX_RANK 32 /* as in dims.py */

typedef struct {
    int rank;
    npy_intp dims[NPY_MAXDIMS];
} Shape;

static bool are_plain_ints(PyObject *dims) {
    bool plain = PyTuple_CheckExact(dims) && PyTuple_GET_SIZE(dims) <= MAX_RANK;
    for (Py_ssize_t i = 0; plain && i < PyTuple_GET_SIZE(dims); i++) {
        plain = PyLong_CheckExact(PyTuple_GET_ITEM(dims, i));
    }
    return plain;
}

/* zeros(dtypes, shapes, outer) -> list of arrays, or None unless every shape is plainly possible */
static PyObject *zeros(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3) || !is_tuple(args[0], 0)) return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(args[0]);
    if (!is_tuple(args[1], count)) return NULL;
    npy_intp dims[NPY_MAXDIMS];
    int outer_rank = are_plain_ints(args[2]) ? append_dims(dims, 0, args[2]) : -1;
    PyObject *arrays = outer_rank < 0 ? NULL : PyList_New(count);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        PyObject *dtype = PyTuple_GET_ITEM(args[0], i), *shape = PyTuple_GET_ITEM(args[1], i);
        int rank = is_plain_dtype(dtype) ? append_dims(dims, outer_rank, shape) : -1;
        PyObject *array = rank < 0 || rank > MAX_RANK
                              ? NULL
                              : PyArray_Zeros(rank, dims, (PyArray_Descr *)Py_NewRef(dtype), 0);
        if (array) PyList_SET_ITEM(arrays, i, array);
        else Py_CLEAR(arrays);
    }
    return arrays ? arrays : decline();
}

/* A leaf's memory, if it is contiguous, aligned and of the given dtype. */
typedef struct {
    const char *data;
    const npy_intp *dims;
    int rank;
    size_t bytes;
    union {
        npy_cdouble widest;
        int64_t integer;
        double real;
        float single;
    } scalar;
} View;

static bool view_python_number(View *view, PyObject *leaf, PyArray_Descr *dtype) {
    int type = dtype->type_num, overflow = 0;
    if (PyFloat_CheckExact(leaf)) {
        double value = PyFloat_AS_DOUBLE(leaf);
        if (type == NPY_DOUBLE) view->scalar.real = value;
        else if (type == NPY_FLOAT && fabs(value) <= FLT_MAX) view->scalar.single = (float)value;
        else return false;
        return true;
    }
    int64_t value = view->scalar.integer = PyLong_AsLongLongAndOverflow(leaf, &overflow);
    if (type == NPY_DOUBLE) view->scalar.real = (double)value;
    if (type == NPY_FLOAT) view->scalar.single = (float)value;
    /* Beyond what a double holds, the result depends on whether it is rounded once or twice. */
    if (type == NPY_DOUBLE || type == NPY_FLOAT) return !overflow && fabs((double)value) < 0x1p53;
    if (type == NPY_BOOL ? !PyBool_Check(leaf) : !PyTypeNum_ISINTEGER(type)) return false;
    bool is_signed = PyTypeNum_ISSIGNED(type);
    if (overflow || (value < 0 && !is_signed)) return false;
    int64_t limit = view->bytes < 8 ? (int64_t)1 << (8 * view->bytes - is_signed) : 0;
    return !limit || (-limit <= value && value < limit);
}

static bool view_leaf(View *view, PyObject *leaf, PyArray_Descr *dtype) {
    view->bytes = (size_t)PyDataType_ELSIZE(dtype);
    if (!view->bytes || view->bytes > sizeof view->scalar || PyDataType_ISFLEXIBLE(dtype)) {
        return false;
    }
    if (PyArray_Check(leaf)) {
        PyArrayObject *array = (PyArrayObject *)leaf;
        view->data = PyArray_DATA(array);
        view->dims = PyArray_DIMS(array);
        view->rank = PyArray_NDIM(array);
        for (int axis = 0; axis < view->rank; axis++) view->bytes *= (size_t)view->dims[axis];
        return same_dtype(PyArray_DESCR(array), dtype) && PyArray_ISCARRAY_RO(array);
    }
    view->data = (const char *)&view->scalar;
    view->dims = NULL;
    view->rank = 0;
    if (is_python_number(leaf)) return view_python_number(view, leaf, dtype);
    if (Py_TYPE(leaf) != dtype->typeobj || PyTypeNum_ISUSERDEF(dtype->type_num)) return false;
    PyArray_ScalarAsCtype(leaf, &view->scalar);
    return true;
}
