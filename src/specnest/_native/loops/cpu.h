/* The instruction sets that loops are compiled for, and the choice among them. Free of Python, so
   that the loops can be built for another machine and tested in an emulator. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static __forceinline
#define restrict __restrict
#endif

#undef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* A function marked AVX2 or AVX512 may run only where that set, or a better one, was chosen. */
#if defined(__GNUC__) && defined(__x86_64__)
#define WITH_X86 1
#define AVX2 __attribute__((target("avx2")))
#define AVX512 __attribute__((target("avx2,avx512f,avx512bw,avx512dq,avx512vl")))
#define X86_HAS(feature) (__builtin_cpu_supports(feature) != 0)
#else
#define WITH_X86 0
#define AVX2
#define X86_HAS(feature) false
#endif

#if defined(__GNUC__) && defined(__aarch64__) && defined(__ARM_NEON)
#define WITH_NEON 1
#else
#define WITH_NEON 0
#endif

/* Best first: each set's constant, its name in compiled.KERNELS, and whether this CPU runs it. */
#define INSTRUCTION_SETS(X)                                                                        \
    X(SET_AVX512, "avx512",                                                                        \
      X86_HAS("avx512f") && X86_HAS("avx512bw") && X86_HAS("avx512dq") && X86_HAS("avx512vl"))     \
    X(SET_AVX2, "avx2", X86_HAS("avx2"))                                                           \
    X(SET_NEON, "neon", WITH_NEON)                                                                 \
    X(SET_PORTABLE, "portable", true)

#define X(constant, name, is_present) constant,
typedef enum { INSTRUCTION_SETS(X) SET_COUNT } InstructionSet;
#undef X

/* Each extension has its own. It is set once, as the extension loads, and then only by tests. */
static InstructionSet instruction_set = SET_PORTABLE;

static inline bool uses_avx2(void) { return instruction_set <= SET_AVX2; }

/* Choose the best set that this CPU runs, from `wanted` down. Returns its name, or NULL if there
   is no set called `wanted`. */
static inline const char *choose_instruction_set(const char *wanted) {
    bool is_allowed = false;
#define X(constant, name, is_present)                                                              \
    is_allowed |= strcmp(wanted, name) == 0;                                                       \
    if (is_allowed && (is_present)) {                                                              \
        instruction_set = constant;                                                                \
        return name;                                                                               \
    }
    INSTRUCTION_SETS(X)
#undef X
    return NULL;
}
