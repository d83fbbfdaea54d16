/* The two inner loops of portable.h in AVX-512. */
#pragma once
#include <immintrin.h>

#include "fill.h"

/* Word j of eight blocks is in the low halves of the 64-bit lanes of c[j]. A multiplication reads
   only those halves, so the high ones may hold anything, and no product needs to be packed. */
typedef struct {
    __m512i c[4];
} WideEight;

#define WIDE_SETS 4 /* independent ones at a time, to hide the latency of the multiplications */
#define WIDE_SPLAT(word) _mm512_set1_epi32((int)(uint32_t)(word))
#define XOR3 0x96 /* the truth table of a ^ b ^ c */
#define LOW_HALVES 0x5555

AVX512 INLINE __m512i swap_halves(__m512i x) { return _mm512_shuffle_epi32(x, _MM_PERM_CDAB); }

AVX512 INLINE WideEight wide_round(WideEight x, __m512i k0, __m512i k1) {
    __m512i p0 = _mm512_mul_epu32(x.c[0], WIDE_SPLAT(M0));
    __m512i p1 = _mm512_mul_epu32(x.c[2], WIDE_SPLAT(M1));
    return (WideEight){{_mm512_ternarylogic_epi32(swap_halves(p1), x.c[1], k0, XOR3), p1,
                        _mm512_ternarylogic_epi32(swap_halves(p0), x.c[3], k1, XOR3), p0}};
}

/* The last round, which leaves two words in each lane. The lanes hold blocks 0 4 1 5 2 6 3 7, so
   that unpacking puts them in order. */
AVX512 INLINE void wide_finish(uint32_t *out, WideEight x, __m512i k0, __m512i k1) {
    __m512i p0 = _mm512_mul_epu32(x.c[0], WIDE_SPLAT(M0));
    __m512i p1 = _mm512_mul_epu32(x.c[2], WIDE_SPLAT(M1));
    __m512i front = _mm512_mask_ternarylogic_epi32(swap_halves(p1), LOW_HALVES, x.c[1], k0, XOR3);
    __m512i back = _mm512_mask_ternarylogic_epi32(swap_halves(p0), LOW_HALVES, x.c[3], k1, XOR3);
    _mm512_storeu_si512(out, _mm512_unpacklo_epi64(front, back));
    _mm512_storeu_si512(out + 16, _mm512_unpackhi_epi64(front, back));
}

AVX512 static void philox_avx512(uint32_t *out, uint64_t key, uint64_t stream, uint64_t block,
                                 size_t count) {
    if (count <= 2) {
        philox_portable(out, key, stream, block, count);
        return;
    }
    __m512i keys[ROUNDS][2];
    for (uint32_t round = 0; round < ROUNDS; round++) {
        keys[round][0] = WIDE_SPLAT((uint32_t)key + round * KEY_STEP0);
        keys[round][1] = WIDE_SPLAT((uint32_t)(key >> 32) + round * KEY_STEP1);
    }
    WideEight next = {{_mm512_add_epi32(WIDE_SPLAT(block), _mm512_set_epi64(7, 3, 6, 2, 5, 1, 4, 0)),
                       WIDE_SPLAT(block >> 32), WIDE_SPLAT(stream), WIDE_SPLAT(stream >> 32)}};
    for (size_t done = 0; done < count; done += 8 * WIDE_SETS) {
        WideEight x[WIDE_SETS];
        for (int set = 0; set < WIDE_SETS; set++) {
            x[set] = next;
            next.c[0] = _mm512_add_epi32(next.c[0], WIDE_SPLAT(8));
        }
#pragma GCC unroll 9
        for (int round = 0; round < ROUNDS - 1; round++) {
#pragma GCC unroll 4
            for (int set = 0; set < WIDE_SETS; set++) {
                x[set] = wide_round(x[set], keys[round][0], keys[round][1]);
            }
        }
#pragma GCC unroll 4
        for (int set = 0; set < WIDE_SETS; set++, out += 32) {
            wide_finish(out, x[set], keys[ROUNDS - 1][0], keys[ROUNDS - 1][1]);
        }
    }
}

/* The lanes that the next 16 of `count` elements take. */
AVX512 INLINE __mmask16 lanes_for(size_t count) { return (__mmask16)((1u << MIN(count, 16)) - 1); }

/* Entries of a row of the table. `stride` is 0 for one entry, and 1 for an entry each. */
AVX512 INLINE __m512i load_row(const uint32_t *row, size_t stride, __mmask16 lanes) {
    return stride ? _mm512_maskz_loadu_epi32(lanes, row) : WIDE_SPLAT(*row);
}

/* x * n >> 32 */
AVX512 INLINE __m512i high_words(__m512i x, __m512i n) {
    __m512i even = _mm512_mul_epu32(x, n), odd = _mm512_mul_epu32(swap_halves(x), swap_halves(n));
    return _mm512_mask_shuffle_epi32(odd, LOW_HALVES, even, _MM_PERM_CDAB);
}

AVX512 static void scale_avx512(uint32_t *words, const uint32_t *spans, size_t stride,
                                size_t count) {
    for (size_t i = 0; i < count; i += 16) {
        __mmask16 lanes = lanes_for(count - i);
        __m512i n = _mm512_add_epi32(load_row(spans + i * stride, stride, lanes), WIDE_SPLAT(1));
        __m512i scaled = high_words(_mm512_maskz_loadu_epi32(lanes, words + i), n);
        /* n is 0 for the full range, which keeps the word. */
        _mm512_mask_storeu_epi32(words + i, _mm512_mask_test_epi32_mask(lanes, n, n), scaled);
    }
}

/* Up to 16 float32 values, whose bounds begin at `table`. */
AVX512 INLINE void write_floats(float *out, const uint32_t *words, const uint32_t *table,
                                size_t columns, size_t stride, __mmask16 lanes) {
    __m512i base = load_row(table + BASE * columns, stride, lanes);
    __m512i n = _mm512_add_epi32(load_row(table + SPAN(4) * columns, stride, lanes), WIDE_SPLAT(1));
    __m512 exponent = _mm512_cvtepi32_ps(load_row(table + EXPONENT(4) * columns, stride, lanes));
    __m512i k = _mm512_add_epi32(base, high_words(_mm512_maskz_loadu_epi32(lanes, words), n));
    _mm512_mask_storeu_ps(out, lanes, _mm512_scalef_ps(_mm512_cvtepi32_ps(k), exponent));
}

AVX512 INLINE void map_floats(float *restrict out, const uint32_t *words, size_t count,
                              const uint32_t *restrict table, size_t columns, size_t stride) {
    for (; count >= 16; count -= 16, out += 16, words += 16, table += 16 * stride) {
        write_floats(out, words, table, columns, stride, lanes_for(16));
    }
    if (count) write_floats(out, words, table, columns, stride, lanes_for(count));
}

/* float32, the commonest dtype, takes one pass: with masks, its short runs need no scalar tail. */
AVX512 INLINE void map_avx512(const Job *job, char *out, char *bits, size_t count, size_t column) {
    const uint32_t *table = job->table + column;
    if (job->kind != FLOAT || job->item_size != 4) {
        map(job, out, bits, count, column, scale_avx512);
    } else if (is_constant(job->runs)) {
        map_floats((float *)out, (uint32_t *)bits, count, table, job->runs.columns, 0);
    } else {
        map_floats((float *)out, (uint32_t *)bits, count, table, job->runs.columns, 1);
    }
}

AVX512 static void fill_avx512(const Job *job, uint64_t key, size_t index, size_t end) {
    fill(job, key, index, end, philox_avx512, map_avx512);
}
