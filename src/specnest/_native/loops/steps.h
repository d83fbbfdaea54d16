/* Clip, normalize and denormalize, with the bits of the Python code. For that, no multiplication
   may be fused with an addition. */
#pragma once
#include "arrays.h"
#include "casts.h"

/* _ops/steps.py has the same numbers, and says what the tables hold. */
typedef enum { CAST, CLIP, NORMALIZE, DENORMALIZE, ONE_HOT, GROUPS, ACTIONS } Action;
static const size_t table_rows[ACTIONS] = {0, 2, 3, 4, 2, 2};

/* What to do with the elements of one leaf. */
typedef struct {
    Action action;
    PyArray_Descr *dtype; /* the leaf's; NULL if it keeps its own */
    Element work;         /* the table's */
    const char *table;
    Runs runs;
} Step;

/* On failure an error is set. The step borrows from the tuple. */
static bool read_step(Step *step, PyObject *tuple) {
    if (!is_tuple(tuple, 5)) return false;
    PyObject **field = PySequence_Fast_ITEMS(tuple);
    size_t action = PyLong_AsSize_t(field[0]);
    if (action >= ACTIONS) {
        PyErr_SetString(PyExc_ValueError, "no such action");
        return false;
    }
    if (field[1] != Py_None && !is_plain_dtype(field[1])) return false;
    *step = (Step){.action = (Action)action};
    step->dtype = field[1] == Py_None ? NULL : (PyArray_Descr *)field[1];
    if (action == CAST) return true;
    if (!is_plain_dtype(field[2])) return false;
    step->work = element_of((PyArray_Descr *)field[2]);
    if (!step->dtype || !step->work.size || (action >= ONE_HOT && step->work.family != OF_I64)) {
        PyErr_SetString(PyExc_ValueError, "malformed step");
        return false;
    }
    if (!read_runs(&step->runs, field[3], field[4], table_rows[action] * step->work.size)) {
        return false;
    }
    step->table = PyBytes_AS_STRING(field[4]);
    return true;
}

/* Given a zero of the other sign than its bound, NumPy clips to the bound and PyTorch does not.
   A bound's zero is positive. Adding +0 makes a zero so, and adding -0 changes nothing. */
#define DEFINE_CLIP(Type)                                                                          \
    INLINE Type clip_##Type(Type x, Type low, Type high, Type zero) {                              \
        Type inside = choose_##Type((x == low) | (x == high), x + zero, x);                        \
        return choose_##Type(x < low, low, choose_##Type(x > high, high, inside));                 \
    }
DEFINE_CLIP(float)
DEFINE_CLIP(double)

/* `body` sets out[i] from in[i], and reads the element's constants with ROW. */
#define EACH(Type, body)                                                                           \
    {                                                                                              \
        const Type *restrict table = (const Type *)step->table + column;                           \
        const Type *restrict in = (const Type *)from + done;                                       \
        Type *restrict out = (Type *)to + done;                                                    \
        if (is_constant(step->runs)) {                                                             \
            for (size_t i = 0, at = 0; i < count; i++) body                                        \
        } else {                                                                                   \
            for (size_t i = 0, at = 0; i < count; i++, at++) body                                  \
        }                                                                                          \
        break;                                                                                     \
    }
#define ROW(row) table[(row) * columns + at]

#define CLIP_INTEGERS(Type)                                                                        \
    EACH(Type, {                                                                                   \
        Type y = in[i] < ROW(0) ? ROW(0) : in[i];                                                  \
        out[i] = MIN(y, ROW(1));                                                                   \
    })

#define CLIP_FLOATS(Type) EACH(Type, out[i] = clip_##Type(in[i], ROW(0), ROW(1), (Type)zero);)

#define NORMALIZE_EACH(Type) EACH(Type, out[i] = (in[i] - ROW(0)) / ROW(1) - ROW(2);)

