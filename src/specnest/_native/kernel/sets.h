/* The fill function of each instruction set that this build has. */
#pragma once
#include "fill.h"

#if WITH_X86
#include "avx2.h"
#include "avx512.h"
#elif WITH_NEON
#include "neon.h"
#endif

static Fill *const FILLS[SET_COUNT] = {
#if WITH_X86
    [SET_AVX512] = fill_avx512,
    [SET_AVX2] = fill_avx2,
#elif WITH_NEON
    [SET_NEON] = fill_neon,
#endif
    [SET_PORTABLE] = fill_portable,
};
