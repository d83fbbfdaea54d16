/* Bring host arrays and tensors into their spec's dtype, and share them with the other framework. */
#pragma once
#include "casts.h"
#include "copies.h"

typedef struct {
    PyObject *dtypes;
    bool is_for_torch;
} Converting;

/* A new array, or NULL unless every value fits. Steals the given one. */
static PyArrayObject *cast_array(PyArrayObject *array, PyArray_Descr *dtype) {
    if (!(array = contiguous(array))) return NULL;
    PyArrayObject *result = (PyArrayObject *)new_array((PyObject *)dtype, PyArray_NDIM(array), PyArray_DIMS(array));
    size_t total = (size_t)PyArray_SIZE(array);
    PyThreadState *thread = PAUSE_IF_LONG(total);
    bool fits = result && cast(PyArray_BYTES(result), element_of(dtype), PyArray_BYTES(array),
                               element_of(PyArray_DESCR(array)), total, ONLY_FITTING);
    RESUME(thread);
    Py_DECREF(array);
    if (!fits) Py_CLEAR(result);
    return result;
}

static PyObject *convert_step(PyObject *leaf, Py_ssize_t position, void *context) {
    Converting *it = context;
    PyObject *wanted = PyTuple_GET_ITEM(it->dtypes, position);
    if (!PyArray_DescrCheck(wanted)) { /* text */
        return PyArray_CheckExact(leaf) && holds_strings((PyArrayObject *)leaf) ? Py_NewRef(leaf) : NULL;
    }
    PyArray_Descr *dtype = (PyArray_Descr *)wanted;
    Tensor tensor;
    if (is_tensor(leaf) && describe_tensor(&tensor, leaf, dtype) && same_dtype(tensor.dtype, dtype)) {
        /* Only PyTorch's own view keeps the tensor from being resized under the array. */
        return it->is_for_torch ? Py_NewRef(leaf) : call_method(leaf, NUMPY);
    }
    PyArrayObject *array = PyErr_Occurred() ? NULL : host_array(leaf);
    if (!array) return NULL;
    if (!PyArray_ISNBO(PyArray_DESCR(array)->byteorder) || !has_plain_bytes(array)) {
        Py_CLEAR(array);
    } else if (!same_dtype(PyArray_DESCR(array), dtype)) {
        array = cast_array(array, dtype);
    } else if (it->is_for_torch && !(PyArray_ISWRITEABLE(array) && PyArray_ISALIGNED(array))) {
        Py_CLEAR(array);
    }
    if (array && it->is_for_torch && needs_gradient(leaf)) { /* that cast has shown that they fit */
        Py_DECREF(array);
        return PyObject_CallFunctionObjArgs(torch->cast, leaf, wanted, NULL);
    }
    return as_result((PyObject *)array, it->is_for_torch);
}

/* convert(leaves, dtypes, is_for_torch) */
static PyObject *convert(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3) || !are_parallel(args[0], args[1])) return NULL;
    Converting it = {args[1], args[2] == Py_True};
    return each_leaf(args[0], it.is_for_torch && !torch ? NULL : convert_step, &it);
}
