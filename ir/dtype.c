#include "ir/dtype.h"

#include "ir/base/multiversion.h"

#include <float.h>
#include <math.h>
#include <string.h>

const DTypeInfo DTYPES[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {"bool", "bool", 1, .min = 0, .max = 1},
    [DTYPE_U8] = {"u8", "uint8", 1, .min = 0, .max = UINT8_MAX},
    [DTYPE_I8] = {"i8", "int8", 1, .min = INT8_MIN, .max = INT8_MAX},
    [DTYPE_I16] = {"i16", "int16", 2, .min = INT16_MIN, .max = INT16_MAX},
    [DTYPE_I32] = {"i32", "int32", 4, .min = INT32_MIN, .max = INT32_MAX},
    [DTYPE_I64] = {"i64", "int64", 8, .min = INT64_MIN, .max = INT64_MAX},
    [DTYPE_F16] = {"f16", "float16", 2, 11, 65504, 0x1p-14, 0x1p-24},
    [DTYPE_BF16] = {"bf16", "bfloat16", 2, 8, 0x1.fep127, 0x1p-126, 0x1p-133},
    [DTYPE_F32] = {"f32", "float32", 4, 24, 0x1.fffffep127, 0x1p-126, 0x1p-149},
    [DTYPE_F64] = {"f64", "float64", 8, 53, DBL_MAX, DBL_MIN, 0x1p-1074},
};

const char *const VALUE_CLASS_NAMES[CLASS_COUNT] = {
    "ordinary", "zero", "-0.0", "subnormal", "tiny", "small", "large", "huge", "inf", "nan",
};

typedef union {
    float value;
    uint32_t bits;
} Single;

static const int64_t EXPONENT_BITS = 0x7ff0000000000000;

bool dtype_find(const char *name, DType *dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(name, DTYPES[i].name) == 0 || strcmp(name, DTYPES[i].long_name) == 0) {
            *dtype = (DType)i;
            return true;
        }
    }
    return false;
}

bool dtype_find_torch(const char *name, DType *dtype) {
    static const char *const SHORT_NAMES[DTYPE_COUNT] = {
        [DTYPE_I16] = "short", [DTYPE_I32] = "int",   [DTYPE_I64] = "long",
        [DTYPE_F16] = "half",  [DTYPE_F32] = "float", [DTYPE_F64] = "double",
    };
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (SHORT_NAMES[i] && strcmp(name, SHORT_NAMES[i]) == 0)
            return dtype_find(DTYPES[i].name, dtype);
    return dtype_find(name, dtype);
}

DType dtype_promote(DType a, DType b) {
    DTypeSet pair = DTYPE_BIT(a) | DTYPE_BIT(b);
    if (pair == HALVES)
        return DTYPE_F32;
    if (pair == (DTYPE_BIT(DTYPE_U8) | DTYPE_BIT(DTYPE_I8)))
        return DTYPE_I16;
    return a > b ? a : b;
}

int dtype_category(DType dtype) { return dtype_is_float(dtype) ? 2 : dtype != DTYPE_BOOL; }

// Adding a power of two whose last place is the dtype's makes the hardware do the rounding.
IN_LOOP double round_to_half(const DTypeInfo *info, double value) {
    double magnitude = fabs(value), normal = info->smallest_normal;
    Cell shifter = {.f = magnitude > normal ? magnitude : normal};
    shifter.i =
        (int64_t)((uint64_t)(shifter.i & EXPONENT_BITS) + ((uint64_t)(53 - info->precision) << 52));
    double rounded = (magnitude + shifter.f) - shifter.f;
    bool is_finite = (magnitude < 2 * info->largest) & (rounded <= info->largest);
    return copysign(is_finite ? rounded : magnitude * HUGE_VAL, value);
}

double dtype_round(DType dtype, double value) {
    if (dtype == DTYPE_F32)
        return (double)(float)value;
    return dtype == DTYPE_F64 ? value : round_to_half(&DTYPES[dtype], value);
}

