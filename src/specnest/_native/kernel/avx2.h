/* The two inner loops of portable.h in AVX2. */
#pragma once
#include <immintrin.h>

#include "fill.h"

/* Word j of eight blocks is in c[j]. */
typedef struct {
    __m256i c[4];
} Eight;

#define SPLAT(word) _mm256_set1_epi32((int)(uint32_t)(word))

AVX2 INLINE void multiply8(__m256i x, uint32_t factor, __m256i *high, __m256i *low) {
    __m256i even = _mm256_mul_epu32(x, SPLAT(factor));
    __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(x, 32), SPLAT(factor));
    __m256 a = _mm256_castsi256_ps(even), b = _mm256_castsi256_ps(odd);
    *high = _mm256_castps_si256(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1)));
    *low = _mm256_mullo_epi32(x, SPLAT(factor));
}

/* `high` comes with the middle two of each four lanes swapped, and `low` does not. That suits,
   since a low word meets the high words of the next round, which have been swapped back. After an
   even number of rounds, only words 1 and 3 are left swapped. */
AVX2 INLINE Eight round8(Eight x, __m256i k0, __m256i k1) {
    __m256i high0, low0, high1, low1;
    multiply8(x.c[0], M0, &high0, &low0);
    multiply8(x.c[2], M1, &high1, &low1);
    return (Eight){{high1 ^ (x.c[1] ^ k0), low1, high0 ^ (x.c[3] ^ k1), low0}};
}

/* The lanes hold blocks 0 2 4 6 1 3 5 7, so that a transpose within each half puts them in order. */
AVX2 INLINE void store8(uint32_t *out, Eight x) {
    x.c[1] = _mm256_shuffle_epi32(x.c[1], _MM_SHUFFLE(3, 1, 2, 0));
    x.c[3] = _mm256_shuffle_epi32(x.c[3], _MM_SHUFFLE(3, 1, 2, 0));
    __m256i a = _mm256_unpacklo_epi32(x.c[0], x.c[1]), b = _mm256_unpacklo_epi32(x.c[2], x.c[3]);
    __m256i c = _mm256_unpackhi_epi32(x.c[0], x.c[1]), d = _mm256_unpackhi_epi32(x.c[2], x.c[3]);
    _mm256_storeu_si256((__m256i *)out, _mm256_unpacklo_epi64(a, b));
    _mm256_storeu_si256((__m256i *)out + 1, _mm256_unpackhi_epi64(a, b));
    _mm256_storeu_si256((__m256i *)out + 2, _mm256_unpacklo_epi64(c, d));
    _mm256_storeu_si256((__m256i *)out + 3, _mm256_unpackhi_epi64(c, d));
}

AVX2 static void philox_avx2(uint32_t *out, uint64_t key, uint64_t stream, uint64_t block,
                             size_t count) {
    if (count <= 2) {
        philox_portable(out, key, stream, block, count);
        return;
    }
    __m256i keys[ROUNDS][2];
    for (uint32_t round = 0; round < ROUNDS; round++) {
        keys[round][0] = SPLAT((uint32_t)key + round * KEY_STEP0);
        keys[round][1] = SPLAT((uint32_t)(key >> 32) + round * KEY_STEP1);
    }
    Eight next = {{_mm256_add_epi32(SPLAT(block), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7)),
                   SPLAT(block >> 32), SPLAT(stream), SPLAT(stream >> 32)}};
    /* Two independent sets at a time, to hide the latency of the multiplications. */
    for (size_t done = 0; done < count; done += 16, out += 64) {
        Eight x = next, y = next;
        y.c[0] = _mm256_add_epi32(x.c[0], SPLAT(8));
        next.c[0] = _mm256_add_epi32(x.c[0], SPLAT(16));
#pragma GCC unroll 10
        for (int round = 0; round < ROUNDS; round++) {
            x = round8(x, keys[round][0], keys[round][1]);
            y = round8(y, keys[round][0], keys[round][1]);
        }
        store8(out, x);
        store8(out + 32, y);
    }
}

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

AVX2 INLINE void map_avx2(const Job *job, char *out, char *bits, size_t count, size_t column) {
    map(job, out, bits, count, column, scale_avx2);
}

AVX2 static void fill_avx2(const Job *job, uint64_t key, size_t index, size_t end) {
    fill(job, key, index, end, philox_avx2, map_avx2);
}
