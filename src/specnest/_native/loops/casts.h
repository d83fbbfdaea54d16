/* Cast between dtypes, as _arrays/casting.py and checked_cast.py do. Values pass through doubles,
   a chunk at a time, so that each dtype needs one loop in and one out. */
#pragma once
#include <float.h>
#include <math.h>

#include "common.h"

#define CHUNK 512 /* elements, few enough to stay in the first cache */

/* Up to here a double holds every integer, and adding ROUNDER rounds one to the nearest even. */
#define WHOLE_REACH 0x1p51
#define ROUNDER 0x1.8p52

typedef enum {
    OF_OTHER, OF_BOOL, OF_U8, OF_U16, OF_U32, OF_U64, OF_I8, OF_I16, OF_I32, OF_I64, OF_F32, OF_F64
} Family;

typedef struct {
    Family family;
    size_t size;
    int number; /* NumPy's, which tells the other dtypes apart */
} Element;

static inline Element element_of(PyArray_Descr *dtype) {
    size_t size = (size_t)PyDataType_ELSIZE(dtype);
    int number = dtype->type_num, doublings = (size >= 2) + (size >= 4) + (size >= 8);
    Family family = number == NPY_BOOL             ? OF_BOOL
                    : number == NPY_FLOAT          ? OF_F32
                    : number == NPY_DOUBLE         ? OF_F64
                    : PyTypeNum_ISUNSIGNED(number) ? (Family)(OF_U8 + doublings)
                    : PyTypeNum_ISSIGNED(number)   ? (Family)(OF_I8 + doublings)
                                                   : OF_OTHER;
    return (Element){family, size, number};
}

static inline bool is_alike(Element a, Element b) {
    return a.family == b.family && (a.family != OF_OTHER || a.number == b.number);
}

/* What a cast does with a value that the target does not have. A float may always be rounded. */
typedef enum {
    TO_NEAREST,       /* round, and stop at the dtype's limits */
    ONLY_FITTING,     /* decline */
    KEEPING_INTEGERS, /* also decline an integer that float32 may round */
} Rule;

/* `flag ? a : b` on the bits. Given `?:`, compilers move arithmetic into the branches, and then
   will not vectorise it, in case it traps. */
#define DEFINE_CHOOSE(Type, Bits)                                                                  \
    INLINE Type choose_##Type(bool flag, Type a, Type b) {                                         \
        Bits first, second, mask = (Bits)0 - flag;                                                 \
        memcpy(&first, &a, sizeof a);                                                              \
        memcpy(&second, &b, sizeof b);                                                             \
        first = (first & mask) | (second & ~mask);                                                 \
        memcpy(&a, &first, sizeof a);                                                              \
        return a;                                                                                  \
    }
DEFINE_CHOOSE(float, uint32_t)
DEFINE_CHOOSE(double, uint64_t)

#define LOAD(Type, read)                                                                           \
    for (size_t i = 0; i < count; i++) to[i] = (double)(read((const Type *)from)[i]);              \
    return true;

/* Adding the reach takes just the integers within it to [0, 2 * reach]. */
#define LOAD_WIDE(Type, Unsigned, least)                                                           \
    {                                                                                              \
        Unsigned beyond = 0, below = (Unsigned)(least), span = (Unsigned)reach + below;            \
        for (size_t i = 0; i < count; i++) {                                                       \
            Type x = ((const Type *)from)[i];                                                      \
            beyond |= (Unsigned)((Unsigned)x + below) > span;                                      \
            to[i] = sizeof x == 8 ? double_of((uint64_t)x) : (double)x;                            \
        }                                                                                          \
        return !beyond;                                                                            \
    }

/* Between doubles and 64-bit integers within WHOLE_REACH. AVX2 has no instruction for either. */
INLINE uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE double double_of(uint64_t integer) {
    double x;
    integer += bits_of(ROUNDER);
    memcpy(&x, &integer, sizeof x);
    return x - ROUNDER;
}

INLINE uint64_t integer_of(double x) { return bits_of(x + ROUNDER) - bits_of(ROUNDER); }