int64_t dtype_wrap(DType dtype, int64_t value) {
    switch (dtype) {
    case DTYPE_BOOL:
        return value != 0;
    case DTYPE_U8:
        return (uint8_t)value;
    case DTYPE_I8:
        return (int64_t)((uint8_t)value ^ 0x80U) - 0x80;
    case DTYPE_I16:
        return (int16_t)value;
    case DTYPE_I32:
        return (int32_t)value;
    default:
        return value;
    }
}

static int64_t saturate(double value) {
    if (isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

Cell dtype_convert(DType from, DType to, Cell value) {
    if (dtype_is_float(to)) {
        if (!dtype_is_float(from))
            value.f = to == DTYPE_F64 ? (double)value.i : (double)(float)value.i;
        return (Cell){.f = dtype_round(to, value.f)};
    }
    if (dtype_is_float(from))
        value.i = to == DTYPE_BOOL ? value.f != 0 : saturate(value.f);
    return (Cell){.i = dtype_wrap(to, value.i)};
}

// An f16's bits, moved to the top of a double's fields, are its value times 2^-1008.
IN_LOOP double f16_to_double(uint16_t bits) {
    int64_t size = bits & 0x7fff, moved = size << 42;
    // A subnormal is taken as a normal number with the least exponent, less its hidden bit.
    Cell raised = {.i = moved + ((int64_t)1009 << 52)};
    Cell subnormal = {.f = raised.f - 0x1p-14};
    int64_t normal = size >= 0x7c00 ? moved | EXPONENT_BITS : moved + ((int64_t)1008 << 52);
    uint64_t sign = (uint64_t)(bits & 0x8000) << 48;
    return (Cell){.i = (int64_t)((uint64_t)(size < 0x400 ? subnormal.i : normal) | sign)}.f;
}

IN_LOOP uint16_t f16_from_double(double value) {
    uint64_t sign = (uint64_t)(Cell){.f = value}.i >> 48 & 0x8000;
    Cell size = {.f = fabs(isnan(value) ? value : round_to_half(&DTYPES[DTYPE_F16], value))};
    Cell raised = {.f = size.f + 0x1p-14};
    uint64_t fraction = (uint64_t)(size.f < 0x1p-14 ? raised.i : size.i) >> 42 & 0x3ff;
    uint64_t exponent = size.f < 0x1p-14    ? 0
                        : size.f < HUGE_VAL ? ((uint64_t)size.i >> 52) - 1008
                                            : 31;
    return (uint16_t)(sign | exponent << 10 | (isnan(value) && !fraction ? 0x200 : fraction));
}

IN_LOOP double bf16_to_double(uint16_t bits) {
    return (double)(Single){.bits = (uint32_t)bits << 16}.value;
}

IN_LOOP uint16_t bf16_from_double(double value) {
    Single single = {.value = (float)round_to_half(&DTYPES[DTYPE_BF16], value)};
    return (uint16_t)(single.bits >> 16);
}

// The switch stands outside the loop, since these run over every element of every case.
#define FOR_EACH(statement)                                                                        \
    for (int64_t i = 0; i < count; i++)                                                            \
        (statement);                                                                               \
    break

IN_LOOP void load(DType dtype, const void *elements, int64_t count, Cell *cells) {
    switch (dtype) {
    case DTYPE_BOOL:
        FOR_EACH(cells[i].i = ((const uint8_t *)elements)[i] != 0);
    case DTYPE_U8:
        FOR_EACH(cells[i].i = ((const uint8_t *)elements)[i]);
    case DTYPE_I8:
        FOR_EACH(cells[i].i = dtype_wrap(DTYPE_I8, ((const uint8_t *)elements)[i]));
    case DTYPE_I16:
        FOR_EACH(cells[i].i = ((const int16_t *)elements)[i]);
    case DTYPE_I32:
        FOR_EACH(cells[i].i = ((const int32_t *)elements)[i]);
    case DTYPE_F16:
        FOR_EACH(cells[i].f = f16_to_double(((const uint16_t *)elements)[i]));
    case DTYPE_BF16:
        FOR_EACH(cells[i].f = bf16_to_double(((const uint16_t *)elements)[i]));
    case DTYPE_F32:
        FOR_EACH(cells[i].f = (double)((const float *)elements)[i]);
    default:
        FOR_EACH(memcpy(&cells[i], (const Cell *)elements + i, sizeof(Cell)));
    }
}

IN_LOOP void store(DType dtype, void *elements, int64_t count, const Cell *cells) {
    switch (dtype) {
    case DTYPE_BOOL:
        FOR_EACH(((uint8_t *)elements)[i] = cells[i].i != 0);
    case DTYPE_U8:
    case DTYPE_I8:
        FOR_EACH(((uint8_t *)elements)[i] = (uint8_t)cells[i].i);
    case DTYPE_I16:
        FOR_EACH(((int16_t *)elements)[i] = (int16_t)cells[i].i);
    case DTYPE_I32:
        FOR_EACH(((int32_t *)elements)[i] = (int32_t)cells[i].i);
    case DTYPE_F16:
        FOR_EACH(((uint16_t *)elements)[i] = f16_from_double(cells[i].f));
    case DTYPE_BF16:
        FOR_EACH(((uint16_t *)elements)[i] = bf16_from_double(cells[i].f));
    case DTYPE_F32:
        FOR_EACH(((float *)elements)[i] = (float)cells[i].f);
    default:
        FOR_EACH(memcpy((Cell *)elements + i, &cells[i], sizeof(Cell)));
    }
}

MULTIVERSIONED void dtype_load_all(DType dtype, const void *elements, int64_t count, Cell *cells) {
    load(dtype, elements, count, cells);
}

MULTIVERSIONED void dtype_store_all(DType dtype, void *elements, int64_t count, const Cell *cells) {
    store(dtype, elements, count, cells);
}

MULTIVERSIONED void dtype_convert_all(DType from, DType to, const Cell *in, int64_t count,
                                      Cell *out) {
    switch (dtype_is_float(from) == dtype_is_float(to) ? to : DTYPE_COUNT) {
    case DTYPE_BOOL:
        FOR_EACH(out[i].i = in[i].i != 0);
    case DTYPE_I32:
        FOR_EACH(out[i].i = (int32_t)in[i].i);
    case DTYPE_I64:
    case DTYPE_F64:
        FOR_EACH(out[i].i = in[i].i);
    case DTYPE_F16:
        FOR_EACH(out[i].f = round_to_half(&DTYPES[DTYPE_F16], in[i].f));
    case DTYPE_BF16:
        FOR_EACH(out[i].f = round_to_half(&DTYPES[DTYPE_BF16], in[i].f));
    case DTYPE_F32:
        FOR_EACH(out[i].f = (double)(float)in[i].f);
    default:
        FOR_EACH(out[i] = dtype_convert(from, to, in[i]));
    }
}

Cell dtype_load(DType dtype, const void *elements, int64_t index) {
    Cell cell;
    load(dtype, (const char *)elements + dtype_bytes(dtype, index), 1, &cell);
    return cell;
}

void dtype_store(DType dtype, void *elements, int64_t index, Cell value) {
    store(dtype, (char *)elements + dtype_bytes(dtype, index), 1, &value);
}

ValueClass dtype_classify(DType dtype, Cell value) {
    const DTypeInfo *info = &DTYPES[dtype];
    double magnitude = fabs(dtype_as_double(dtype, value));
    if (magnitude >= 1.0 / 64 && magnitude <= 64)
        return CLASS_ORDINARY;
    if (!dtype_is_float(dtype)) {
        bool is_huge = magnitude * magnitude > (double)info->max;
        return magnitude == 0 ? CLASS_ZERO : is_huge ? CLASS_HUGE : CLASS_LARGE;
    }
    if (!isfinite(magnitude))
        return isnan(magnitude) ? CLASS_NAN : CLASS_INF;
    if (magnitude == 0)
        return signbit(value.f) ? CLASS_NEGATIVE_ZERO : CLASS_ZERO;
    if (magnitude > 1)
        return magnitude * magnitude > info->largest ? CLASS_HUGE : CLASS_LARGE;
    if (magnitude < info->smallest_normal)
        return CLASS_SUBNORMAL;
    return magnitude * magnitude < info->smallest_normal ? CLASS_TINY : CLASS_SMALL;
}
