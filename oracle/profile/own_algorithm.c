#include "oracle/profile/own_algorithm.h"

bool step_rounds(const StepWork *work) {
    const Step *step = work->step;
    if (!dtype_is_float(step->dtype) || step->kind == STEP_SCATTER)
        return false;
    return step_adds(step) || (step->kind == STEP_MAP && step->formula->ulps > 0) ||
           step_is_map(step, "mul") || step_is_map(step, "div") || step_is_map(step, "square") ||
           step_is_map(step, "sqrt");
}

void admit_nearby_operands(StepWork *work) {
    double share = ldexp(4, -DTYPES[dtype_compute(work->step->dtype)].precision);
    for (int k = 0; k < MAX_OPERANDS && work->operands[k]; k++) {
        Envelope *moved =
            arena_alloc_raw(work->scratch, sizeof(Envelope) * (size_t)work->counts[k]);
        for (int64_t i = 0; i < work->counts[k]; i++) {
            Envelope x = work->operands[k][i];
            if (envelope_has_interval(&x)) {
                x.low = greater(x.low - share * fabs(x.low), -DBL_MAX);
                x.high = lesser(x.high + share * fabs(x.high), DBL_MAX);
            }
            moved[i] = x;
        }
        work->operands[k] = moved;
    }
}
