/* Copy between arrays of plain bytes with any strides, and tell whether two share memory. */
#pragma once
#include "tensors.h"

/* A copy counts as work on elements of four bytes. */
#define PAUSE_IF_LONG_COPY(bytes) PAUSE_IF_LONG((bytes) / 4)

static bool has_plain_bytes(PyArrayObject *array) {
    return !PyDataType_REFCHK(PyArray_DESCR(array)) && PyArray_DESCR(array)->kind != 'T';
}

/* A copy of a constant size is an instruction, and of any other a call. */
INLINE void copy_run(char *to, const char *from, size_t bytes) {
    if (bytes == 4) memcpy(to, from, 4);
    else if (bytes == 8) memcpy(to, from, 8);
    else if (bytes == 1) *to = *from;
    else memcpy(to, from, bytes);
}

/* The last dims of two arrays, with those that are contiguous in both merged into one run. */
typedef struct {
    int rank;
    const npy_intp *dims, *to_steps, *from_steps;
    size_t run; /* bytes */
} Block;

static Block block_of(PyArrayObject *to, PyArrayObject *from, int rank) {
    int skipped = PyArray_NDIM(from) - rank;
    Block it = {rank, NULL, NULL, NULL, (size_t)PyArray_ITEMSIZE(from)};
    if (!rank) return it;
    it.dims = PyArray_DIMS(from) + skipped;
    it.to_steps = PyArray_STRIDES(to) + PyArray_NDIM(to) - rank;
    it.from_steps = PyArray_STRIDES(from) + skipped;
    for (int last = rank - 1; last >= 0; last--) {
        bool follows_on = it.to_steps[last] == (npy_intp)it.run && it.from_steps[last] == (npy_intp)it.run;
        if (!follows_on && it.dims[last] != 1) break;
        it.run *= (size_t)it.dims[last];
        it.rank--;
    }
    return it;
}

static void copy_strided(const Block *it, char *to, const char *from, int axis) {
    npy_intp count = it->dims[axis], to_step = it->to_steps[axis], from_step = it->from_steps[axis];
    size_t run = it->run;
    if (axis + 1 < it->rank) {
        for (npy_intp i = 0; i < count; i++) copy_strided(it, to + i * to_step, from + i * from_step, axis + 1);
    } else if (run == 4) {
        for (npy_intp i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, 4);
    } else {
        for (npy_intp i = 0; i < count; i++) copy_run(to + i * to_step, from + i * from_step, run);
    }
}

INLINE void copy_block(const Block *it, char *to, const char *from) {
    if (it->rank) copy_strided(it, to, from, 0);
    else copy_run(to, from, it->run);
}

/* The memory that some arrays may touch. */
typedef struct {
    uintptr_t begin, end;
} Span;

static Span span_of(PyArrayObject *array) {
    uintptr_t data = (uintptr_t)PyArray_DATA(array);
    Span span = {data, data + (uintptr_t)PyArray_ITEMSIZE(array)};
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? &span.begin : &span.end) += (uintptr_t)reach;
    }
    return span;
}

static int by_begin(const void *a, const void *b) {
    uintptr_t first = ((const Span *)a)->begin, second = ((const Span *)b)->begin;
    return (first > second) - (first < second);
}

/* Sort the spans, and make each end where the furthest of it and those before it does. */
static void order_spans(Span *spans, Py_ssize_t count) {
    qsort(spans, (size_t)count, sizeof(Span), by_begin);
    for (Py_ssize_t i = 1; i < count; i++) {
        if (spans[i].end < spans[i - 1].end) spans[i].end = spans[i - 1].end;
    }
}

static bool meets_any(Span span, const Span *ordered, Py_ssize_t count) {
    Py_ssize_t before = 0;
    while (before < count) {
        Py_ssize_t middle = (before + count) / 2;
        if (ordered[middle].begin < span.end) before = middle + 1;
        else count = middle;
    }
    return before && ordered[before - 1].end > span.begin;
}

/* Memory that NumPy did not allocate may be a mapped file, which has other addresses too. */
static bool may_be_mapped(PyArrayObject *array) {
    PyObject *owner = (PyObject *)array;
    while (owner && PyArray_Check(owner)) owner = PyArray_BASE((PyArrayObject *)owner);
    return owner && !PyBytes_Check(owner);
}
