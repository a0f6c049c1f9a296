#include "gen/values/specials.h"

#include "ir/base/arena.h"

#include <math.h>

static void core_floats(const DTypeInfo *type, Cell *specials) {
    double epsilon = ldexp(1, 1 - type->precision);
    double root = sqrt(type->largest);
    const double values[CORE_SPECIAL_COUNT] = {
        0.0,
        -0.0,
        1,
        -1,
        0.5,
        2,
        -2.5,
        3,
        7,
        HUGE_VAL,
        -HUGE_VAL,
        (double)NAN,
        type->largest,
        -type->largest,
        type->smallest,
        -type->smallest,
        type->smallest_normal,
        1.5 * root,
        -0.3 * root,
        0.3 * epsilon,
        -0.7 / root,
        1 - epsilon / 2,
        1 / epsilon + 1,
    };
    for (int i = 0; i < CORE_SPECIAL_COUNT; i++)
        specials[i].f = values[i];
}

static void core_integers(const DTypeInfo *type, Cell *specials) {
    int64_t bits = 8 * (int64_t)type->size;
    int64_t root = (int64_t)1 << (bits / 2);
    int64_t min = type->min, max = type->max;
    const int64_t values[CORE_SPECIAL_COUNT] = {
        0,       1,           -1,      2,        -2,    3,        -3,  7,
        -7,      bits - 1,    bits,    bits + 1, min,   min + 1,  max, max - 1,
        max / 2, max / 2 + 1, min / 2, root,     -root, root - 1, 100,
    };
    for (int i = 0; i < CORE_SPECIAL_COUNT; i++)
        specials[i].i = values[i];
}

void specials_core(DType dtype, Cell specials[CORE_SPECIAL_COUNT]) {
    if (dtype_is_float(dtype))
        core_floats(&DTYPES[dtype], specials);
    else
        core_integers(&DTYPES[dtype], specials);
}

// Where a value stops fitting, or stops being exact, in some dtype.
static const int WIDTHS[] = {7, 8, 11, 15, 16, 23, 24, 31, 32, 52, 53, 62, 63};

static int64_t integer_edge(DType dtype, Random *random) {
    int width = WIDTHS[random_below(random, COUNT_OF(WIDTHS))];
    if (random_chance(random, 0.25))
        return width + random_between(random, 0, 2);
    if (width >= 8 * DTYPES[dtype].size)
        width = random_below(random, 8 * (int64_t)DTYPES[dtype].size);
    uint64_t value = ((uint64_t)1 << width) + (uint64_t)random_between(random, -1, 1);
    return (int64_t)(random_chance(random, 0.4) ? 0 - value : value);
}

// A dtype whose limits matter to a value of `dtype`: its own, or one that it is computed in or
// cast to.
static const DTypeInfo *related_type(DType dtype, Random *random) {
    if (random_chance(random, 0.7))
        return &DTYPES[dtype];
    return &DTYPES[random_chance(random, 0.6) ? DTYPE_F32 : DTYPE_F16];
}

// Arguments of exponentials at which the result overflows, underflows or is lost beside 1.
static double exponent_edge(const DTypeInfo *type, Random *random) {
    const double results[] = {type->largest, type->smallest_normal, type->smallest,
                              ldexp(1, type->precision)};
    double exponent = fabs(log(results[random_below(random, COUNT_OF(results))]));
    const double forms[] = {
        exponent,          exponent,         exponent + M_LN2 * random_unit(random),
        exponent / 2,      exponent / M_LN2, sqrt(exponent),
        sqrt(2 * exponent)};
    return forms[random_below(random, COUNT_OF(forms))];
}

static double range_edge(const DTypeInfo *type, Random *random) {
    const double limits[] = {type->largest, type->smallest_normal, type->smallest,
                             ldexp(1, -type->precision)};
    double limit = limits[random_below(random, COUNT_OF(limits))];
    const double forms[] = {limit, limit, limit / 2, sqrt(limit), cbrt(limit), 1 / limit};
    return forms[random_below(random, COUNT_OF(forms))];
}

static double float_edge(DType dtype, Random *random) {
    switch (random_below(random, 8)) {
    case 0:
    case 1:
        return exponent_edge(related_type(dtype, random), random);
    case 2:
    case 3:
        return range_edge(related_type(dtype, random), random);
    case 4:
        return ldexp(1, WIDTHS[random_below(random, COUNT_OF(WIDTHS))]) -
               0.5 * random_below(random, 3);
    case 5:
        return M_PI_2 * (1 + random_below(random, random_chance(random, 0.7) ? 4 : 100000));
    case 6:
        return 0.5 * random_below(random, random_chance(random, 0.7) ? 13 : 80);
    default:
        return 1;
    }
}

Cell specials_edge(DType dtype, Random *random) {
    if (!dtype_is_float(dtype))
        return (Cell){.i = integer_edge(dtype, random)};
    double value = float_edge(dtype, random);
    if (random_chance(random, 0.25))
        value *= 1 + ldexp(random_unit(random) - 0.5, -(int)random_between(random, 2, 12));
    value = fmin(value, DTYPES[dtype].largest);
    if (random_chance(random, 0.4))
        value = specials_neighbour(dtype, value, (int)random_between(random, -2, 2));
    return (Cell){.f = random_chance(random, 0.45) ? -value : value};
}

double specials_scale(DType dtype, Random *random) {
    const DTypeInfo *type = &DTYPES[dtype];
    int top = ilogb(type->largest), bottom = ilogb(type->smallest_normal);
    const int ranges[][2] = {
        {top - 3, top},                                     // sums overflow
        {top / 2 - 3, top / 2 + 1},                         // squares are about to
        {top / 2, top},                                     // squares do
        {bottom - type->precision, bottom},                 // subnormal
        {bottom / 2 - type->precision / 2, bottom / 2 + 1}, // squares underflow
        {-type->precision - 6, -type->precision / 2},       // lost beside 1
        {type->precision - 3, type->precision + 3},         // 1 is lost beside it
        {2, 7},                                             // exponentials saturate
        {bottom, top},
    };
    const int *range = ranges[random_below(random, COUNT_OF(ranges))];
    return ldexp(1, (int)random_between(random, range[0], range[1]));
}

double specials_neighbour(DType dtype, double value, int steps) {
    const DTypeInfo *type = &DTYPES[dtype];
    double size = fabs(dtype_round(dtype, value));
    if (!isfinite(size))
        return copysign(type->largest, value);
    // Below a power of two the values lie twice as close.
    double inside = steps < 0 ? nextafter(size, 0) : size;
    double spacing = inside < type->smallest_normal ? type->smallest
                                                    : ldexp(1, ilogb(inside) + 1 - type->precision);
    return copysign(fmin(fabs(size + steps * spacing), type->largest), value);
}
