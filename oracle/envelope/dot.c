// The envelopes of a contraction.
//
// The finite part of each operand is taken as a midpoint and a magnitude, so that the work for each
// product is three multiplications. Infinities and NaN are followed apart, in the rows that have
// any.
#include "oracle/envelope/map.h"
#include "oracle/envelope/sum.h"

#include <string.h>

typedef struct {
    const Envelope *envelopes;
    const double *middle, *size; // size is the greatest finite magnitude
    const int32_t *nonfinite;    // the positions that may be Inf or NaN
    int nonfinite_count;
    bool has_nan;          // for certain
    double quantum;        // as in a Sum
    double largest, least; // of the nonzero sizes
    int64_t count;         // of those
    Terms sizes;
} Row;

typedef struct {
    Arithmetic arithmetic;
    int64_t depth;
    double scale;
    bool padded;
} Dot;

static void measure_row(Row *row, int64_t depth, double *middle, double *size, int32_t *nonfinite) {
    for (int64_t k = 0; k < depth; k++) {
        const Envelope *x = &row->envelopes[k];
        middle[k] = size[k] = 0;
        if (x->flags & MAY_NONFINITE) {
            nonfinite[row->nonfinite_count++] = (int32_t)k;
            row->has_nan |= envelope_is_nan(x);
        }
        if (!envelope_has_interval(x))
            continue;
        double low = envelope_finite_low(x);
        double high = envelope_finite_high(x);
        middle[k] = low == high ? low : low / 2 + high / 2;
        // Rounding may have moved the midpoint towards the larger end, so measure from both.
        size[k] = lesser(fabs(middle[k]) + greater(high - middle[k], middle[k] - low), DBL_MAX);
        row->largest = greater(row->largest, size[k]);
        row->least = lesser(row->least, size[k]);
        row->count++;
        terms_add(&row->sizes, size[k]);
        if (row->quantum > 0)
            row->quantum = low == high ? lesser(row->quantum, quantum_of(low)) : 0;
    }
}

static Row *measure_rows(const Envelope *x, int64_t count, int64_t depth, Arena *scratch) {
    size_t elements = (size_t)(count * depth);
    Row *rows = arena_alloc_raw(scratch, sizeof(Row) * (size_t)count);
    double *middle = arena_alloc_raw(scratch, sizeof(double) * elements);
    double *size = arena_alloc_raw(scratch, sizeof(double) * elements);
    int32_t *nonfinite = arena_alloc_raw(scratch, sizeof(int32_t) * elements);
    for (int64_t i = 0, start = 0; i < count; i++, start += depth) {
        rows[i] = (Row){.envelopes = x + start,
                        .middle = middle + start,
                        .size = size + start,
                        .nonfinite = nonfinite + start,
                        .quantum = HUGE_VAL,
                        .least = HUGE_VAL};
        measure_row(&rows[i], depth, middle + start, size + start, nonfinite + start);
    }
    return rows;
}

// The flags of the infinities and NaN that a product may be because `x` has them.
static unsigned nonfinite_product(const Envelope *x, const Envelope *y) {
    bool positive = envelope_greatest(y) > 0;
    bool negative = envelope_least(y) < 0;
    unsigned flags = x->flags & MAY_NAN;
    if (x->flags & MAY_PLUS_INF)
        flags |= (positive ? MAY_PLUS_INF : 0U) | (negative ? MAY_MINUS_INF : 0U);
    if (x->flags & MAY_MINUS_INF)
        flags |= (positive ? MAY_MINUS_INF : 0U) | (negative ? MAY_PLUS_INF : 0U);
    return flags | (x->flags & MAY_INF && y->flags & MAY_ZERO ? MAY_NAN : 0U);
}

static void add_nonfinite(const Dot *dot, const Row *a, const Row *b, const Row *listed, Sum *sum) {
    for (int i = 0; i < listed->nonfinite_count; i++) {
        const Envelope *x = &a->envelopes[listed->nonfinite[i]];
        const Envelope *y = &b->envelopes[listed->nonfinite[i]];
        unsigned flags = nonfinite_product(x, y) | nonfinite_product(y, x);
        if (dot->scale < 0 && (flags & MAY_INF) != MAY_INF && flags & MAY_INF)
            flags ^= MAY_INF;
        // Scaling the other factor first may take it to zero.
        if (fabs(dot->scale) < 1 && flags & MAY_INF &&
            lesser(a->least, b->least) * fabs(dot->scale) <= dot->arithmetic.underflow)
            flags |= MAY_NAN;
        bool may_be_skipped = dot->padded && x->flags & MAY_PLUS_ZERO;
        sum_add_class(sum, flags,
                      may_be_skipped || (envelope_has_finite(x) && envelope_has_finite(y)));
    }
}

