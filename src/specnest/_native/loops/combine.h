/* Make each leaf of a result from several: join them, or choose each row from one of two. */
#pragma once
#include "copies.h"

/* The shape of the joined arrays. False unless they fit together. */
static bool joined_shape(Shape *shape, PyObject *parts, bool is_stack, int axis) {
    PyArrayObject *first = array_at(parts, 0);
    int rank = PyArray_NDIM(first);
    if ((shape->rank = rank + is_stack) > MAX_RANK || axis >= shape->rank) return false;
    npy_intp *own = shape->dims + is_stack, total = 0;
    for (int i = 0; i < rank; i++) own[i] = PyArray_DIM(first, i);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(parts); i++) {
        PyArrayObject *part = array_at(parts, i);
        if (!PyArray_CheckExact((PyObject *)part) || PyArray_NDIM(part) != rank) return false;
        npy_intp length = is_stack ? 1 : (own[axis] = PyArray_DIM(part, axis));
        if (!same_dims(PyArray_DIMS(part), own, rank) || length > NPY_MAX_INTP - total) return false;
        if (!same_dtype(PyArray_DESCR(part), PyArray_DESCR(first))) return false;
        total += length;
    }
    shape->dims[axis] = total;
    return true;
}

static PyObject *join_step(PyObject *parts, Py_ssize_t position, void *given_axis) {
    bool is_stack = given_axis == Py_None;
    long axis = is_stack ? 0 : PyLong_AsLong(given_axis);
    if (!PyList_Check(parts) || !PyList_GET_SIZE(parts) || axis < 0 || axis >= MAX_RANK) return NULL;
    PyObject *first = PyList_GET_ITEM(parts, 0);
    if (is_tensor(first)) { /* PyTorch's own join is as quick, and serves every device, and gradients */
        return is_stack ? PyObject_CallOneArg(torch->stack, parts)
                        : PyObject_CallFunctionObjArgs(torch->cat, parts, given_axis, NULL);
    }
    PyArray_Descr *dtype = PyArray_CheckExact(first) ? PyArray_DESCR((PyArrayObject *)first) : NULL;
    if (!dtype && !(is_stack && PyUnicode_CheckExact(first))) return NULL;
    if (!is_stack && is_text(dtype)) return PyArray_Concatenate(parts, (int)axis);
    if (!dtype || strchr("UST", dtype->kind)) { /* whose widths may differ */
        PyObject *stacked = PyArray_FROM_O(parts);
        /* Among objects, NumPy keeps an array of no dims as it is. */
        if (stacked && PyArray_TYPE((PyArrayObject *)stacked) == NPY_OBJECT) Py_CLEAR(stacked);
        return stacked;
    }
    Shape shape;
    if (!joined_shape(&shape, parts, is_stack, (int)axis)) return NULL;
    PyArrayObject *joined = (PyArrayObject *)new_array((PyObject *)dtype, shape.rank, shape.dims);
    if (!joined) return NULL;
    char *to = PyArray_DATA(joined);
    bool holds_objects = dtype->kind == 'O';
    PyThreadState *thread = holds_objects ? NULL : PAUSE_IF_LONG_COPY(bytes_from(joined, 0));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(parts); i++) {
        PyArrayObject *part = array_at(parts, i);
        Block all = block_of(joined, part, PyArray_NDIM(part));
        copy_block(&all, to, PyArray_DATA(part));
        to += (is_stack ? 1 : PyArray_DIM(part, (int)axis)) * PyArray_STRIDE(joined, (int)axis);
    }
    RESUME(thread);
    for (npy_intp i = 0, size = holds_objects ? PyArray_SIZE(joined) : 0; i < size; i++) {
        Py_XINCREF(((PyObject **)PyArray_DATA(joined))[i]);
    }
    return (PyObject *)joined;
}

/* join(columns, axis) */
static PyObject *join(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    return has_arguments(given, 2) ? each_leaf(args[0], join_step, args[1]) : NULL;
}

typedef struct {
    PyArrayObject *flags;
    PyObject *others;
    bool is_for_torch;
} Choosing;

/* The flags with dims of 1 after them, for the framework's own `where`. They are a copy, since
   autograd keeps them. */
static PyObject *spread(PyArrayObject *flags, int rank) {
    npy_intp dims[NPY_MAXDIMS];
    for (int axis = 0; axis < rank; axis++) dims[axis] = axis < PyArray_NDIM(flags) ? PyArray_DIM(flags, axis) : 1;
    PyObject *copy = PyArray_SimpleNew(rank, dims, NPY_BOOL);
    if (copy) memcpy(PyArray_DATA((PyArrayObject *)copy), PyArray_DATA(flags), bytes_from(flags, 0));
    return copy;
}

