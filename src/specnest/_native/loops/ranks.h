/* The values at given ranks in each column of a float32 table. A bitonic network sorts 8 columns
   side by side: it has no branch on the data, so it vectorises, and no input makes it slow. */
#pragma once
#include "moments.h"

#define SIDE_BY_SIDE 8
#define FEWEST_SORTED_COLUMNS 3 /* below this, too much of each vector is idle */
#define MOST_SORTED_ROWS 65536  /* a network does n log(n)^2 work, and should stay in the cache */

/* Floats as integers of the same order, which compare faster. */
typedef struct {
    int32_t keys[SIDE_BY_SIDE];
} KeyRow;

#define NOT_FINITE_KEY INT32_MAX /* the greatest key, and the bits of a NaN */
#define EXPONENT_BITS 0x7f800000

/* From the bits of a float to its key, and back. */
INLINE int32_t flip_negative(int32_t bits) { return bits < 0 ? bits ^ INT32_MAX : bits; }

#if defined(__clang__)
#define LANES_ARE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#elif defined(__GNUC__)
#define LANES_ARE_INDEPENDENT _Pragma("GCC ivdep")
#else
#define LANES_ARE_INDEPENDENT
#endif
#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address)
#endif

INLINE void put_in_order(int32_t *keys, int a, int b) {
    int32_t first = keys[a], second = keys[b];
    keys[a] = first < second ? first : second, keys[b] = first < second ? second : first;
}

/* Order each of the first `count` keys with the one that is `apart` from it. */
INLINE void order_pairs(int32_t *keys, int count, int apart) {
    for (int i = 0; i < count; i++) {
        if (apart < count && !(i & apart)) put_in_order(keys, i, i + apart);
    }
}

/* Turn eight rows of floats into keys, and sort them. A `step` of -1 sorts backwards from `rows`. */
INLINE void sort_eight(KeyRow *rows, npy_intp step) {
    LANES_ARE_INDEPENDENT
    for (int lane = 0; lane < SIDE_BY_SIDE; lane++) {
        int32_t keys[8];
        for (int i = 0; i < 8; i++) {
            int32_t bits = rows[i * step].keys[lane];
            keys[i] = (bits & EXPONENT_BITS) == EXPONENT_BITS ? NOT_FINITE_KEY : flip_negative(bits);
        }
        order_pairs(keys, 8, 4), order_pairs(keys, 8, 2), order_pairs(keys, 8, 1);
        put_in_order(keys, 2, 4), put_in_order(keys, 3, 5), put_in_order(keys, 1, 4);
        put_in_order(keys, 3, 6), order_pairs(keys + 1, 6, 1);
        for (int i = 0; i < 8; i++) rows[i * step].keys[lane] = keys[i];
    }
}

/* The stages of a merge that pair 2, 4 or 8 rows, `gap` apart, with one load and store of each. */
INLINE void exchange(KeyRow *rows, npy_intp gap, int count) {
    LANES_ARE_INDEPENDENT
    for (int lane = 0; lane < SIDE_BY_SIDE; lane++) {
        int32_t keys[8];
        for (int i = 0; i < count; i++) keys[i] = rows[i * gap].keys[lane];
        order_pairs(keys, count, 4), order_pairs(keys, count, 2), order_pairs(keys, count, 1);
        for (int i = 0; i < count; i++) rows[i * gap].keys[lane] = keys[i];
    }
}

/* Split each run of `span` rows into `count` runs, each of which is below the next. */
INLINE void split_runs(KeyRow *rows, npy_intp step, npy_intp size, npy_intp span, int count) {
    npy_intp gap = span / count;
    for (npy_intp run = 0; run < size; run += span) {
        for (npy_intp i = run; i < run + gap; i++) exchange(rows + i * step, gap * step, count);
    }
}

/* Sort 2^bits rows, at least 8, whose halves are sorted in opposite ways. */
INLINE void merge_halves(KeyRow *rows, npy_intp step, int bits) {
    npy_intp size = (npy_intp)1 << bits;
    if (bits % 3 == 1) split_runs(rows, step, size, size, 2);
    if (bits % 3 == 2) split_runs(rows, step, size, size, 4);
    for (npy_intp span = size >> bits % 3; span > 8; span /= 8) {
        split_runs(rows, step, size, span, 8);
    }
    split_runs(rows, step, size, 8, 8);
}

typedef struct {
    const int32_t *bits;
    const int64_t *ranks;
    int32_t *picked;
    npy_intp rows, padded_rows, columns, picks, ranks_stride;
    KeyRow *scratch;
} Picking;