typedef double Pair __attribute__((vector_size(2 * sizeof(double))));
typedef int64_t PairBits __attribute__((vector_size(2 * sizeof(double))));

static inline Pair load_pair(const double *values) {
    Pair pair;
    memcpy(&pair, values, sizeof pair);
    return pair;
}

// Sums over the products: of the midpoints, of their magnitudes, and of the sizes.
typedef struct {
    double middle, magnitude, size;
} Totals;

static inline Totals multiply_rows(const Row *a, const Row *b, int64_t depth) {
    Pair middle = {0, 0};
    Pair magnitude = {0, 0};
    Pair size = {0, 0};
    int64_t k = 0;
    for (; k + 1 < depth; k += 2) {
        Pair product = load_pair(a->middle + k) * load_pair(b->middle + k);
        middle += product;
        magnitude += (Pair)((PairBits)product & INT64_MAX);
        size += load_pair(a->size + k) * load_pair(b->size + k);
    }
    Totals totals = {middle[0] + middle[1], magnitude[0] + magnitude[1], size[0] + size[1]};
    if (k < depth) {
        totals.middle += a->middle[k] * b->middle[k];
        totals.magnitude += fabs(a->middle[k] * b->middle[k]);
        totals.size += a->size[k] * b->size[k];
    }
    return totals;
}

// The sum of the finite products, with each bounded at its corners. It is slower than midpoints,
// but tight for wide intervals, and exact about which signs can overflow or underflow.
static Sum sum_at_corners(const Row *a, const Row *b, int64_t depth) {
    Sum sum = SUM_EMPTY;
    for (int64_t k = 0; k < depth; k++) {
        if (a->size[k] == 0 || b->size[k] == 0)
            continue;
        double x[] = {envelope_finite_low(&a->envelopes[k]),
                      envelope_finite_high(&a->envelopes[k])};
        double y[] = {envelope_finite_low(&b->envelopes[k]),
                      envelope_finite_high(&b->envelopes[k])};
        double low = lesser(lesser(x[0] * y[0], x[0] * y[1]), lesser(x[1] * y[0], x[1] * y[1]));
        double high = greater(greater(x[0] * y[0], x[0] * y[1]), greater(x[1] * y[0], x[1] * y[1]));
        sum.low += low;
        sum.high += high;
        // A product that underflows here still has its sign.
        if ((x[1] > 0 && y[1] > 0) || (x[0] < 0 && y[0] < 0))
            sum.positive += greater(high, DBL_TRUE_MIN);
        if ((x[1] > 0 && y[0] < 0) || (x[0] < 0 && y[1] > 0))
            sum.negative += greater(-low, DBL_TRUE_MIN);
    }
    return sum;
}

static Sum sum_of_products(const Dot *dot, const Row *a, const Row *b) {
    if (a->largest == 0 || b->largest == 0)
        return SUM_EMPTY;
    Totals totals = multiply_rows(a, b, dot->depth);
    double radius = greater(totals.size - totals.magnitude, 0);
    double limit = DTYPES[dot->arithmetic.dtype].largest / 4;
    if (!(totals.size * greater(fabs(dot->scale), 1) < limit) || radius > totals.size / 16 ||
        totals.size < DTYPES[dot->arithmetic.dtype].smallest_normal)
        return sum_at_corners(a, b, dot->depth);
    Sum sum = SUM_EMPTY;
    sum.low = totals.middle - radius;
    sum.high = totals.middle + radius;
    // Never quite zero, since a product too small to count here may have either sign.
    sum.positive = greater((totals.magnitude + totals.middle) / 2 + radius, DBL_TRUE_MIN);
    sum.negative = greater((totals.magnitude - totals.middle) / 2 + radius, DBL_TRUE_MIN);
    return sum;
}

