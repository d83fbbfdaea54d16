/* Check that arrays are within their bounds, with no temporary. */
#pragma once
#include "tensors.h"

/* NaN fails both comparisons. The flag is as wide as the data so that the loop vectorises well. */
#define WITHIN(Type, Flag)                                                                         \
    {                                                                                              \
        const Type *x = (const Type *)data + index, *low = (const Type *)table + column;           \
        const Type *high = low + runs.columns;                                                     \
        Flag inside = (Flag)-1;                                                                    \
        if (is_constant(runs)) {                                                                   \
            for (size_t i = 0; i < count; i++) inside &= BETWEEN(Flag, *low, x[i], *high);         \
        } else {                                                                                   \
            for (size_t i = 0; i < count; i++) inside &= BETWEEN(Flag, low[i], x[i], high[i]);     \
        }                                                                                          \
        if (!inside) return false;                                                                 \
        break;                                                                                     \
    }
#define BETWEEN(Flag, low, x, high) (((x) >= (low) ? (Flag)-1 : 0) & ((x) <= (high) ? (Flag)-1 : 0))
#define CODE(kind, size) ((kind) << 8 | (size))

/* `table` is the row of minima and then the row of maxima. False for a dtype not listed here. */
INLINE bool within(const char *data, size_t total, int code, const char *table, Runs runs) {
    for (size_t index = 0, count, column; index < total; index += count) {
        count = next_run(runs, index, total - index, &column);
        switch (code) {
        case CODE('b', 1):
        case CODE('u', 1): WITHIN(uint8_t, int8_t)
        case CODE('u', 2): WITHIN(uint16_t, int16_t)
        case CODE('u', 4): WITHIN(uint32_t, int32_t)
        case CODE('u', 8): WITHIN(uint64_t, int64_t)
        case CODE('i', 1): WITHIN(int8_t, int8_t)
        case CODE('i', 2): WITHIN(int16_t, int16_t)
        case CODE('i', 4): WITHIN(int32_t, int32_t)
        case CODE('i', 8): WITHIN(int64_t, int64_t)
        case CODE('f', 4): WITHIN(float, int32_t)
        case CODE('f', 8): WITHIN(double, int64_t)
        default: return false;
        }
    }
    return true;
}

static bool within_portable(const char *data, size_t total, int code, const char *table, Runs runs) {
    return within(data, total, code, table, runs);
}

AVX2 static bool within_avx2(const char *data, size_t total, int code, const char *table, Runs runs) {
    return within(data, total, code, table, runs);
}

/* A strided array up to this size is copied. A larger one is left to Python, which reads it in parts. */
#define LARGEST_COPY (1 << 20)

/* `check` is (dtype, repeat, table), where the table is None if any value will do. */
static bool numbers_pass(PyObject *leaf, PyObject *const *check) {
    PyArray_Descr *dtype = (PyArray_Descr *)check[0];
    PyArrayObject *array = NULL;
    if (PyArray_Check(leaf) || is_tensor(leaf)) {
        if (!(array = host_array(leaf))) return false;
        if (check[2] == Py_None) {
            bool passes = same_dtype(PyArray_DESCR(array), dtype);
            Py_DECREF(array);
            return passes;
        }
        if (PyArray_NBYTES(array) <= LARGEST_COPY && !(array = contiguous(array))) return false;
    }
    View view;
    Runs runs;
    size_t size = (size_t)PyDataType_ELSIZE(dtype);
    bool passes = view_leaf(&view, array ? (PyObject *)array : leaf, dtype);
    if (passes && check[2] != Py_None && view.bytes) {
        passes = read_runs(&runs, check[1], check[2], 2 * size) &&
                 (uses_avx2() ? within_avx2 : within_portable)(view.data, view.bytes / size, CODE(dtype->kind, (int)size),
                                                               PyBytes_AS_STRING(check[2]), runs);
    }
    Py_XDECREF(array);
    return passes;
}

/* `check` is (least length, greatest length, letters or None). */
static bool string_passes(PyObject *text, PyObject *const *check) {
    if (!text || !PyUnicode_Check(text)) return false;
    Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    bool passes = PyLong_AsSsize_t(check[0]) <= length && length <= PyLong_AsSsize_t(check[1]);
    for (Py_ssize_t i = 0; passes && check[2] != Py_None && i < length; i++) {
        passes = PyUnicode_FindChar(check[2], PyUnicode_READ_CHAR(text, i), 0, PY_SSIZE_T_MAX, 1) >= 0;
    }
    return passes && !PyErr_Occurred();
}

static bool strings_pass(PyObject *leaf, PyObject *const *check) {
    if (check[2] != Py_None && !PyUnicode_Check(check[2])) return false;
    if (!PyArray_CheckExact(leaf)) return string_passes(leaf, check);
    PyArrayObject *array = (PyArrayObject *)leaf;
    bool is_free = !PyLong_AsSsize_t(check[0]) && PyLong_AsSsize_t(check[1]) == PY_SSIZE_T_MAX && check[2] == Py_None;
    if (is_free) return PyArray_DESCR(array)->kind != 'T' && holds_strings(array);
    bool passes = PyArray_IS_C_CONTIGUOUS(array) && strchr("UO", PyArray_DESCR(array)->kind);
    for (npy_intp i = 0, size = PyArray_SIZE(array); passes && i < size; i++) {
        PyObject *text = PyArray_GETITEM(array, PyArray_BYTES(array) + i * PyArray_ITEMSIZE(array));
        passes = string_passes(text, check);
        Py_XDECREF(text);
    }
    return passes;
}

/* suspects(leaves, checks) -> the positions of the leaves that do not plainly pass.
   A check of None is one that only Python can make. */
static PyObject *suspects(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 2) || !are_parallel(args[0], args[1])) return NULL;
    PyObject *rest = NULL;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(args[0]); i++) {
        PyObject *leaf = PyList_GET_ITEM(args[0], i), *check = PyTuple_GET_ITEM(args[1], i);
        bool passes = false;
        if (PyTuple_Check(check) && PyTuple_GET_SIZE(check) == 3) {
            PyObject **field = PySequence_Fast_ITEMS(check);
            passes = PyLong_Check(field[0]) ? strings_pass(leaf, field)
                                            : is_plain_dtype(field[0]) && numbers_pass(leaf, field);
        }
        if (!passes && !leave(&rest, i)) return Py_XDECREF(rest), NULL;
    }
    return rest ? rest : PyTuple_New(0);
}
