/* Move whole rows between the contiguous arrays that `read_values` gives. */
#pragma once
#include "index.h"
#include "overlap.h"

/* A copy counts as work on elements of four bytes. */
#define PAUSE_IF_LONG_COPY(bytes) PAUSE_IF_LONG((bytes) / 4)

/* A copy of a constant size is an instruction, and of any other a call. */
INLINE void copy_row(char *to, const char *from, size_t bytes) {
    if (bytes == 4) memcpy(to, from, 4);
    else if (bytes == 8) memcpy(to, from, 8);
    else if (bytes == 1) *to = *from;
    else memcpy(to, from, bytes);
}

/* The processor cannot guess which row comes next, but follows on from its first few lines. */
INLINE void prefetch_row(const char *row, size_t bytes) {
#if defined(__GNUC__)
    for (size_t offset = 0; offset < MIN(bytes, 256); offset += 64) __builtin_prefetch(row + offset);
#endif
}

/* Whether `obj` is a list of contiguous arrays of plain bytes: `count` of them, unless that is -1. */
static bool are_arrays(PyObject *obj, Py_ssize_t count, int flags) {
    bool ok = PyList_Check(obj) && (count < 0 || PyList_GET_SIZE(obj) == count);
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(obj); i++) {
        ok = PyArray_Check(PyList_GET_ITEM(obj, i)) && PyArray_CHKFLAGS(array_at(obj, i), flags) &&
             PyArray_NDIM(array_at(obj, i)) <= MAX_RANK &&
             is_plain_dtype((PyObject *)PyArray_DESCR(array_at(obj, i)));
    }
    return ok;
}

static bool has_form(PyArrayObject *array, PyArrayObject *like, int rank, const npy_intp *dims) {
    return PyArray_NDIM(array) == rank && same_dims(PyArray_DIMS(array), dims, rank) &&
           same_dtype(PyArray_DESCR(array), PyArray_DESCR(like));
}

/* The shape of the selected rows of an array that begins with `outer`. False if there is none. */
static bool selected_shape(Shape *shape, const Selection *rows, PyArrayObject *array, PyObject *outer) {
    int rest = PyArray_NDIM(array) - rows->rank;
    if (rest < 0 || (shape->rank = rows->shape.rank + rest) > MAX_RANK) return false;
    for (int axis = 0; axis < rows->rank; axis++) {
        if (PyArray_DIM(array, axis) != PyLong_AsSsize_t(PyTuple_GET_ITEM(outer, axis))) return false;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        int past = axis - rows->shape.rank;
        shape->dims[axis] = past < 0 ? rows->shape.dims[axis] : PyArray_DIM(array, rows->rank + past);
    }
    return true;
}

static bool are_consecutive(const Selection *rows) {
    for (npy_intp i = 1; i < rows->count; i++) {
        if (rows->at[i] != rows->at[0] + i) return false;
    }
    return rows->count > 0;
}

/* Copy between the selected rows of `buffer` and all of `packed`. */
INLINE void move_rows(const Selection *rows, PyArrayObject *buffer, PyArrayObject *packed, bool is_put) {
    size_t bytes = bytes_from(buffer, rows->rank), count = (size_t)rows->count;
    size_t together = are_consecutive(rows) ? count : 1;
    char *scattered = PyArray_DATA(buffer), *next = PyArray_DATA(packed);
    PyThreadState *thread = PAUSE_IF_LONG_COPY(count * bytes);
    for (size_t i = 0; i < count; i += together, next += bytes) {
        char *row = scattered + (size_t)rows->at[i] * bytes;
        if (i + 2 < count) prefetch_row(scattered + (size_t)rows->at[i + 2] * bytes, bytes);
        copy_row(is_put ? row : next, is_put ? next : row, together * bytes);
    }
    RESUME(thread);
}

/* take(arrays, outer, index, tensors) -> (new arrays, their outer shape), or None
   It declines an index that NumPy would answer with views. */
static PyObject *take(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 4)) return NULL;
    Selection rows;
    bool ok = select_rows(&rows, args[2], args[1], args[3]) && rows.shape.rank &&
              !PySlice_Check(args[2]) && are_arrays(args[0], -1, NPY_ARRAY_C_CONTIGUOUS);
    PyObject *results = ok ? PyList_New(PyList_GET_SIZE(args[0])) : NULL;
    for (Py_ssize_t i = 0; results && i < PyList_GET_SIZE(results); i++) {
        PyArrayObject *array = array_at(args[0], i);
        Shape shape;
        PyObject *taken = selected_shape(&shape, &rows, array, args[1])
                              ? new_array((PyObject *)PyArray_DESCR(array), shape.rank, shape.dims)
                              : NULL;
        PyList_SET_ITEM(results, i, taken);
        if (taken) move_rows(&rows, array, (PyArrayObject *)taken, false);
        else Py_CLEAR(results);
    }
    PyMem_Free(rows.at);
    if (!results) return decline();
    PyObject *kept = PyTuple_GetSlice(args[1], rows.rank, PY_SSIZE_T_MAX);
    PyObject *outer = kept ? PyArray_IntTupleFromIntp(rows.shape.rank, rows.shape.dims) : NULL;
    if (outer && PyTuple_GET_SIZE(kept)) Py_SETREF(outer, PySequence_Concat(outer, kept));
    Py_SETREF(results, outer ? PyTuple_Pack(2, results, outer) : NULL);
    Py_XDECREF(outer);
    Py_XDECREF(kept);
    return results;
}