static bool may_be_signed(const Envelope *x, bool negative) {
    return negative ? x->low < 0 || x->flags & MAY_MINUS_ZERO
                    : x->high > 0 || x->flags & MAY_PLUS_ZERO;
}

static bool all_products_may_be_negative(const Dot *dot, const Row *a, const Row *b) {
    for (int64_t k = 0; k < dot->depth; k++) {
        const Envelope *x = &a->envelopes[k];
        const Envelope *y = &b->envelopes[k];
        if (!(may_be_signed(x, true) && may_be_signed(y, false)) &&
            !(may_be_signed(x, false) && may_be_signed(y, true)) &&
            !(dot->padded && x->flags & MAY_PLUS_ZERO))
            return false;
    }
    return true;
}

// Gives the flags of what overflows before the scale is applied, or by applying it to an operand.
static unsigned apply_scale(const Dot *dot, const Row *a, const Row *b, Sum *sum) {
    double scale = dot->scale;
    double size = fabs(scale);
    if (scale < 0) {
        *sum = (Sum){.low = -sum->high,
                     .high = -sum->low,
                     .positive = sum->negative,
                     .negative = sum->positive,
                     .quantum = HUGE_VAL};
    }
    double error = arithmetic_error(&dot->arithmetic, (double)dot->depth + 1) *
                   greater(sum->positive, sum->negative);
    unsigned flags = sum_nonfinite(sum, &dot->arithmetic, error);
    double largest = DTYPES[dot->arithmetic.dtype].largest;
    if (size > 1 && greater(a->largest, b->largest) * size > largest * (1 - 0x1p-20))
        flags = MAY_NONFINITE;
    sum->low *= size;
    sum->high *= size;
    sum->positive = sum->positive > 0 ? greater(sum->positive * size, DBL_TRUE_MIN) : 0;
    sum->negative = sum->negative > 0 ? greater(sum->negative * size, DBL_TRUE_MIN) : 0;
    return flags;
}

// As for the Terms of a sum, and twice that, since tensor cores truncate.
static double error_by_size(const Dot *dot, const Row *row, const Row *other, double reach) {
    const Arithmetic *arithmetic = &dot->arithmetic;
    double count = (double)row->count;
    return (arithmetic_error(arithmetic, 2 * (double)row->sizes.large + 12) + count * DBL_EPSILON) *
               reach +
           2 * row->sizes.small * other->largest * fabs(dot->scale) *
               (1 + 3 * arithmetic_error(arithmetic, count));
}

static double rounding_error(const Dot *dot, const Row *a, const Row *b, const Sum *sum) {
    const Arithmetic *arithmetic = &dot->arithmetic;
    const DTypeInfo *info = &DTYPES[arithmetic->dtype];
    bool scaled = dot->scale != 1;
    double size = fabs(dot->scale);
    double reach = greater(sum->positive, sum->negative);
    if (reach == 0)
        return 0;
    double operand_quantum = lesser(a->quantum, b->quantum);
    if (operand_quantum > 0 && sum->quantum > 0) {
        double scale_quantum = scaled ? lesser(quantum_of(dot->scale), 1) : 1;
        double quantum = lesser(a->quantum * b->quantum * scale_quantum, sum->quantum);
        if (reach / quantum < (double)(INT64_C(1) << info->precision) &&
            lesser(quantum, operand_quantum * scale_quantum) >= arithmetic->underflow)
            return 0;
    }
    // Each product and each addition rounds. A scale is rounded itself, and may be applied as its
    // root to both operands.
    double products = (double)(a->count < b->count ? a->count : b->count);
    // Where few products are not zero, each may be truncated in a block of its own.
    double count = lesser((double)dot->depth, 2 * products) + 1;
    double error = arithmetic_error(arithmetic, count + (scaled ? 6 : 0)) * reach;
    for (int side = 0; side < 2 && a->sizes.small + b->sizes.small > 0; side++) {
        double by_size = error_by_size(dot, side ? b : a, side ? a : b, reach);
        error = by_size < error ? by_size : error;
    }
    error += arithmetic->unit * lesser(sum->positive, sum->negative) * (scaled ? 7 : 1);
    // Below the normal range errors are absolute, and what is applied later scales them.
    double lost = count * (arithmetic->flushes ? 2 : 1) * greater(size, 1) * arithmetic->underflow;
    if (scaled && lesser(a->least, b->least) * lesser(size, 1) < info->smallest_normal)
        lost += (a->sizes.total + b->sizes.total) * arithmetic->underflow * greater(size, 1);
    return error + lesser(lost, (scaled ? 8 : 2) * (sum->positive + sum->negative));
}

