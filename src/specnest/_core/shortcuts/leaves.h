/* Check the shapes and dtypes of a nest's leaves in one pass, and see host tensors as NumPy arrays.
   _ops/support/host.py is the Python side. */
#pragma once
#include "arrays.h"

/* What the caller will do with the leaves. host.py has the same numbers. */
enum {
    LOOK,  /* leave them to their framework, so any strides, device or gradient will do */
    READ,  /* read every element, so a contiguous copy will do */
    PICK,  /* read a few elements, which is not worth a copy */
    WRITE, /* write into them */
};

/* A tensor is read through its public attributes, which every version of PyTorch has. */
enum { SHAPE, DTYPE, LAYOUT, IS_CPU, REQUIRES_GRAD, IS_CONTIGUOUS, IS_NEG, IS_CONJ, IS_INFERENCE,
       CONTIGUOUS, DATA_PTR, ATTRIBUTE_COUNT };
static PyObject *attributes[ATTRIBUTE_COUNT]; /* written only at import */

static bool intern_attributes(void) {
    const char *names[ATTRIBUTE_COUNT] = {
        "shape",  "dtype",   "layout",       "is_cpu",     "requires_grad", "is_contiguous",
        "is_neg", "is_conj", "is_inference", "contiguous", "data_ptr",
    };
    for (int i = 0; i < ATTRIBUTE_COUNT; i++) {
        if (!(attributes[i] = PyUnicode_InternFromString(names[i]))) return false;
    }
    return true;
}

/* In this file NULL or false means "declined", with or without an error set. */

static PyObject *attribute(PyObject *tensor, int name) {
    return PyObject_GetAttr(tensor, attributes[name]);
}

static PyObject *call(PyObject *tensor, int name) {
    return PyObject_CallMethodNoArgs(tensor, attributes[name]);
}

/* Whether a new reference, which this releases, is the expected object. */
static bool gave(PyObject *answer, PyObject *expected) {
    Py_XDECREF(answer);
    return answer == expected;
}

typedef struct {
    int rank;
    npy_intp dims[NPY_MAXDIMS];
} Shape;

typedef struct {
    int use;
    bool any_dtype;
    /* A compiled.TensorClass, or NULLs until PyTorch is in use. */
    PyObject *tensor_class, *numpy_dtypes, *dense_layout;
    bool met_tensor, met_other;
} Reader;

static bool start_reader(Reader *reader, int use, PyObject *tensors) {
    *reader = (Reader){.use = use};
    if (tensors == Py_None) return true;
    if (!is_tuple(tensors, 3)) return false;
    reader->tensor_class = PyTuple_GET_ITEM(tensors, 0);
    reader->numpy_dtypes = PyTuple_GET_ITEM(tensors, 1);
    reader->dense_layout = PyTuple_GET_ITEM(tensors, 2);
    return true;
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
    if (own == wanted) return own;
    /* An unpickled array has a dtype that is equal to the usual one, but another object. */
    if (wanted && own->kind == wanted->kind && PyArray_EquivTypes(own, wanted)) return wanted;
    return (!wanted || reader->any_dtype) && is_numeric(own) ? own : NULL;
}

static PyObject *read_array(const Reader *reader, PyArrayObject *array, PyArray_Descr *wanted) {
    PyArray_Descr *dtype = dtype_for(reader, PyArray_DESCR(array), wanted);
    bool is_ready = reader->use == LOOK || PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO);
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

/* A view of a tensor's memory, if its bytes are its values and no gradient depends on them. */
static PyObject *view_tensor(const Reader *reader, PyObject *tensor, PyArray_Descr *dtype,
                             const Shape *shape) {
    if (!gave(attribute(tensor, REQUIRES_GRAD), Py_False) ||
        !gave(attribute(tensor, IS_CPU), Py_True) || !gave(call(tensor, IS_NEG), Py_False) ||
        (dtype->kind == 'c' && !gave(call(tensor, IS_CONJ), Py_False)) ||
        (reader->use == WRITE && !gave(call(tensor, IS_INFERENCE), Py_False))) {
        return NULL;
    }
    PyObject *owner = gave(call(tensor, IS_CONTIGUOUS), Py_True)   ? Py_NewRef(tensor)
                      : reader->use == READ && !PyErr_Occurred() ? call(tensor, CONTIGUOUS)
                                                                 : NULL;
    /* A sparse tensor, or a wrapper of vmap or grad, has no address and raises. */
    PyObject *address = owner ? call(owner, DATA_PTR) : NULL, *view = NULL;
    void *data = address ? PyLong_AsVoidPtr(address) : NULL;
    int flags = reader->use == WRITE ? NPY_ARRAY_WRITEABLE : 0;
    if (data) view = view_of(owner, dtype, shape->rank, shape->dims, NULL, data, flags);
    if (view && !PyArray_ISALIGNED((PyArrayObject *)view)) Py_CLEAR(view);
    Py_XDECREF(address);
    Py_XDECREF(owner);
    return view;
}

