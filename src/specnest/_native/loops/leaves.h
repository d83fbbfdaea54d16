/* Check the shapes and dtypes of a nest's leaves in one pass, and see host tensors as NumPy arrays.
   _ops/support/host.py is the Python side. */
#pragma once
#include "tensors.h"

/* What the caller will do with the leaves. host.py has the same numbers. */
enum {
    ANY_LAYOUT,  /* leave them to their framework, so any strides, device or gradient will do */
    READ,  /* read every element, so a contiguous copy will do */
    CONTIGUOUS_ONLY,  /* read a few elements, which is not worth a copy */
    WRITE, /* write into those of the first value, and read the others' */
};

/* In this file NULL means "declined", with or without an error set. */

typedef struct {
    int use;
    bool any_dtype;
    TensorClass tensors;
    bool met_tensor, met_other;
} Reader;

static bool start_reader(Reader *reader, int use, PyObject *tensor_class) {
    *reader = (Reader){.use = use};
    return read_tensor_class(&reader->tensors, tensor_class);
}

/* An array over memory that `owner` keeps alive. Null strides mean contiguous ones. */
static PyObject *view_of(PyObject *owner, PyArray_Descr *dtype, int rank, const npy_intp *dims,
                         const npy_intp *strides, void *data, int flags) {
    Py_INCREF(dtype);
    PyObject *view = PyArray_NewFromDescr(&PyArray_Type, dtype, rank, (npy_intp *)dims,
                                          (npy_intp *)strides, data, flags, NULL);
    if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(owner)) < 0) Py_CLEAR(view);
    return view;
}

static bool is_numeric(PyArray_Descr *dtype) {
    return PyTypeNum_ISNUMBER(dtype->type_num) && PyArray_ISNBO(dtype->byteorder);
}

/* The dtype to read a leaf in. `wanted` is NULL where there is no spec. */
static PyArray_Descr *dtype_for(const Reader *reader, PyArray_Descr *own, PyArray_Descr *wanted) {
    if (wanted && same_dtype(own, wanted)) return wanted;
    return (!wanted || reader->any_dtype) && is_numeric(own) ? own : NULL;
}

static PyObject *read_array(const Reader *reader, PyArrayObject *array, PyArray_Descr *wanted) {
    PyArray_Descr *dtype = dtype_for(reader, PyArray_DESCR(array), wanted);
    bool is_ready = reader->use == ANY_LAYOUT || PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO);
    if (!dtype || (!is_ready && reader->use != READ)) return NULL;
    if (reader->use == WRITE && !PyArray_ISWRITEABLE(array)) return NULL;
    PyObject *plain = PyArray_CheckExact(array) && dtype == PyArray_DESCR(array)
                          ? Py_NewRef(array)
                          : view_of((PyObject *)array, dtype, PyArray_NDIM(array),
                                    PyArray_DIMS(array), PyArray_STRIDES(array), PyArray_DATA(array),
                                    PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE);
    if (plain && !is_ready) Py_SETREF(plain, PyArray_NewCopy((PyArrayObject *)plain, NPY_CORDER));
    return plain;
}

static PyObject *read_scalar(const Reader *reader, PyObject *scalar, PyArray_Descr *wanted) {
    View view;
    if (reader->use == WRITE) return NULL;
    if (wanted && view_leaf(&view, scalar, wanted)) {
        PyObject *array = new_array((PyObject *)wanted, 0, NULL);
        if (array) memcpy(PyArray_DATA((PyArrayObject *)array), view.data, view.bytes);
        return array;
    }
    PyObject *array = PyArray_IsScalar(scalar, Generic) ? PyArray_FromScalar(scalar, NULL) : NULL;
    if (array) Py_SETREF(array, read_array(reader, (PyArrayObject *)array, wanted));
    return array;
}

static PyObject *read_tensor(const Reader *reader, PyObject *tensor, PyArray_Descr *wanted,
                             Shape *shape) {
    Tensor it;
    if (!describe_tensor(&it, shape, tensor, &reader->tensors, wanted)) return NULL;
    PyArray_Descr *dtype = dtype_for(reader, it.dtype, wanted);
    if (!dtype || reader->use == ANY_LAYOUT) return dtype ? Py_NewRef(tensor) : NULL;
    if (!is_just_bytes(tensor, &it) || (!it.is_contiguous && reader->use != READ)) return NULL;
    if (reader->use == WRITE && !gave(call_method(tensor, IS_INFERENCE), Py_False)) return NULL;
    PyObject *owner = it.is_contiguous ? Py_NewRef(tensor) : call_method(tensor, CONTIGUOUS);
    bool is_ready = it.is_contiguous || (owner && (PyObject *)Py_TYPE(owner) == reader->tensors.cls &&
                                         describe_tensor(&it, shape, owner, &reader->tensors, dtype));
    int flags = reader->use == WRITE ? NPY_ARRAY_WRITEABLE : 0;
    PyObject *view = is_ready && it.is_contiguous && it.data
                         ? view_of(owner, it.dtype, shape->rank, shape->dims, NULL, it.data, flags)
                         : NULL;
    if (view && !PyArray_ISALIGNED((PyArrayObject *)view)) Py_CLEAR(view);
    Py_XDECREF(owner);
    return view;
}