#define DENORMALIZE_EACH(Type)                                                                     \
    EACH(Type, {                                                                                   \
        Type end = choose_##Type(in[i] < 0, ROW(0), ROW(1));                                       \
        out[i] = end + (in[i] + choose_##Type(in[i] < 0, ROW(3), -ROW(3))) * ROW(2);               \
    })

#define CASE(action, family) ((action) << 4 | (family))

/* `total` elements of the step's working dtype, from element `index` of their leaf on. */
INLINE bool map_loops(const Step *step, char *to, const char *from, size_t index, size_t total,
                      bool ties_to_bound) {
    const size_t columns = step->runs.columns;
    const double zero = ties_to_bound ? 0.0 : -0.0;
    for (size_t done = 0, count, column; done < total; done += count) {
        count = next_run(step->runs, index + done, total - done, &column);
        switch (CASE(step->action, step->work.family)) {
        case CASE(CLIP, OF_BOOL):
        case CASE(CLIP, OF_U8): CLIP_INTEGERS(uint8_t)
        case CASE(CLIP, OF_U16): CLIP_INTEGERS(uint16_t)
        case CASE(CLIP, OF_U32): CLIP_INTEGERS(uint32_t)
        case CASE(CLIP, OF_U64): CLIP_INTEGERS(uint64_t)
        case CASE(CLIP, OF_I8): CLIP_INTEGERS(int8_t)
        case CASE(CLIP, OF_I16): CLIP_INTEGERS(int16_t)
        case CASE(CLIP, OF_I32): CLIP_INTEGERS(int32_t)
        case CASE(CLIP, OF_I64): CLIP_INTEGERS(int64_t)
        case CASE(CLIP, OF_F32): CLIP_FLOATS(float)
        case CASE(CLIP, OF_F64): CLIP_FLOATS(double)
        case CASE(NORMALIZE, OF_F32): NORMALIZE_EACH(float)
        case CASE(NORMALIZE, OF_F64): NORMALIZE_EACH(double)
        case CASE(DENORMALIZE, OF_F32): DENORMALIZE_EACH(float)
        case CASE(DENORMALIZE, OF_F64): DENORMALIZE_EACH(double)
        default: return false;
        }
    }
    return true;
}

static bool map_portable(const Step *step, char *to, const char *from, size_t index, size_t total,
                         bool ties_to_bound) {
    return map_loops(step, to, from, index, total, ties_to_bound);
}

AVX2 static bool map_avx2(const Step *step, char *to, const char *from, size_t index,
                          size_t total, bool ties_to_bound) {
    return map_loops(step, to, from, index, total, ties_to_bound);
}

/* What all the leaves of one call share. */
typedef struct {
    Rule rule;
    bool ties_to_bound;
} Manner;

/* Cast `total` elements to the step's working dtype, map them, and cast them to `target`. */
static bool run_step(const Step *step, Manner manner, char *to, Element target, const char *from,
                     Element source, size_t index, size_t total) {
    if (step->action == CAST) return cast(to, target, from, source, total, manner.rule);
    if (step->work.family == OF_OTHER) return false;
    bool casts_in = !is_alike(source, step->work), casts_out = !is_alike(target, step->work);
    double before[CHUNK], after[CHUNK];
    for (size_t done = 0, count; done < total; done += count) {
        count = casts_in || casts_out ? MIN(CHUNK, total - done) : total;
        const char *in = from + done * source.size;
        char *out = to + done * target.size;
        if (casts_in && !cast((char *)before, step->work, in, source, count, TO_NEAREST)) {
            return false;
        }
        if (!(uses_avx2() ? map_avx2 : map_portable)(step, casts_out ? (char *)after : out,
                                                    casts_in ? (char *)before : in, index + done,
                                                    count, manner.ties_to_bound)) {
            return false;
        }
        if (casts_out && !cast(out, target, (char *)after, step->work, count, TO_NEAREST)) {
            return false;
        }
    }
    return true;
}

static inline bool is_plain_array(PyObject *obj) {
    PyArrayObject *array = (PyArrayObject *)obj;
    return PyArray_CheckExact(obj) && PyArray_ISCARRAY_RO(array) &&
           !PyDataType_REFCHK(PyArray_DESCR(array)) && !PyArray_ISFLEXIBLE(array);
}

/* A new array, None if declined, or NULL on an error. */
static PyObject *map_leaf(PyObject *leaf, const Step *step, Manner manner) {
    if (!is_plain_array(leaf)) Py_RETURN_NONE;
    PyArrayObject *array = (PyArrayObject *)leaf;
    PyArray_Descr *dtype = step->dtype ? step->dtype : PyArray_DESCR(array);
    PyObject *result = new_array((PyObject *)dtype, PyArray_NDIM(array), PyArray_DIMS(array));
    if (!result) return NULL;
    size_t total = (size_t)PyArray_SIZE(array);
    Element source = element_of(PyArray_DESCR(array)), target = element_of(dtype);
    PyThreadState *thread = PAUSE_IF_LONG(total);
    /* Even an empty leaf may have a dtype that the Python code refuses. */
    bool done = (source.family != OF_OTHER || is_alike(source, target)) &&
                run_step(step, manner, PyArray_BYTES((PyArrayObject *)result), target,
                         PyArray_BYTES(array), source, 0, total);
    RESUME(thread);
    if (!done) Py_SETREF(result, Py_NewRef(Py_None));
    return result;
}

/* The list with item i replaced. If that item is None or NULL, so is the result. Steals both. */
static PyObject *with_result(PyObject *results, Py_ssize_t i, PyObject *result) {
    if (result && result != Py_None) PyList_SetItem(results, i, result);
    else Py_SETREF(results, result);
    return results;
}

/* map_values(arrays, steps, ties_to_bound) -> a new array for each, or None */
static PyObject *map_values(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3) || !are_parallel(args[0], args[1])) return NULL;
    Manner manner = {TO_NEAREST, args[2] == Py_True};
    PyObject *results = PyList_GetSlice(args[0], 0, PyTuple_GET_SIZE(args[1]));
    for (Py_ssize_t i = 0; results && results != Py_None && i < PyList_GET_SIZE(results); i++) {
        Step step;
        bool is_read = read_step(&step, PyTuple_GET_ITEM(args[1], i));
        PyObject *leaf = PyList_GET_ITEM(results, i);
        results = with_result(results, i, is_read ? map_leaf(leaf, &step, manner) : NULL);
    }
    return results;
}

