/* Between the leaves of a nest and one vector for each row, as _ops/flatten/ does it. */
#pragma once
#include "places.h"

/* Give a leaf the next places. Its first `outer_rank` dims are the vectors'. */
static bool place_leaf(Part *part, Vectors *vectors, PyArrayObject *leaf, int outer_rank) {
    part->element = element_of(PyArray_DESCR(leaf));
    part->data = PyArray_BYTES(leaf);
    part->elements = 1;
    for (int axis = outer_rank; axis < PyArray_NDIM(leaf); axis++) {
        part->elements *= (size_t)PyArray_DIM(leaf, axis);
    }
    if (part->element.family == OF_OTHER || !count_places(part)) return false;
    part->first = vectors->size;
    vectors->size += part->places;
    return true;
}

/* Read the step of the leaf that has the i-th places. Returns its position, or -1 with an error. */
static Py_ssize_t read_part(Part *part, PyObject *steps, PyObject *order, Py_ssize_t i) {
    size_t position = PyLong_AsSize_t(PyTuple_GET_ITEM(order, i));
    if (position >= (size_t)PyTuple_GET_SIZE(steps)) {
        PyErr_SetString(PyExc_ValueError, "no such leaf");
        return -1;
    }
    part->mask = NULL;
    return read_step(&part->step, PyTuple_GET_ITEM(steps, position)) ? (Py_ssize_t)position : -1;
}

static inline bool holds_floats(const Vectors *vectors) {
    return vectors->element.family == OF_F32 || vectors->element.family == OF_F64;
}

/* flatten(arrays, outer, steps, order, dtype) -> the vectors, or None.
   `order` has the positions of the leaves, from the first places to the last. */
static PyObject *flatten(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 5) || !are_parallel(args[0], args[2]) || !is_plain_dtype(args[4])) {
        return NULL;
    }
    npy_intp dims[NPY_MAXDIMS + 1];
    int rank = append_dims(dims, 0, args[1]);
    PyObject *leaves = rank < 0 ? NULL : PyList_AsTuple(args[0]), *result = NULL;
    if (!leaves) return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(leaves);
    Part *parts = is_tuple(args[3], count) ? PyMem_New(Part, count + 1) : NULL;
    if (!parts) goto end;
    Vectors vectors = {element_of((PyArray_Descr *)args[4]), .manner = {KEEPING_INTEGERS, false}};
    if (!holds_floats(&vectors)) goto end;
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_ssize_t position = read_part(&parts[i], args[2], args[3], i);
        if (position < 0 || position >= count) goto end;
        if (!is_plain_array(PyTuple_GET_ITEM(leaves, position))) goto end;
        PyArrayObject *leaf = (PyArrayObject *)PyTuple_GET_ITEM(leaves, position);
        if (PyArray_NDIM(leaf) < rank || !same_dims(dims, PyArray_DIMS(leaf), rank)) goto end;
        if (parts[i].step.action == GROUPS || !place_leaf(&parts[i], &vectors, leaf, rank)) {
            goto end;
        }
    }
    dims[rank] = (npy_intp)vectors.size;
    if (!(result = new_array(args[4], rank + 1, dims))) goto end;
    vectors.data = PyArray_BYTES((PyArrayObject *)result);
    vectors.rows = (size_t)PyArray_MultiplyList(dims, rank);
    if (!move_all(parts, (size_t)count, &vectors, true)) Py_CLEAR(result);
end:
    PyMem_Free(parts);
    Py_DECREF(leaves);
    return result || PyErr_Occurred() ? result : Py_NewRef(Py_None);
}

static bool read_mask(Part *part, const Vectors *vectors, PyObject *mask) {
    if (mask == Py_None) return true;
    PyArrayObject *array = (PyArrayObject *)mask;
    if (!is_plain_array(mask) || part->step.action < ONE_HOT || PyArray_ITEMSIZE(array) != 1) {
        return false;
    }
    part->mask = PyArray_DATA(array);
    return (size_t)PyArray_SIZE(array) == vectors->rows * part->places;
}

/* unflatten(vectors, shapes, steps, order, masks) -> a list of leaves, or None.
   `masks` is None, or a tuple with None or one byte for each place of each row, for each leaf. */
static PyObject *unflatten(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 5) || !is_tuple(args[2], 0)) return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(args[2]);
    if (!is_tuple(args[1], count) || !is_tuple(args[3], count)) return NULL;
    if (args[4] != Py_None && !is_tuple(args[4], count)) return NULL;
    PyArrayObject *array = (PyArrayObject *)args[0];
    if (!is_plain_array(args[0]) || !PyArray_NDIM(array)) Py_RETURN_NONE;
    int rank = PyArray_NDIM(array) - 1;
    npy_intp dims[NPY_MAXDIMS];
    memcpy(dims, PyArray_DIMS(array), (size_t)rank * sizeof *dims);
    Vectors vectors = {element_of(PyArray_DESCR(array)), PyArray_BYTES(array),
                       (size_t)PyArray_MultiplyList(dims, rank), 0, {TO_NEAREST, false}};
    Part *parts = PyMem_New(Part, count + 1);
    PyObject *leaves = parts ? PyList_New(count) : PyErr_NoMemory();
    bool done = leaves && holds_floats(&vectors);
    for (Py_ssize_t i = 0; done && i < count; i++) {
        Py_ssize_t position = read_part(&parts[i], args[2], args[3], i);
        done = position >= 0 && parts[i].step.dtype && !PyList_GET_ITEM(leaves, position);
        int leaf_rank = done ? append_dims(dims, rank, PyTuple_GET_ITEM(args[1], position)) : -1;
        PyObject *leaf =
            leaf_rank < 0 ? NULL : new_array((PyObject *)parts[i].step.dtype, leaf_rank, dims);
        if (leaf) PyList_SET_ITEM(leaves, position, leaf);
        done = leaf && place_leaf(&parts[i], &vectors, (PyArrayObject *)leaf, rank) &&
               (args[4] == Py_None ||
                read_mask(&parts[i], &vectors, PyTuple_GET_ITEM(args[4], position)));
    }
    done = done && vectors.size == (size_t)PyArray_DIM(array, rank) &&
           move_all(parts, (size_t)count, &vectors, false);
    PyMem_Free(parts);
    if (done) return leaves;
    Py_XDECREF(leaves);
    PyErr_Clear(); /* the Python code meets the same fault, and names its leaf */
    Py_RETURN_NONE;
}

#define FLAT_METHODS METHOD(flatten), METHOD(unflatten),
