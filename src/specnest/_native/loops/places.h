/* Move the elements of leaves into their places in vectors, and out again. */
#pragma once
#include "steps.h"

#define BLOCK_BYTES 16384 /* of the vectors: all leaves visit these rows while they are in cache */
#define LEAST_BLOCK_ROWS 16

/* One leaf and its places. */
typedef struct {
    Step step;
    PyArrayObject *array; /* owned */
    Element element;
    char *data;
    size_t elements; /* in each row of the leaf */
    size_t first, places;
    const uint8_t *mask; /* `places` for each row, or NULL */
    bool is_done;        /* before the move: whether to try */
} Part;

typedef struct {
    Element element;
    char *data;
    size_t rows, size;
    Manner manner;
} Vectors;

/* A ONE_HOT or GROUPS table has the least value and the count of each choice in a run, which
   repeats along the leaf. */
static inline int64_t least_of(const Step *step, size_t choice) {
    return ((const int64_t *)step->table)[choice];
}

static inline size_t count_of(const Step *step, size_t choice) {
    return (size_t)((const int64_t *)step->table)[step->runs.columns + choice];
}

static inline size_t next_choice(const Step *step, size_t choice) {
    return choice + 1 < step->runs.columns ? choice + 1 : 0;
}

/* Whether the table fits the leaf, so that nothing is read or written out of place. */
static bool count_places(Part *part) {
    const Step *step = &part->step;
    part->places = part->elements;
    if (step->action < ONE_HOT) return true;
    size_t sum = 0, columns = step->runs.columns;
    for (size_t choice = 0; choice < columns; choice++) {
        if (count_of(step, choice) - 1 >= INT32_MAX) return false;
        sum += count_of(step, choice);
    }
    if (step->action == GROUPS) return part->elements % sum == 0;
    part->places = part->elements / columns * sum;
    return part->elements % columns == 0 && part->elements < INT32_MAX && sum < INT32_MAX;
}

#define COPY_ROWS(bytes)                                                                           \
    for (size_t i = 0; i < rows; i++) memcpy(to + i * to_stride, from + i * from_stride, bytes)

static void copy_rows(char *to, size_t to_stride, const char *from, size_t from_stride,
                      size_t rows, size_t bytes) {
    if (bytes == 4) COPY_ROWS(4); /* a copy of known size is no call */
    else if (bytes == 8) COPY_ROWS(8);
    else if (bytes == 12) COPY_ROWS(12);
    else if (bytes == 16) COPY_ROWS(16);
    else COPY_ROWS(bytes);
}

/* Rows [row, end) of a leaf with one place for each element, into the vectors or out of them. */
static bool move_numbers(const Part *part, const Vectors *vectors, size_t row, size_t end,
                         bool is_in) {
    size_t width = part->elements, size = vectors->element.size, stride = vectors->size * size;
    size_t leaf_stride = width * part->element.size, bytes = width * size;
    bool is_copy = part->step.action == CAST && is_alike(part->element, vectors->element);
    /* Short rows are packed side by side in a chunk, where one loop serves them all. */
    bool is_packed = !is_copy && width <= CHUNK / 4;
    double chunk[CHUNK];
    for (size_t rows; row < end; row += rows) {
        rows = is_copy ? end - row : is_packed ? MIN(CHUNK / width, end - row) : 1;
        char *leaf = part->data + row * leaf_stride;
        char *places = vectors->data + row * stride + part->first * size;
        char *numbers = is_copy ? leaf : is_packed ? (char *)chunk : places;
        if (!is_in && numbers != places) copy_rows(numbers, bytes, places, stride, rows, bytes);
        if (!is_copy && !run_step(&part->step, vectors->manner,
                                  is_in ? numbers : leaf, is_in ? vectors->element : part->element,
                                  is_in ? leaf : numbers, is_in ? part->element : vectors->element,
                                  row * width, rows * width)) {
            return false;
        }
        if (is_in && numbers != places) copy_rows(places, stride, numbers, bytes, rows, bytes);
    }
    return true;
}

