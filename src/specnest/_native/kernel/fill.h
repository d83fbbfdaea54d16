/* Turn random bits into values. reference.py is the readable definition of the same. */
#pragma once
#include "portable.h"
#include "runs.h"

enum { INTEGER, FLOAT, FLOAT_BY_BITS };

#define BUFFER_BLOCKS (8 * BLOCKS_AT_ONCE)

/* The rows of a table, for items of `size` bytes. Base and span take two rows each if that is 8. */
#define BASE 0
#define SPAN(size) ((size) == 8 ? 2 : 1)
#define EXPONENT(size) (2 * SPAN(size))
#define TABLE_ROWS(size, kind) (EXPONENT(size) + ((kind) != INTEGER))

/* One output array. See stream.Draw. */
typedef struct {
    char *out;
    size_t count;
    uint64_t stream, first;
    int width, item_size, kind, fraction_bits;
    const uint32_t *table;
    Runs runs;
} Job;

/* (a * b + c + d) >> 64 */
INLINE uint64_t high_half(uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
#ifdef __SIZEOF_INT128__
    return (uint64_t)(((unsigned __int128)a * b + c + d) >> 64);
#else
    uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
    uint64_t low = a0 * b0 + (uint32_t)c + (uint32_t)d;
    uint64_t middle = a1 * b0 + (c >> 32) + (low >> 32);
    uint64_t upper = a0 * b1 + (d >> 32) + (uint32_t)middle;
    return a1 * b1 + (middle >> 32) + (upper >> 32);
#endif
}

/* bits[i] * (span + 1) >> width, which a ScaleWords has already worked out for a width of 32. */
INLINE uint64_t scale(const char *bits, size_t i, int width, uint64_t span) {
    uint16_t x16;
    uint32_t x32;
    uint64_t x[2];
    switch (width) {
    case 8:
        return (uint16_t)((uint8_t)bits[i] * (uint16_t)((uint8_t)span + 1)) >> 8;
    case 16:
        memcpy(&x16, bits + 2 * i, 2);
        return x16 * ((uint32_t)span + 1) >> 16;
    case 32:
        memcpy(&x32, bits + 4 * i, 4);
        return x32;
    case 64:
        memcpy(x, bits + 8 * i, 8);
        return high_half(x[0], span, x[0], 0);
    default:
        memcpy(x, bits + 16 * i, 16);
        return high_half(x[1], span, x[1], high_half(x[0], span, x[0], 0));
    }
}

/* The bits of k * 2^exponent as a float of `size` bytes, with no subnormal float on the way. */
INLINE uint64_t compose(uint64_t k, uint32_t exponent, int size, int fraction_bits) {
    int bias = (1 << (8 * size - fraction_bits - 2)) - 1;
    uint32_t shift = exponent + (uint32_t)(bias - 1 + fraction_bits);
    if (size == 8) {
        uint64_t sign = k >> 63, magnitude = sign ? -k : k, bits;
        double exact = (double)(int64_t)magnitude;
        memcpy(&bits, &exact, 8);
        bits += (uint64_t)exponent << 52;
        shift = MIN(shift, 52u);
        return (magnitude < (uint64_t)1 << (52 - shift) ? magnitude << shift : bits) | sign << 63;
    }
    uint32_t sign = (uint32_t)k >> 31, magnitude = sign ? -(uint32_t)k : (uint32_t)k, bits;
    float exact = (float)(int32_t)magnitude;
    memcpy(&bits, &exact, 4);
    bits = (bits >> (23 - fraction_bits)) + ((exponent + (uint32_t)(bias - 127)) << fraction_bits);
    shift = MIN(shift, (uint32_t)fraction_bits);
    bool subnormal = magnitude < 1u << ((uint32_t)fraction_bits - shift);
    return (subnormal ? magnitude << shift : bits) | sign << (8 * size - 1);
}

/* `stride`, `width`, `size` and `kind` are constants in each copy, which lets it vectorise. */
INLINE void map_run(const Job *job, char *restrict out, const char *restrict bits, size_t count,
                    size_t column, size_t stride, int width, int size, int kind) {
    const uint32_t *restrict table = job->table + column;
    const size_t columns = job->runs.columns;
    const int fraction_bits = job->fraction_bits;
    for (size_t i = 0; i < count; i++) {
#define ROW(row) table[(row)*columns + i * stride]
#define NUMBER(row) (size == 8 ? (uint64_t)ROW((row) + 1) << 32 | ROW(row) : ROW(row))
        uint64_t k = NUMBER(BASE) + scale(bits, i, width, NUMBER(SPAN(size)));
        if (kind == FLOAT && size == 4) {
            uint32_t step_bits = (ROW(EXPONENT(size)) + 127) << 23;
            float step;
            memcpy(&step, &step_bits, 4);
            ((float *)out)[i] = (float)(int32_t)(uint32_t)k * step;
        } else if (kind == FLOAT) {
            uint64_t step_bits = (uint64_t)(ROW(EXPONENT(size)) + 1023) << 52;
            double step;
            memcpy(&step, &step_bits, 8);
            ((double *)out)[i] = (double)(int64_t)k * step;
        } else {
            if (kind == FLOAT_BY_BITS) k = compose(k, ROW(EXPONENT(size)), size, fraction_bits);
            if (size == 1) ((uint8_t *)out)[i] = (uint8_t)k;
            if (size == 2) ((uint16_t *)out)[i] = (uint16_t)k;
            if (size == 4) ((uint32_t *)out)[i] = (uint32_t)k;
            if (size == 8) ((uint64_t *)out)[i] = k;
        }
#undef NUMBER
#undef ROW
    }
}

