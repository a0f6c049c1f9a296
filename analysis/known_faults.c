#include "analysis/known_faults.h"

#include "ir/edit.h"
#include "ir/eval/dependence.h"

void known_add(Known *known, const Trigger *trigger) {
    *ARENA_PUSH(known->arena, known->triggers, known->count) = *trigger;
}

static bool fits_anywhere(const Trigger *trigger, const Graph *graph) {
    for (int node = 0; node < graph->node_count; node++)
        if (trigger_fits(trigger, graph, node))
            return true;
    return false;
}

// NULL if the trigger fires nowhere.
static uint8_t **mark_downstream(const Trigger *trigger, const Sighting *sighting) {
    const Graph *graph = sighting->graph;
    uint8_t **marks = NULL;
    for (int node = 0; node < graph->node_count; node++) {
        if (!trigger_fits(trigger, graph, node))
            continue;
        uint8_t *fired = trigger_fires(trigger, graph, node, sighting->evaluation, sighting->arena);
        if (fired && !marks)
            marks = ARENA_ARRAY(sighting->arena, uint8_t *, graph->step_count);
        if (fired)
            marks[graph->nodes[node].step] = fired;
    }
    if (marks)
        dependence_spread(graph, sighting->evaluation, marks, sighting->arena);
    return marks;
}

static void excuse(Sighting *sighting, uint8_t *const *marks) {
    const Graph *graph = sighting->graph;
    if (!sighting->excused)
        sighting->excused = ARENA_ARRAY(sighting->arena, uint8_t *, graph->observation_count);
    for (int i = 0; i < graph->observation_count; i++) {
        Ref step = graph->observations[i].step;
        if (!sighting->excused[i])
            sighting->excused[i] = marks[step];
        for (int64_t e = 0; marks[step] && e < graph->steps[step].elements; e++)
            sighting->excused[i][e] |= marks[step][e];
    }
}

static bool accounts_for_element(const Trigger *trigger, Sighting *sighting,
                                 const Failure *failure) {
    uint8_t **marks = mark_downstream(trigger, sighting);
    const Graph *graph = sighting->graph;
    Ref step = graph->observations[failure->observation].step;
    if (!marks || !marks[step] || failure->element >= graph->steps[step].elements ||
        !marks[step][failure->element])
        return false;
    excuse(sighting, marks);
    return true;
}

static bool accounts_for_tensor(const Trigger *trigger, const Sighting *sighting,
                                const Failure *failure) {
    const Graph *graph = sighting->graph;
    if (!fits_anywhere(trigger, graph))
        return false;
    if (failure->observation < 0 || trigger->in_place)
        return true;
    int node = graph->observations[failure->observation].node;
    return fits_anywhere(trigger, graph_prefix(graph, node, sighting->arena));
}

static bool accounts_for(const Trigger *trigger, Sighting *sighting, const Failure *failure) {
    if (trigger->failure.verdict == VERDICT_UNSTABLE)
        return false;
    // Further on, a wrong zero can turn into a wrong value, and one verdict into a weaker one.
    if (symptom_has_element(failure->symptom))
        return symptom_has_element(trigger->failure.symptom) &&
               trigger->failure.verdict <= failure->verdict &&
               accounts_for_element(trigger, sighting, failure);
    if (!failure_alike(&trigger->failure, failure))
        return false;
    return failure->symptom == SYMPTOM_EXCEPTION || accounts_for_tensor(trigger, sighting, failure);
}

// Those that fail alike get the first claim.
Trigger *known_fault(Known *known, Sighting *sighting, const Failure *failure) {
    for (int alike = 1; alike >= 0; alike--)
        for (Trigger *at = known->triggers; at < known->triggers + known->count; at++)
            if (failure_alike(&at->failure, failure) == alike &&
                accounts_for(at, sighting, failure))
                return at;
    return NULL;
}

Trigger *known_fault_in(Known *known, const Graph *graph, const Failure *failure) {
    Arena *arena = arena_new();
    Sighting sighting = {graph, evaluation_new(graph, arena), arena};
    Trigger *trigger = known_fault(known, &sighting, failure);
    arena_free(arena);
    return trigger;
}

// Nothing but the op where its envelope grows wide is known of an unstable case.
static bool looks_like(const Trigger *trigger, const Failure *failure, const Graph *graph,
                       const Graph *upstream) {
    const Op *known = trigger->failure.loose, *loose = failure->loose;
    if (failure->verdict == VERDICT_UNSTABLE)
        return known && loose ? known->family == loose->family : known == loose;
    return trigger_resembles(trigger, trigger->in_place || trigger->again ? graph : upstream);
}

int known_lookalikes(const Known *known, int first, const Graph *graph, const Failure *failure) {
    if (first == known->count)
        return 0;
    Arena *arena = arena_new();
    const Graph *upstream = graph;
    if (failure->observation >= 0 && failure->observation < graph->output_count)
        upstream = graph_prefix(graph, graph->observations[failure->observation].node, arena);
    int count = 0;
    for (const Trigger *at = known->triggers + first; at < known->triggers + known->count; at++)
        count += failure_alike(&at->failure, failure) && looks_like(at, failure, graph, upstream);
    arena_free(arena);
    return count;
}

Trigger *known_unstable(Known *known, const Failure *failure) {
    for (int i = known->count - 1; i >= 0; i--)
        if (failure_same(&known->triggers[i].failure, failure))
            return &known->triggers[i];
    return NULL;
}

Trigger *known_crash(Known *known, const Graph *graph) {
    for (int i = 0; i < known->count; i++)
        if ((known->triggers[i].failure.verdict == VERDICT_CRASH ||
             known->triggers[i].failure.symptom == SYMPTOM_SIGNAL) &&
            fits_anywhere(&known->triggers[i], graph))
            return &known->triggers[i];
    return NULL;
}

static bool has_same_ops(const Trigger *trigger, const Graph *graph) {
    int next = 0;
    for (int i = graph->node_count - 1; i >= 0; i--)
        if (!node_is_input(&graph->nodes[i]) &&
            (next == trigger->op_count || trigger->ops[next++] != graph->nodes[i].call.op))
            return false;
    return next == trigger->op_count;
}

int known_variants(Known *known, const Graph *graph, const Failure *failure, Trigger **last) {
    int count = 0;
    for (int i = 0; i < known->count; i++) {
        Trigger *trigger = &known->triggers[i];
        if (failure_alike(&trigger->failure, failure) && has_same_ops(trigger, graph)) {
            *last = trigger;
            count++;
        }
    }
    return count;
}