static PyObject *choose_arrays(PyArrayObject *flags, PyArrayObject *a, PyArrayObject *b) {
    PyArrayObject *chosen = (PyArrayObject *)new_array((PyObject *)PyArray_DESCR(a), PyArray_NDIM(a), PyArray_DIMS(a));
    if (!chosen) return NULL;
    size_t bytes = bytes_from(a, PyArray_NDIM(flags)), count = bytes_from(flags, 0);
    const char *flag = PyArray_DATA(flags), *from[] = {PyArray_DATA(b), PyArray_DATA(a)};
    char *to = PyArray_DATA(chosen);
    PyThreadState *thread = PAUSE_IF_LONG_COPY(count * bytes);
    for (size_t i = 0; i < count; i++) copy_run(to + i * bytes, from[flag[i] != 0] + i * bytes, bytes);
    RESUME(thread);
    return (PyObject *)chosen;
}

/* A Python number as rows of the other side's shape and dtype, if it fits that. */
static PyArrayObject *filled_like(PyObject *number, PyArrayObject *model) {
    View view;
    if (!model || !view_leaf(&view, number, PyArray_DESCR(model))) return NULL;
    PyObject *filled = new_array((PyObject *)PyArray_DESCR(model), PyArray_NDIM(model), PyArray_DIMS(model));
    char *to = filled ? PyArray_DATA((PyArrayObject *)filled) : NULL;
    for (size_t at = 0, total = bytes_from(model, 0); filled && at < total; at += view.bytes) {
        copy_run(to + at, view.data, view.bytes);
    }
    return (PyArrayObject *)filled;
}

static PyObject *choose_step(PyObject *first, Py_ssize_t position, void *context) {
    Choosing *it = context;
    PyObject *second = PyList_GET_ITEM(it->others, position), *chosen = NULL, *flags = NULL;
    PyArrayObject *a = host_array(first), *b = PyErr_Occurred() ? NULL : host_array(second);
    if (PyErr_Occurred()) Py_CLEAR(a);
    else if (is_python_number(first)) a = filled_like(first, b);
    else if (is_python_number(second)) b = filled_like(second, a);
    int rank = PyArray_NDIM(it->flags);
    bool fit = a && b && PyArray_SAMESHAPE(a, b) && PyArray_NDIM(a) >= rank &&
               same_dims(PyArray_DIMS(a), PyArray_DIMS(it->flags), rank);
    if (fit && is_text(PyArray_DESCR(a)) && is_text(PyArray_DESCR(b))) {
        flags = spread(it->flags, PyArray_NDIM(a));
        chosen = flags ? PyArray_Where(flags, first, second) : NULL;
    } else if (fit && same_dtype(PyArray_DESCR(a), PyArray_DESCR(b)) && has_plain_bytes(a) &&
               PyArray_ISNBO(PyArray_DESCR(a)->byteorder)) {
        if (needs_gradient(first) || needs_gradient(second)) {
            flags = as_result(spread(it->flags, PyArray_NDIM(a)), true);
            chosen = flags ? PyObject_CallFunctionObjArgs(torch->where, flags, first, second, NULL) : NULL;
        } else if ((a = contiguous(a)) && (b = contiguous(b))) {
            chosen = as_result(choose_arrays(it->flags, a, b), it->is_for_torch);
        }
    }
    Py_XDECREF(flags);
    Py_XDECREF(a);
    Py_XDECREF(b);
    return chosen;
}

/* Whether all are on the host, and so the result will be. It notes any tensor. */
static bool are_on_host(PyObject *leaves, bool *any_tensor) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(leaves); i++) {
        PyObject *leaf = PyList_GET_ITEM(leaves, i);
        if (PyArray_CheckExact(leaf) || PyArray_IsAnyScalar(leaf)) continue;
        if (!is_tensor(leaf) || !gave(attribute(leaf, IS_CPU), Py_True)) return false;
        *any_tensor = true;
    }
    return true;
}

/* choose_rows(firsts, seconds, condition) */
static PyObject *choose_rows(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3)) return NULL;
    if (!PyList_Check(args[0]) || !PyList_Check(args[1]) || PyList_GET_SIZE(args[0]) != PyList_GET_SIZE(args[1])) {
        return PyErr_Format(PyExc_TypeError, "expected two lists of leaves");
    }
    Choosing it = {contiguous(host_array(args[2])), args[1], is_tensor(args[2])};
    bool is_known = it.flags && PyArray_ISBOOL(it.flags) && are_on_host(args[0], &it.is_for_torch) &&
                    are_on_host(args[1], &it.is_for_torch) && (!it.is_for_torch || torch_runs_plainly());
    PyObject *done = each_leaf(args[0], is_known ? choose_step : NULL, &it);
    Py_XDECREF(it.flags);
    return done;
}
