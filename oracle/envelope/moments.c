// The envelopes of a row's mean, and of its sum of squared distances from the mean.
//
// Both cover two passes and Welford's method, with partial results merged in any order. They do
// not cover mean(x * x) - mean(x)^2, whose cancellation is a fault worth reporting.
#include "oracle/envelope/sum.h"

// The finite parts of a row. Long double keeps the squares of f64 values in range.
typedef struct {
    Sum sum;
    long double count;
    long double mean, mean_radius; // of the midpoints, and of the distances from them to the ends
    long double spread, slack;     // the norms of the midpoints less their mean, and of the radii
    long double largest;           // magnitude
    long double mean_error;        // of any computed mean
    bool distance_overflows;       // x - mean, for some running mean
} Moments;

static inline long double midpoint(const Envelope *x) {
    return ((long double)envelope_finite_low(x) + (long double)envelope_finite_high(x)) / 2;
}

static void measure_spread(Moments *moments, const Envelope *row, int64_t count,
                           const Arithmetic *arithmetic) {
    long double squares = 0;
    long double radius_squares = 0;
    long double radii = 0;
    long double distances = 0;
    long double magnitudes = 0;
    for (int64_t i = 0; i < count; i++) {
        long double middle = midpoint(&row[i]);
        long double radius = (long double)envelope_finite_high(&row[i]) - middle;
        long double distance = middle - moments->mean;
        squares += distance * distance;
        radius_squares += radius * radius;
        radii += radius;
        distances += fabsl(distance) + radius;
        magnitudes += fabsl(middle) + radius;
    }
    moments->mean_radius = radii / moments->count;
    moments->spread = sqrtl(squares);
    moments->slack = sqrtl(radius_squares);
    // Each update rounds the running mean, which reaches the result with its share of the count,
    // and rounds a distance and its quotient. A sum divided at the end errs less than that.
    moments->mean_error =
        (long double)arithmetic_error(arithmetic, (double)count + 1) / (moments->count + 1) *
            (magnitudes + 4 * distances + 4 * moments->largest) +
        fminl(moments->count * (long double)arithmetic->underflow, 2 * moments->largest);
}

static Moments measure(const Envelope *row, int64_t count, const Arithmetic *arithmetic) {
    Moments moments = {.sum = SUM_EMPTY, .count = (long double)count};
    double low = 0;
    double high = 0;
    for (int64_t i = 0; i < count; i++) {
        sum_add(&moments.sum, &row[i]);
        low = lesser(low, row[i].low);
        high = greater(high, row[i].high);
    }
    moments.largest = (long double)greater(-low, high);
    moments.distance_overflows =
        count > 1 && low < 0 && high > 0 &&
        (high - low) * (1 + arithmetic_error(arithmetic, (double)count + 4)) >
            DTYPES[arithmetic->dtype].largest;
    if (!moments.sum.not_finite) {
        long double total = 0;
        for (int64_t i = 0; i < count; i++)
            total += midpoint(&row[i]);
        moments.mean = total / moments.count;
        measure_spread(&moments, row, count, arithmetic);
    }
    return moments;
}

static unsigned nonfinite_means(const Moments *moments, const Arithmetic *arithmetic) {
    const Sum *sum = &moments->sum;
    double error = arithmetic_error(arithmetic, (double)sum->terms - 1) *
                   greater(sum->positive, sum->negative);
    unsigned flags = sum_nonfinite(sum, arithmetic, sum->terms > 1 ? error : 0);
    // Once a running mean is infinite, the next update subtracts it from itself.
    flags |= sum->flags & MAY_INF ? MAY_NAN : 0U;
    return flags | (moments->distance_overflows ? MAY_NONFINITE : 0U);
}

static double saturate(long double value) {
    return greater(lesser((double)value, DBL_MAX), -DBL_MAX);
}

Envelope moment_mean(const Envelope *row, int64_t count, const Arithmetic *arithmetic) {
    if (count == 0)
        return envelope_of_flags(MAY_NAN);
    if (count == 1) {
        Envelope only = row[0];
        only.flags |= only.flags & MAY_INF ? MAY_NAN : 0U;
        only.flags |= only.flags & MAY_MINUS_ZERO ? MAY_PLUS_ZERO : 0U;
        envelope_add_rounded(arithmetic->dtype, &only);
        return only;
    }
    Moments moments = measure(row, count, arithmetic);
    Envelope result = envelope_of_flags(nonfinite_means(&moments, arithmetic));
    if (moments.sum.not_finite)
        return result;
    long double radius = moments.mean_radius + moments.mean_error;
    double low = saturate(moments.mean - radius);
    double high = saturate(moments.mean + radius);
    envelope_add_range(&result, moments.sum.negative == 0 ? greater(low, 0) : low,
                       moments.sum.positive == 0 ? lesser(high, 0) : high);
    envelope_add_rounded(arithmetic->dtype, &result);
    if (result.flags & MAY_ZERO)
        result.flags |= MAY_PLUS_ZERO | (moments.sum.not_minus_zero ? 0U : MAY_MINUS_ZERO);
    return result;
}

Envelope moment_m2(const Envelope *row, int64_t count, const Arithmetic *arithmetic) {
    if (count == 0)
        return envelope_of_flags(MAY_PLUS_ZERO | MAY_NAN);
    Moments moments = measure(row, count, arithmetic);
    unsigned means = nonfinite_means(&moments, arithmetic);
    if (moments.sum.not_plus_inf && moments.sum.not_minus_inf && !(moments.sum.flags & MAY_INF))
        return envelope_of_flags(MAY_NAN);
    Envelope result = envelope_of_flags(means & MAY_NAN);
    result.flags |= means & MAY_INF ? MAY_PLUS_INF : 0U;
    result.flags |= moments.distance_overflows ? MAY_MINUS_INF : 0U;
    if (moments.sum.not_finite)
        return result;
    // The root of the result is a norm, so it moves by no more than the norm of what moves in it.
    long double n = moments.count;
    long double moved = moments.slack + (count > 1 ? 1.5L * sqrtl(n) * moments.mean_error : 0);
    long double error = (long double)arithmetic_error(arithmetic, (double)count + 8);
    long double least = fmaxl(moments.spread - moved, 0);
    long double most = moments.spread + moved;
    long double lost = fminl(n * n * (long double)arithmetic->underflow, 4 * most * most);
    envelope_add_range(&result, greater(saturate(least * least * (1 - error) - lost), 0),
                       (double)(most * most * (1 + error) + lost));
    envelope_add_rounded(arithmetic->dtype, &result);
    // A merge squares the distance between two means before it weighs it. An accumulator that is
    // still empty has a mean and a weight of zero, and Inf times zero is NaN.
    long double distance = 2 * moments.largest;
    if (distance * distance * n > (long double)DTYPES[arithmetic->dtype].largest)
        result.flags |= MAY_PLUS_INF | MAY_NAN;
    return result;
}
