#include "exec/ptx/vector_loops.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#define VECTORIZED __attribute__((target("avx2,fma")))
#define CAN_VECTORIZE (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define VECTORIZED
#define CAN_VECTORIZE true
#endif

// Registers are read as whichever type an instruction names.
typedef uint32_t __attribute__((may_alias)) U32;
typedef int32_t __attribute__((may_alias)) S32;
typedef uint64_t __attribute__((may_alias)) U64;
typedef int64_t __attribute__((may_alias)) S64;
typedef float __attribute__((may_alias)) F32;
typedef double __attribute__((may_alias)) F64;

typedef union {
    float value;
    uint32_t bits;
} Single;

// The bits of a result, with the hardware's one NaN.
static inline uint32_t f32(float x) { return x == x ? (Single){x}.bits : 0x7fffffffU; }

static inline uint32_t flush_bits(uint32_t x) { return x & 0x7f800000U ? x : x & 0x80000000U; }

static inline float ftz(float x) { return (Single){.bits = flush_bits((Single){x}.bits)}.value; }

static inline uint32_t f32_ftz(float x) { return flush_bits(f32(x)); }

static inline uint32_t bf16(float x) {
    uint32_t bits = (Single){x}.bits;
    return x == x ? (bits + 0x7fffU + (bits >> 16 & 1)) >> 16 : 0x7fffU;
}

static inline int32_t to_s32(float x) {
    return x >= 0x1p31F ? INT32_MAX : x >= -0x1p31F ? (int32_t)x : x < 0 ? INT32_MIN : 0;
}

enum {
    NARROW = TYPE_SET(B16) | TYPE_SET(U16),
    INT_16 = NARROW | TYPE_SET(S16),
    UINT_32 = TYPE_SET(B32) | TYPE_SET(U32),
    INT_32 = UINT_32 | TYPE_SET(S32),
    UINT_64 = TYPE_SET(B64) | TYPE_SET(U64),
    INT_64 = UINT_64 | TYPE_SET(S64),
    ANY_32 = INT_32 | TYPE_SET(F32) | TYPE_SET(PRED) | INT_16,
    ANY_64 = INT_64 | TYPE_SET(F64),
    PREDICATE = TYPE_SET(PRED),
    SINGLE = TYPE_SET(F32),
    DOUBLE = TYPE_SET(F64),
    SIGNED_16 = TYPE_SET(S16),
    SIGNED_32 = TYPE_SET(S32),
    SIGNED_64 = TYPE_SET(S64),
    BRAIN = TYPE_SET(BF16),
};

