// Instructions on floats. All are computed in double, in the host's rounding mode, and then rounded
// to their type. Where the ISA gives only a bound, the result is the correctly rounded one, except
// in approximate division, whose way of going through a reciprocal shows in real programs.
#include "exec/ptx/arithmetic.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

typedef union {
    double value;
    uint64_t bits;
} Double;

typedef union {
    float value;
    uint32_t bits;
} Single;

void ptx_set_rounding(Rounding rounding) {
    static const int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    fesetround(MODES[rounding]);
}

static int greatest_exponent(Type type) { return (1 << (PTX_TYPES[type].exponent_bits - 1)) - 1; }

static double power_of_two(int exponent) {
    return (Double){.bits = (uint64_t)(exponent + 1023) << 52}.value;
}

static double least_normal(Type type) { return power_of_two(1 - greatest_exponent(type)); }

static double largest_finite(Type type) {
    return power_of_two(greatest_exponent(type)) *
           (2 - power_of_two(1 - PTX_TYPES[type].precision));
}

double ptx_float_value(Type type, uint64_t bits) {
    if (type == TYPE_F64)
        return (Double){.bits = bits}.value;
    if (type != TYPE_F16) {
        uint64_t word = type == TYPE_BF16 ? bits << 16 : type == TYPE_TF32 ? bits & ~0x1fffU : bits;
        return (double)(Single){.bits = (uint32_t)word}.value;
    }
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent == 31 ? (fraction == 0 ? HUGE_VAL : (double)NAN)
                  : exponent     ? (1024 + fraction) * power_of_two(exponent - 25)
                                 : fraction * 0x1p-24;
    return bits & 0x8000 ? -size : size;
}

// For the types that the host cannot round to.
static double round_to_narrow(Type type, double value, Rounding rounding) {
    if (value == 0 || isinf(value))
        return value;
    int exponent = ilogb(fmax(fabs(value), least_normal(type)));
    double unit = power_of_two(exponent + 1 - PTX_TYPES[type].precision);
    // The quotient is exact unless it underflows, and then it keeps its side of zero as it must.
    double rounded =
        (rounding == ROUND_AWAY ? round(value / unit) : nearbyint(value / unit)) * unit;
    if (fabs(rounded) <= largest_finite(type))
        return rounded;
    bool stops = rounding == ROUND_ZERO || rounding == (value < 0 ? ROUND_UP : ROUND_DOWN);
    return copysign(stops ? largest_finite(type) : HUGE_VAL, value);
}

static uint64_t f16_bits(double value) {
    double size = fabs(value);
    uint64_t rest = isinf(size)      ? 0x7c00
                    : size < 0x1p-14 ? (uint64_t)(int)(size * 0x1p24)
                                     : ((Double){size}.bits >> 42) - ((uint64_t)(1023 - 15) << 10);
    return (signbit(value) ? 0x8000 : 0) | rest;
}

// Every NaN of a narrower type than f64 comes out as one pattern, as on the hardware.
uint64_t ptx_float_bits(Type type, double value, Rounding rounding) {
    if (type == TYPE_F64)
        return (Double){value}.bits;
    if (isnan(value))
        return type == TYPE_TF32 ? 0x7fffe000 : low_bits(PTX_TYPES[type].bits - 1);
    if (type != TYPE_F32)
        value = round_to_narrow(type, value, rounding);
    if (type == TYPE_F16)
        return f16_bits(value);
    return (Single){(float)value}.bits >> (type == TYPE_BF16 ? 16 : 0);
}

static double flush(Type type, double value) {
    return fabs(value) < least_normal(type) ? copysign(0, value) : value;
}

static double read_operand(Type type, uint64_t bits, unsigned flags) {
    double value = ptx_float_value(type, bits);
    return flags & FLAG_FTZ ? flush(type, value) : value;
}

