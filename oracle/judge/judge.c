#include "oracle/judge.h"

#include "oracle/judge/compare.h"
#include "oracle/judge/float64_band.h"

Judge *judge_new(const Graph *graph, Profiles profiles, Arena *arena) {
    Judge *judge = judge_state_new(graph, profiles, arena);
    judge->samples = graph_is_large(graph);
    bool opaque_domains = false;
    for (const Step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        judge->has_domains |= step->kind == STEP_REQUIRE && !step->fixed;
        opaque_domains |= step->kind == STEP_REQUIRE && step->opaque;
    }
    // Checking them takes our own evaluation of all that comes before.
    judge->has_domains &= !opaque_domains && !judge->samples;
    return judge;
}

void judge_take_samples(Judge *judge) { judge->samples = true; }

static void record_metadata(Differences *found, int observation, Symptom symptom) {
    differences_add(found, &(Difference){.verdict = VERDICT_MISCOMPILE,
                                         .symptom = symptom,
                                         .observation = observation,
                                         .element = -1});
}

// Only strides that lead to another element count, as in PyTorch's own checks.
static bool strides_differ(const Layout *a, const Layout *b) {
    for (int i = 0; i < a->shape.rank; i++)
        if (a->shape.dims[i] > 1 && a->strides[i] != b->strides[i])
            return true;
    return false;
}

// A buffer that no op writes keeps its bits, down to the payload of a NaN.
static void judge_unwritten(Comparison *comparison, const void *original, Differences *found) {
    DType dtype = comparison->eager->dtype;
    for (int64_t i = 0; i < comparison->scale.count; i++) {
        Difference difference;
        if (comparison_measure(comparison, i, &difference)) {
            bool eager_kept = same_bits(dtype, comparison->eager->data, original, i);
            bool fused_kept = same_bits(dtype, comparison->fused->data, original, i);
            difference.verdict = verdict_for(eager_kept, fused_kept, difference.gross);
            if (difference.symptom == SYMPTOM_NONE)
                difference.symptom = SYMPTOM_NAN;
            found->eager_outside |= !eager_kept;
            differences_add(found, &difference);
        }
    }
}

static bool has_own_derivatives(const Judge *judge) {
    return judge->profiles.fused & REWRITE_BIT(REWRITE_OWN_DERIVATIVES);
}

static bool lies_inside(Judge *judge, Comparison comparison, Ref step) {
    Differences found = NO_DIFFERENCES;
    compare_by_envelopes(judge, &comparison, step, &found);
    return !found.eager_outside && found.counts[VERDICT_MISCOMPILE] == 0;
}

// Freezing makes a constant of it, and of each of its views.
static bool views_a_parameter(const Graph *graph, int node) {
    const Node *owner = &graph->nodes[graph->nodes[node].storage];
    return !node_is_input(owner) && owner->call.op->is_parameter;
}

static void judge_observation(Judge *judge, const Case *test, int index, Differences *found) {
    const Observation *observation = &judge->graph->observations[index];
    const Observed *eager = &test->eager->observed[index];
    const Observed *fused = &test->fused->observed[index];
    if (!shape_equal(&eager->layout.shape, &fused->layout.shape)) {
        record_metadata(found, index, SYMPTOM_SHAPE);
        return;
    }
    if (eager->dtype != fused->dtype) {
        record_metadata(found, index, SYMPTOM_DTYPE);
        return;
    }
    int64_t count = shape_elements(&eager->layout.shape);
    if (count == 0)
        return;
    if (!test->values_only && eager->storage != fused->storage &&
        !views_a_parameter(judge->graph, observation->node))
        record_metadata(found, index, SYMPTOM_ALIAS);
    else if (!test->values_only && strides_differ(&eager->layout, &fused->layout))
        record_metadata(found, index, SYMPTOM_STRIDE);
    if (memcmp(eager->data, fused->data, dtype_bytes(eager->dtype, count)) == 0)
        return;
    Comparison comparison = {test,
                             index,
                             eager,
                             fused,
                             judge_scale(judge, observation->step, eager),
                             test->excused ? test->excused[index] : NULL,
                             node_is_gradient(&judge->graph->nodes[observation->node]),
                             band_may_add_nan(judge->graph, index)};
    if (!judge_is_modelled(judge, observation->step, eager)) {
        found->eager_outside |= !judge->graph->steps[observation->step].opaque;
        band_compare(judge, &comparison, found);
    } else if (observation->is_input && !observation->written) {
        judge_unwritten(&comparison, propagation_input(judge->propagation, observation->node),
                        found);
    } else if (comparison.is_gradient && has_own_derivatives(judge) &&
               !lies_inside(judge, comparison, observation->step)) {
        band_compare(judge, &comparison, found);
    } else {
        compare_by_envelopes(judge, &comparison, observation->step, found);
    }
}

