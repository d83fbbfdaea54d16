/* What the loops share about NumPy arrays, and the shapes and zeros of a whole nest. */
#pragma once
#include <float.h>
#include <math.h>

#include "nests.h"

/* Other threads may run during work on more elements than this. */
#define LONG_JOB 16384
#define PAUSE_IF_LONG(elements) ((elements) > LONG_JOB ? PyEval_SaveThread() : NULL)
#define RESUME(thread) ((thread) ? PyEval_RestoreThread(thread) : (void)0)

/* None, since the Python code meets the same fault and names its leaf. An interrupt still gets out. */
static PyObject *decline(void) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
    PyErr_Clear();
    Py_RETURN_NONE;
}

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

/* How many dims come before a spec's shape, or -1 unless they end in it. That may set an error. */
static int spare_rank(const npy_intp *dims, int rank, PyObject *shape) {
    if (!is_tuple(shape, 0) || PyTuple_GET_SIZE(shape) > rank) return -1;
    int spare = rank - (int)PyTuple_GET_SIZE(shape);
    for (int axis = spare; axis < rank; axis++) {
        PyObject *dim = PyTuple_GET_ITEM(shape, axis - spare);
        if (dim == Py_None) continue;
        if (!PyLong_CheckExact(dim) || PyLong_AsSsize_t(dim) != dims[axis]) return -1;
    }
    return spare;
}

/* outer_shape(leaves, shapes) -> tuple, or None unless each leaf is that followed by its shape. */
static PyObject *outer_shape(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 2) || !are_parallel(args[0], args[1])) return NULL;
    npy_intp outer[NPY_MAXDIMS];
    Py_ssize_t outer_rank = 0;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(args[0]); i++) {
        PyObject *leaf = PyList_GET_ITEM(args[0], i), *shape = PyTuple_GET_ITEM(args[1], i);
        bool is_array = PyArray_Check(leaf);
        if (!is_array && !PyArray_IsScalar(leaf, Generic) && !is_python_number(leaf)) Py_RETURN_NONE;
        const npy_intp *dims = is_array ? PyArray_DIMS((PyArrayObject *)leaf) : NULL;
        int spare = spare_rank(dims, is_array ? PyArray_NDIM((PyArrayObject *)leaf) : 0, shape);
        if (spare < 0) return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
        for (; i == 0 && outer_rank < spare; outer_rank++) outer[outer_rank] = dims[outer_rank];
        if (spare != outer_rank || !same_dims(outer, dims, spare)) Py_RETURN_NONE;
    }
    return PyArray_IntTupleFromIntp((int)outer_rank, outer);
}

#define MAX_RANK 32 /* as in spec.py */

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
    if (PyBool_Check(leaf) ? type != NPY_BOOL : !PyTypeNum_ISINTEGER(type)) return false;
    int64_t value = view->scalar.integer = PyLong_AsLongLongAndOverflow(leaf, &overflow);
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
