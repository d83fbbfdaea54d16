/* The three steps of a summary on one leaf in host memory, with no temporary: measure, merge and
   standardize. _ops/summary has their twins for any backend, and says why each is done so. */
#pragma once
#include "tensors.h"

#include <math.h>

/* The columns that are worked on at a time. Their running figures stay in the nearest cache. */
#define LANES 512
/* A strided array of more values than this is left to Python, which copies a piece at a time. */
#define MOST_COPIED (1 << 20)

/* As in _ops/summary/moments.py. */
enum { FINITE, NONFINITE, BELOW, ABOVE, COUNTS };
enum { MEAN, MEAN_REST, STD, STD_REST, MINIMUM, MAXIMUM };
#define DIGIT_BITS 30
#define SHRINK 0.125
#define LEAST_DEVIATION 1e-4

typedef struct {
    size_t columns;
    int32_t *counts; /* a row of low digits for each count, then one of high digits */
    double *floats;
    void *extremes; /* the row of minima and the row of maxima, as 64-bit numbers */
    char kind;      /* of the extremes */
} Moments;

typedef struct {
    const void *data, *low, *high;
    size_t rows, columns;
    bool low_varies, high_varies; /* or one bound serves all columns */
    Moments found;
} Table;

INLINE int64_t count_at(Moments moments, size_t which, size_t column) {
    const int32_t *low = moments.counts + which * moments.columns + column;
    return *low + low[COUNTS * moments.columns] * ((int64_t)1 << DIGIT_BITS);
}

INLINE void set_count(Moments moments, size_t which, size_t column, int64_t count) {
    int32_t *low = moments.counts + which * moments.columns + column;
    *low = (int32_t)(count & ((1 << DIGIT_BITS) - 1));
    low[COUNTS * moments.columns] = (int32_t)(count >> DIGIT_BITS);
}

typedef struct {
    double value, rest;
} Pair;

INLINE Pair exact_sum(double a, double b) {
    double value = a + b, from_b = value - a;
    return (Pair){value, (a - (value - from_b)) + (b - from_b)};
}

INLINE void set_spread(Moments moments, size_t column, Pair mean, double std) {
    double *floats = moments.floats + column;
    floats[MEAN * moments.columns] = mean.value, floats[MEAN_REST * moments.columns] = mean.rest;
    floats[STD * moments.columns] = std, floats[STD_REST * moments.columns] = 0;
}

/* A `Moments` has three arrays, of which a float leaf's last is None. */
enum { COUNTS_ARRAY, FLOATS_ARRAY, EXTREMES_ARRAY, ARRAYS };

static npy_intp rows_of(int array, bool is_float) {
    return array == COUNTS_ARRAY ? 2 * COUNTS : array == EXTREMES_ARRAY ? 2 : is_float ? 6 : 4;
}

static void point_at(Moments *moments, PyArrayObject **arrays) {
    PyArrayObject *extremes = arrays[EXTREMES_ARRAY];
    moments->columns = (size_t)PyArray_DIM(arrays[COUNTS_ARRAY], 1);
    moments->counts = PyArray_DATA(arrays[COUNTS_ARRAY]);
    moments->floats = PyArray_DATA(arrays[FLOATS_ARRAY]);
    moments->extremes =
        extremes ? PyArray_DATA(extremes) : moments->floats + MINIMUM * moments->columns;
    moments->kind = extremes ? PyArray_DESCR(extremes)->kind : 'f';
}

/* False unless the tuple is one summary's, of 64 bits and on the host. The caller releases
   `arrays` either way. */
