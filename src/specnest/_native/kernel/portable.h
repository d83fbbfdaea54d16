/* The two inner loops, in portable C. Each instruction set has a file with its own pair. */
#pragma once
#include "cpu.h"

#define M0 0xD2511F53u
#define M1 0xCD9E8D57u
#define KEY_STEP0 0x9E3779B9u
#define KEY_STEP1 0xBB67AE85u
#define ROUNDS 10
/* The vector code may round the number of blocks that it writes up to a multiple of this. */
#define BLOCKS_AT_ONCE 32

/* Consecutive blocks of Philox4x32-10. The low word of `block` must not wrap within `count`. */
typedef void Philox(uint32_t *out, uint64_t key, uint64_t stream, uint64_t block, size_t count);

static void philox_portable(uint32_t *out, uint64_t key, uint64_t stream, uint64_t block,
                            size_t count) {
    for (size_t i = 0; i < count; i++, out += 4) {
        uint32_t c0 = (uint32_t)(block + i), c1 = (uint32_t)(block >> 32);
        uint32_t c2 = (uint32_t)stream, c3 = (uint32_t)(stream >> 32);
        uint32_t k0 = (uint32_t)key, k1 = (uint32_t)(key >> 32);
        for (int round = 0; round < ROUNDS; round++, k0 += KEY_STEP0, k1 += KEY_STEP1) {
            uint64_t p0 = (uint64_t)c0 * M0, p1 = (uint64_t)c2 * M1;
            c0 = (uint32_t)(p1 >> 32) ^ c1 ^ k0;
            c2 = (uint32_t)(p0 >> 32) ^ c3 ^ k1;
            c1 = (uint32_t)p1;
            c3 = (uint32_t)p0;
        }
        out[0] = c0, out[1] = c1, out[2] = c2, out[3] = c3;
    }
}

/* Replace each word by word * (span + 1) >> 32. A pass of its own, since compilers vectorise this
   product poorly. `stride` is 0 for one span, and 1 for a span each. */
typedef void ScaleWords(uint32_t *words, const uint32_t *spans, size_t stride, size_t count);

static void scale_portable(uint32_t *words, const uint32_t *spans, size_t stride, size_t count) {
    for (size_t i = 0; i < count; i++) {
        words[i] = (uint32_t)(((uint64_t)words[i] * spans[i * stride] + words[i]) >> 32);
    }
}
