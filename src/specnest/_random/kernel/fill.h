/* Turn random bits into values. reference.py is the readable definition of the same. */
#pragma once
#include "philox.h"

enum { BASE_LOW, BASE_HIGH, SPAN_LOW, SPAN_HIGH, EXPONENT, TABLE_ROWS };
enum { INTEGER, FLOAT, FLOAT_BY_BITS };

#define BUFFER_BLOCKS 256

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

/* Replace each word by word * (span + 1) >> 32. A pass of its own, since compilers vectorise this
   product poorly. `stride` is 0 for one span, and 1 for a span each. */
typedef void ScaleWords(uint32_t *words, const uint32_t *spans, size_t stride, size_t count);

static void scale_portable(uint32_t *words, const uint32_t *spans, size_t stride, size_t count) {
    for (size_t i = 0; i < count; i++) {
        words[i] = (uint32_t)(((uint64_t)words[i] * spans[i * stride] + words[i]) >> 32);
    }
}

#if WITH_AVX2
AVX2 static void scale_avx2(uint32_t *words, const uint32_t *spans, size_t stride, size_t count) {
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256i x = _mm256_loadu_si256((__m256i *)(words + i));
        __m256i span = stride ? _mm256_loadu_si256((const __m256i *)(spans + i)) : SPLAT(*spans);
        __m256i n = _mm256_add_epi32(span, SPLAT(1)); /* 0 for the full range, which keeps x */
        __m256i even = _mm256_srli_epi64(_mm256_mul_epu32(x, n), 32);
        __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(n, 32));
        __m256i kept = x & _mm256_cmpeq_epi32(n, SPLAT(0));
        _mm256_storeu_si256((__m256i *)(words + i), _mm256_blend_epi32(even, odd, 0xAA) | kept);
    }
    scale_portable(words + i, spans + i * stride, stride, count - i);
}
#else
#define scale_avx2 scale_portable
#endif

/* bits[i] * (span + 1) >> width, which a ScaleWords has already worked out for a width of 32. */
INLINE uint64_t scale(const char *bits, size_t i, int width, uint32_t span_low, uint32_t span_high) {
    uint16_t x16;
    uint32_t x32;
    uint64_t x[2], span = (uint64_t)span_high << 32 | span_low;
    switch (width) {
    case 8:
        return (uint16_t)((uint8_t)bits[i] * (uint16_t)((uint8_t)span_low + 1)) >> 8;
    case 16:
        memcpy(&x16, bits + 2 * i, 2);
        return x16 * (span_low + 1) >> 16;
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
        uint64_t k = scale(bits, i, width, ROW(SPAN_LOW), ROW(SPAN_HIGH));
        k += size == 8 ? (uint64_t)ROW(BASE_HIGH) << 32 | ROW(BASE_LOW) : ROW(BASE_LOW);
        if (kind == FLOAT && size == 4) {
            uint32_t step_bits = (ROW(EXPONENT) + 127) << 23;
            float step;
            memcpy(&step, &step_bits, 4);
            ((float *)out)[i] = (float)(int32_t)(uint32_t)k * step;
        } else if (kind == FLOAT) {
            uint64_t step_bits = (uint64_t)(ROW(EXPONENT) + 1023) << 52;
            double step;
            memcpy(&step, &step_bits, 8);
            ((double *)out)[i] = (double)(int64_t)k * step;
        } else {
            if (kind == FLOAT_BY_BITS) k = compose(k, ROW(EXPONENT), size, fraction_bits);
            if (size == 1) ((uint8_t *)out)[i] = (uint8_t)k;
            if (size == 2) ((uint16_t *)out)[i] = (uint16_t)k;
            if (size == 4) ((uint32_t *)out)[i] = (uint32_t)k;
            if (size == 8) ((uint64_t *)out)[i] = k;
        }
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

static bool is_supported(const Job *job) {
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

INLINE void map(const Job *job, char *bits, size_t index, size_t end, ScaleWords *scale_words) {
    while (index < end) {
        size_t column, count = next_run(job->runs, index, end - index, &column);
        char *out = job->out + index * (size_t)job->item_size;
        if (job->width == 32) {
            const uint32_t *spans = job->table + SPAN_LOW * job->runs.columns + column;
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
        index += count;
        bits += count * (size_t)job->width / 8;
    }
}

/* Write elements `index` to `end` of the job, through a buffer that stays in the first cache. */
INLINE void fill(const Job *job, uint64_t key, size_t index, size_t end, Philox *philox,
                 ScaleWords *scale_words) {
    _Alignas(32) uint32_t buffer[4 * (BUFFER_BLOCKS + SPARE_BLOCKS)];
    const size_t bytes = (size_t)job->width / 8, per_block = 16 / bytes;
    while (index < end) {
        uint64_t element = job->first + index, block = element / per_block;
        size_t skip = (size_t)(element % per_block);
        uint64_t before_wrap = ((uint64_t)1 << 32) - (uint32_t)block;
        size_t count = MIN((size_t)MIN(before_wrap, BUFFER_BLOCKS) * per_block - skip, end - index);
        philox(buffer, key, job->stream, block, (skip + count + per_block - 1) / per_block);
        map(job, (char *)buffer + skip * bytes, index, index + count, scale_words);
        index += count;
    }
}

typedef void Fill(const Job *job, uint64_t key, size_t index, size_t end);

static void fill_portable(const Job *job, uint64_t key, size_t index, size_t end) {
    fill(job, key, index, end, philox_portable, scale_portable);
}

AVX2 static void fill_avx2(const Job *job, uint64_t key, size_t index, size_t end) {
    fill(job, key, index, end, philox_avx2, scale_avx2);
}
