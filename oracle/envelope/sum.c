#include "oracle/envelope/sum.h"

#include <string.h>

Arithmetic arithmetic_for(DType dtype, bool flushes) {
    const DTypeInfo *info = &DTYPES[dtype];
    return (Arithmetic){
        .dtype = dtype,
        // The ends are themselves added up in doubles, which errs as much again as an f64 step.
        .unit = ldexp(1, -info->precision) + 0x1p-52,
        .underflow = flushes ? info->smallest_normal : info->smallest,
        .flushes = flushes,
    };
}

double arithmetic_error(const Arithmetic *arithmetic, double roundings) {
    double first_order = roundings * arithmetic->unit;
    return first_order < 0.5 ? first_order / (1 - first_order) : expm1(lesser(first_order, 700));
}

double quantum_of(double value) {
    // Clearing the lowest set bit of the significand takes away just that power of two.
    double size = fabs(value);
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    if ((bits << 12) == 0)
        return size;
    bits &= bits - 1;
    double rest;
    memcpy(&rest, &bits, sizeof rest);
    return size - rest;
}

void sum_add_class(Sum *sum, unsigned flags, bool may_be_finite) {
    sum->flags |= flags;
    if (!may_be_finite) {
        sum->not_finite = true;
        sum->not_plus_inf |= !(flags & MAY_PLUS_INF);
        sum->not_minus_inf |= !(flags & MAY_MINUS_INF);
    }
}

void sum_add(Sum *sum, const Envelope *term) {
    sum->not_minus_zero |= !(term->flags & MAY_MINUS_ZERO);
    double low = term->low;
    double high = term->high;
    if (term->flags != 0) {
        sum_add_class(sum, term->flags, envelope_has_finite(term));
        if (!envelope_has_interval(term))
            return;
        // At the end of the range, the term may be a larger product that an FMA takes unrounded.
        low = low == -DBL_MAX ? envelope_least(term) : envelope_finite_low(term);
        high = high == DBL_MAX ? envelope_greatest(term) : envelope_finite_high(term);
    }
    sum->low += low;
    sum->high += high;
    sum->positive += greater(high, 0);
    sum->negative += greater(-low, 0);
    sum->terms++;
    terms_add(&sum->sizes, greater(-low, high));
    if (sum->quantum > 0)
        sum->quantum = low == high ? lesser(sum->quantum, quantum_of(low)) : 0;
}

unsigned sum_nonfinite(const Sum *sum, const Arithmetic *arithmetic, double error) {
    double largest = DTYPES[arithmetic->dtype].largest;
    unsigned reached = sum->flags & MAY_NONFINITE;
    // No rounding error exceeds the term that was added, which bounds `error` for either sign.
    if (sum->positive + lesser(error, sum->positive) > largest)
        reached |= MAY_PLUS_INF;
    if (sum->negative + lesser(error, sum->negative) > largest)
        reached |= MAY_MINUS_INF;
    if ((reached & MAY_INF) == MAY_INF)
        reached |= MAY_NAN;
    return reached & ~(sum->not_plus_inf ? MAY_PLUS_INF : 0U) &
           ~(sum->not_minus_inf ? MAY_MINUS_INF : 0U);
}

Envelope sum_within(const Sum *sum, const Arithmetic *arithmetic, double error) {
    Envelope result = envelope_of_flags(sum_nonfinite(sum, arithmetic, error));
    if (sum->not_finite)
        return result;
    // Where the bounds themselves have overflowed, they are infinite or NaN.
    double low = sum->low - error;
    double high = sum->high + error;
    low = isfinite(low) ? low : -DBL_MAX;
    high = isfinite(high) ? high : DBL_MAX;
    low = sum->negative == 0 ? greater(low, 0) : low;
    high = sum->positive == 0 ? lesser(high, 0) : high;
    envelope_add_range(&result, low, high);
    envelope_add_rounded(arithmetic->dtype, &result);
    if (result.flags & MAY_ZERO) {
        // An accumulator may start from +0, or from the first term.
        result.flags |= MAY_PLUS_ZERO | (sum->not_minus_zero ? 0U : MAY_MINUS_ZERO);
    }
    return result;
}

Envelope sum_result(const Sum *sum, const Arithmetic *arithmetic) {
    double reach = greater(sum->positive, sum->negative);
    double roundings = (double)(sum->terms - 1);
    double error = 0;
    if (sum->terms > 1) {
        const DTypeInfo *info = &DTYPES[arithmetic->dtype];
        bool exact = reach / sum->quantum < (double)(INT64_C(1) << info->precision) &&
                     sum->quantum >= arithmetic->underflow;
        if (!exact) {
            // Only a flush, or a term that is wider than the dtype, can underflow.
            double growth = arithmetic_error(arithmetic, roundings);
            // Two more roundings, of terms that are wider than the dtype. Our own sums round too.
            double by_size = (arithmetic_error(arithmetic, (double)sum->sizes.large + 2) +
                              roundings * DBL_EPSILON) *
                                 reach +
                             sum->sizes.small * (1 + 3 * growth);
            error = (by_size < growth * reach ? by_size : growth * reach) +
                    lesser(roundings * arithmetic->underflow, sum->positive + sum->negative);
        }
    }
    return sum_within(sum, arithmetic, error);
}
