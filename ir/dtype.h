// Element types, and the one form that holds an element of any of them while it is computed on.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    DTYPE_BOOL,
    DTYPE_U8,
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_COUNT
} DType;

typedef uint32_t DTypeSet;
#define DTYPE_BIT(dtype) (1U << (dtype))
enum {
    BOOLS = DTYPE_BIT(DTYPE_BOOL),
    INTEGERS = DTYPE_BIT(DTYPE_U8) | DTYPE_BIT(DTYPE_I8) | DTYPE_BIT(DTYPE_I16) |
               DTYPE_BIT(DTYPE_I32) | DTYPE_BIT(DTYPE_I64),
    SHORT_INTEGERS = DTYPE_BIT(DTYPE_U8) | DTYPE_BIT(DTYPE_I8) | DTYPE_BIT(DTYPE_I16),
    HALVES = DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_BF16),
    WIDE_FLOATS = DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_F64),
    FLOATS = HALVES | WIDE_FLOATS,
    WHOLES = INTEGERS | BOOLS,
    NUMBERS = INTEGERS | FLOATS,
    ALL_DTYPES = NUMBERS | BOOLS,
};

// `f` for the floating types, `i` for integers and bool. The dtype says which.
typedef union {
    double f;
    int64_t i;
} Cell;

typedef struct {
    const char *name;      // "f32"
    const char *long_name; // "float32", as the frameworks spell it
    int size;              // bytes
    int precision;         // significand bits, the hidden one included; 0 unless floating
    double largest, smallest_normal, smallest; // floating types only
    int64_t min, max;                          // integers and bool only
} DTypeInfo;

extern const DTypeInfo DTYPES[DTYPE_COUNT];

static inline bool dtype_is_float(DType dtype) { return dtype >= DTYPE_F16; }
static inline bool dtype_is_half(DType dtype) { return (DTYPE_BIT(dtype) & HALVES) != 0; }
static inline size_t dtype_bytes(DType dtype, int64_t count) {
    return (size_t)DTYPES[dtype].size * (size_t)count;
}
// The type that arithmetic runs in: 16-bit floats are computed as f32.
static inline DType dtype_compute(DType dtype) { return dtype_is_half(dtype) ? DTYPE_F32 : dtype; }

// Takes either name.
bool dtype_find(const char *name, DType *dtype);
// Also takes PyTorch's short names: half, float, long.
bool dtype_find_torch(const char *name, DType *dtype);
// torch.promote_types.
DType dtype_promote(DType a, DType b);
// 0 for bool, 1 for integers, 2 for floats. A write in place may not go down this order.
int dtype_category(DType dtype);

// Rounds to nearest even in a floating dtype, with its subnormals and overflow.
double dtype_round(DType dtype, double value);
// The same, for loops over elements. A sum, product or quotient of two f32 values, taken in double
// and rounded, is correctly rounded.
static inline double dtype_round_inline(DType dtype, double value) {
    return dtype == DTYPE_F32 ? (double)(float)value : dtype_round(dtype, value);
}
// Wraps into an integer dtype. Bool gives 0 or 1.
int64_t dtype_wrap(DType dtype, int64_t value);
// A cast. A float that an integer dtype cannot hold (which PyTorch leaves open) saturates in
// i64 and then wraps, and NaN gives 0.
Cell dtype_convert(DType from, DType to, Cell value);
// `out` may be `in`.
void dtype_convert_all(DType from, DType to, const Cell *in, int64_t count, Cell *out);
static inline double dtype_as_double(DType dtype, Cell value) {
    return dtype_is_float(dtype) ? value.f : (double)value.i;
}

// Between raw elements and cells. Storing rounds or wraps.
Cell dtype_load(DType dtype, const void *elements, int64_t index);
void dtype_store(DType dtype, void *elements, int64_t index, Cell value);
void dtype_load_all(DType dtype, const void *elements, int64_t count, Cell *cells);
void dtype_store_all(DType dtype, void *elements, int64_t count, const Cell *cells);

// Coarse kinds of value, without the sign: feedback for the search, and the terms of a trigger.
typedef enum {
    CLASS_ORDINARY, // magnitude in [1/64, 64]
    CLASS_ZERO,
    CLASS_NEGATIVE_ZERO,
    CLASS_SUBNORMAL,
    CLASS_TINY, // its square underflows
    CLASS_SMALL,
    CLASS_LARGE,
    CLASS_HUGE, // its square overflows
    CLASS_INF,
    CLASS_NAN,
    CLASS_COUNT
} ValueClass;

ValueClass dtype_classify(DType dtype, Cell value);
extern const char *const VALUE_CLASS_NAMES[CLASS_COUNT];
