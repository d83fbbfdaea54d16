/* Read PyTorch's tensors with no PyTorch header, so that one build serves every version.
   In this file NULL or false means "declined", with or without an error set. */
#pragma once
#include "arrays.h"

enum { SHAPE, DTYPE, LAYOUT, IS_CPU, REQUIRES_GRAD, IS_CONTIGUOUS, IS_NEG, IS_CONJ, IS_INFERENCE,
       DATA_PTR, CONTIGUOUS, ATTRIBUTE_COUNT };
static PyObject *attributes[ATTRIBUTE_COUNT]; /* written only at import */

static bool intern_attributes(void) {
    const char *names[ATTRIBUTE_COUNT] = {
        "shape",  "dtype",   "layout",       "is_cpu",   "requires_grad", "is_contiguous",
        "is_neg", "is_conj", "is_inference", "data_ptr", "contiguous",
    };
    for (int i = 0; i < ATTRIBUTE_COUNT; i++) {
        if (!(attributes[i] = PyUnicode_InternFromString(names[i]))) return false;
    }
    return true;
}

static PyObject *attribute(PyObject *tensor, int name) {
    return PyObject_GetAttr(tensor, attributes[name]);
}

static PyObject *call_method(PyObject *tensor, int name) {
    return PyObject_CallMethodNoArgs(tensor, attributes[name]);
}

/* Whether a new reference, which this releases, is the expected object. */
static bool gave(PyObject *answer, PyObject *expected) {
    Py_XDECREF(answer);
    return answer == expected;
}

/* The layouts of DLTensor and DLPackExchangeAPI in version 1 of DLPack. */
typedef struct {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} Exported;

typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *export_owned, *import_owned;
    int (*export_borrowed)(void *tensor, Exported *out);
} Exchange;

#define DLPACK_CPU 1
#define DLPACK_KINDS "iuf--cb" /* NumPy's kind for each code */

/* A compiled.TensorClass. Its `cls` is NULL until PyTorch is in use. */
typedef struct {
    PyObject *cls, *numpy_dtypes, *dense_layout, *backend;
    const Exchange *exchange; /* NULL in an older PyTorch */
} TensorClass;

static bool read_tensor_class(TensorClass *class_, PyObject *obj) {
    *class_ = (TensorClass){NULL};
    if (obj == Py_None) return true;
    if (!is_tuple(obj, 5)) return false;
    PyObject **field = PySequence_Fast_ITEMS(obj);
    *class_ = (TensorClass){field[0], field[1], field[2], field[3], NULL};
    if (PyCapsule_IsValid(field[4], "dlpack_exchange_api")) {
        const Exchange *exchange = PyCapsule_GetPointer(field[4], "dlpack_exchange_api");
        if (exchange->major == 1 && exchange->export_borrowed) class_->exchange = exchange;
    }
    return true;
}

typedef struct {
    int rank;
    npy_intp dims[NPY_MAXDIMS];
} Shape;

/* What is known of a dense tensor, beside its shape. */
typedef struct {
    PyArray_Descr *dtype; /* borrowed */
    bool is_contiguous;
    char *data; /* NULL unless it is on the host */
} Tensor;

static PyArray_Descr *numpy_dtype_of(PyObject *tensor, const TensorClass *class_) {
    PyObject *own = attribute(tensor, DTYPE);
    PyObject *dtype = own ? PyObject_GetItem(class_->numpy_dtypes, own) : NULL;
    Py_XDECREF(own);
    Py_XDECREF(dtype); /* the table keeps it */
    return dtype && is_plain_dtype(dtype) ? (PyArray_Descr *)dtype : NULL;
}

/* One call, which fails for a tensor with no plain memory: sparse, nested, or wrapped by vmap. */
static bool describe_exported(Tensor *it, Shape *shape, PyObject *tensor, const TensorClass *class_,
                              PyArray_Descr *likely) {
    Exported view;
    if (class_->exchange->export_borrowed(tensor, &view) || view.rank > MAX_RANK) return false;
    it->is_contiguous = true;
    it->data = view.device_type == DLPACK_CPU && view.data ? view.data + view.byte_offset : NULL;
    shape->rank = view.rank;
    int64_t step = 1;
    for (int axis = view.rank - 1; axis >= 0; step *= view.shape[axis--]) {
        shape->dims[axis] = (npy_intp)view.shape[axis];
        it->is_contiguous &= !view.strides || view.shape[axis] == 1 || view.strides[axis] == step;
    }
    bool is_likely = likely && view.code < strlen(DLPACK_KINDS) && view.lanes == 1 &&
                     DLPACK_KINDS[view.code] == likely->kind &&
                     view.bits == 8 * PyDataType_ELSIZE(likely);
    return (it->dtype = is_likely ? likely : numpy_dtype_of(tensor, class_)) != NULL;
}

/* The same from public attributes, which takes several times as long. */
static bool describe_by_attributes(Tensor *it, Shape *shape, PyObject *tensor,
                                   const TensorClass *class_) {
    PyObject *size = attribute(tensor, SHAPE);
    bool ok = size && PyTuple_Check(size) && PyTuple_GET_SIZE(size) <= MAX_RANK;
    for (shape->rank = 0; ok && shape->rank < PyTuple_GET_SIZE(size); shape->rank++) {
        PyObject *dim = PyTuple_GET_ITEM(size, shape->rank); /* a tracer's is no int */
        ok = PyLong_CheckExact(dim) && (shape->dims[shape->rank] = PyLong_AsSsize_t(dim)) >= 0;
    }
    Py_XDECREF(size);
    if (!ok || !gave(attribute(tensor, LAYOUT), class_->dense_layout)) return false;
    if (!(it->dtype = numpy_dtype_of(tensor, class_))) return false;
    it->is_contiguous = gave(call_method(tensor, IS_CONTIGUOUS), Py_True);
    bool on_host = !PyErr_Occurred() && gave(attribute(tensor, IS_CPU), Py_True);
    PyObject *address = on_host ? call_method(tensor, DATA_PTR) : NULL;
    it->data = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return !PyErr_Occurred();
}

/* `likely` is the dtype that it is expected to have, or NULL. */
static bool describe_tensor(Tensor *it, Shape *shape, PyObject *tensor, const TensorClass *class_,
                            PyArray_Descr *likely) {
    return class_->exchange ? describe_exported(it, shape, tensor, class_, likely)
                            : describe_by_attributes(it, shape, tensor, class_);
}

/* Whether a tensor's bytes are its values, and no gradient depends on them. */
static bool is_just_bytes(PyObject *tensor, const Tensor *it) {
    return it->data && gave(attribute(tensor, REQUIRES_GRAD), Py_False) &&
           gave(call_method(tensor, IS_NEG), Py_False) &&
           (it->dtype->kind != 'c' || gave(call_method(tensor, IS_CONJ), Py_False));
}