/* Copy `width` columns of a row to the scratch space, which has NaN beyond the table's edges. */
INLINE void load_row(Picking job, npy_intp row, npy_intp first, npy_intp width) {
    if (row >= job.rows || width < SIDE_BY_SIDE) memset(job.scratch + row, 0xff, sizeof(KeyRow));
    if (row >= job.rows) return;
    const int32_t *source = job.bits + row * job.columns + first;
    if (row + 32 < job.rows) PREFETCH(source + 32 * job.columns + width - 1);
    if (width == SIDE_BY_SIDE) memcpy(job.scratch + row, source, sizeof(KeyRow));
    else memcpy(job.scratch + row, source, (size_t)width * sizeof(int32_t));
}

/* Each block is merged as soon as its halves are sorted, while they are still in the cache. */
INLINE void sort_columns(Picking job, npy_intp first, npy_intp width) {
    for (npy_intp end = 8; end <= job.padded_rows; end += 8) {
        for (npy_intp row = end - 8; row < end; row++) load_row(job, row, first, width);
        for (int bits = 3; end % ((npy_intp)1 << bits) == 0; bits++) {
            npy_intp step = end >> bits & 1 ? 1 : -1;
            KeyRow *start = job.scratch + end - (step > 0 ? (npy_intp)1 << bits : 1);
            if (bits == 3) sort_eight(start, step);
            else merge_halves(start, step, bits);
        }
    }
}

INLINE void pick_all(Picking job) {
    for (npy_intp first = 0; first < job.columns; first += SIDE_BY_SIDE) {
        npy_intp width = MIN(SIDE_BY_SIDE, job.columns - first);
        sort_columns(job, first, width);
        for (npy_intp i = 0; i < job.picks; i++) {
            for (npy_intp column = first; column < first + width; column++) {
                size_t rank = (size_t)job.ranks[column * job.ranks_stride + i];
                int32_t key = job.scratch[MIN(rank, (size_t)job.rows - 1)].keys[column - first];
                job.picked[column * job.picks + i] = flip_negative(key);
            }
        }
    }
}

static void pick_all_portable(Picking job) { pick_all(job); }

AVX2 static void pick_all_avx2(Picking job) { pick_all(job); }

/* at_ranks(table, ranks) -> a row of values for each column, or None. `ranks` has a row for each
   column, or one for all. What is not finite ranks last, and comes back as NaN. */
static PyObject *at_ranks(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 2)) return NULL;
    if (!is_contiguous_array(args[0], 2) || !is_contiguous_array(args[1], 2)) Py_RETURN_NONE;
    PyArrayObject *table = (PyArrayObject *)args[0], *ranks = (PyArrayObject *)args[1];
    npy_intp rows = PyArray_DIM(table, 0), columns = PyArray_DIM(table, 1);
    if (PyArray_TYPE(table) != NPY_FLOAT32 || PyArray_TYPE(ranks) != NPY_INT64) Py_RETURN_NONE;
    if (PyArray_DIM(ranks, 0) != 1 && PyArray_DIM(ranks, 0) != columns) Py_RETURN_NONE;
    if (rows < 1 || rows > MOST_SORTED_ROWS || columns < FEWEST_SORTED_COLUMNS) Py_RETURN_NONE;
    npy_intp padded_rows = 8, picks = PyArray_DIM(ranks, 1);
    while (padded_rows < rows) padded_rows *= 2;
    char *memory = PyMem_Malloc((size_t)(padded_rows + 1) * sizeof(KeyRow)); /* one more, to align */
    if (!memory) return PyErr_NoMemory();
    npy_intp dims[] = {columns, picks};
    PyObject *picked = PyArray_SimpleNew(2, dims, NPY_FLOAT32);
    if (picked) {
        Picking job = {
            .bits = PyArray_DATA(table),
            .ranks = PyArray_DATA(ranks),
            .picked = PyArray_DATA((PyArrayObject *)picked),
            .rows = rows,
            .padded_rows = padded_rows,
            .columns = columns,
            .picks = picks,
            .ranks_stride = PyArray_DIM(ranks, 0) == 1 ? 0 : picks,
            .scratch = (KeyRow *)(memory + sizeof(KeyRow) - (uintptr_t)memory % sizeof(KeyRow)),
        };
        Py_BEGIN_ALLOW_THREADS
        (uses_avx2() ? pick_all_avx2 : pick_all_portable)(job);
        Py_END_ALLOW_THREADS
    }
    PyMem_Free(memory);
    return picked;
}

#define RANKS_METHODS METHOD(at_ranks),
