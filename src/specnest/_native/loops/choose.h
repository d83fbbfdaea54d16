/* Choose among the values that a mask allows, as _ops/sample.py does. */
#pragma once
#include "common.h"

/* One row of a mask: the allowed columns in order, and how many come before each column. */
typedef struct {
    uint32_t *allowed, *before;
} MaskRow;

/* False if the row holds anything but 0 and 1. */
static bool read_mask_row(MaskRow row, const uint8_t *mask, npy_intp step, size_t width) {
    uint32_t count = 0, seen = 0;
    for (size_t column = 0; column < width; column++, mask += step) {
        row.before[column] = count;
        row.allowed[count] = (uint32_t)column;
        count += *mask & 1;
        seen |= *mask;
    }
    row.before[width] = count;
    return seen <= 1;
}

/* The steps through a mask that broadcast it to dims[:rank]. False if it does not. With
   `is_grouped` the mask lacks the last of those dims. */
static bool broadcast_mask(npy_intp *steps, PyArrayObject *mask, const npy_intp *dims, int rank,
                           bool is_grouped) {
    int given = PyArray_NDIM(mask) - 1, spare = rank - is_grouped - given;
    for (int axis = 0; spare >= 0 && axis < rank; axis++) {
        bool is_given = axis >= spare && axis - spare < given;
        npy_intp size = is_given ? PyArray_DIM(mask, axis - spare) : 1;
        if (size != 1 && size != dims[axis]) return false;
        steps[axis] = size == 1 ? 0 : PyArray_STRIDE(mask, axis - spare);
    }
    return spare >= 0;
}

/* choose(bits, mask, (dtype, least, width, spans, is_grouped)) -> the values, or None.
   `bits` has two words for each choice. `spans` has the first and last column of each choice in one
   outer element, or of all. */
static PyObject *choose(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3) || !is_tuple(args[2], 5)) return NULL;
    if (!PyArray_CheckExact(args[0]) || !PyArray_CheckExact(args[1])) Py_RETURN_NONE;
    PyArrayObject *bits = (PyArrayObject *)args[0], *mask = (PyArrayObject *)args[1];
    PyObject **field = PySequence_Fast_ITEMS(args[2]);
    uint64_t least = PyLong_AsUnsignedLongLongMask(field[1]);
    size_t width = PyLong_AsSize_t(field[2]);
    if (PyErr_Occurred() || !is_plain_dtype(field[0])) return NULL;
    size_t period = PyBytes_Check(field[3]) ? (size_t)PyBytes_GET_SIZE(field[3]) / 8 : 0;
    size_t size = (size_t)PyDataType_ELSIZE((PyArray_Descr *)field[0]);
    int rank = PyArray_NDIM(bits) - 1, last = PyArray_NDIM(mask) - 1, type = PyArray_TYPE(mask);
    npy_intp steps[NPY_MAXDIMS], index[NPY_MAXDIMS] = {0}, *dims = PyArray_DIMS(bits);
    if (!period || size > 8 || width > INT32_MAX || rank < 0 || last < 0 || dims[rank] != 2 ||
        PyArray_ITEMSIZE(bits) != 4 || !PyArray_ISCARRAY_RO(bits) ||
        (type != NPY_BOOL && type != NPY_INT8 && type != NPY_UINT8) ||
        (size_t)PyArray_DIM(mask, last) != width || !PyArray_SIZE(bits) ||
        !broadcast_mask(steps, mask, dims, rank, field[4] == Py_True)) {
        Py_RETURN_NONE;
    }
    uint32_t *scratch = PyMem_New(uint32_t, 2 * width + 2);
    PyObject *chosen = scratch ? new_array(field[0], rank, dims) : PyErr_NoMemory();
    if (!chosen) return PyMem_Free(scratch), NULL;

    MaskRow row = {scratch, scratch + width + 1};
    const uint32_t *words = PyArray_DATA(bits), *spans = (const uint32_t *)PyBytes_AS_STRING(field[3]);
    const uint8_t *here = PyArray_DATA(mask), *read = NULL;
    char *out = PyArray_DATA((PyArrayObject *)chosen);
    size_t total = (size_t)PyArray_SIZE(bits) / 2, done = 0;
    for (size_t span = 0; done < total; done++, words += 2, span = span + 1 < period ? span + 1 : 0) {
        if (here != read && !read_mask_row(row, here, PyArray_STRIDE(mask, last), width)) break;
        read = here;
        if (spans[2 * span] > spans[2 * span + 1] || spans[2 * span + 1] >= width) break;
        uint32_t first = row.before[spans[2 * span]];
        uint64_t count = row.before[spans[2 * span + 1] + 1] - first;
        if (!count) break;
        uint64_t value = least + row.allowed[first + ((words[1] * count + (words[0] * count >> 32)) >> 32)];
        if (size == 8) memcpy(out + 8 * done, &value, 8);
        else memcpy(out + size * done, &value, size);
        for (int axis = rank - 1; axis >= 0; axis--) {
            if (++index[axis] < dims[axis]) {
                here += steps[axis];
                break;
            }
            here -= steps[axis] * (dims[axis] - 1);
            index[axis] = 0;
        }
    }
    PyMem_Free(scratch);
    if (done == total) return chosen;
    Py_DECREF(chosen);
    Py_RETURN_NONE;
}

#define CHOOSE_METHODS METHOD(choose),
