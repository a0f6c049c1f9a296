#include "oracle/profile/onnx.h"

#include "oracle/profile/algebra.h"

enum { MAX_DEPTH = 48, MAX_VISITS = 512 };

bool step_picks(const StepWork *work) {
    const Step *step = work->step;
    bool folds = step->kind == STEP_REDUCE && step->fold >= FOLD_MAX && step->fold <= FOLD_ARGMIN;
    return (folds || step->kind == STEP_SORT || step_is_map(step, "maximum") ||
            step_is_map(step, "minimum")) &&
           dtype_is_float(work->graph->steps[step->operands[0]].dtype);
}

void admit_any_pick_of_nan(StepWork *work) {
    const Step *step = work->step, *operand = &work->graph->steps[step->operands[0]];
    int64_t length = step->kind == STEP_MAP ? 1 : step_row_length(operand);
    int64_t results = step->kind == STEP_SORT ? length : 1;
    Envelope any = dtype_is_float(step->dtype) ? envelope_anything(step->dtype)
                                               : envelope_integers(0, length - 1);
    for (int k = 0; k < MAX_OPERANDS && work->operands[k]; k++)
        for (int64_t i = 0; i < work->counts[k]; i++)
            for (int64_t r = 0; work->operands[k][i].flags & MAY_NAN && r < results; r++)
                work->result[i / length * results + r] = any;
}

static void widen_by(DType dtype, double slack, Envelope *x) {
    if (slack == HUGE_VAL)
        *x = envelope_anything(dtype);
    else if (envelope_has_finite(x) && slack > 0)
        envelope_add_range(x, envelope_finite_low(x) - slack, envelope_finite_high(x) + slack);
}

void admit_absolute_sigmoids(StepWork *work) {
    bool is_smooth = step_has_form(work, "div(b,add(1,exp(a)))");
    if (!is_smooth && !step_has_form(work, "minimum(maximum(add(a,3),0),6)"))
        return;
    double error = ldexp(4, -DTYPES[DTYPE_F32].precision);
    for (int64_t i = 0; i < work->step->elements; i++) {
        const Envelope *factor = &work->operands[0][i];
        double size = is_smooth ? greater(-envelope_least(factor), envelope_greatest(factor)) : 6;
        widen_by(work->step->dtype, error * size, &work->result[i]);
    }
}

// A contraction with the scales and biases around it.
typedef struct {
    const StepWork *work;
    int visits, scales;
    double terms;       // of its contractions together
    bool has_nonfinite; // among its operands, or the reciprocals of its divisors
} Chain;

// At least 1, and no less than any finite element. For a divisor, than any finite reciprocal too.
static double greatest_size(Chain *chain, Ref ref, bool divides) {
    const Step *step = &chain->work->graph->steps[ref];
    const Envelope *all = propagate(chain->work->propagation, ref);
    double greatest = 1;
    for (const Envelope *x = all; x < all + step->elements; x++) {
        if (!dtype_is_float(step->dtype)) {
            greatest = greater(greatest, greater(-(double)x->min, (double)x->max));
            continue;
        }
        chain->has_nonfinite |= x->flags & (divides ? MAY_NONFINITE | MAY_ZERO : MAY_NONFINITE);
        greatest = greater(greatest, greater(-x->low, x->high));
        if (divides && x->low <= 0 && x->high >= 0)
            return HUGE_VAL;
        if (divides)
            greatest = greater(greatest, 1 / lesser(fabs(x->low), fabs(x->high)));
    }
    return greatest;
}