/* A new reference to the leaf in the form that the reader's use needs, and its shape. */
static PyObject *read_leaf(Reader *reader, PyObject *leaf, PyArray_Descr *wanted, Shape *shape) {
    if ((PyObject *)Py_TYPE(leaf) == reader->tensors.cls) {
        reader->met_tensor = true;
        return read_tensor(reader, leaf, wanted, shape);
    }
    reader->met_other = true;
    shape->rank = 0;
    if (!PyArray_Check(leaf)) return read_scalar(reader, leaf, wanted);
    PyArrayObject *array = (PyArrayObject *)leaf;
    if (PyArray_NDIM(array) > MAX_RANK) return NULL;
    for (; shape->rank < PyArray_NDIM(array); shape->rank++) {
        shape->dims[shape->rank] = PyArray_DIM(array, shape->rank);
    }
    return read_array(reader, array, wanted);
}

/* Read a new list of leaves, in place. With no plan, the outer shape is the first leaf's shape. */
static bool read_in_place(Reader *reader, PyObject *leaves, PyObject *plan, Shape *outer) {
    PyObject *dtypes = plan == Py_None ? NULL : PyTuple_GET_ITEM(plan, 0);
    PyObject *shapes = plan == Py_None ? NULL : PyTuple_GET_ITEM(plan, 1);
    if (dtypes && (!are_parallel(leaves, dtypes) || !are_parallel(leaves, shapes))) return false;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(leaves); i++) {
        PyObject *dtype = dtypes ? PyTuple_GET_ITEM(dtypes, i) : NULL;
        if (dtype && !is_plain_dtype(dtype)) return false;
        Shape own, *shape = i ? &own : outer;
        PyObject *array = read_leaf(reader, PyList_GET_ITEM(leaves, i), (PyArray_Descr *)dtype, shape);
        if (!array || PyList_SetItem(leaves, i, array) < 0) return false;
        if (!shapes) continue;
        shape->rank = spare_rank(shape->dims, shape->rank, PyTuple_GET_ITEM(shapes, i));
        if (shape->rank < 0 || shape->rank != outer->rank) return false;
        if (!same_dims(shape->dims, outer->dims, shape->rank)) return false;
    }
    return PyList_GET_SIZE(leaves) > 0;
}

/* read_values(values, tree, plan, use, any_dtype, types, tensor_class, numpy_backend)
   -> (the leaves of each value, the first one's outer shape, their backend), or None,
      or NotImplemented if only the containers stand in the way.
   With a tree of None each value is a list of leaves. `plan` is (dtypes, shapes) or None. */
static PyObject *read_values(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 8) || !is_tuple(args[0], 1)) return NULL;
    PyObject *values = args[0], *tree = args[1], *plan = args[2], *types = args[5];
    if (!PyDict_Check(types)) return PyErr_Format(PyExc_TypeError, "types must be a dict");
    int use = (int)PyLong_AsLong(args[3]), status = DONE;
    Reader reader;
    if (PyErr_Occurred() || (plan != Py_None && !is_tuple(plan, 2))) return NULL;
    if (!start_reader(&reader, use, args[6])) return NULL;
    reader.any_dtype = args[4] == Py_True;

    PyObject *nests = PyTuple_New(PyTuple_GET_SIZE(values));
    Shape outer, later;
    bool writes_numpy = false;
    for (Py_ssize_t i = 0; nests && i < PyTuple_GET_SIZE(nests); i++) {
        PyObject *value = PyTuple_GET_ITEM(values, i);
        PyObject *leaves = tree == Py_None ? PySequence_List(value) : PyList_New(0);
        PyTuple_SET_ITEM(nests, i, leaves);
        if (leaves && tree != Py_None) status = collect(tree, value, leaves, types, 0);
        bool ok = leaves && status == DONE && read_in_place(&reader, leaves, plan, i ? &later : &outer);
        if (ok && i && plan != Py_None && use != WRITE) ok = later.rank == outer.rank;
        if (reader.use == WRITE) writes_numpy = reader.met_other, reader.use = READ;
        if (!ok) Py_CLEAR(nests);
    }
    if (status == DECLINED) Py_RETURN_NOTIMPLEMENTED;
    if (reader.met_tensor && (use == ANY_LAYOUT ? reader.met_other : writes_numpy)) Py_CLEAR(nests);
    if (!nests) return decline();
    PyObject *dims = PyArray_IntTupleFromIntp(outer.rank, outer.dims);
    PyObject *backend = reader.met_tensor ? reader.tensors.backend : args[7];
    PyObject *result = dims ? PyTuple_Pack(3, nests, dims, backend) : NULL;
    Py_XDECREF(dims);
    Py_DECREF(nests);
    return result;
}
