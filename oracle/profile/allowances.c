#include "oracle/profile/allowances.h"

#include "oracle/envelope/map.h"

#include <string.h>

// A result that rounds up to the least normal number may be flushed before it is rounded.
void admit_flush(DType dtype, int64_t count, Envelope *envelopes) {
    double normal = DTYPES[dtype_compute(dtype)].smallest_normal;
    for (int64_t i = 0; i < count; i++) {
        Envelope *x = &envelopes[i];
        x->flags |= x->low <= normal && x->high > 0 ? MAY_PLUS_ZERO : 0U;
        x->flags |= x->high >= -normal && x->low < 0 ? MAY_MINUS_ZERO : 0U;
    }
}

const Envelope *admit_flushed(const Envelope *operand, int64_t count, Arena *arena) {
    Envelope *result = ARENA_ARRAY(arena, Envelope, count);
    for (int64_t i = 0; i < count; i++) {
        result[i] = operand[i];
    }
    admit_flush(DTYPE_F32, count, result);
    return result;
}

static bool picks_extreme(const Step *step) {
    if (step->kind == STEP_MAP) {
        return step->formula->rule == RULE_EXTREME;
    }
    bool folds = step->kind == STEP_REDUCE || step->kind == STEP_SCAN;
    return step->kind == STEP_SORT || (folds && (step->fold == FOLD_MAX || step->fold == FOLD_MIN));
}

static bool may_be_subnormal(const Envelope *x, int64_t count, double normal) {
    for (int64_t i = 0; i < count; i++) {
        if ((x[i].flags & MAY_ZERO) && fabs(x[i].low) < normal && fabs(x[i].high) < normal) {
            return true;
        }
    }
    return false;
}

void admit_flushed_ties(const Graph *graph, const Step *step, const Envelope *const *operands,
                        Envelope *result) {
    double normal = DTYPES[dtype_compute(step->dtype)].smallest_normal;
    bool has_ties = false;
    for (int i = 0; picks_extreme(step) && i < MAX_OPERANDS && operands[i]; i++) {
        has_ties |= may_be_subnormal(operands[i], graph->steps[step->operands[i]].elements, normal);
    }
    for (int64_t i = 0; has_ties && i < step->elements; i++) {
        if (result[i].flags & MAY_ZERO) {
            envelope_add_range(&result[i], -normal, normal);
        }
    }
}

static double truncate_to_tf32(double value) {
    enum { FRACTION_BITS = 10, LEAST_EXPONENT = -126 };
    int exponent = value == 0 || ilogb(value) < LEAST_EXPONENT ? LEAST_EXPONENT : ilogb(value);
    return ldexp(trunc(ldexp(value, FRACTION_BITS - exponent)), exponent - FRACTION_BITS);
}

void admit_truncated(const Envelope *factor, int64_t count, Envelope *result) {
    for (int64_t i = 0; i < count; i++) {
        if (envelope_has_interval(&factor[i])) {
            Envelope low =
                envelope_of(DTYPE_F32, (Cell){truncate_to_tf32(envelope_finite_low(&factor[i]))});
            Envelope high =
                envelope_of(DTYPE_F32, (Cell){truncate_to_tf32(envelope_finite_high(&factor[i]))});
            envelope_join(DTYPE_F32, &result[i], &low);
            envelope_join(DTYPE_F32, &result[i], &high);
        }
    }
}

const Envelope *admit_tf32(const Envelope *factor, int64_t count, Arena *arena) {
    Envelope *result = ARENA_ARRAY(arena, Envelope, count);
    MapPlan plan = map_plan(formula_find("tf32", strlen("tf32")), DTYPE_F32, 0, false);
    map_envelopes(&plan, factor, NULL, count, result);
    for (int64_t i = 0; i < count; i++) {
        envelope_join(DTYPE_F32, &result[i], &factor[i]);
    }
    admit_truncated(factor, count, result);
    return result;
}

// The greatest Euclidean norm of a row. Infinite if a term may be no finite number.
static double greatest_norm(const Envelope *rows, int64_t count, int64_t depth) {
    long double greatest = 0;
    for (int64_t row = 0; row < count; row++) {
        long double squares = 0;
        for (const Envelope *x = rows + row * depth; x < rows + (row + 1) * depth; x++) {
            long double size = (long double)(x->flags & MAY_NONFINITE   ? HUGE_VAL
                                             : envelope_has_interval(x) ? greater(-x->low, x->high)
                                                                        : 0);
            squares += size * size;
        }
        greatest = fmaxl(greatest, squares);
    }
    return (double)sqrtl(greatest);
}

void admit_fast_convolution(const Step *step, DType dtype, const Envelope *windows,
                            const Envelope *filters, int64_t depth, Envelope *result) {
    // The transforms multiply by up to 8 on the way out, and by up to 5 for each axis on the way
    // in.
    enum { ERROR_GROWTH = 8, RANGE_GROWTH = 256 };
    int64_t height = step->shape.dims[1], width = step->shape.dims[2];
    int precision =
        DTYPES[dtype == DTYPE_F32 ? DTYPE_F16 : dtype].precision; // TF32 has that of f16
    for (int64_t group = 0; group < step->shape.dims[0]; group++) {
        double input = greatest_norm(windows + group * height * depth, height, depth);
        for (int64_t j = 0; j < width; j++) {
            double filter = greatest_norm(filters + (group * width + j) * depth, 1, depth);
            double error =
                ldexp(ERROR_GROWTH * input * filter, -precision) + DTYPES[dtype].smallest_normal;
            bool may_overflow = !(RANGE_GROWTH * greater(input, filter) < DTYPES[dtype].largest &&
                                  RANGE_GROWTH * input * filter < DTYPES[step->dtype].largest);
            for (int64_t i = 0; i < height; i++) {
                Envelope *x = &result[(group * height + i) * width + j];
                if (may_overflow) {
                    *x = envelope_anything(step->dtype);
                } else if (envelope_has_finite(x)) {
                    envelope_add_range(x, envelope_finite_low(x) - error,
                                       envelope_finite_high(x) + error);
                }
            }
        }
    }
}