static bool read_moments(PyObject *tuple, Moments *moments, PyArrayObject **arrays) {
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) != ARRAYS) return false;
    bool is_float = PyTuple_GET_ITEM(tuple, EXTREMES_ARRAY) == Py_None;
    for (int i = 0; i < ARRAYS - is_float; i++) {
        PyArrayObject *array = arrays[i] = contiguous(host_array(PyTuple_GET_ITEM(tuple, i)));
        if (!array || !is_contiguous_array((PyObject *)array, 2)) return false;
        if (PyArray_DIM(array, 0) != rows_of(i, is_float)) return false;
        if (PyArray_DIM(array, 1) != PyArray_DIM(arrays[0], 1)) return false;
        if (PyArray_ITEMSIZE(array) != (i == COUNTS_ARRAY ? 4 : 8)) return false;
        if (!(i == FLOATS_ARRAY ? PyArray_ISFLOAT(array) : PyArray_ISINTEGER(array))) return false;
    }
    point_at(moments, arrays);
    return true;
}

/* A tuple of new arrays or tensors, at whose memory `moments` then points. */
static PyObject *new_moments(size_t columns, char kind, bool is_for_torch, Moments *moments) {
    const int types[] = {NPY_INT32, NPY_FLOAT64, kind == 'u' ? NPY_UINT64 : NPY_INT64};
    PyArrayObject *arrays[ARRAYS] = {NULL};
    PyObject *tuple = PyTuple_New(ARRAYS);
    for (int i = 0; tuple && i < ARRAYS; i++) {
        npy_intp dims[] = {rows_of(i, kind == 'f'), (npy_intp)columns};
        bool is_absent = i == EXTREMES_ARRAY && kind == 'f';
        if (!is_absent) arrays[i] = (PyArrayObject *)PyArray_SimpleNew(2, dims, types[i]);
        PyObject *item =
            is_absent ? Py_NewRef(Py_None) : as_result((PyObject *)arrays[i], is_for_torch);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    if (tuple) point_at(moments, arrays); /* a tensor keeps its array alive */
    return tuple;
}

/* Measure: two passes over a table with a column for each element. */

/* Whether doubles hold these values exactly, and their squares without overflow or underflow. */
static inline bool suits_doubles(double least, double greatest, bool is_integer) {
    double size = fmax(fabs(least), fabs(greatest));
    return is_integer ? size < 0x1p53 : size == 0 || (size > 1e-100 && size < 1e100);
}

/* Run a statement for each value `x` of the tile, with its `lane`. A narrow table is read several
   rows at a time, so that the loop is long enough to vectorise: column i has lanes i, i + width...
   Four values of a lane are taken together, which keeps its running figures in registers. */
#define EACH_VALUE(Type, ...)                                                                      \
    {                                                                                              \
        const Type *data = (const Type *)table.data;                                               \
        size_t start = first;                                                                      \
        for (; start + 3 * stride + lanes <= total; start += 4 * stride) {                         \
            for (size_t lane = 0; lane < lanes; lane++) {                                          \
                for (size_t row = 0; row < 4; row++) {                                             \
                    Type x = data[start + row * stride + lane];                                    \
                    __VA_ARGS__;                                                                   \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        for (; start < total; start += stride) {                                                   \
            for (size_t lane = 0, count = MIN(lanes, total - start); lane < count; lane++) {       \
                Type x = data[start + lane];                                                       \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        }                                                                                          \
    }

/* `a` if x is finite, and else `b`. Compilers do not vectorise a choice between floats that feeds
   arithmetic, so the choice is between their bits. */
#define DEFINE_IF_FINITE(Type, Bits)                                                               \
    INLINE Type if_finite_##Type(bool all_finite, Type x, Type a, Type b) {                        \
        if (all_finite) return a;                                                                  \
        Bits first, second, mask = x - x == 0 ? (Bits)-1 : 0;                                      \
        memcpy(&first, &a, sizeof a), memcpy(&second, &b, sizeof b);                               \
        first = (first & mask) | (second & ~mask);                                                 \
        memcpy(&a, &first, sizeof a);                                                              \
        return a;                                                                                  \
    }
DEFINE_IF_FINITE(float, int32_t)
DEFINE_IF_FINITE(double, int64_t)
#define ALWAYS_FINITE(all_finite, x, a, b) (a)

/* Fill in the figures of `width` columns from `first` on. False if doubles will not do, or if
   `all_finite`, which saves work, turns out to be untrue. */
#define DEFINE_TILE(Type, Wide, Count, if_finite, LOWEST, HIGHEST)                                 \
    INLINE bool tile_##Type(Table table, size_t first, size_t width, bool all_finite) {            \
        const bool is_integer = (Type)0.5 == 0;                                                    \
        size_t repeats = width == table.columns ? MIN(LANES / width, table.rows / 16 + 1) : 1;     \
        size_t lanes = repeats * width, stride = repeats * table.columns;                          \
        size_t total = table.rows * table.columns;                                                 \
        Type low[LANES], high[LANES], least[LANES], greatest[LANES], center[LANES];                \
        Count finite[LANES], below[LANES], above[LANES];                                           \
        double sum[LANES], squares[LANES];                                                         \
        for (size_t lane = 0; lane < lanes; lane++) {                                              \
            size_t column = first + lane % width;                                                  \
            low[lane] = ((const Type *)table.low)[table.low_varies ? column : 0];                  \
            high[lane] = ((const Type *)table.high)[table.high_varies ? column : 0];               \
            least[lane] = HIGHEST, greatest[lane] = LOWEST;                                        \
            finite[lane] = below[lane] = above[lane] = 0, sum[lane] = squares[lane] = 0;           \
        }                                                                                          \
        EACH_VALUE(Type, {                                                                         \
            Type for_least = if_finite(all_finite, x, x, HIGHEST);                                 \
            Type for_greatest = if_finite(all_finite, x, x, LOWEST);                               \
            least[lane] = for_least < least[lane] ? for_least : least[lane];                       \
            greatest[lane] = for_greatest > greatest[lane] ? for_greatest : greatest[lane];        \
            if (!all_finite) finite[lane] += x - x == 0;                                           \
            below[lane] += x < low[lane], above[lane] += x > high[lane];                           \
            sum[lane] += (double)if_finite(all_finite, x, x, 0);                                   \
        })                                                                                         \
        for (size_t i = 0; i < width; i++) {                                                       \
            for (size_t lane = i + width; lane < lanes; lane += width) {                           \
                if (least[lane] < least[i]) least[i] = least[lane];                                \
                if (greatest[lane] > greatest[i]) greatest[i] = greatest[lane];                    \
                finite[i] += finite[lane], below[i] += below[lane], above[i] += above[lane];       \
                sum[i] += sum[lane];                                                               \
            }                                                                                      \
            if (all_finite) finite[i] = (Count)table.rows;                                         \
            if (!isfinite(sum[i])) return false;                                                   \
            if (!finite[i]) least[i] = greatest[i] = 0;                                            \
            if (!suits_doubles((double)least[i], (double)greatest[i], is_integer)) return false;   \
            double mean = finite[i] ? sum[i] / (double)finite[i] : 0;                              \
            mean = fmin(fmax(mean, (double)least[i]), (double)greatest[i]);                        \
            for (size_t lane = i; lane < lanes; lane += width) {                                   \
                center[lane] = (Type)(is_integer ? round(mean) : mean), sum[lane] = 0;             \
            }                                                                                      \
        }                                                                                          \
        EACH_VALUE(Type, {                                                                         \
            Type kept = if_finite(all_finite, x, x, center[lane]);                                 \
            double distance = (double)kept - (double)center[lane];                                 \
            sum[lane] += distance, squares[lane] += distance * distance;                           \
        })                                                                                         \
        for (size_t i = 0; i < width; i++) {                                                       \
            for (size_t lane = i + width; lane < lanes; lane += width) {                           \
                sum[i] += sum[lane], squares[i] += squares[lane];                                  \
            }                                                                                      \
            double count = finite[i] ? (double)finite[i] : 1, offset = sum[i] / count;             \
            double std = sqrt(fmax(squares[i] / count - offset * offset, 0));                      \
            set_spread(table.found, first + i, exact_sum((double)center[i], offset), std);         \
            set_count(table.found, FINITE, first + i, finite[i]);                                  \
            set_count(table.found, NONFINITE, first + i, (int64_t)table.rows - finite[i]);         \
            set_count(table.found, BELOW, first + i, below[i]);                                    \
            set_count(table.found, ABOVE, first + i, above[i]);                                    \
            ((Wide *)table.found.extremes)[first + i] = least[i];                                  \
            ((Wide *)table.found.extremes)[table.columns + first + i] = greatest[i];               \
        }                                                                                          \
        return true;                                                                               \
    }
DEFINE_TILE(float, double, int32_t, if_finite_float, -INFINITY, INFINITY)
DEFINE_TILE(double, double, int64_t, if_finite_double, -INFINITY, INFINITY)
DEFINE_TILE(uint8_t, int64_t, int32_t, ALWAYS_FINITE, 0, UINT8_MAX)
DEFINE_TILE(int32_t, int64_t, int32_t, ALWAYS_FINITE, INT32_MIN, INT32_MAX)
DEFINE_TILE(int64_t, int64_t, int64_t, ALWAYS_FINITE, INT64_MIN, INT64_MAX)

INLINE bool all_tiles(Table table, char kind, size_t size) {
    bool done = true;
    for (size_t first = 0; done && first < table.columns; first += LANES) {
        size_t width = MIN(LANES, table.columns - first);
        if (kind == 'f' && size == 4) {
            done = tile_float(table, first, width, true) || tile_float(table, first, width, false);
        } else if (kind == 'f' && size == 8) {
            done = tile_double(table, first, width, true) || tile_double(table, first, width, false);
        } else if (kind == 'u' && size == 1) {
            done = tile_uint8_t(table, first, width, true);
        } else if (kind == 'i' && size == 4) {
            done = tile_int32_t(table, first, width, true);
        } else {
            done = kind == 'i' && size == 8 && tile_int64_t(table, first, width, true);
        }
    }
    return done;
}

static bool all_tiles_portable(Table table, char kind, size_t size) {
    return all_tiles(table, kind, size);
}

AVX2 static bool all_tiles_avx2(Table table, char kind, size_t size) {
    return all_tiles(table, kind, size);
}

static PyObject *measure_array(PyArrayObject *data, size_t columns, PyObject *const *bounds,
                               bool is_for_torch) {
    size_t total = (size_t)PyArray_SIZE(data), size = (size_t)PyArray_ITEMSIZE(data), lengths[2];
    if (!PyArray_ISCARRAY_RO(data) || !columns || !total || total % columns) return NULL;
    if (total / columns > INT32_MAX) return NULL;
    for (int i = 0; i < 2; i++) {
        lengths[i] = PyBytes_Check(bounds[i]) ? (size_t)PyBytes_GET_SIZE(bounds[i]) : 0;
        if (!lengths[i] || (lengths[i] != size && lengths[i] != size * columns)) return NULL;
    }
    Table table = {
        .data = PyArray_DATA(data),
        .low = PyBytes_AS_STRING(bounds[0]),
        .high = PyBytes_AS_STRING(bounds[1]),
        .rows = total / columns,
        .columns = columns,
        .low_varies = lengths[0] > size,
        .high_varies = lengths[1] > size,
    };
    char kind = PyArray_DESCR(data)->kind;
    PyObject *result = new_moments(columns, kind == 'f' ? 'f' : 'i', is_for_torch, &table.found);
    if (!result) return NULL;
    PyThreadState *thread = PAUSE_IF_LONG(total);
    bool done = (uses_avx2() ? all_tiles_avx2 : all_tiles_portable)(table, kind, size);
    RESUME(thread);
    if (!done) Py_CLEAR(result);
    return result;
}

/* measure_moments(values, columns, low, high) */
static PyObject *measure_moments(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 4)) return NULL;
    size_t columns = PyLong_AsSize_t(args[1]);
    if (PyErr_Occurred()) return NULL;
    PyArrayObject *data = host_array(args[0]);
    if (data && PyArray_SIZE(data) <= MOST_COPIED) data = contiguous(data);
    PyObject *result = data ? measure_array(data, columns, args + 2, is_tensor(args[0])) : NULL;
    Py_XDECREF(data);
    return result ? result : decline();
}

/* Merge: Chan's update, as a step away from the figures of the part with more values. */

INLINE double or_one(double x) { return x <= 0 ? 1 : x; }

INLINE double larger_of(double a, double b) { return a > b ? a : b; }

INLINE void merge_spread(Moments a, Moments b, Moments sum, size_t column) {
    size_t columns = sum.columns;
    int64_t in_a = count_at(a, FINITE, column), in_b = count_at(b, FINITE, column);
    const double *more = (in_a >= in_b ? a : b).floats + column;
    const double *fewer = (in_a >= in_b ? b : a).floats + column;
    double share = (double)MIN(in_a, in_b) / or_one((double)(in_a + in_b));
    double gap = fewer[MEAN * columns] * SHRINK - more[MEAN * columns] * SHRINK;
    gap += (fewer[MEAN_REST * columns] - more[MEAN_REST * columns]) * SHRINK;
    double major = more[STD * columns] * SHRINK, minor = fewer[STD * columns] * SHRINK;
    double unit = or_one(larger_of(larger_of(major, minor), fabs(gap))), apart = gap / unit;
    major /= unit, minor /= unit;
    double variance = share * ((minor - major) * (minor + major) + (1 - share) * apart * apart);
    double added_std = variance / or_one(sqrt(major * major + variance) + major);
    Pair mean = exact_sum(more[MEAN * columns], share * gap / SHRINK);
    mean = exact_sum(mean.value, mean.rest + more[MEAN_REST * columns]);
    set_spread(sum, column, mean, more[STD * columns] + added_std * unit / SHRINK);
}

#define MERGE_EXTREMES(Type)                                                                       \
    for (size_t low = 0, high = columns; low < columns; low++, high++) {                           \
        const Type *x = a.extremes, *y = b.extremes;                                               \
        Type *out = sum.extremes;                                                                  \
        bool has_a = count_at(a, FINITE, low) > 0, lacks_b = count_at(b, FINITE, low) <= 0;        \
        out[low] = lacks_b || (has_a && x[low] <= y[low]) ? x[low] : y[low];                       \
        out[high] = lacks_b || (has_a && y[high] <= x[high]) ? x[high] : y[high];                  \
    }

static void merge_all(Moments a, Moments b, Moments sum) {
    size_t columns = sum.columns;
    PyThreadState *thread = PAUSE_IF_LONG(columns);
    for (size_t which = 0; which < COUNTS; which++) {
        for (size_t i = 0; i < columns; i++) {
            set_count(sum, which, i, count_at(a, which, i) + count_at(b, which, i));
        }
    }
    for (size_t i = 0; i < columns; i++) merge_spread(a, b, sum, i);
    if (a.kind == 'f') MERGE_EXTREMES(double)
    if (a.kind == 'i') MERGE_EXTREMES(int64_t)
    if (a.kind == 'u') MERGE_EXTREMES(uint64_t)
    RESUME(thread);
}

/* merge_moments(a, b) */
static PyObject *merge_moments(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 2)) return NULL;
    PyArrayObject *arrays[2 * ARRAYS] = {NULL};
    PyObject *result = NULL;
    Moments a, b, sum;
    if (read_moments(args[0], &a, arrays) && read_moments(args[1], &b, arrays + ARRAYS) &&
        a.columns == b.columns && a.kind == b.kind) {
        bool is_for_torch =
            is_tensor(PyTuple_GET_ITEM(args[0], 0)) || is_tensor(PyTuple_GET_ITEM(args[1], 0));
        if ((result = new_moments(a.columns, a.kind, is_for_torch, &sum))) merge_all(a, b, sum);
    }
    for (int i = 0; i < 2 * ARRAYS; i++) Py_XDECREF(arrays[i]);
    return result ? result : decline();
}

