/* Stack or concatenate the arrays that `read_values` gives. */
#pragma once
#include "rows.h"

typedef struct {
    PyObject *const *nests; /* each a list of arrays */
    Py_ssize_t count;
    bool is_stack; /* along a new first dim, and otherwise along `axis` */
    int axis;
} Parts;

/* The shape of leaf i of the result. False if the parts do not fit together. */
static bool joined_shape(Shape *shape, const Parts *parts, Py_ssize_t i) {
    PyArrayObject *first = array_at(parts->nests[0], i);
    int rank = PyArray_NDIM(first);
    if ((shape->rank = rank + parts->is_stack) > MAX_RANK || parts->axis >= shape->rank) return false;
    npy_intp *own = shape->dims + parts->is_stack, total = 0;
    for (int axis = 0; axis < rank; axis++) own[axis] = PyArray_DIM(first, axis);
    for (Py_ssize_t part = 0; part < parts->count; part++) {
        PyArrayObject *array = array_at(parts->nests[part], i);
        if (PyArray_NDIM(array) != rank) return false;
        npy_intp length = parts->is_stack ? 1 : (own[parts->axis] = PyArray_DIM(array, parts->axis));
        if (!has_form(array, first, rank, own) || length > NPY_MAX_INTP - total) return false;
        total += length;
    }
    shape->dims[parts->axis] = total;
    return true;
}

static void join_leaf(const Parts *parts, Py_ssize_t i, PyArrayObject *target) {
    size_t total = bytes_from(target, 0), stride = bytes_from(target, parts->axis), offset = 0;
    char *to = PyArray_DATA(target);
    PyThreadState *thread = PAUSE_IF_LONG_COPY(total);
    for (Py_ssize_t part = 0; part < parts->count; part++) {
        PyArrayObject *array = array_at(parts->nests[part], i);
        size_t bytes = bytes_from(array, parts->axis);
        const char *from = PyArray_DATA(array);
        for (size_t block = 0; block < total; block += stride, from += bytes) {
            copy_row(to + block + offset, from, bytes);
        }
        offset += bytes;
    }
    RESUME(thread);
}

static bool make_contiguous(PyObject *arrays) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(arrays); i++) {
        if (PyArray_IS_C_CONTIGUOUS(array_at(arrays, i))) continue;
        PyObject *copy = PyArray_NewCopy(array_at(arrays, i), NPY_CORDER);
        if (!copy || PyList_SetItem(arrays, i, copy) < 0) return false;
    }
    return true;
}

/* join(nests, axis, targets) -> the targets, or None with nothing written
   An axis of None stacks. Targets of None are made here. */
static PyObject *join(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3) || !is_tuple(args[0], 1)) return NULL;
    long axis = args[1] == Py_None ? 0 : PyLong_AsLong(args[1]);
    Parts parts = {PySequence_Fast_ITEMS(args[0]), PyTuple_GET_SIZE(args[0]), args[1] == Py_None,
                   (int)axis};
    bool ok = 0 <= axis && axis < MAX_RANK && PyList_Check(parts.nests[0]), is_new = args[2] == Py_None;
    Py_ssize_t leaves = ok ? PyList_GET_SIZE(parts.nests[0]) : 0;
    for (Py_ssize_t part = 0; ok && part < parts.count; part++) {
        ok = are_arrays(parts.nests[part], leaves, 0) && make_contiguous(parts.nests[part]);
    }
    ok = ok && (is_new || are_arrays(args[2], leaves, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_WRITEABLE));
    PyObject *targets = !ok ? NULL : is_new ? PyList_New(leaves) : Py_NewRef(args[2]);
    for (Py_ssize_t i = 0; targets && i < leaves; i++) {
        PyArrayObject *first = array_at(parts.nests[0], i);
        Shape shape;
        ok = joined_shape(&shape, &parts, i);
        if (ok && is_new) {
            PyObject *made = new_array((PyObject *)PyArray_DESCR(first), shape.rank, shape.dims);
            PyList_SET_ITEM(targets, i, made);
        }
        if (!ok || !array_at(targets, i) || !has_form(array_at(targets, i), first, shape.rank, shape.dims)) {
            Py_CLEAR(targets);
        }
    }
    if (targets && !is_new && !set_apart(parts.nests, parts.count, targets)) Py_CLEAR(targets);
    for (Py_ssize_t i = 0; targets && i < leaves; i++) join_leaf(&parts, i, array_at(targets, i));
    return targets ? targets : decline();
}
