/* Check that arrays are within their bounds, with no temporary. */
#pragma once
#include "arrays.h"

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

/* suspects(leaves, checks) -> the positions of the leaves that do not plainly pass.
   A check is (dtype, repeat, table), where the table is None if any value will do. */
static PyObject *suspects(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 2) || !are_parallel(args[0], args[1])) return NULL;
    PyObject *positions = PyList_New(0);
    Py_ssize_t count = PyTuple_GET_SIZE(args[1]);
    for (Py_ssize_t i = 0; positions && i < MIN(count, PyList_GET_SIZE(args[0])); i++) {
        PyObject *check = PyTuple_GET_ITEM(args[1], i);
        if (!is_tuple(check, 3) || !is_plain_dtype(PyTuple_GET_ITEM(check, 0))) goto fail;
        PyArray_Descr *dtype = (PyArray_Descr *)PyTuple_GET_ITEM(check, 0);
        PyObject *table = PyTuple_GET_ITEM(check, 2);
        View view;
        bool passes = view_leaf(&view, PyList_GET_ITEM(args[0], i), dtype);
        if (passes && table != Py_None && view.bytes) {
            Runs runs;
            size_t size = (size_t)PyDataType_ELSIZE(dtype);
            if (!read_runs(&runs, PyTuple_GET_ITEM(check, 1), table, 2 * size)) goto fail;
            passes = (uses_avx2() ? within_avx2 : within_portable)(
                view.data, view.bytes / size, CODE(dtype->kind, (int)size),
                PyBytes_AS_STRING(table), runs);
        }
        if (passes) continue;
        PyObject *position = PyLong_FromSsize_t(i);
        if (!position || PyList_Append(positions, position) < 0) Py_CLEAR(positions);
        Py_XDECREF(position);
    }
    return positions;
fail:
    Py_DECREF(positions);
    return NULL;
}