/* Standardize, in the values' own dtype and with the bits that the Python code gives. */

#define DEFINE_STANDARDIZE(Type)                                                                   \
    static void standardize_##Type(const Type *restrict x, Type *restrict out, size_t total,       \
                                   const double *figures,                                          \
                                   size_t columns, Type limit) {                                   \
        Type mean[LANES], rest[LANES], std[LANES];                                                 \
        for (size_t first = 0; first < columns; first += LANES) {                                  \
            size_t width = MIN(LANES, columns - first);                                            \
            for (size_t i = 0; i < width; i++) {                                                   \
                const double *floats = figures + first + i;                                        \
                double exact = floats[MEAN * columns], deviation = floats[STD * columns];          \
                double lost = (exact - (double)(Type)exact) + floats[MEAN_REST * columns];         \
                mean[i] = (Type)exact * (Type)SHRINK, rest[i] = (Type)lost * (Type)SHRINK;         \
                std[i] = (Type)(deviation < LEAST_DEVIATION ? 1 : deviation) * (Type)SHRINK;       \
            }                                                                                      \
            for (size_t start = first; start < total; start += columns) {                          \
                for (size_t i = 0; i < width; i++) {                                               \
                    Type y = ((x[start + i] * (Type)SHRINK - mean[i]) - rest[i]) / std[i];         \
                    y = y < -limit ? -limit : y;                                                   \
                    out[start + i] = y > limit ? limit : y;                                        \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }
DEFINE_STANDARDIZE(float)
DEFINE_STANDARDIZE(double)

static PyObject *standardize_array(PyArrayObject *values, PyArrayObject *floats, double limit) {
    int type = PyArray_TYPE(values);
    if (!PyArray_ISCARRAY_RO(values) || (type != NPY_FLOAT32 && type != NPY_FLOAT64)) return NULL;
    if (!is_contiguous_array((PyObject *)floats, 2)) return NULL;
    if (PyArray_TYPE(floats) != NPY_FLOAT64) return NULL;
    const double *figures = PyArray_DATA(floats);
    size_t total = (size_t)PyArray_SIZE(values), columns = (size_t)PyArray_DIM(floats, 1);
    if (PyArray_DIM(floats, 0) <= STD || !columns || total % columns) return NULL;
    PyObject *result = PyArray_SimpleNew(PyArray_NDIM(values), PyArray_DIMS(values), type);
    if (!result) return NULL;
    void *x = PyArray_DATA(values), *out = PyArray_DATA((PyArrayObject *)result);
    PyThreadState *thread = PAUSE_IF_LONG(total);
    if (type == NPY_FLOAT32) standardize_float(x, out, total, figures, columns, (float)limit);
    else standardize_double(x, out, total, figures, columns, limit);
    RESUME(thread);
    return result;
}

/* standardize(values, floats, limit) */
static PyObject *standardize(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3)) return NULL;
    double limit = PyFloat_AsDouble(args[2]);
    if (PyErr_Occurred()) return NULL;
    PyArrayObject *floats = contiguous(host_array(args[1]));
    PyArrayObject *values = floats ? contiguous(untracked_array(args[0])) : NULL;
    PyObject *result = values ? standardize_array(values, floats, limit) : NULL;
    Py_XDECREF(floats);
    Py_XDECREF(values);
    result = as_result(result, is_tensor(args[0]));
    return result ? result : decline();
}

#define MOMENTS_METHODS METHOD(measure_moments), METHOD(merge_moments), METHOD(standardize),
