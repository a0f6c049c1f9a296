#include "oracle/judge/state.h"

#include "oracle/profile/allowances.h"

Judge *judge_state_new(const Graph *graph, Profiles profiles, Arena *arena) {
    Judge *judge = ARENA_ARRAY(arena, Judge, 1);
    profiles.fused |= profiles.eager;
    *judge =
        (Judge){graph, arena, profiles, propagation_new(graph, profile_of(profiles.fused), arena)};
    judge->has_16_bits = ARENA_ARRAY(arena, bool, graph->step_count);
    judge->is_too_deep = ARENA_ARRAY(arena, bool, graph->step_count);
    bool any_16_bits = false;
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        const Step *step = &graph->steps[ref];
        bool rounds = step->kind == STEP_CAST || step->kind == STEP_OPAQUE;
        // An opaque step sees later writes to its operands too, so any earlier step counts for it.
        bool has_16_bits =
            (rounds && dtype_is_half(step->dtype)) || (step->kind == STEP_OPAQUE && any_16_bits);
        for (int i = 0; i < MAX_OPERANDS; i++)
            has_16_bits |= step->operands[i] != NO_REF && judge->has_16_bits[step->operands[i]];
        judge->has_16_bits[ref] = has_16_bits;
        any_16_bits |= has_16_bits;
    }
    return judge;
}

Propagation *judge_eager_propagation(const Judge *judge) {
    return propagation_narrowed(judge->propagation, judge->profiles.eager);
}

bool judge_is_modelled(const Judge *judge, Ref ref, const Observed *observed) {
    const Step *step = &judge->graph->steps[ref];
    return !step->opaque && observed->dtype == step->dtype &&
           shape_equal(&observed->layout.shape, &step->shape);
}

Scale judge_scale(const Judge *judge, Ref step, const Observed *observed) {
    return (Scale){
        .dtype = observed->dtype,
        .share = difference_share(judge->has_16_bits[step] || dtype_is_half(observed->dtype)),
        .count = shape_elements(&observed->layout.shape),
        .data = observed->data,
    };
}

Scale judge_step_scale(Judge *judge, Ref ref) {
    const Step *step = &judge->graph->steps[ref];
    return (Scale){
        .dtype = step->dtype,
        .share = difference_share(judge->has_16_bits[ref] || dtype_is_half(step->dtype)),
        .count = step->elements,
        .envelopes = propagate(judge->propagation, ref),
    };
}
