/* What both extension modules need: CPU dispatch, and shapes read from Python. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if NPY_BYTE_ORDER != NPY_LITTLE_ENDIAN
#error "the compiled code is little-endian; the NumPy reference serves other machines"
#endif

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static __forceinline
#define restrict __restrict
#endif

/* A function marked AVX2 may run only where has_avx2(). */
#if defined(__GNUC__) && defined(__x86_64__)
#define WITH_AVX2 1
#define AVX2 __attribute__((target("avx2")))
#define has_avx2() (__builtin_cpu_supports("avx2") != 0)
#else
#define WITH_AVX2 0
#define AVX2
#define has_avx2() false
#endif

#undef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))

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

/* Element i of an array has its bounds in column i / repeat % columns. See bounds.as_runs. */
typedef struct {
    size_t repeat, columns;
} Runs;

/* How many of the `count` elements from `index` on can share one loop, and their first column.
   They share one column if is_constant(runs), and else take one each. */
static inline bool is_constant(Runs runs) { return runs.repeat > 1 || runs.columns == 1; }

static inline size_t next_run(Runs runs, size_t index, size_t count, size_t *column) {
    *column = 0;
    if (runs.columns == 1) return count;
    *column = (runs.repeat > 1 ? index / runs.repeat : index) % runs.columns;
    size_t length = runs.repeat > 1 ? runs.repeat - index % runs.repeat : runs.columns - *column;
    return MIN(length, count);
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
