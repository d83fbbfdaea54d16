/* The steps of _ops/flatten/ for host memory. A leaf that has no step, or whose step fails, is left
   to the Python code, which does it or names its fault. */
#pragma once
#include "places.h"

/* Whether the step fits the leaf, whose first `outer_rank` dims are the vectors'. */
static bool describe_part(Part *part, int outer_rank) {
    part->element = element_of(PyArray_DESCR(part->array));
    part->data = PyArray_BYTES(part->array);
    part->elements = 1;
    for (int axis = outer_rank; axis < PyArray_NDIM(part->array); axis++) {
        part->elements *= (size_t)PyArray_DIM(part->array, axis);
    }
    return part->element.family != OF_OTHER && count_places(part);
}

/* A list that `leave` made, or nothing. Steals it. */
static PyObject *positions(PyObject *list) { return list ? list : PyTuple_New(0); }

static void free_parts(Part *parts, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) Py_XDECREF(parts[i].array);
    PyMem_Free(parts);
}

/* Give a leaf the next places, if it can be written here. On false an error may be set. */
static bool place_leaf(Part *part, Vectors *vectors, PyObject *leaf, PyObject *step,
                       const npy_intp *outer, int rank) {
    if (step == Py_None || !read_step(&part->step, step) || part->step.action == GROUPS) {
        return false;
    }
    if (!(part->array = host_numbers(leaf)) || PyArray_NDIM(part->array) < rank ||
        !same_dims(outer, PyArray_DIMS(part->array), rank) || !describe_part(part, rank) ||
        !means_the_same(part->element, element_of(part->step.dtype))) {
        return false;
    }
    part->first = vectors->size;
    vectors->size += part->places;
    return true;
}

/* Where each leaf was written, or None for one that was not. */
static PyObject *list_spans(const Part *parts, Py_ssize_t count) {
    PyObject *spans = PyList_New(count);
    for (Py_ssize_t i = 0; spans && i < count; i++) {
        Py_ssize_t first = (Py_ssize_t)parts[i].first, end = first + (Py_ssize_t)parts[i].places;
        PyObject *span = parts[i].is_done ? Py_BuildValue("nn", first, end) : Py_NewRef(Py_None);
        if (span) PyList_SET_ITEM(spans, i, span);
        else Py_CLEAR(spans);
    }
    return spans;
}

/* flatten(leaves, outer, steps, order, dtype) -> (vectors, spans, tracked)
   `order` has the positions of the leaves, from the first places to the last, and `tracked` those
   that were written and need a gradient. `spans` is None if nothing is left to do. */
static PyObject *flatten(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 5) || !are_parallel(args[0], args[2]) || !is_plain_dtype(args[4])) {
        return NULL;
    }
    PyObject *leaves = args[0], *tracked = NULL;
    Py_ssize_t count = PyList_GET_SIZE(leaves);
    npy_intp dims[NPY_MAXDIMS + 1];
    int rank = append_dims(dims, 0, args[1]);
    if (rank < 0 || !is_tuple(args[3], count)) return NULL;
    Part *parts = PyMem_Calloc((size_t)count + 1, sizeof *parts);
    if (!parts) return PyErr_NoMemory();
    Vectors vectors = {element_of((PyArray_Descr *)args[4]), .manner = {KEEPING_INTEGERS, false}};
    for (Py_ssize_t i = 0; is_float(vectors.element) && !PyErr_Occurred() && i < count; i++) {
        size_t at = PyLong_AsSize_t(PyTuple_GET_ITEM(args[3], i));
        if (at >= (size_t)count || parts[at].array) {
            PyErr_SetString(PyExc_ValueError, "malformed order");
            break;
        }
        parts[at].is_done = place_leaf(&parts[at], &vectors, PyList_GET_ITEM(leaves, at),
                                       PyTuple_GET_ITEM(args[2], at), dims, rank);
    }
    dims[rank] = (npy_intp)vectors.size;
    PyObject *array = PyErr_Occurred() ? NULL : new_array(args[4], rank + 1, dims), *spans = NULL;
    if (array) {
        vectors.data = PyArray_BYTES((PyArrayObject *)array);
        vectors.rows = (size_t)PyArray_MultiplyList(dims, rank);
        bool is_whole = move_all(parts, (size_t)count, &vectors, true), ok = true;
        for (Py_ssize_t i = 0; ok && i < count; i++) {
            bool carries = parts[i].is_done && is_float(parts[i].element);
            if (carries && needs_gradient(PyList_GET_ITEM(leaves, i))) ok = leave(&tracked, i);
        }
        if (ok) spans = is_whole && !tracked ? Py_NewRef(Py_None) : list_spans(parts, count);
        array = as_result(array, count && is_tensor(PyList_GET_ITEM(leaves, 0)));
    }
    free_parts(parts, count);
    return Py_BuildValue("NNN", array, spans, positions(tracked));
}