static bool write_one_hot(const Part *part, const Vectors *vectors, size_t row, size_t end) {
    size_t size = vectors->element.size, last = end * part->elements, element = 0, choice = 0;
    char *places = NULL;
    int64_t values[CHUNK];
    for (size_t index = row * part->elements, count; index < last; index += count) {
        count = MIN(CHUNK, last - index);
        const char *from = part->data + index * part->element.size;
        if (!cast((char *)values, part->step.work, from, part->element, count, ONLY_FITTING)) {
            return false;
        }
        for (size_t i = 0; i < count; i++) {
            if (!element) {
                places = vectors->data + (row++ * vectors->size + part->first) * size;
                memset(places, 0, part->places * size);
            }
            uint64_t place = (uint64_t)values[i] - (uint64_t)least_of(&part->step, choice);
            if (place >= count_of(&part->step, choice)) return false;
            if (size == sizeof(float)) ((float *)places)[place] = 1;
            else ((double *)places)[place] = 1;
            places += count_of(&part->step, choice) * size;
            choice = next_choice(&part->step, choice);
            if (++element == part->elements) element = 0;
        }
    }
    return true;
}

/* The place of the first greatest allowed score. `count` if there is none, or a NaN, or if all are
   so low that the Python code, which lifts them above "not allowed", may see a tie. */
#define ARG_MAX(Type)                                                                              \
    {                                                                                              \
        Type greatest = (Type)-1e38;                                                               \
        for (size_t place = 0; place < count; place++) {                                           \
            Type score = !mask || mask[place] ? ((const Type *)scores)[place] : greatest;          \
            failed |= (score != score) | (mask && mask[place] > 1);                                \
            best = score > greatest ? place : best;                                                \
            greatest = score > greatest ? score : greatest;                                        \
        }                                                                                          \
    }

static inline size_t arg_max(const char *scores, size_t size, const uint8_t *mask, size_t count) {
    size_t best = count;
    bool failed = false;
    if (size == sizeof(float)) ARG_MAX(float) else ARG_MAX(double)
    return failed ? count : best;
}

static bool read_most_likely(const Part *part, const Vectors *vectors, size_t row, size_t end) {
    size_t size = vectors->element.size, leaf_size = part->element.size;
    double one[2];
    const double real_one = 1;
    Element real = {OF_F64, sizeof real_one, NPY_DOUBLE};
    if (!cast((char *)one, part->element, (const char *)&real_one, real, 1, ONLY_FITTING)) {
        return false;
    }
    for (; row < end; row++) {
        const char *scores = vectors->data + (row * vectors->size + part->first) * size;
        const uint8_t *mask = part->mask ? part->mask + row * part->places : NULL;
        char *leaf = part->data + row * part->elements * leaf_size;
        if (part->step.action == GROUPS) memset(leaf, 0, part->elements * leaf_size);
        for (size_t element = 0, choice = 0, place = 0; place < part->places; element++) {
            size_t count = count_of(&part->step, choice);
            size_t best = arg_max(scores + place * size, size, mask ? mask + place : NULL, count);
            if (best == count) return false;
            /* Little-endian, so the first bytes are the narrower integer. */
            uint64_t value = (uint64_t)least_of(&part->step, choice) + best;
            char *to = leaf + (part->step.action == GROUPS ? place + best : element) * leaf_size;
            if (part->step.action == GROUPS) memcpy(to, one, leaf_size);
            else if (leaf_size == sizeof value) memcpy(to, &value, sizeof value);
            else memcpy(to, &value, leaf_size);
            place += count;
            choice = next_choice(&part->step, choice);
        }
    }
    return true;
}

/* Whether all leaves were moved. One that fails is marked, and the others go on. */
static bool move_all(Part *parts, size_t count, const Vectors *vectors, bool is_in) {
    size_t block = BLOCK_BYTES / (vectors->size * vectors->element.size + 1) + LEAST_BLOCK_ROWS;
    PyThreadState *thread = PAUSE_IF_LONG(vectors->rows * vectors->size);
    for (size_t row = 0; vectors->size && row < vectors->rows; row += block) {
        size_t end = MIN(row + block, vectors->rows);
        for (Part *part = parts; part < parts + count; part++) {
            if (!part->is_done || !part->places) continue;
            bool is_numbers = part->step.action < ONE_HOT;
            part->is_done = is_numbers ? move_numbers(part, vectors, row, end, is_in)
                            : is_in    ? write_one_hot(part, vectors, row, end)
                                       : read_most_likely(part, vectors, row, end);
        }
    }
    RESUME(thread);
    bool is_whole = true;
    for (size_t i = 0; i < count; i++) is_whole &= parts[i].is_done;
    return is_whole;
}