static Envelope dot_element(const Dot *dot, const Row *a, const Row *b, const Envelope *addend) {
    if (a->has_nan || (b->has_nan && !dot->padded))
        return envelope_of_flags(MAY_NAN);
    Sum sum = sum_of_products(dot, a, b);
    if (dot->scale != 1) {
        unsigned overflows = apply_scale(dot, a, b, &sum);
        sum.flags |= overflows;
    }
    if (addend)
        sum_add(&sum, addend);
    add_nonfinite(dot, a, b, a, &sum);
    add_nonfinite(dot, a, b, b, &sum);
    sum.not_minus_zero = true;
    Envelope result = sum_within(&sum, &dot->arithmetic, rounding_error(dot, a, b, &sum));
    if (result.flags & MAY_ZERO && (!addend || addend->flags & MAY_MINUS_ZERO) &&
        (dot->scale < 0 || all_products_may_be_negative(dot, a, b)))
        result.flags |= MAY_MINUS_ZERO;
    return result;
}

// With a scale of zero a library may skip the product, as BLAS does, or multiply it by zero.
static Envelope dot_scaled_to_zero(const Dot *dot, const Row *a, const Row *b,
                                   const Envelope *addend) {
    Dot unscaled = *dot;
    unscaled.scale = 1;
    Envelope product = dot_element(&unscaled, a, b, NULL);
    Envelope result = addend ? *addend : envelope_of_flags(MAY_ZERO);
    result.flags |= result.flags & MAY_MINUS_ZERO ? MAY_PLUS_ZERO : 0U;
    result.flags |= product.flags & MAY_NONFINITE ? MAY_NAN : 0U;
    envelope_add_rounded(dot->arithmetic.dtype, &result);
    return result;
}

static Envelope dot_of_integers(DType dtype, const Envelope *a, const Envelope *b, int64_t depth,
                                const Envelope *addend) {
    const Formula *add = formula_find("add", 3);
    const Formula *multiply = formula_find("mul", 3);
    Envelope sum = addend ? *addend : envelope_integers(0, 0);
    for (int64_t k = 0; k < depth; k++) {
        Envelope product = map_integers(multiply, dtype, &a[k], &b[k]);
        sum = map_integers(add, dtype, &sum, &product);
    }
    return sum;
}

static Envelope dot_of_floats(const Dot *dot, const Row *a, const Row *b, const Envelope *addend) {
    const DTypeInfo *info = &DTYPES[dot->arithmetic.dtype];
    double size = fabs(dot->scale);
    if (size >= info->smallest_normal && size <= info->largest)
        return dot_element(dot, a, b, addend);
    // Any other scale loses its value in the dtype, and when that happens is up to the library.
    return size == 0 ? dot_scaled_to_zero(dot, a, b, addend)
                     : envelope_anything(dot->arithmetic.dtype);
}

void dot_envelopes(const Step *step, const Envelope *a, const Envelope *b, const Envelope *addend,
                   int64_t depth, bool flushes, Arena *scratch, Envelope *result) {
    int64_t batches = step->shape.dims[0];
    int64_t height = step->shape.dims[1];
    int64_t width = step->shape.dims[2];
    bool is_float = dtype_is_float(step->dtype);
    Dot dot = {.depth = depth, .scale = step->dot.scale, .padded = step->dot.padded};
    const Row *a_rows = NULL;
    const Row *b_rows = NULL;
    if (is_float) {
        dot.arithmetic = arithmetic_for(step->dtype, flushes);
        a_rows = measure_rows(a, batches * height, depth, scratch);
        b_rows = measure_rows(b, batches * width, depth, scratch);
    }
    for (int64_t i = 0, at = 0; i < batches * height; i++) {
        int64_t first = i / height * width;
        for (int64_t j = first; j < first + width; j++, at++) {
            const Envelope *extra = addend ? &addend[at] : NULL;
            result[at] =
                is_float ? dot_of_floats(&dot, &a_rows[i], &b_rows[j], extra)
                         : dot_of_integers(step->dtype, a + i * depth, b + j * depth, depth, extra);
        }
    }
}
