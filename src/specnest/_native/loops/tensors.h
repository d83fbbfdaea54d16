/* Read PyTorch's tensors with no PyTorch header, so that one build serves every version.
   In this file NULL or false means "declined", with or without an error set. */
#pragma once
#include "arrays.h"

enum { SHAPE, DTYPE, LAYOUT, IS_CPU, REQUIRES_GRAD, IS_NEG, IS_CONJ, IS_INFERENCE,
       DATA_PTR, STRIDE, DEVICE, NUMPY, UNBIND, RESHAPE, INDEX_SELECT, TABLE, ATTRIBUTE_COUNT };
static PyObject *attributes[ATTRIBUTE_COUNT]; /* written only at import */

static bool intern_attributes(void) {
    const char *names[ATTRIBUTE_COUNT] = {
        "shape",  "dtype",   "layout",       "is_cpu",   "requires_grad",
        "is_neg", "is_conj", "is_inference", "data_ptr", "stride",        "device",
        "numpy",  "unbind",  "reshape",      "index_select", "table",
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

/* A `Torch` of _native/__init__.py, field by field. */
typedef struct {
    PyObject *tensor, *parameter, *numpy_dtypes, *dense_layout, *backend, *exchange, *runs_plainly,
        *from_numpy, *wrap, *from_host, *cast, *stack, *cat, *where, *note_writes, *in_inference;
} Torch;

static const Torch *torch; /* NULL until PyTorch is in use */
static const Exchange *dlpack; /* NULL in an older PyTorch */

/* know_torch(torch) */
static PyObject *know_torch(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 1) || !is_tuple(args[0], sizeof(Torch) / sizeof(PyObject *))) return NULL;
    const Torch *known = (const Torch *)PySequence_Fast_ITEMS(Py_NewRef(args[0])); /* for good */
    const Exchange *api = PyCapsule_IsValid(known->exchange, "dlpack_exchange_api")
                              ? PyCapsule_GetPointer(known->exchange, "dlpack_exchange_api")
                              : NULL;
    dlpack = api && api->major == 1 && api->export_borrowed ? api : NULL;
    torch = known;
    Py_RETURN_NONE;
}

/* Other subclasses may have no memory of their own, or expect to see each operation. */
static bool is_tensor(PyObject *obj) {
    PyObject *cls = (PyObject *)Py_TYPE(obj);
    return torch && (cls == torch->tensor || cls == torch->parameter);
}

static bool torch_runs_plainly(void) {
    return gave(PyObject_CallNoArgs(torch->runs_plainly), Py_True);
}

/* A dense tensor. */
typedef struct {
    Shape shape;
    npy_intp steps[NPY_MAXDIMS]; /* in elements */
    PyArray_Descr *dtype;        /* borrowed */
    char *data;                  /* NULL unless it is on the host */
} Tensor;

static PyArray_Descr *numpy_dtype_of(PyObject *tensor) {
    PyObject *own = attribute(tensor, DTYPE);
    PyObject *dtype = own ? PyObject_GetItem(torch->numpy_dtypes, own) : NULL;
    Py_XDECREF(own);
    Py_XDECREF(dtype); /* the table keeps it */
    return dtype && is_plain_dtype(dtype) ? (PyArray_Descr *)dtype : NULL;
}

/* One call, which fails for a tensor with no plain memory: sparse, nested, or wrapped by vmap. */
static bool describe_exported(Tensor *it, PyObject *tensor, PyArray_Descr *likely) {
    Exported view;
    if (dlpack->export_borrowed(tensor, &view) || view.rank > MAX_RANK) return false;
    it->data = view.device_type == DLPACK_CPU && view.data ? view.data + view.byte_offset : NULL;
    it->shape.rank = view.rank;
    int64_t step = 1;
    for (int axis = view.rank - 1; axis >= 0; step *= view.shape[axis--]) {
        it->shape.dims[axis] = (npy_intp)view.shape[axis];
        it->steps[axis] = (npy_intp)(view.strides ? view.strides[axis] : step);
    }
    bool is_likely = likely && view.code < strlen(DLPACK_KINDS) && view.lanes == 1 &&
                     DLPACK_KINDS[view.code] == likely->kind &&
                     view.bits == 8 * PyDataType_ELSIZE(likely);
    return (it->dtype = is_likely ? likely : numpy_dtype_of(tensor)) != NULL;
}