INLINE bool load(double *restrict to, const char *from, Family family, size_t count,
                 uint64_t reach) {
    bool is_near = reach <= INT32_MAX;
    switch (family) {
    case OF_BOOL: LOAD(uint8_t, !!)
    case OF_U8: LOAD(uint8_t, +)
    case OF_U16: LOAD(uint16_t, +)
    case OF_I8: LOAD(int8_t, +)
    case OF_I16: LOAD(int16_t, +)
    case OF_F32: LOAD(float, +)
    case OF_U32: if (is_near) LOAD_WIDE(uint32_t, uint32_t, 0) LOAD(uint32_t, +)
    case OF_I32: if (is_near) LOAD_WIDE(int32_t, uint32_t, reach) LOAD(int32_t, +)
    case OF_U64: LOAD_WIDE(uint64_t, uint64_t, 0)
    case OF_I64: LOAD_WIDE(int64_t, uint64_t, reach)
    default: return false;
    }
}

/* A NaN has no nearest integer, and WHOLE_REACH is not where the 64-bit ones end. */
#define STORE(Type, least, greatest)                                                               \
    for (size_t i = 0; i < count; i++) {                                                           \
        double x = from[i], inside = choose_double(x < (least), (least), x);                       \
        inside = choose_double(x > (greatest), (greatest), inside);                                \
        ((Type *)to)[i] = (Type)integer_of(inside);                                                \
        failed |= (uint64_t)(x != (sizeof(Type) == 8 ? inside : x));                               \
        changed |= (uint64_t)(x != (inside + ROUNDER) - ROUNDER);                                  \
    }                                                                                              \
    return !failed && !(must_fit && changed);

INLINE bool store_singles(float *restrict to, const double *from, size_t count) {
    uint32_t has_infinity = 0;
    for (size_t i = 0; i < count; i++) {
        to[i] = (float)from[i];
        has_infinity |= fabsf(to[i]) == INFINITY;
    }
    for (size_t i = 0; has_infinity && i < count; i++) {
        if (fabsf(to[i]) == INFINITY && fabs(from[i]) != INFINITY) return false;
    }
    return true;
}

INLINE bool store(char *restrict to, Family family, const double *from, size_t count,
                  bool must_fit) {
    uint64_t failed = 0, changed = 0;
    switch (family) {
    case OF_BOOL: STORE(uint8_t, 0, 1)
    case OF_U8: STORE(uint8_t, 0, UINT8_MAX)
    case OF_U16: STORE(uint16_t, 0, UINT16_MAX)
    case OF_U32: STORE(uint32_t, 0, UINT32_MAX)
    case OF_U64: STORE(uint64_t, 0, WHOLE_REACH)
    case OF_I8: STORE(uint8_t, INT8_MIN, INT8_MAX)
    case OF_I16: STORE(uint16_t, INT16_MIN, INT16_MAX)
    case OF_I32: STORE(uint32_t, INT32_MIN, INT32_MAX)
    case OF_I64: STORE(uint64_t, -WHOLE_REACH, WHOLE_REACH)
    case OF_F32: return store_singles((float *)to, from, count);
    case OF_F64: memcpy(to, from, count * sizeof *from); return true;
    default: return false;
    }
}

/* Whether it succeeded. If not, `to` holds anything. */
INLINE bool cast_loops(char *to, Element target, const char *from, Element source, size_t total,
                       Rule rule) {
    bool is_guarded = rule == KEEPING_INTEGERS && target.family == OF_F32;
    uint64_t reach = is_guarded ? (uint64_t)1 << FLT_MANT_DIG : (uint64_t)WHOLE_REACH;
    double chunk[CHUNK];
    for (size_t done = 0, count; done < total; done += count) {
        count = MIN(CHUNK, total - done);
        const char *next = from + done * source.size;
        if (source.family != OF_F64 && !load(chunk, next, source.family, count, reach)) {
            return false;
        }
        const double *values = source.family == OF_F64 ? (const double *)next : chunk;
        if (!store(to + done * target.size, target.family, values, count, rule != TO_NEAREST)) {
            return false;
        }
    }
    return true;
}

static bool cast_portable(char *to, Element target, const char *from, Element source,
                          size_t total, Rule rule) {
    return cast_loops(to, target, from, source, total, rule);
}

AVX2 static bool cast_avx2(char *to, Element target, const char *from, Element source,
                           size_t total, Rule rule) {
    return cast_loops(to, target, from, source, total, rule);
}

static bool cast(char *to, Element target, const char *from, Element source, size_t total,
                 Rule rule) {
    if (is_alike(source, target)) {
        memcpy(to, from, total * source.size);
        return true;
    }
    if (source.family == OF_OTHER || target.family == OF_OTHER) return false;
    return (uses_avx2() ? cast_avx2 : cast_portable)(to, target, from, source, total, rule);
}