/* A mask has one bool for each of the leaf's places in each row. */
static bool read_mask(Part *part, const Vectors *vectors, PyObject *mask) {
    if (mask == Py_None) return true;
    PyArrayObject *array = (PyArrayObject *)mask;
    if (!is_plain_array(mask) || part->step.action < ONE_HOT || PyArray_TYPE(array) != NPY_BOOL) {
        return false;
    }
    part->mask = PyArray_DATA(array);
    return (size_t)PyArray_SIZE(array) == vectors->rows * part->places;
}

/* Make the array for a leaf, if it can be read here. On false an error may be set. */
static bool make_leaf(Part *part, const Vectors *vectors, PyObject *step, PyObject *shape,
                      PyObject *span, npy_intp *dims, int rank) {
    if (step == Py_None || !read_step(&part->step, step)) return false;
    int leaf_rank = append_dims(dims, rank, shape);
    if (leaf_rank < 0 || !is_tuple(span, 2)) return false;
    part->array = (PyArrayObject *)new_array((PyObject *)part->step.dtype, leaf_rank, dims);
    if (!part->array || !describe_part(part, rank)) return false;
    part->first = PyLong_AsSize_t(PyTuple_GET_ITEM(span, 0));
    return part->first <= vectors->size && part->places <= vectors->size - part->first;
}

/* unflatten(vectors, shapes, steps, spans, masks) -> (leaves, left, tracked)
   `left` has the positions of the leaves that are None, and `tracked` of those that need a gradient.
   `masks` is None, or a tuple with None or a mask for each leaf. */
static PyObject *unflatten(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 5) || !is_tuple(args[2], 0)) return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(args[2]);
    PyObject *masks = args[4], *left = NULL, *tracked = NULL;
    if (!is_tuple(args[1], count) || !is_tuple(args[3], count)) return NULL;
    if (masks != Py_None && !is_tuple(masks, count)) return NULL;
    Part *parts = PyMem_Calloc((size_t)count + 1, sizeof *parts);
    if (!parts) return PyErr_NoMemory();
    PyArrayObject *array = host_numbers(args[0]);
    if (array && PyArray_NDIM(array) && is_float(element_of(PyArray_DESCR(array)))) {
        int rank = PyArray_NDIM(array) - 1;
        npy_intp dims[NPY_MAXDIMS];
        memcpy(dims, PyArray_DIMS(array), (size_t)rank * sizeof *dims);
        Vectors vectors = {element_of(PyArray_DESCR(array)), PyArray_BYTES(array),
                           (size_t)PyArray_MultiplyList(dims, rank),
                           (size_t)PyArray_DIM(array, rank), {TO_NEAREST, false}};
        for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
            parts[i].is_done =
                make_leaf(&parts[i], &vectors, PyTuple_GET_ITEM(args[2], i),
                          PyTuple_GET_ITEM(args[1], i), PyTuple_GET_ITEM(args[3], i), dims, rank) &&
                (masks == Py_None || read_mask(&parts[i], &vectors, PyTuple_GET_ITEM(masks, i)));
        }
        if (!PyErr_Occurred()) move_all(parts, (size_t)count, &vectors, false);
    }
    PyObject *leaves = PyErr_Occurred() ? NULL : PyList_New(count);
    bool is_for_torch = is_tensor(args[0]), is_tracked = leaves && needs_gradient(args[0]);
    for (Py_ssize_t i = 0; leaves && i < count; i++) {
        const Part *part = &parts[i];
        PyObject *leaf = part->is_done ? as_result(Py_NewRef(part->array), is_for_torch) : NULL;
        bool carries = is_tracked && is_float(part->element) && part->step.action < ONE_HOT;
        PyList_SET_ITEM(leaves, i, leaf ? leaf : Py_NewRef(Py_None));
        if (leaf ? carries && !leave(&tracked, i) : !leave(&left, i)) Py_CLEAR(leaves);
    }
    Py_XDECREF(array);
    free_parts(parts, count);
    return Py_BuildValue("NNN", leaves, positions(left), positions(tracked));
}

#define FLAT_METHODS METHOD(flatten), METHOD(unflatten),
