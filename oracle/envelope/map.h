// The envelope of one formula, or of a cast, given the envelopes of its operands.
//
// A floating result admits the exact value, that value rounded to the dtype, and the formula's
// budget. So it covers an implementation that keeps f32 intermediates in f64, skips a rounding to
// 16 bits, or contracts a product into an FMA. "Exact" means as exact as a double: nothing computes
// f64 steps in a wider type, apart from the product inside an FMA.
#pragma once

#include "oracle/envelope/envelope.h"
#include "oracle/envelope/ulp_budget.h"
#include "oracle/envelope/vector_loops.h"

// The formulas that most elements pass through, and that therefore have a short cut.
typedef enum {
    SHORTCUT_NONE,
    SHORTCUT_ADD,
    SHORTCUT_SUBTRACT,
    SHORTCUT_MULTIPLY,
    SHORTCUT_MONOTONE,
} Shortcut;

// What is worked out once for a formula, and not for each element.
typedef struct {
    const Formula *formula;
    DType dtype; // of the operands
    Budget budget;
    Shortcut shortcut;
    EnvelopeLoop *vector_loop; // or NULL
    bool propagates_nan;
    bool exact_product; // an f64 product that an FMA may use unrounded
} MapPlan;

// `extra` is added to the formula's budget. `feeds_sum`: whether an addition may come after it.
MapPlan map_plan(const Formula *formula, DType dtype, Budget extra, bool feeds_sum);
// `b` is NULL for a formula of one operand.
void map_envelopes(const MapPlan *plan, const Envelope *a, const Envelope *b, int64_t count,
                   Envelope *result);

// One element of each kind of map. For a formula of one operand, pass `a` as `b` too.
Envelope map_monotone(const MapPlan *plan, const Envelope *a, const Envelope *b);
Envelope map_integers(const Formula *formula, DType dtype, const Envelope *a, const Envelope *b);
// The floating maximum or minimum, in which NaN wins, and either zero where +0 meets -0.
Envelope map_extreme(bool maximum, const Envelope *a, const Envelope *b);

// a + b rounded once to f32, as an FMA gives it. Rounding the sum to a double first could land on a
// tie that the exact sum is not on.
static inline double map_sum_as_f32(double a, double b) {
    double sum = a + b;
    double b_part = sum - a;
    double lost = (a - (sum - b_part)) + (b - b_part);
    // Of the two doubles around an inexact sum, the odd one is never on a tie.
    Cell odd = {.f = sum};
    int64_t outward = ((lost > 0) - (lost < 0)) * (odd.i < 0 ? -1 : 1);
    odd.i += odd.i & 1 ? 0 : outward;
    return (double)(float)odd.f;
}

// Whether a cast leaves every envelope as it is.
bool cast_is_exact(DType from, DType to);
void cast_envelopes(DType from, DType to, const Envelope *x, int64_t count, Envelope *result);
// `count` is that of the result.
void bitcast_envelopes(DType from, DType to, const Envelope *x, int64_t count, Envelope *result);