/* The number of ints in a new tuple, which this releases; -1 for anything else. */
static int read_ints(npy_intp *ints, PyObject *tuple) {
    bool ok = tuple && PyTuple_Check(tuple) && PyTuple_GET_SIZE(tuple) <= MAX_RANK;
    int count = 0;
    for (; ok && count < PyTuple_GET_SIZE(tuple); count++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, count); /* a tracer's is no int */
        ok = PyLong_CheckExact(item) && (ints[count] = PyLong_AsSsize_t(item)) >= 0;
    }
    Py_XDECREF(tuple);
    return ok ? count : -1;
}

/* The same from public attributes, which takes several times as long. */
static bool describe_by_attributes(Tensor *it, PyObject *tensor) {
    if ((it->shape.rank = read_ints(it->shape.dims, attribute(tensor, SHAPE))) < 0) return false;
    if (!gave(attribute(tensor, LAYOUT), torch->dense_layout)) return false;
    if (!(it->dtype = numpy_dtype_of(tensor))) return false;
    if (read_ints(it->steps, call_method(tensor, STRIDE)) != it->shape.rank) return false;
    PyObject *address = call_method(tensor, DATA_PTR);
    bool on_host = address && gave(attribute(tensor, IS_CPU), Py_True);
    it->data = on_host ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return !PyErr_Occurred();
}

/* `likely` is the dtype that it is expected to have, or NULL. */
static bool describe_tensor(Tensor *it, PyObject *tensor, PyArray_Descr *likely) {
    return dlpack ? describe_exported(it, tensor, likely) : describe_by_attributes(it, tensor);
}

static bool needs_gradient(PyObject *leaf) {
    return is_tensor(leaf) && !gave(attribute(leaf, REQUIRES_GRAD), Py_False);
}

/* A new reference to the leaf's memory as a NumPy array, with any strides. */
static PyArrayObject *host_array(PyObject *leaf) {
    if (PyArray_CheckExact(leaf)) return (PyArrayObject *)Py_NewRef(leaf);
    Tensor it;
    if (!is_tensor(leaf) || !describe_tensor(&it, leaf, NULL) || !it.data) return NULL;
    /* A negation or conjugation may be put off, so that the bytes are not the values. */
    if (!gave(call_method(leaf, IS_NEG), Py_False)) return NULL;
    if (it.dtype->kind == 'c' && !gave(call_method(leaf, IS_CONJ), Py_False)) return NULL;
    for (int axis = 0; axis < it.shape.rank; axis++) it.steps[axis] *= PyDataType_ELSIZE(it.dtype);
    return view_of(leaf, it.dtype, it.shape.rank, it.shape.dims, it.steps, it.data, NPY_ARRAY_WRITEABLE);
}

/* The same, unless a result would have to carry a gradient. */
static PyArrayObject *untracked_array(PyObject *leaf) {
    return needs_gradient(leaf) ? NULL : host_array(leaf);
}

/* The array, or a copy if it is not contiguous and aligned. Steals it, and passes NULL on. */
static PyArrayObject *contiguous(PyArrayObject *array) {
    if (!array || PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO)) return array;
    PyObject *copy = PyArray_NewCopy(array, NPY_CORDER);
    Py_DECREF(array);
    return (PyArrayObject *)copy;
}

/* A new array as a tensor, if that is wanted. Steals it, and passes NULL on. */
static PyObject *as_result(PyObject *array, bool is_for_torch) {
    if (!array || !is_for_torch) return array;
    bool is_numpys_own = is_numeric(PyArray_DESCR((PyArrayObject *)array));
    Py_SETREF(array, PyObject_CallOneArg(is_numpys_own ? torch->from_numpy : torch->wrap, array));
    return array;
}

static PyObject *view_step(PyObject *leaf, Py_ssize_t position, void *also_tracked) {
    PyArrayObject *array = also_tracked ? host_array(leaf) : untracked_array(leaf);
    if (array && is_text(PyArray_DESCR(array))) Py_CLEAR(array);
    return (PyObject *)contiguous(array);
}

/* host_views(leaves, also_tracked) */
static PyObject *host_views(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 2)) return NULL;
    return each_leaf(args[0], view_step, args[1] == Py_True ? args[1] : NULL);
}
