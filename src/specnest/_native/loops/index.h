/* Read an index, as _ops/index.py does. In this file false or NULL means "declined". */
#pragma once
#include "copies.h"

typedef struct {
    int count;                    /* of entries, one for each of the first outer dims */
    PyObject *entries[MAX_RANK];  /* ints and slices as given, and arrays of places that we own */
    npy_intp start[MAX_RANK], step[MAX_RANK], length[MAX_RANK]; /* an int has a step of 0 */
    PyArrayObject *first_array;   /* NULL if there is none; all have its shape */
    bool has_slice, goes_back;
    Shape outer;
} Index;

static void release_index(Index *index) {
    while (index->count) Py_DECREF(index->entries[--index->count]);
}

static bool add_slice(Index *index, PyObject *slice) {
    PySliceObject *parts = (PySliceObject *)slice;
    PyObject *ends[] = {parts->start, parts->stop, parts->step};
    for (int i = 0; i < 3; i++) {
        if (ends[i] != Py_None && !PyLong_CheckExact(ends[i])) return false;
    }
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0) return false;
    int axis = index->count++;
    npy_intp length = PySlice_AdjustIndices(index->outer.dims[axis], &start, &stop, step);
    index->entries[axis] = Py_NewRef(slice);
    index->start[axis] = length ? start : 0;
    index->step[axis] = length > 1 ? step : 1;
    index->length[axis] = length;
    index->has_slice = true;
    index->goes_back |= step < 0;
    return true;
}

static bool add_number(Index *index, npy_intp number) {
    npy_intp size = index->outer.dims[index->count];
    if (number < -size || number >= size || PyErr_Occurred()) return false;
    index->start[index->count] = number < 0 ? number + size : number;
    index->step[index->count] = 0;
    return (index->entries[index->count] = PyLong_FromSsize_t(number)) && ++index->count;
}

/* The places are copied, since the given ones may be part of a buffer that is about to change. */
static bool add_places(Index *index, PyArrayObject *given) {
    if (!PyArray_ISINTEGER(given)) return false;
    /* Only a safe cast is made, so uint64 is declined. */
    bool is_ready = PyArray_TYPE(given) == NPY_INTP && PyArray_ISCARRAY_RO(given);
    PyArrayObject *read = (PyArrayObject *)(is_ready ? Py_NewRef(given) : PyArray_FROM_OTF((PyObject *)given, NPY_INTP, NPY_ARRAY_CARRAY_RO));
    if (!read) return false;
    const npy_intp *numbers = PyArray_DATA(read);
    npy_intp size = index->outer.dims[index->count], count = PyArray_SIZE(read);
    int rank = PyArray_NDIM(read);
    PyArrayObject *first = index->first_array, *places = NULL;
    bool ok = !first || !rank || PyArray_SAMESHAPE(first, read);
    if (ok && !rank) ok = add_number(index, *numbers);
    else if (ok && (ok = (places = (PyArrayObject *)PyArray_SimpleNew(rank, PyArray_DIMS(read), NPY_INTP)))) {
        npy_intp *place = PyArray_DATA(places);
        for (npy_intp i = 0; i < count; i++) {
            place[i] = numbers[i] < 0 ? numbers[i] + size : numbers[i];
            ok &= (npy_uintp)place[i] < (npy_uintp)size;
        }
        index->entries[index->count++] = (PyObject *)places;
        if (!first) index->first_array = places;
    }
    Py_DECREF(read);
    return ok;
}

static bool add_flags(Index *index, PyArrayObject *flags) {
    int rank = PyArray_NDIM(flags);
    if (!rank || index->count + rank > index->outer.rank) return false;
    if (!same_dims(PyArray_DIMS(flags), index->outer.dims + index->count, rank)) return false;
    PyObject *vectors = PyArray_Nonzero(flags);
    bool ok = vectors != NULL;
    for (int i = 0; ok && i < rank; i++) ok = add_places(index, (PyArrayObject *)PyTuple_GET_ITEM(vectors, i));
    Py_XDECREF(vectors);
    return ok;
}

static bool add_part(Index *index, PyObject *part) {
    if (index->count >= index->outer.rank) return false;
    if (PySlice_Check(part)) return add_slice(index, part);
    if (PyLong_CheckExact(part)) return add_number(index, PyLong_AsSsize_t(part));
    bool is_plain_list = PyList_CheckExact(part) && PyList_GET_SIZE(part);
    for (Py_ssize_t i = 0; is_plain_list && i < PyList_GET_SIZE(part); i++) {
        PyObject *item = PyList_GET_ITEM(part, i); /* an array among them may be of numpy.ma */
        is_plain_list = PyLong_Check(item) || PyArray_IsScalar(item, Generic);
    }
    if (is_tensor(part) && !torch_runs_plainly()) return false;
    PyArrayObject *array = is_plain_list || PyArray_IsScalar(part, Integer) ? (PyArrayObject *)PyArray_FROM_O(part)
                                                                           : host_array(part);
    bool ok = array && (PyArray_ISBOOL(array) ? add_flags : add_places)(index, array);
    Py_XDECREF(array);
    return ok;
}

/* Release it afterwards, whatever this gives. */
static bool read_index(Index *index, PyObject *given, PyObject *outer) {
    index->count = 0;
    index->first_array = NULL;
    index->has_slice = index->goes_back = false;
    if (!are_plain_ints(outer) || (index->outer.rank = append_dims(index->outer.dims, 0, outer)) < 0) return false;
    if (!PyTuple_CheckExact(given)) return add_part(index, given);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(given); i++) {
        if (!add_part(index, PyTuple_GET_ITEM(given, i))) return false;
    }
    return true;
}

/* The entries as a key for `[]`. */
static PyObject *key_of(const Index *index) {
    if (index->count == 1) return Py_NewRef(index->entries[0]);
    PyObject *key = PyTuple_New(index->count);
    for (int i = 0; key && i < index->count; i++) PyTuple_SET_ITEM(key, i, Py_NewRef(index->entries[i]));
    return key;
}

static PyObject *get_item(const Index *index, PyObject *leaf) {
    PyObject *key = key_of(index);
    if (key) Py_SETREF(key, PyObject_GetItem(leaf, key));
    return key;
}

static bool has_the_outer_dims(const Index *index, PyArrayObject *array) {
    return PyArray_NDIM(array) >= index->count && PyArray_NDIM(array) <= MAX_RANK &&
           same_dims(PyArray_DIMS(array), index->outer.dims, index->count);
}

/* The view that an index of ints and slices takes. */
static PyArrayObject *sliced(const Index *index, PyArrayObject *array) {
    npy_intp dims[NPY_MAXDIMS], steps[NPY_MAXDIMS];
    char *data = PyArray_DATA(array);
    int rank = 0;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        bool is_indexed = axis < index->count;
        if (is_indexed) data += index->start[axis] * PyArray_STRIDE(array, axis);
        if (is_indexed && !index->step[axis]) continue;
        dims[rank] = is_indexed ? index->length[axis] : PyArray_DIM(array, axis);
        steps[rank++] = PyArray_STRIDE(array, axis) * (is_indexed ? index->step[axis] : 1);
    }
    return view_of((PyObject *)array, PyArray_DESCR(array), rank, dims, steps, data,
                   PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE);
}