static uint64_t write_result(Type type, double value, unsigned flags, Rounding rounding) {
    if (flags & FLAG_SAT)
        value = value > 0 ? fmin(value, 1) : 0;
    if ((flags & FLAG_RELU) && value <= 0)
        value = 0;
    if ((flags & FLAG_SATFINITE) && fabs(value) > largest_finite(type))
        value = copysign(largest_finite(type), value);
    uint64_t bits = ptx_float_bits(type, value, rounding);
    bool is_flushed = (flags & FLAG_FTZ) && fabs(ptx_float_value(type, bits)) < least_normal(type);
    return is_flushed ? bits & ~low_bits(PTX_TYPES[type].bits - 1) : bits;
}

// An inexact value is made odd, so that rounding it again gives what one rounding would have.
static double round_to_odd(double rounded, double error) {
    bool is_kept = error == 0 || !isfinite(rounded) || ((Double){rounded}.bits & 1);
    return is_kept ? rounded : nextafter(rounded, copysign(HUGE_VAL, error));
}

// Rounding twice in one direction does no harm, and the product of two narrow values is exact.
static double multiply_add(const Instruction *instruction, double a, double b, double c) {
    if (instruction->type == TYPE_F64 || instruction->rounding != ROUND_NEAREST)
        return fma(a, b, c);
    double product = a * b, sum = product + c, part = sum - product;
    return round_to_odd(sum, (product - (sum - part)) + (c - part));
}

static double reciprocal_f32(double value) { return (double)(float)(1 / value); }

// `full` scales a divisor whose reciprocal would not be a normal number, and `approx` does so only
// for a small one: by the ISA a large one gives zero.
static double divide(unsigned flags, double a, double b) {
    if (!(flags & (FLAG_APPROX | FLAG_FULL)))
        return a / b;
    double scale = fabs(b) < 0x1p-126                         ? 0x1p24
                   : (flags & FLAG_FULL) && fabs(b) > 0x1p126 ? 0.25
                                                              : 1;
    return (double)(float)(a * scale) * flush(TYPE_F32, reciprocal_f32(b * scale));
}

// A number wins over a NaN unless `NaN` is asked for, and -0 is less than +0.
static double pick_extreme(const Instruction *instruction, double a, double b) {
    if (isnan(a) || isnan(b))
        return instruction->flags & FLAG_NAN ? a + b : isnan(a) ? b : a;
    bool is_less = a < b || (a == b && signbit(a));
    return is_less == (instruction->opcode == OP_FMIN) ? a : b;
}

static double calculate(const Instruction *instruction, double a, double b, double c) {
    switch (instruction->opcode) {
    case OP_FADD:
        return a + b;
    case OP_FSUB:
        return a - b;
    case OP_FMUL:
        return a * b;
    case OP_FMA:
        return multiply_add(instruction, a, b, c);
    case OP_FDIV:
        return divide(instruction->flags, a, b);
    case OP_FABS:
        return fabs(a);
    case OP_FNEG:
        return -a;
    case OP_RCP:
        return 1 / a;
    case OP_SQRT:
        return sqrt(a);
    case OP_RSQRT:
        return 1 / sqrt(a);
    case OP_SIN:
        return sin(a);
    case OP_COS:
        return cos(a);
    case OP_LG2:
        return log2(a);
    case OP_EX2:
        return exp2(a);
    case OP_TANH:
        return tanh(a);
    default:
        return pick_extreme(instruction, a, b);
    }
}

static bool test(Mode mode, Type type, double a, double b) {
    bool is_unordered = isnan(a) || isnan(b);
    bool is_subnormal = a != 0 && fabs(a) < least_normal(type);
    const bool ordered[] = {a == b, a < b || a > b, (a < b), a <= b, (a > b), a >= b};
    const bool classes[] = {!is_unordered,
                            is_unordered,
                            isfinite(a),
                            isinf(a),
                            !isnan(a),
                            isnan(a),
                            isfinite(a) && !is_subnormal,
                            is_subnormal};
    if (mode >= MODE_NUM)
        return classes[mode - MODE_NUM];
    return mode >= MODE_EQU ? is_unordered || ordered[mode - MODE_EQU] : ordered[mode - MODE_EQ];
}

