/* Copy the sources that share memory with a target, so that writing cannot change them first. */
#pragma once
#include "arrays.h"

typedef struct {
    uintptr_t begin, end;
} Span;

static Span span_of(PyArrayObject *array) {
    uintptr_t begin = (uintptr_t)PyArray_DATA(array);
    return (Span){begin, begin + bytes_from(array, 0)};
}

static int by_begin(const void *a, const void *b) {
    uintptr_t first = ((const Span *)a)->begin, second = ((const Span *)b)->begin;
    return (first > second) - (first < second);
}

/* Whether the memory belongs to a buffer such as a mapped file, which may have other addresses too. */
static bool is_mapped(PyArrayObject *array) {
    PyObject *owner = (PyObject *)array;
    while (owner && PyArray_Check(owner)) owner = PyArray_BASE((PyArrayObject *)owner);
    return owner && !PyBytes_Check(owner) && PyObject_CheckBuffer(owner);
}

/* `spans` are sorted, and each ends where the furthest of it and those before it does. */
static bool meets_any(Span span, const Span *spans, Py_ssize_t count) {
    Py_ssize_t before = 0;
    while (before < count) {
        Py_ssize_t middle = (before + count) / 2;
        if (spans[middle].begin < span.end) before = middle + 1;
        else count = middle;
    }
    return before && spans[before - 1].end > span.begin;
}

/* `targets` and each of `sources` is a list of contiguous arrays. On failure an error is set. */
static bool set_apart(PyObject *const *sources, Py_ssize_t lists, PyObject *targets) {
    Py_ssize_t count = PyList_GET_SIZE(targets);
    Span *spans = PyMem_New(Span, (size_t)count);
    if (!spans) return PyErr_NoMemory() != NULL;
    bool any_mapped = false, ok = true;
    for (Py_ssize_t i = 0; i < count; i++) {
        spans[i] = span_of(array_at(targets, i));
        any_mapped |= is_mapped(array_at(targets, i));
    }
    qsort(spans, (size_t)count, sizeof(Span), by_begin);
    for (Py_ssize_t i = 1; i < count; i++) {
        if (spans[i].end < spans[i - 1].end) spans[i].end = spans[i - 1].end;
    }
    for (Py_ssize_t list = 0; list < lists; list++) {
        for (Py_ssize_t i = 0; ok && i < count; i++) {
            PyArrayObject *source = array_at(sources[list], i);
            if (meets_any(span_of(source), spans, count) || (any_mapped && is_mapped(source))) {
                PyObject *copy = PyArray_NewCopy(source, NPY_CORDER);
                ok = copy && PyList_SetItem(sources[list], i, copy) == 0;
            }
        }
    }
    PyMem_Free(spans);
    return ok;
}