/* Every width, item size and kind that a plan can ask for. */
#define VARIANTS(X)                                                                                \
    X(8, 1, INTEGER) X(8, 2, INTEGER) X(8, 4, INTEGER) X(8, 8, INTEGER)                            \
    X(16, 2, INTEGER) X(16, 4, INTEGER) X(16, 8, INTEGER)                                          \
    X(32, 1, INTEGER) X(32, 2, INTEGER) X(32, 4, INTEGER) X(32, 8, INTEGER)                        \
    X(64, 4, INTEGER) X(64, 8, INTEGER) X(128, 8, INTEGER)                                         \
    X(32, 4, FLOAT) X(64, 8, FLOAT)                                                                \
    X(32, 2, FLOAT_BY_BITS) X(32, 4, FLOAT_BY_BITS) X(64, 8, FLOAT_BY_BITS)
#define VARIANT(width, size, kind) ((width) << 8 | (size) << 4 | (kind))

static inline bool is_supported(const Job *job) {
    if (job->width < 8 || job->width > 128 || job->item_size > 8) return false;
    if (job->kind == FLOAT_BY_BITS) {
        int size = job->item_size, bits = job->fraction_bits;
        if (size == 2 ? bits != 7 && bits != 10 : bits != (size == 4 ? 23 : 52)) return false;
    }
    switch (VARIANT(job->width, job->item_size, job->kind)) {
#define X(width, size, kind) case VARIANT(width, size, kind):
        VARIANTS(X)
#undef X
        return true;
    }
    return false;
}

/* Turn the bits of `count` elements into values. Their bounds are one run, from `column` on. */
typedef void Map(const Job *job, char *out, char *bits, size_t count, size_t column);

INLINE void map(const Job *job, char *out, char *bits, size_t count, size_t column,
                ScaleWords *scale_words) {
    if (job->width == 32) {
        const uint32_t *spans = job->table + SPAN(job->item_size) * job->runs.columns + column;
        scale_words((uint32_t *)bits, spans, !is_constant(job->runs), count);
    }
    switch (VARIANT(job->width, job->item_size, job->kind)) {
#define X(width, size, kind)                                                                       \
    case VARIANT(width, size, kind):                                                               \
        if (is_constant(job->runs)) map_run(job, out, bits, count, column, 0, width, size, kind);  \
        else map_run(job, out, bits, count, column, 1, width, size, kind);                         \
        break;
        VARIANTS(X)
#undef X
    }
}

/* Whether the values are the random bits themselves, as those of a uint8 image are. */
INLINE bool is_raw(const Job *job) {
    return job->kind == INTEGER && job->runs.columns == 1 && job->width <= 32 &&
           job->width == 8 * job->item_size && job->table[BASE] == 0 &&
           job->table[SPAN(job->item_size)] == UINT32_MAX >> (32 - job->width);
}

/* Write elements `index` to `end` of the job, through a buffer that stays in the first cache. */
INLINE void fill(const Job *job, uint64_t key, size_t index, size_t end, Philox *philox,
                 Map *map_bits) {
    _Alignas(64) uint32_t buffer[4 * BUFFER_BLOCKS];
    const size_t size = (size_t)job->item_size, bytes = (size_t)job->width / 8;
    const size_t per_block = 16 / bytes;
    while (index < end) {
        uint64_t element = job->first + index, block = element / per_block;
        size_t skip = (size_t)(element % per_block);
        uint64_t before_wrap = ((uint64_t)1 << 32) - (uint32_t)block;
        size_t count = MIN((size_t)MIN(before_wrap, BUFFER_BLOCKS) * per_block - skip, end - index);
        bool is_direct = count * bytes == sizeof buffer && index * size % 4 == 0 && is_raw(job);
        uint32_t *words = is_direct ? (uint32_t *)(job->out + index * size) : buffer;
        philox(words, key, job->stream, block, (skip + count + per_block - 1) / per_block);
        if (is_direct) {
            index += count;
            continue;
        }
        char *bits = (char *)buffer + skip * bytes;
        for (size_t run, column; count; count -= run, index += run, bits += run * bytes) {
            run = next_run(job->runs, index, count, &column);
            map_bits(job, job->out + index * size, bits, run, column);
        }
    }
}

typedef void Fill(const Job *job, uint64_t key, size_t index, size_t end);

INLINE void map_portable(const Job *job, char *out, char *bits, size_t count, size_t column) {
    map(job, out, bits, count, column, scale_portable);
}

static void fill_portable(const Job *job, uint64_t key, size_t index, size_t end) {
    fill(job, key, index, end, philox_portable, map_portable);
}
