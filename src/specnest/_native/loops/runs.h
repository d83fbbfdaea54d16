/* Find each element's bounds in a table that bounds.as_runs has laid out. */
#pragma once
#include "cpu.h"

/* Element i of an array has its bounds in column i / repeat % columns. */
typedef struct {
    size_t repeat, columns;
} Runs;

/* Whether the elements of a run share one column. Otherwise they take one each. */
static inline bool is_constant(Runs runs) { return runs.repeat > 1 || runs.columns == 1; }

/* How many of the `count` elements from `index` on can share one loop, and their first column. */
static inline size_t next_run(Runs runs, size_t index, size_t count, size_t *column) {
    *column = 0;
    if (runs.columns == 1) return count;
    *column = (runs.repeat > 1 ? index / runs.repeat : index) % runs.columns;
    size_t length = runs.repeat > 1 ? runs.repeat - index % runs.repeat : runs.columns - *column;
    return MIN(length, count);
}
