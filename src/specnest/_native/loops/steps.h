/* Clip, normalize and denormalize, with the bits of the Python code. For that, no multiplication
   may be fused with an addition. */
#pragma once
#include "arrays.h"
#include "casts.h"
#include "tensors.h"

/* _ops/steps.py has the same numbers, and says what the tables hold. */
typedef enum { CAST, COPY, CLIP, NORMALIZE, DENORMALIZE, ONE_HOT, GROUPS, ACTIONS } Action;
static const size_t table_rows[ACTIONS] = {0, 0, 2, 3, 4, 2, 2};

/* What to do with the elements of one leaf. */
typedef struct {
    Action action;
    PyArray_Descr *dtype; /* the leaf's */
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
    if (!is_plain_dtype(field[1])) return false;
    *step = (Step){.action = (Action)action, .dtype = (PyArray_Descr *)field[1]};
    if (action <= COPY) return true;
    if (!is_plain_dtype(field[2])) return false;
    step->work = element_of((PyArray_Descr *)field[2]);
    if (!step->work.size || (action >= ONE_HOT && step->work.family != OF_I64)) {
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
    if (step->action <= COPY) return cast(to, target, from, source, total, manner.rule);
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

/* A new reference to the leaf's numbers, contiguous and with no gradient; NULL if it has none that
   these loops can read. */
static PyArrayObject *host_numbers(PyObject *leaf) {
    PyArrayObject *array = host_array(leaf);
    if (array && !PyArray_ISNOTSWAPPED(array)) Py_CLEAR(array);
    if (array && element_of(PyArray_DESCR(array)).family == OF_OTHER) Py_CLEAR(array);
    array = contiguous(array);
    if (!array && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    return array;
}

static inline bool is_float(Element element) {
    return element.family == OF_F32 || element.family == OF_F64;
}

/* As `reads_as` in _arrays/casting.py. The other dtypes that have steps are floats or complex. */
static inline bool means_the_same(Element given, Element wanted) {
    if (given.family == OF_BOOL || is_float(wanted) || wanted.family == OF_OTHER) return true;
    return !is_float(given) && wanted.family != OF_BOOL;
}

/* Whether the step filled `to`, a contiguous array of the same size. */
static bool map_into(PyArrayObject *to, PyArrayObject *from, const Step *step, bool is_for_torch) {
    Manner manner = {TO_NEAREST, .ties_to_bound = !is_for_torch};
    size_t total = (size_t)PyArray_SIZE(from);
    PyThreadState *thread = PAUSE_IF_LONG(total);
    bool done = run_step(step, manner, PyArray_BYTES(to), element_of(PyArray_DESCR(to)),
                         PyArray_BYTES(from), element_of(PyArray_DESCR(from)), 0, total);
    RESUME(thread);
    return done;
}

/* `model` is one operation of PyTorch's that has the step's derivative. Its result is then given
   the step's own bits, which autograd never looks at. */
static PyObject *map_tracked(PyObject *leaf, PyArrayObject *array, const Step *step,
                             PyArray_Descr *dtype, PyObject *model) {
    PyObject *result = PyObject_CallOneArg(model, leaf);
    PyArrayObject *memory = result ? host_array(result) : NULL;
    if (memory && !same_dtype(PyArray_DESCR(memory), dtype)) {
        Py_SETREF(result, PyObject_CallFunctionObjArgs(torch->cast, result, dtype, NULL));
        Py_SETREF(memory, result ? host_array(result) : NULL);
    }
    bool fits = memory && PyArray_SIZE(memory) == PyArray_SIZE(array);
    PyArrayObject *to = fits ? contiguous((PyArrayObject *)Py_NewRef(memory)) : NULL;
    bool done = to && map_into(to, array, step, true) &&
                (to == memory || PyArray_CopyInto(memory, to) == 0);
    Py_XDECREF(to);
    Py_XDECREF(memory);
    if (!done) Py_CLEAR(result);
    return result;
}

static PyObject *map_numbers(PyObject *leaf, PyArrayObject *array, const Step *step,
                             PyObject *model) {
    Element given = element_of(PyArray_DESCR(array));
    bool takes_any_real = step->action == CAST || step->action == CLIP;
    if (!takes_any_real && !means_the_same(given, element_of(step->dtype))) return NULL;
    PyArray_Descr *dtype = step->action == COPY ? PyArray_DESCR(array) : step->dtype;
    if (element_of(dtype).family == OF_OTHER) return NULL;
    if (is_float(element_of(dtype)) && needs_gradient(leaf)) {
        return map_tracked(leaf, array, step, dtype, model);
    }
    PyObject *result = new_array((PyObject *)dtype, PyArray_NDIM(array), PyArray_DIMS(array));
    if (result && !map_into((PyArrayObject *)result, array, step, is_tensor(leaf))) Py_CLEAR(result);
    return as_result(result, is_tensor(leaf));
}

/* `context` has the steps and the models. */
static PyObject *map_step(PyObject *leaf, Py_ssize_t position, void *context) {
    PyObject *const *tuples = context, *tuple = PyTuple_GET_ITEM(tuples[0], position);
    Step step;
    if (tuple == Py_None || !read_step(&step, tuple)) return NULL;
    if (is_text(step.dtype)) {
        bool has_text = PyArray_CheckExact(leaf) && is_text(PyArray_DESCR((PyArrayObject *)leaf));
        return has_text ? PyArray_NewCopy((PyArrayObject *)leaf, NPY_CORDER) : NULL;
    }
    PyArrayObject *array = host_numbers(leaf);
    if (!array) return NULL;
    PyObject *result = map_numbers(leaf, array, &step, PyTuple_GET_ITEM(tuples[1], position));
    Py_DECREF(array);
    return result;
}

/* map_values(leaves, steps, models) */
static PyObject *map_values(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3) || !are_parallel(args[0], args[1])) return NULL;
    return are_parallel(args[0], args[2]) ? each_leaf(args[0], map_step, (void *)(args + 1)) : NULL;
}

#define STEPS_METHODS METHOD(map_values),