// On one value of `type`, which is the lower or upper half of each source if they are packed.
static uint64_t evaluate_part(const Instruction *instruction, Type type, const uint64_t *sources,
                              int shift) {
    unsigned flags = instruction->flags;
    // The seeds of f64 division and square root read and write only the upper word.
    bool is_seed = type == TYPE_F64 && (flags & FLAG_APPROX) && (flags & FLAG_FTZ);
    uint64_t kept = is_seed ? ~low_bits(32) : UINT64_MAX;
    double values[3] = {0};
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = read_operand(type, sources[i] >> shift & kept, flags);
    if (instruction->opcode >= OP_TESTP)
        return test(instruction->mode, type, values[0], values[1]);
    double value = calculate(instruction, values[0], values[1], values[2]);
    return write_result(type, value, flags, instruction->rounding) & kept;
}

void ptx_evaluate_float(const Instruction *instruction, const uint64_t *sources,
                        uint64_t *results) {
    Type type = instruction->type, half = PTX_TYPES[type].half;
    if (instruction->opcode == OP_COPYSIGN) {
        uint64_t size = low_bits(PTX_TYPES[type].bits - 1);
        results[0] = (sources[0] & (size + 1)) | (sources[1] & size);
    } else if (instruction->opcode == OP_FSET) {
        uint64_t truth = type == TYPE_F32 ? (Single){1}.bits : type_extend(type, UINT64_MAX);
        results[0] = evaluate_part(instruction, instruction->source_type, sources, 0) ? truth : 0;
    } else if (half) {
        results[0] = evaluate_part(instruction, half, sources, 0);
        results[1] = evaluate_part(instruction, half, sources, 16);
        results[0] |= instruction->opcode == OP_FSETP ? 0 : results[1] << 16;
    } else {
        results[0] = evaluate_part(instruction, type, sources, 0);
    }
}

static __int128 clamp_to(Type type, __int128 value) {
    int bits = PTX_TYPES[type].bits - type_is_signed(type);
    __int128 most = (__int128)low_bits(bits), least = type_is_signed(type) ? -most - 1 : 0;
    return value > most ? most : value < least ? least : value;
}

// The ISA gives NaN the value 0, but the top bit alone where either type has 64 bits.
static uint64_t float_to_integer(Type from, Type to, double value) {
    if (isnan(value)) {
        bool is_wide = from == TYPE_F64 || PTX_TYPES[to].bits == 64;
        return is_wide ? UINT64_C(1) << (PTX_TYPES[to].bits - 1) : 0;
    }
    return (uint64_t)clamp_to(to, (__int128)fmax(-0x1p64, fmin(0x1p64, nearbyint(value))));
}

// A long double holds every 64-bit integer.
static double integer_to_double(Type to, __int128 value) {
    long double exact = value < 0 ? (long double)(int64_t)value : (long double)(uint64_t)value;
    double rounded = (double)exact;
    return to == TYPE_F64 ? rounded : round_to_odd(rounded, (double)(exact - (long double)rounded));
}

// In a conversion, `ftz` concerns only f32.
static unsigned flags_for(Type type, unsigned flags) {
    return type == TYPE_F32 ? flags : flags & ~FLAG_FTZ;
}

static uint64_t convert_one(const Instruction *instruction, Type to, uint64_t bits) {
    Type from = instruction->source_type;
    unsigned flags = instruction->flags;
    double value;
    if (type_is_float(from)) {
        value = read_operand(from, bits, flags_for(from, flags));
        if (!type_is_float(to))
            return type_extend(to, float_to_integer(from, to, value));
        value = flags & FLAG_INTEGRAL ? nearbyint(value) : value;
    } else {
        bits = type_extend(from, bits);
        __int128 number = type_is_signed(from) ? (__int128)(int64_t)bits : (__int128)bits;
        if (!type_is_float(to))
            return type_extend(to, (uint64_t)(flags & FLAG_SAT ? clamp_to(to, number) : number));
        value = integer_to_double(to, number);
    }
    return write_result(to, value, flags_for(to, flags), instruction->rounding);
}

uint64_t ptx_convert(const Instruction *instruction, const uint64_t *sources) {
    Type half = PTX_TYPES[instruction->type].half;
    if (!half)
        return convert_one(instruction, instruction->type, sources[0]);
    return convert_one(instruction, half, sources[0]) << 16 |
           convert_one(instruction, half, sources[1]);
}
