/* Turn an index into the positions of its rows, as _ops/rows/index.py does for every index. */
#pragma once
#include "leaves.h"

typedef struct {
    int rank;            /* how many outer dims the index uses; a row is all the later dims */
    Shape shape;         /* of the selection */
    npy_intp count, *at; /* the rows, numbered through those dims. Free `at` with PyMem_Free */
} Selection;

/* In this file false means "declined", with or without an error set. */

static bool start_selection(Selection *rows, int rank, const npy_intp *dims) {
    rows->count = 1;
    for (rows->shape.rank = 0; rows->shape.rank < rank; rows->shape.rank++) {
        rows->count *= rows->shape.dims[rows->shape.rank] = dims[rows->shape.rank];
    }
    return (rows->at = PyMem_Calloc((size_t)rows->count, sizeof(npy_intp))) != NULL;
}

static bool select_slice(Selection *rows, PyObject *slice, npy_intp size) {
    Py_ssize_t start, stop, step;
    PySliceObject *parts = (PySliceObject *)slice;
    PyObject *ends[] = {parts->start, parts->stop, parts->step};
    for (int i = 0; i < 3; i++) {
        if (ends[i] != Py_None && !PyLong_CheckExact(ends[i])) return false;
    }
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0) return false;
    npy_intp count = PySlice_AdjustIndices(size, &start, &stop, step);
    if (!start_selection(rows, 1, &count)) return false;
    for (npy_intp i = 0; i < count; i++) rows->at[i] = start + i * step;
    rows->rank = 1;
    return true;
}

static bool select_flagged(Selection *rows, PyArrayObject *flags, const Shape *outer) {
    rows->rank = PyArray_NDIM(flags);
    if (!rows->rank || rows->rank > outer->rank) return false;
    if (!same_dims(PyArray_DIMS(flags), outer->dims, rows->rank)) return false;
    npy_intp count = PyArray_CountNonzero(flags), size = PyArray_SIZE(flags);
    if (count < 0 || !start_selection(rows, 1, &count)) return false;
    const npy_bool *flag = PyArray_DATA(flags);
    for (npy_intp i = 0, found = 0; i < size && found < count; i++) {
        rows->at[found] = i;
        found += flag[i] != 0;
    }
    return true;
}

/* Narrow the selection by the next dim. Its entry must be one number, or of the selection's shape. */
static bool select_numbered(Selection *rows, PyArrayObject *entry, npy_intp size) {
    int rank = PyArray_NDIM(entry);
    if (!rows->at && !start_selection(rows, rank, PyArray_DIMS(entry))) return false;
    if (rank && (rank != rows->shape.rank || !same_dims(PyArray_DIMS(entry), rows->shape.dims, rank))) {
        return false;
    }
    if (!rank && !rows->count) return false; /* the loop below would never check it */
    const npy_intp *numbers = PyArray_DATA(entry);
    for (npy_intp i = 0; i < rows->count; i++) {
        npy_intp number = numbers[rank ? i : 0];
        if (number < -size || number >= size) return false;
        rows->at[i] = rows->at[i] * size + (number < 0 ? number + size : number);
    }
    rows->rank++;
    return true;
}

/* Takes a slice, a bool array, or integers and integer arrays. `tensors` is as in `read_values`. */
static bool select_rows(Selection *rows, PyObject *index, PyObject *outer_dims, PyObject *tensors) {
    Reader reader;
    Shape outer, shape;
    rows->rank = 0;
    rows->at = NULL;
    bool is_many = PyTuple_CheckExact(index);
    Py_ssize_t count = is_many ? PyTuple_GET_SIZE(index) : 1;
    if ((outer.rank = append_dims(outer.dims, 0, outer_dims)) < count || !count) return false;
    if (PySlice_Check(index)) return select_slice(rows, index, outer.dims[0]);
    bool ok = start_reader(&reader, READ, tensors);
    for (Py_ssize_t axis = 0; ok && axis < count; axis++) {
        PyObject *given = is_many ? PyTuple_GET_ITEM(index, axis) : index;
        PyArray_Descr *intp = PyArray_DescrFromType(NPY_INTP);
        PyObject *entry = read_leaf(&reader, given, PyLong_CheckExact(given) ? intp : NULL, &shape);
        if (entry && PyArray_ISBOOL((PyArrayObject *)entry)) {
            ok = count == 1 && select_flagged(rows, (PyArrayObject *)entry, &outer);
        } else {
            /* Only a safe cast is made, so floats and uint64 are declined. */
            if (entry && PyArray_DESCR((PyArrayObject *)entry) != intp) {
                Py_INCREF(intp);
                Py_SETREF(entry, PyArray_FromArray((PyArrayObject *)entry, intp, NPY_ARRAY_CARRAY_RO));
            }
            ok = entry && select_numbered(rows, (PyArrayObject *)entry, outer.dims[axis]);
        }
        Py_DECREF(intp);
        Py_XDECREF(entry);
    }
    return ok;
}