// clang-format off
#define COMPARISONS(X, name, opcode, types, flags, A, a, b) \
    X(name##_eq, U32, A, A, U32, (a) == (b), opcode, types, flags, MODE_EQ) \
    X(name##_ne, U32, A, A, U32, ((a) < (b)) + ((a) > (b)), opcode, types, flags, MODE_NE) \
    X(name##_lt, U32, A, A, U32, (a) < (b), opcode, types, flags, MODE_LT) \
    X(name##_le, U32, A, A, U32, (a) <= (b), opcode, types, flags, MODE_LE) \
    X(name##_gt, U32, A, A, U32, (a) > (b), opcode, types, flags, MODE_GT) \
    X(name##_ge, U32, A, A, U32, (a) >= (b), opcode, types, flags, MODE_GE)

#define FLOAT_COMPARISONS(X, name, types, flags, A, a, b) \
    COMPARISONS(X, name, OP_FSETP, types, flags, A, a, b) \
    X(name##_equ, U32, A, A, U32, !(((a) < (b)) + ((a) > (b))), OP_FSETP, types, flags, MODE_EQU) \
    X(name##_neu, U32, A, A, U32, (a) != (b), OP_FSETP, types, flags, MODE_NEU) \
    X(name##_ltu, U32, A, A, U32, !((a) >= (b)), OP_FSETP, types, flags, MODE_LTU) \
    X(name##_leu, U32, A, A, U32, !((a) > (b)), OP_FSETP, types, flags, MODE_LEU) \
    X(name##_gtu, U32, A, A, U32, !((a) <= (b)), OP_FSETP, types, flags, MODE_GTU) \
    X(name##_geu, U32, A, A, U32, !((a) < (b)), OP_FSETP, types, flags, MODE_GEU) \
    X(name##_num, U32, A, A, U32, !isunordered(a, b), OP_FSETP, types, flags, MODE_NUM) \
    X(name##_nan, U32, A, A, U32, isunordered(a, b), OP_FSETP, types, flags, MODE_NAN)

#define FLOAT_ARITHMETIC(X, name, types, flags, R, A, out, fused, a, b, c) \
    X(name##_add, R, A, A, A, out((a) + (b)), OP_FADD, types, flags) \
    X(name##_sub, R, A, A, A, out((a) - (b)), OP_FSUB, types, flags) \
    X(name##_mul, R, A, A, A, out((a) * (b)), OP_FMUL, types, flags) \
    X(name##_div, R, A, A, A, out((a) / (b)), OP_FDIV, types, flags) \
    X(name##_rcp, R, A, A, A, out(1 / (a)), OP_RCP, types, flags) \
    X(name##_neg, R, A, A, A, out(-(a)), OP_FNEG, types, flags) \
    X(name##_fma, R, A, A, A, out(fused(a, b, c)), OP_FMA, types, flags)

#define INTEGER_ARITHMETIC(X, name, types, A, kept) \
    X(name##_add, A, A, A, A, (a + b) & (kept), OP_ADD, types) \
    X(name##_sub, A, A, A, A, (a - b) & (kept), OP_SUB, types) \
    X(name##_neg, A, A, A, A, -a & (kept), OP_NEG, types) \
    X(name##_not, A, A, A, A, ~a & (kept), OP_NOT, types) \
    X(name##_mul, A, A, A, A, (a * b) & (kept), OP_MUL, types, 0, MODE_LO) \
    X(name##_mad, A, A, A, A, (a * b + c) & (kept), OP_MAD, types, 0, MODE_LO) \
    X(name##_shl, A, A, U32, A, b < 8 * sizeof a ? (a << b) & (kept) : 0, OP_SHL, types)

#define BITWISE(X, name, types, A) \
    X(name##_mov, A, A, A, A, a, OP_MOV, types) \
    X(name##_selp, A, A, A, U32, c ? a : b, OP_SELP, types) \
    X(name##_and, A, A, A, A, a & b, OP_AND, types) \
    X(name##_or, A, A, A, A, a | b, OP_OR, types) \
    X(name##_xor, A, A, A, A, a ^ b, OP_XOR, types)

#define EXTREMES(X, name, types, A) \
    X(name##_min, A, A, A, A, a < b ? a : b, OP_MIN, types) \
    X(name##_max, A, A, A, A, a > b ? a : b, OP_MAX, types)

// X(name, types of the result and three sources, expression, then the fields of a Row).
// The floating ones round as the host has been told to.
#define LOOPS(X) \
    BITWISE(X, b32, ANY_32, U32) \
    BITWISE(X, b64, ANY_64, U64) \
    INTEGER_ARITHMETIC(X, i16, INT_16, U32, 0xffffU) \
    INTEGER_ARITHMETIC(X, i32, INT_32, U32, UINT32_MAX) \
    INTEGER_ARITHMETIC(X, i64, INT_64, U64, UINT64_MAX) \
    EXTREMES(X, u32, UINT_32 | NARROW, U32) \
    EXTREMES(X, s32, SIGNED_32, S32) \
    EXTREMES(X, s64, SIGNED_64, S64) \
    COMPARISONS(X, u32, OP_SETP, UINT_32 | NARROW, 0, U32, a, b) \
    COMPARISONS(X, s16, OP_SETP, SIGNED_16, 0, U32, (int16_t)a, (int16_t)b) \
    COMPARISONS(X, s32, OP_SETP, SIGNED_32, 0, S32, a, b) \
    COMPARISONS(X, u64, OP_SETP, UINT_64, 0, U64, a, b) \
    COMPARISONS(X, s64, OP_SETP, SIGNED_64, 0, S64, a, b) \
    X(not_pred, U32, U32, U32, U32, a ^ 1, OP_NOT, PREDICATE) \
    X(shr_u32, U32, U32, U32, U32, b < 32 ? a >> b : 0, OP_SHR, UINT_32 | NARROW) \
    X(shr_s16, U32, U32, U32, U32, (uint16_t)((int16_t)a >> (b < 16 ? b : 15)), OP_SHR, SIGNED_16) \
    X(shr_s32, S32, S32, U32, U32, a >> (b < 32 ? b : 31), OP_SHR, SIGNED_32) \
    X(shr_u64, U64, U64, U32, U32, b < 64 ? a >> b : 0, OP_SHR, UINT_64) \
    X(shr_s64, S64, S64, U32, U32, a >> (b < 64 ? b : 63), OP_SHR, SIGNED_64) \
    X(wide_u16, U32, U32, U32, U32, a * b, OP_MUL, NARROW, 0, MODE_WIDE) \
    X(wide_s16, S32, U32, U32, U32, (int16_t)a * (int16_t)b, OP_MUL, SIGNED_16, 0, MODE_WIDE) \
    X(wide_u32, U64, U32, U32, U32, (U64)a * b, OP_MUL, UINT_32, 0, MODE_WIDE) \
    X(wide_s32, S64, S32, S32, U32, (S64)a * b, OP_MUL, SIGNED_32, 0, MODE_WIDE) \
    X(mad_wide_u32, U64, U32, U32, U64, (U64)a * b + c, OP_MAD, UINT_32, 0, MODE_WIDE) \
    X(mad_wide_s32, U64, S32, S32, U64, (U64)((S64)a * b) + c, OP_MAD, SIGNED_32, 0, MODE_WIDE) \
    X(high_u32, U32, U32, U32, U32, (U32)((U64)a * b >> 32), OP_MUL, UINT_32, 0, MODE_HI) \
    X(high_s32, U32, S32, S32, U32, (U32)((U64)((S64)a * b) >> 32), OP_MUL, SIGNED_32, 0, MODE_HI) \
    FLOAT_ARITHMETIC(X, f32, SINGLE, 0, U32, F32, f32, fmaf, a, b, c) \
    FLOAT_ARITHMETIC(X, ftz, SINGLE, FLAG_FTZ, U32, F32, f32_ftz, fmaf, ftz(a), ftz(b), ftz(c)) \
    FLOAT_ARITHMETIC(X, f64, DOUBLE, 0, F64, F64, (double), fma, a, b, c) \
    FLOAT_COMPARISONS(X, f32, SINGLE, 0, F32, a, b) \
    FLOAT_COMPARISONS(X, ftz, SINGLE, FLAG_FTZ, F32, ftz(a), ftz(b)) \
    FLOAT_COMPARISONS(X, f64, DOUBLE, 0, F64, a, b) \
    X(f32_abs, U32, F32, F32, F32, f32(fabsf(a)), OP_FABS, SINGLE) \
    X(ftz_abs, U32, F32, F32, F32, f32_ftz(fabsf(a)), OP_FABS, SINGLE, FLAG_FTZ) \
    X(f64_abs, F64, F64, F64, F64, fabs(a), OP_FABS, DOUBLE) \
    X(f32_sqrt, U32, F32, F32, F32, f32(sqrtf(a)), OP_SQRT, SINGLE) \
    X(f64_sqrt, F64, F64, F64, F64, sqrt(a), OP_SQRT, DOUBLE) \
    X(f32_copysign, U32, U32, U32, U32, (a & 0x80000000U) | (b & INT32_MAX), OP_COPYSIGN, SINGLE) \
    X(ftz_approx_rcp, U32, F32, F32, F32, f32_ftz(1 / ftz(a)), OP_RCP, SINGLE, \
      FLAG_FTZ | FLAG_APPROX) \
    X(pack_16, U32, U32, U32, U32, a | b << 16, OP_PACK, INT_32, .sources = NARROW) \
    X(pack_32, U64, U32, U32, U32, a | (U64)b << 32, OP_PACK, INT_64, .sources = UINT_32) \
    X(u32_of_u16, U32, U32, U32, U32, a, OP_CVT, INT_32, .sources = NARROW) \
    X(u32_of_s16, S32, U32, U32, U32, (int16_t)a, OP_CVT, INT_32, .sources = SIGNED_16) \
    X(u16_of_u32, U32, U32, U32, U32, a & 0xffffU, OP_CVT, INT_16, .sources = INT_32) \
    X(u16_of_u64, U32, U64, U32, U32, (U32)a & 0xffffU, OP_CVT, INT_16, .sources = INT_64) \
    X(u32_of_u64, U32, U64, U32, U32, (U32)a, OP_CVT, INT_32, .sources = INT_64) \
    X(u64_of_u32, U64, U32, U32, U32, a, OP_CVT, INT_64, .sources = UINT_32 | NARROW) \
    X(u64_of_s32, S64, S32, U32, U32, a, OP_CVT, INT_64, .sources = SIGNED_32) \
    X(f32_of_u32, F32, U32, U32, U32, a ? (float)(S64)a : 0, OP_CVT, SINGLE, \
      .sources = UINT_32 | NARROW) \
    X(f32_of_s32, F32, S32, U32, U32, (float)a, OP_CVT, SINGLE, .sources = SIGNED_32) \
    X(f32_of_s64, F32, S64, U32, U32, (float)a, OP_CVT, SINGLE, .sources = SIGNED_64) \
    X(f64_of_s32, F64, S32, U32, U32, a, OP_CVT, DOUBLE, .sources = SIGNED_32) \
    X(f64_of_s64, F64, S64, U32, U32, (double)a, OP_CVT, DOUBLE, .sources = SIGNED_64) \
    X(f32_of_f64, U32, F64, U32, U32, f32((float)a), OP_CVT, SINGLE, .sources = DOUBLE) \
    X(f64_of_f32, F64, F32, U32, U32, (double)a, OP_CVT, DOUBLE, .sources = SINGLE) \
    X(f32_of_bf16, U32, U32, U32, U32, f32((Single){.bits = a << 16}.value), OP_CVT, SINGLE, \
      .sources = BRAIN) \
    X(bf16_of_f32, U32, F32, U32, U32, bf16(a), OP_CVT, BRAIN, .sources = SINGLE, \
      .needs_nearest = true) \
    X(s32_of_f32, S32, F32, U32, U32, to_s32(nearbyintf(a)), OP_CVT, SIGNED_32, FLAG_INTEGRAL, \
      .sources = SINGLE) \
    X(f32_whole, U32, F32, U32, U32, f32(nearbyintf(a)), OP_CVT, SINGLE, FLAG_INTEGRAL, \
      .sources = SINGLE) \
    X(f32_saturate, F32, F32, U32, U32, a > 1 ? 1 : a > 0 ? a : 0, OP_CVT, SINGLE, FLAG_SAT, \
      .sources = SINGLE)
// clang-format on

// The result may be one of the sources, but no lane reads another's.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" // a sanitizer keeps these loops scalar
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define DEFINE_LOOP(name, R, A, B, C, expression, ...)                                             \
    VECTORIZED static void name(void *result, const void *first, const void *second,               \
                                const void *third) {                                               \
        INDEPENDENT for (int i = 0; i < WARP_SIZE; i++) {                                          \
            const A a = ((const A *)first)[i];                                                     \
            __attribute__((unused)) const B b = ((const B *)second)[i];                            \
            __attribute__((unused)) const C c = ((const C *)third)[i];                             \
            ((R *)result)[i] = expression;                                                         \
        }                                                                                          \
    }
LOOPS(DEFINE_LOOP)

typedef struct {
    VectorLoop *loop;
    uint8_t sizes[4];
    Opcode opcode;
    unsigned types, flags;
    Mode mode;
    unsigned sources;
    bool needs_nearest;
} Row;

#define LIST_LOOP(name, R, A, B, C, expression, ...)                                               \
    {name, {sizeof(R), sizeof(A), sizeof(B), sizeof(C)}, __VA_ARGS__},
static const Row ROWS[] = {LOOPS(LIST_LOOP)};

// A conversion may have registers that are wider than its types, and the loops allow for none.
static bool registers_fit(const Instruction *instruction, const Row *row) {
    const Register *operands = instruction->operands;
    for (int i = 0; i <= instruction->source_count; i++)
        if ((operands[i].bits == 64) != (row->sizes[i] == 8))
            return false;
    Opcode opcode = instruction->opcode;
    Type source = instruction->source_type ? instruction->source_type : instruction->type;
    int result_bits = opcode == OP_SETP || opcode == OP_FSETP
                          ? 1
                          : PTX_TYPES[instruction->type].bits << (instruction->mode == MODE_WIDE);
    return operands[0].bits == result_bits && operands[1].bits == PTX_TYPES[source].bits;
}

VectorLoop *ptx_find_vector_loop(const Instruction *instruction) {
    if (instruction->result_count != 1 || instruction->source_count > 3 || !CAN_VECTORIZE)
        return NULL;
    for (const Row *row = ROWS; row < ROWS + COUNT_OF(ROWS); row++)
        if (row->opcode == instruction->opcode && (row->types >> instruction->type & 1) &&
            row->flags == instruction->flags && row->mode == instruction->mode &&
            (!row->sources || (row->sources >> instruction->source_type & 1)) &&
            (!row->needs_nearest || instruction->rounding == ROUND_NEAREST) &&
            registers_fit(instruction, row))
            return row->loop;
    return NULL;
}

uint32_t ptx_lanes_set(const Slot *predicate) {
    uint32_t mask = 0;
#ifdef __x86_64__
    const __m128i *parts = (const __m128i *)predicate->lanes;
    for (int half = 0; half < 2; half++, parts += 4) {
        __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(parts[0], parts[1]),
                                        _mm_packs_epi32(parts[2], parts[3]));
        mask |= (uint32_t)_mm_movemask_epi8(_mm_slli_epi16(bytes, 7)) << 16 * half;
    }
#else
    for (int i = 0; i < WARP_SIZE; i++)
        mask |= (predicate->lanes[i] & 1) << i;
#endif
    return mask;
}

VECTORIZED void ptx_copy_lanes(void *restrict to, const void *restrict from, int bits,
                               uint32_t mask) {
    if (bits == 64) {
        for (uint64_t i = 0; i < WARP_SIZE; i++)
            ((U64 *)to)[i] ^=
                (((U64 *)to)[i] ^ ((const U64 *)from)[i]) & -((uint64_t)mask >> i & 1);
    } else {
        for (uint32_t i = 0; i < WARP_SIZE; i++)
            ((U32 *)to)[i] ^= (((U32 *)to)[i] ^ ((const U32 *)from)[i]) & -(mask >> i & 1);
    }
}