/* put(targets, outer, index, tensors, sources) -> True, or None with nothing written */
static PyObject *put(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 5)) return NULL;
    PyObject *targets = args[0], *sources = args[4];
    Selection rows;
    bool ok = select_rows(&rows, args[2], args[1], args[3]) &&
              are_arrays(targets, -1, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_WRITEABLE) &&
              are_arrays(sources, PyList_GET_SIZE(targets), NPY_ARRAY_C_CONTIGUOUS);
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(targets); i++) {
        Shape shape;
        ok = selected_shape(&shape, &rows, array_at(targets, i), args[1]) &&
             has_form(array_at(sources, i), array_at(targets, i), shape.rank, shape.dims);
    }
    ok = ok && set_apart(&sources, 1, targets);
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(targets); i++) {
        move_rows(&rows, array_at(targets, i), array_at(sources, i), true);
    }
    PyMem_Free(rows.at);
    return ok ? Py_NewRef(Py_True) : decline();
}

static PyObject *choose_leaf(PyArrayObject *flags, PyArrayObject *a, PyArrayObject *b) {
    int rank = PyArray_NDIM(flags);
    if (PyArray_NDIM(a) < rank || !same_dims(PyArray_DIMS(a), PyArray_DIMS(flags), rank)) return NULL;
    if (!has_form(b, a, PyArray_NDIM(a), PyArray_DIMS(a))) return NULL;
    PyObject *chosen = new_array((PyObject *)PyArray_DESCR(a), PyArray_NDIM(a), PyArray_DIMS(a));
    if (!chosen) return NULL;
    size_t bytes = bytes_from(a, rank), count = bytes_from(flags, 0);
    const char *flag = PyArray_DATA(flags), *from[] = {PyArray_DATA(b), PyArray_DATA(a)};
    char *to = PyArray_DATA((PyArrayObject *)chosen);
    PyThreadState *thread = PAUSE_IF_LONG_COPY(count * bytes);
    for (size_t i = 0; i < count; i++) copy_row(to + i * bytes, from[flag[i] != 0] + i * bytes, bytes);
    RESUME(thread);
    return chosen;
}

/* choose_rows([flags], a, b) -> a list of new arrays, or None */
static PyObject *choose_rows(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3)) return NULL;
    bool ok = are_arrays(args[0], 1, NPY_ARRAY_C_CONTIGUOUS) && PyArray_ISBOOL(array_at(args[0], 0)) &&
              are_arrays(args[1], -1, NPY_ARRAY_C_CONTIGUOUS) &&
              are_arrays(args[2], PyList_GET_SIZE(args[1]), NPY_ARRAY_C_CONTIGUOUS);
    PyObject *results = ok ? PyList_New(PyList_GET_SIZE(args[1])) : NULL;
    for (Py_ssize_t i = 0; results && i < PyList_GET_SIZE(results); i++) {
        PyObject *chosen = choose_leaf(array_at(args[0], 0), array_at(args[1], i), array_at(args[2], i));
        if (chosen) PyList_SET_ITEM(results, i, chosen);
        else Py_CLEAR(results);
    }
    return results ? results : decline();
}

/* split_rows(array) -> a list with a view of each row. Iterating would give scalars for a vector. */
static PyObject *split_rows(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 1)) return NULL;
    PyArrayObject *array = (PyArrayObject *)args[0];
    if (!PyArray_Check(args[0]) || !PyArray_NDIM(array)) {
        return PyErr_Format(PyExc_TypeError, "expected an array with rows");
    }
    PyObject *rows = PyList_New(PyArray_DIM(array, 0));
    for (Py_ssize_t i = 0; rows && i < PyList_GET_SIZE(rows); i++) {
        PyObject *row = view_of(args[0], PyArray_DESCR(array), PyArray_NDIM(array) - 1,
                                PyArray_DIMS(array) + 1, PyArray_STRIDES(array) + 1,
                                PyArray_BYTES(array) + i * PyArray_STRIDE(array, 0),
                                PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE);
        if (row) PyList_SET_ITEM(rows, i, row);
        else Py_CLEAR(rows);
    }
    return rows;
}
