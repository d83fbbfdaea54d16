/* The figures of a summary for each column of a table, in two passes and with no temporary. */
#pragma once
#include "arrays.h"

#include <math.h>

/* The columns that are worked on at a time. Their running figures stay in the nearest cache. */
#define LANES 512

enum { FINITE, NONFINITE, BELOW, ABOVE, CENTER, OFFSET, DEVIATION, FIGURES };

typedef struct {
    const void *data, *low, *high;
    size_t rows, columns;
    double *figures; /* FIGURES rows */
    void *extremes;  /* the row of minima and the row of maxima, as 64-bit numbers */
} Table;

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
        size_t repeats = width == table.columns ? MIN(LANES / width, table.rows) : 1;              \
        size_t lanes = repeats * width, stride = repeats * table.columns;                          \
        size_t total = table.rows * table.columns;                                                 \
        Type low[LANES], high[LANES], least[LANES], greatest[LANES], center[LANES];                \
        Count finite[LANES], below[LANES], above[LANES];                                           \
        double sum[LANES], squares[LANES];                                                         \
        for (size_t lane = 0; lane < lanes; lane++) {                                              \
            low[lane] = ((const Type *)table.low)[first + lane % width];                           \
            high[lane] = ((const Type *)table.high)[first + lane % width];                         \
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
            double figures[FIGURES] = {                                                            \
                [FINITE] = (double)finite[i],                                                      \
                [NONFINITE] = (double)table.rows - (double)finite[i],                              \
                [BELOW] = (double)below[i],                                                        \
                [ABOVE] = (double)above[i],                                                        \
                [CENTER] = (double)center[i],                                                      \
                [OFFSET] = offset,                                                                 \
                [DEVIATION] = sqrt(fmax(squares[i] / count - offset * offset, 0)),                 \
            };                                                                                     \
            for (size_t figure = 0; figure < FIGURES; figure++) {                                  \
                table.figures[figure * table.columns + first + i] = figures[figure];               \
            }                                                                                      \
            ((Wide *)table.extremes)[first + i] = least[i];                                        \
            ((Wide *)table.extremes)[table.columns + first + i] = greatest[i];                     \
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

/* moments(table, low, high) -> (figures, extremes), or None. The bounds have one entry a column. */
static PyObject *moments(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3)) return NULL;
    if (!is_contiguous_array(args[0], 2)) Py_RETURN_NONE;
    PyArrayObject *data = (PyArrayObject *)args[0];
    PyArrayObject *low = (PyArrayObject *)args[1], *high = (PyArrayObject *)args[2];
    npy_intp rows = PyArray_DIM(data, 0), columns = PyArray_DIM(data, 1);
    for (int i = 1; i < 3; i++) {
        PyArrayObject *bound = (PyArrayObject *)args[i];
        if (!is_contiguous_array(args[i], 1) || PyArray_DIM(bound, 0) != columns) Py_RETURN_NONE;
        if (!PyArray_EquivArrTypes(bound, data)) Py_RETURN_NONE;
    }
    if (rows < 1 || rows > INT32_MAX) Py_RETURN_NONE;
    char kind = PyArray_DESCR(data)->kind;
    size_t size = (size_t)PyArray_ITEMSIZE(data);
    npy_intp figure_dims[] = {FIGURES, columns}, extreme_dims[] = {2, columns};
    PyObject *figures = PyArray_SimpleNew(2, figure_dims, NPY_FLOAT64), *result = NULL;
    int wide = kind == 'f' ? NPY_FLOAT64 : NPY_INT64;
    PyObject *extremes = figures ? PyArray_SimpleNew(2, extreme_dims, wide) : NULL;
    if (extremes) {
        Table table = {
            PyArray_DATA(data), PyArray_DATA(low), PyArray_DATA(high),
            (size_t)rows,       (size_t)columns,   PyArray_DATA((PyArrayObject *)figures),
            PyArray_DATA((PyArrayObject *)extremes),
        };
        bool done;
        Py_BEGIN_ALLOW_THREADS
        done = (uses_avx2() ? all_tiles_avx2 : all_tiles_portable)(table, kind, size);
        Py_END_ALLOW_THREADS
        result = done ? PyTuple_Pack(2, figures, extremes) : Py_NewRef(Py_None);
    }
    Py_XDECREF(figures);
    Py_XDECREF(extremes);
    return result;
}

#define MOMENTS_METHODS METHOD(moments),