static Judgement judgement_of(Verdict verdict, Symptom symptom) {
    return (Judgement){.verdict = verdict, .symptom = symptom, .observation = -1, .element = -1};
}

static Judgement judge_runs(Judge *judge, const Case *test) {
    static const Symptom FAILURES[] = {
        [RUN_RAISED] = SYMPTOM_EXCEPTION,         [RUN_DIED] = SYMPTOM_SIGNAL,
        [RUN_TIMED_OUT] = SYMPTOM_TIMEOUT,        [RUN_OUT_OF_BOUNDS] = SYMPTOM_OUT_OF_BOUNDS,
        [RUN_READ_UNWRITTEN] = SYMPTOM_UNWRITTEN, [RUN_RACED] = SYMPTOM_RACE};
    int count = judge->graph->observation_count;
    if (test->eager->status == RUN_DIED)
        return judgement_of(VERDICT_EAGER_FAULT, SYMPTOM_SIGNAL);
    if (test->eager->status == RUN_UNCHECKED)
        return judgement_of(VERDICT_INCOMPLETE, SYMPTOM_NONE);
    if (test->eager->status != RUN_OK || test->eager->count != count)
        return judgement_of(VERDICT_REJECTED, SYMPTOM_NONE);
    if (test->fused->status == RUN_UNCHECKED)
        return judgement_of(VERDICT_INCOMPLETE, SYMPTOM_NONE);
    if (test->fused->status != RUN_OK)
        return judgement_of(VERDICT_CRASH, FAILURES[test->fused->status]);
    if (test->fused->count != count)
        return judgement_of(VERDICT_MISCOMPILE, SYMPTOM_SHAPE);
    Differences found = NO_DIFFERENCES;
    propagation_bind(judge->propagation, test->set);
    for (int i = 0; i < count; i++)
        judge_observation(judge, test, i, &found);
    bool is_incomplete = found.unchecked && verdict_clears(found.worst.verdict);
    return (Judgement){
        .verdict = is_incomplete ? VERDICT_INCOMPLETE : found.worst.verdict,
        .unchecked = is_incomplete ? found.unchecked : NULL,
        .symptom = found.worst.symptom,
        .observation = found.worst.observation,
        .element = found.worst.element,
        .count = found.counts[found.worst.verdict],
        .needs_band = found.needs_band || (is_incomplete && found.may_clear_by_band),
        .from_band = found.worst.from_band,
        .band_holds_fused = found.worst.band_holds_fused,
        .is_unbounded = found.worst.is_unbounded,
        .excess = found.worst.excess,
        .eager_outside = found.eager_outside,
    };
}

// Eager does not check every domain (that a table is sorted, or a divisor on a GPU nonzero), and
// outside one neither side promises anything.
static bool keeps_to_domains(Judge *judge, const Case *test) {
    if (!judge->has_domains)
        return true;
    if (!judge->evaluation)
        judge->evaluation = evaluation_new(judge->graph, judge->arena);
    evaluation_bind(judge->evaluation, test->set);
    return evaluation_accepts(judge->evaluation);
}

const char *judge_refusal(Judge *judge, const Case *test, Arena *arena) {
    const Result *eager = test->eager;
    if (eager->status != RUN_OK) {
        bool has_message = eager->message && *eager->message;
        return arena_string(arena, has_message ? eager->message : "it fails with no message");
    }
    if (keeps_to_domains(judge, test)) {
        return arena_format(arena, "it gives %d results and inputs, and the graph has %d",
                            eager->count, judge->graph->observation_count);
    }
    return evaluation_refusal(judge->evaluation, arena);
}

Judgement judge_case(Judge *judge, const Case *test) {
    Judgement judgement = judge_runs(judge, test);
    if (verdict_is_divergence(judgement.verdict) && !keeps_to_domains(judge, test))
        return judgement_of(VERDICT_REJECTED, SYMPTOM_NONE);
    if (verdict_clears(judgement.verdict) && test->fused->unchecked)
        judgement.verdict = VERDICT_INCOMPLETE;
    return judgement;
}

Judgement judge_worst_result(Judge *judge, Case *test) {
    Judgement worst = judge_case(judge, test);
    Case other = *test;
    while ((other.fused = other.fused->alternative)) {
        Judgement judgement = judge_case(judge, &other);
        if (verdict_outweighs(judgement.verdict, worst.verdict)) {
            worst = judgement;
            test->fused = other.fused;
        }
    }
    return worst;
}