static PyObject *read_tensor(const Reader *reader, PyObject *tensor, PyArray_Descr *wanted,
                             Shape *shape) {
    PyObject *size = attribute(tensor, SHAPE);
    bool is_plain = size && PyTuple_Check(size) && PyTuple_GET_SIZE(size) <= MAX_RANK;
    for (shape->rank = 0; is_plain && shape->rank < PyTuple_GET_SIZE(size); shape->rank++) {
        PyObject *dim = PyTuple_GET_ITEM(size, shape->rank); /* a tracer's is no int */
        is_plain = PyLong_CheckExact(dim) && (shape->dims[shape->rank] = PyLong_AsSsize_t(dim)) >= 0;
    }
    Py_XDECREF(size);
    PyObject *own = is_plain ? attribute(tensor, DTYPE) : NULL, *result = NULL;
    if (own) Py_SETREF(own, PyObject_GetItem(reader->numpy_dtypes, own));
    PyArray_Descr *dtype =
        own && is_plain_dtype(own) ? dtype_for(reader, (PyArray_Descr *)own, wanted) : NULL;
    if (dtype && reader->use != LOOK) result = view_tensor(reader, tensor, dtype, shape);
    else if (dtype && gave(attribute(tensor, LAYOUT), reader->dense_layout)) result = Py_NewRef(tensor);
    Py_XDECREF(own);
    return result;
}

/* A new reference to the leaf in the form that the reader's use needs, and its shape. */
static PyObject *read_leaf(Reader *reader, PyObject *leaf, PyArray_Descr *wanted, Shape *shape) {
    if ((PyObject *)Py_TYPE(leaf) == reader->tensor_class) {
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

/* The leaves of one nest. Without `dtypes` and `shapes`, its outer shape is its first leaf's shape. */
static PyObject *read_nest(Reader *reader, PyObject *leaves, PyObject *dtypes, PyObject *shapes,
                           Shape *outer) {
    if (!PyList_Check(leaves) || !PyList_GET_SIZE(leaves)) return NULL;
    if (dtypes && (!are_parallel(leaves, dtypes) || !are_parallel(leaves, shapes))) return NULL;
    PyObject *arrays = PyList_New(PyList_GET_SIZE(leaves));
    for (Py_ssize_t i = 0; arrays && i < PyList_GET_SIZE(arrays); i++) {
        PyObject *dtype = dtypes ? PyTuple_GET_ITEM(dtypes, i) : NULL, *array = NULL;
        Shape own, *shape = i ? &own : outer;
        if (!dtype || is_plain_dtype(dtype)) {
            array = read_leaf(reader, PyList_GET_ITEM(leaves, i), (PyArray_Descr *)dtype, shape);
        }
        PyList_SET_ITEM(arrays, i, array);
        if (array && shapes) shape->rank = spare_rank(shape->dims, shape->rank, PyTuple_GET_ITEM(shapes, i));
        if (!array || (shapes && (shape->rank < 0 || shape->rank != outer->rank ||
                                  !same_dims(shape->dims, outer->dims, shape->rank)))) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

/* None, since the Python code meets the same fault and names its leaf. An interrupt still gets out. */
static PyObject *decline(void) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
    PyErr_Clear();
    Py_RETURN_NONE;
}

/* read_leaves(nests, plan, use, any_dtype, tensors) -> (nests, outer, has_tensors), or None
   Each nest is a list of leaves, and `outer` is the first one's. `plan` is (dtypes, shapes) or None. */
static PyObject *read_leaves(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    Reader reader;
    if (!has_arguments(given, 5) || !is_tuple(args[0], 1)) return NULL;
    if (args[1] != Py_None && !is_tuple(args[1], 2)) return NULL;
    int use = (int)PyLong_AsLong(args[2]);
    if (PyErr_Occurred() || !start_reader(&reader, use, args[4])) return NULL;
    reader.any_dtype = args[3] == Py_True;
    PyObject *dtypes = args[1] == Py_None ? NULL : PyTuple_GET_ITEM(args[1], 0);
    PyObject *shapes = args[1] == Py_None ? NULL : PyTuple_GET_ITEM(args[1], 1);
    PyObject *nests = PyTuple_New(PyTuple_GET_SIZE(args[0]));
    Shape outer, later;
    for (Py_ssize_t i = 0; nests && i < PyTuple_GET_SIZE(nests); i++) {
        PyObject *leaves = PyTuple_GET_ITEM(args[0], i);
        PyObject *arrays = read_nest(&reader, leaves, dtypes, shapes, i ? &later : &outer);
        PyTuple_SET_ITEM(nests, i, arrays);
        if (!arrays || (i && shapes && later.rank != outer.rank)) Py_CLEAR(nests);
    }
    if (reader.met_tensor && reader.met_other && (use == LOOK || use == WRITE)) Py_CLEAR(nests);
    if (!nests) return decline();
    PyObject *dims = PyArray_IntTupleFromIntp(outer.rank, outer.dims);
    PyObject *result = dims ? PyTuple_Pack(3, nests, dims, reader.met_tensor ? Py_True : Py_False) : NULL;
    Py_XDECREF(dims);
    Py_DECREF(nests);
    return result;
}