/* cast_values(arrays, dtypes, for_tensors) -> each array in its dtype, itself if it has that; or
   None. With `for_tensors` each must be fit to be a tensor's memory. */
static PyObject *cast_values(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3) || !are_parallel(args[0], args[1])) return NULL;
    PyObject *results = PyList_GetSlice(args[0], 0, PyTuple_GET_SIZE(args[1]));
    for (Py_ssize_t i = 0; results && results != Py_None && i < PyList_GET_SIZE(results); i++) {
        PyObject *leaf = PyList_GET_ITEM(results, i), *dtype = PyTuple_GET_ITEM(args[1], i);
        PyArrayObject *array = (PyArrayObject *)leaf;
        if (PyArray_CheckExact(leaf) && (PyObject *)PyArray_DESCR(array) == dtype) {
            bool will_do = args[2] != Py_True || PyArray_ISCARRAY(array);
            if (!will_do) results = with_result(results, i, Py_NewRef(Py_None));
            continue;
        }
        Step step = {CAST, (PyArray_Descr *)dtype};
        Manner manner = {ONLY_FITTING, false};
        results =
            with_result(results, i, is_plain_dtype(dtype) ? map_leaf(leaf, &step, manner) : NULL);
    }
    return results;
}

#define STEPS_METHODS METHOD(map_values), METHOD(cast_values),
