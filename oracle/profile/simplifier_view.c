#include "oracle/profile/simplifier_view.h"

Source source_look_through(const Graph *graph, Source source) {
    for (;;) {
        const Step *step = &graph->steps[source.ref];
        if (step->kind == STEP_VIEW && source.view_count < MAX_VIEWS)
            source.views[source.view_count++] = source.ref;
        else if (step->kind != STEP_EITHER &&
                 !(step->kind == STEP_CAST &&
                   dtype_is_float(graph->steps[step->operands[0]].dtype)))
            return source;
        source.ref = step->operands[0];
    }
}

Envelope *source_read(const StepWork *work, const Source *source, int64_t count) {
    Envelope *result = arena_alloc_raw(work->scratch, sizeof(Envelope) * (size_t)count);
    const Envelope *envelopes = propagate(work->propagation, source->ref);
    const int32_t *positions[MAX_VIEWS];
    for (int k = 0; k < source->view_count; k++)
        positions[k] = propagation_view_positions(work->propagation, source->views[k]);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = i;
        for (int k = 0; k < source->view_count; k++)
            place = positions[k] ? positions[k][place] : place;
        result[i] = envelopes[place];
    }
    return result;
}

DType written_dtype(const Graph *graph, const Step *step) {
    DType result = step->dtype;
    for (int i = 0; i < MAX_OPERANDS && step->operands[i] != NO_REF; i++) {
        const Step *operand = &graph->steps[step->operands[i]];
        while (operand->kind == STEP_VIEW || operand->kind == STEP_EITHER ||
               (operand->kind == STEP_CAST && !dtype_is_half(operand->dtype)))
            operand = &graph->steps[operand->operands[0]];
        if (dtype_is_half(operand->dtype))
            result = operand->dtype;
        else if (operand->kind != STEP_CONSTANT)
            return step->dtype;
    }
    return result;
}
