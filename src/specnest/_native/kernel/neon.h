/* The two inner loops of portable.h in NEON. */
#pragma once
#include <arm_neon.h>

#include "fill.h"

/* Word j of four blocks is in val[j]. */
typedef uint32x4x4_t Four;

#define SETS 4 /* independent ones at a time, to hide the latency of the multiplications */

/* Four 64-bit products, which lie in two vectors. */
typedef struct {
    uint64x2_t front, back;
} Products;

INLINE Products multiply4(uint32x4_t a, uint32x4_t b) {
    return (Products){vmull_u32(vget_low_u32(a), vget_low_u32(b)), vmull_high_u32(a, b)};
}

INLINE uint32x4_t low_words(Products p) {
    return vuzp1q_u32(vreinterpretq_u32_u64(p.front), vreinterpretq_u32_u64(p.back));
}

INLINE uint32x4_t high_words(Products p) {
    return vuzp2q_u32(vreinterpretq_u32_u64(p.front), vreinterpretq_u32_u64(p.back));
}

INLINE Four round4(Four x, uint32x4_t k0, uint32x4_t k1) {
    Products p0 = multiply4(x.val[0], vdupq_n_u32(M0)), p1 = multiply4(x.val[2], vdupq_n_u32(M1));
    return (Four){{high_words(p1) ^ (x.val[1] ^ k0), low_words(p1),
                   high_words(p0) ^ (x.val[3] ^ k1), low_words(p0)}};
}

static void philox_neon(uint32_t *out, uint64_t key, uint64_t stream, uint64_t block,
                        size_t count) {
    if (count <= 2) {
        philox_portable(out, key, stream, block, count);
        return;
    }
    static const uint32_t lanes[4] = {0, 1, 2, 3};
    Four next = {{vaddq_u32(vdupq_n_u32((uint32_t)block), vld1q_u32(lanes)),
                  vdupq_n_u32((uint32_t)(block >> 32)), vdupq_n_u32((uint32_t)stream),
                  vdupq_n_u32((uint32_t)(stream >> 32))}};
    for (size_t done = 0; done < count; done += 4 * SETS) {
        Four x[SETS];
        for (int set = 0; set < SETS; set++) {
            x[set] = next;
            next.val[0] = vaddq_u32(next.val[0], vdupq_n_u32(4));
        }
        for (uint32_t round = 0; round < ROUNDS; round++) {
            uint32x4_t k0 = vdupq_n_u32((uint32_t)key + round * KEY_STEP0);
            uint32x4_t k1 = vdupq_n_u32((uint32_t)(key >> 32) + round * KEY_STEP1);
#pragma GCC unroll 4
            for (int set = 0; set < SETS; set++) x[set] = round4(x[set], k0, k1);
        }
#pragma GCC unroll 4
        for (int set = 0; set < SETS; set++, out += 16) vst4q_u32(out, x[set]);
    }
}

static void scale_neon(uint32_t *words, const uint32_t *spans, size_t stride, size_t count) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        uint32x4_t x = vld1q_u32(words + i);
        Products p = multiply4(x, stride ? vld1q_u32(spans + i) : vdupq_n_u32(*spans));
        p = (Products){vaddw_u32(p.front, vget_low_u32(x)), vaddw_high_u32(p.back, x)};
        vst1q_u32(words + i, high_words(p));
    }
    scale_portable(words + i, spans + i * stride, stride, count - i);
}

INLINE void map_neon(const Job *job, char *out, char *bits, size_t count, size_t column) {
    map(job, out, bits, count, column, scale_neon);
}

static void fill_neon(const Job *job, uint64_t key, size_t index, size_t end) {
    fill(job, key, index, end, philox_neon, map_neon);
}
