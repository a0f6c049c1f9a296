#include "oracle/profile/flush.h"

// A result that rounds up to the least normal number may be flushed before it is rounded.
void flush_envelopes(DType dtype, int64_t count, Envelope *envelopes) {
    double normal = DTYPES[dtype_compute(dtype)].smallest_normal;
    for (int64_t i = 0; i < count; i++) {
        Envelope *x = &envelopes[i];
        x->flags |= x->low <= normal && x->high > 0 ? MAY_PLUS_ZERO : 0U;
        x->flags |= x->high >= -normal && x->low < 0 ? MAY_MINUS_ZERO : 0U;
    }
}

void flush_partial_results(StepWork *work) { work->flushes = true; }

void flush_operands(StepWork *work) {
    work->flushes = true;
    for (int i = 0; i < MAX_OPERANDS && work->operands[i]; i++) {
        if (dtype_is_float(work->graph->steps[work->step->operands[i]].dtype)) {
            Envelope *flushed = arena_copy(work->scratch, work->operands[i],
                                           sizeof(Envelope) * (size_t)work->counts[i]);
            flush_envelopes(DTYPE_F32, work->counts[i], flushed);
            work->operands[i] = flushed;
        }
    }
}

static bool picks_extreme(const Step *step) {
    if (step->kind == STEP_MAP)
        return step->formula->rule == RULE_EXTREME;
    bool folds = step->kind == STEP_REDUCE || step->kind == STEP_SCAN;
    return step->kind == STEP_SORT || (folds && (step->fold == FOLD_MAX || step->fold == FOLD_MIN));
}

static bool may_be_subnormal(const Envelope *x, int64_t count, double normal) {
    for (int64_t i = 0; i < count; i++)
        if ((x[i].flags & MAY_ZERO) && fabs(x[i].low) < normal && fabs(x[i].high) < normal)
            return true;
    return false;
}

// To a maximum, minimum or sort that flushes when it compares, all subnormals are equal, and it may
// give any of them.
void flush_result(StepWork *work) {
    const Step *step = work->step;
    flush_envelopes(step->dtype, step->elements, work->result);
    double normal = DTYPES[dtype_compute(step->dtype)].smallest_normal;
    bool has_ties = false;
    for (int i = 0; picks_extreme(step) && i < MAX_OPERANDS; i++)
        has_ties |= may_be_subnormal(work->operands[i], work->counts[i], normal);
    for (int64_t i = 0; has_ties && i < step->elements; i++)
        if (work->result[i].flags & MAY_ZERO)
            envelope_add_range(&work->result[i], -normal, normal);
}