// A bound on every partial result of the chain, in whatever order it is multiplied out.
static double gain_of(Chain *chain, Ref ref, int depth, bool is_inside) {
    const Step *step = &chain->work->graph->steps[ref];
    const Ref *operands = step->operands;
    bool may_descend =
        depth < MAX_DEPTH && chain->visits++ < MAX_VISITS && dtype_is_float(step->dtype);
    bool adds = step_is_map(step, "add") || step_is_map(step, "sub");
    depth++;
    if (!may_descend)
        return greatest_size(chain, ref, false);
    if (step->kind == STEP_VIEW || step->kind == STEP_CAST || step->kind == STEP_EITHER)
        return gain_of(chain, operands[0], depth, is_inside);
    if (step->kind == STEP_DOT && !is_inside) {
        double terms = (double)step_row_length(&chain->work->graph->steps[operands[0]]);
        chain->terms += terms;
        double addend = operands[2] == NO_REF ? 0 : greatest_size(chain, operands[2], false);
        return addend + greater(terms, 1) * greater(fabs(step->dot.scale), 1) *
                            gain_of(chain, operands[0], depth, true) *
                            gain_of(chain, operands[1], depth, true);
    }
    if (adds && !is_inside)
        return gain_of(chain, operands[0], depth, false) +
               gain_of(chain, operands[1], depth, false);
    if (!step_is_map(step, "mul") && !step_is_map(step, "div"))
        return greatest_size(chain, ref, false);
    chain->scales++;
    return gain_of(chain, operands[0], depth, is_inside) *
           (step_is_map(step, "div") ? greatest_size(chain, operands[1], true)
                                     : gain_of(chain, operands[1], depth, is_inside));
}

// Folded weights and biases keep the op's own dtype.
static DType stored_dtype(const StepWork *work) {
    return work->graph->nodes[work->step->node].dtype == DTYPE_F16 ? DTYPE_F16 : work->step->dtype;
}

// An explicit pad becomes the convolution's own, whose zeros meet no Inf or NaN of the weights.
static bool may_skip_zeros(const StepWork *work) {
    bool has_zero = false;
    for (int64_t i = 0; work->step->kind == STEP_DOT && i < work->counts[0]; i++)
        has_zero |= work->operands[0][i].flags & MAY_ZERO;
    Chain weights = {work};
    if (has_zero)
        greatest_size(&weights, work->step->operands[1], false);
    return weights.has_nonfinite;
}

void admit_moved_scales(StepWork *work) {
    const Step *step = work->step;
    if (step->kind != STEP_DOT && !step_is_map(step, "mul") && !step_is_map(step, "div"))
        return;
    Chain chain = {work};
    double gain = gain_of(&chain, work->ref, 0, false);
    bool skips_zeros = may_skip_zeros(work);
    if ((chain.scales == 0 || chain.terms == 0) && !skips_zeros)
        return;
    DType stored = stored_dtype(work);
    double slack = gain > DTYPES[stored].largest ? HUGE_VAL : gain * DTYPES[stored].smallest;
    for (Envelope *x = work->result; x < work->result + step->elements; x++) {
        widen_by(step->dtype, skips_zeros && x->flags & MAY_NAN ? HUGE_VAL : slack, x);
        // An infinite term may meet another sign or a zero in another order, but is never lost.
        if (chain.has_nonfinite && x->flags & MAY_NONFINITE)
            x->flags |= MAY_NONFINITE;
    }
}

void admit_moved_biases(StepWork *work) {
    const Step *step = work->step;
    for (int k = 0; k < 2 && (step_is_map(step, "add") || step_is_map(step, "sub")); k++) {
        Chain chain = {work};
        double gain = gain_of(&chain, step->operands[k], 0, false);
        double share = ldexp(chain.terms + 4, -DTYPES[step->dtype].precision);
        for (int64_t i = 0; chain.terms > 0 && i < step->elements; i++) {
            const Envelope *bias = &work->operands[1 - k][i];
            double size = greater(-envelope_finite_low(bias), envelope_finite_high(bias));
            bool may_overflow = gain + size > DTYPES[stored_dtype(work)].largest;
            widen_by(step->dtype, may_overflow ? HUGE_VAL : share * size, &work->result[i]);
        }
    }
}
