#include "oracle/explain/trace.h"

#include "ir/eval/dependence.h"

#include <string.h>

typedef struct {
    Judge *judge;
    Arena *arena;
    Trace trace;
    Ref ref; // the step whose operands are being marked
    const Step *step;
} Tracer;

static const Envelope *operand_envelopes(const Tracer *tracer, int index) {
    return propagate(tracer->judge->propagation, tracer->step->operands[index]);
}

static void reach(Tracer *tracer, Ref ref, Span span) {
    const Step *step = &tracer->judge->graph->steps[ref];
    if (!tracer->trace.reached[ref])
        tracer->trace.reached[ref] = arena_alloc(tracer->arena, (size_t)step->elements);
    memset(tracer->trace.reached[ref] + span.first, 1, (size_t)span.count);
    tracer->trace.is_result[ref] |= !tracer->step || tracer->step->node != step->node;
}

// Leaves out the branch that a condition rules out, and a form that the profile lacks.
static bool may_read(const Tracer *tracer, int operand, int64_t element) {
    if (tracer->step->kind == STEP_SELECT && operand > 0) {
        const Envelope *condition = &operand_envelopes(tracer, 0)[element];
        return operand == 1 ? condition->max != 0 : condition->min == 0;
    }
    return tracer->step->kind != STEP_EITHER ||
           propagation_operand(tracer->judge->propagation, tracer->ref, operand) != NO_REF;
}

// step_reads, narrowed to the positions that a gather may have. A cone's views have no layout.
static Span span_read(const Tracer *tracer, int operand, int64_t element) {
    if (tracer->step->kind == STEP_VIEW) {
        const int32_t *positions =
            propagation_view_positions(tracer->judge->propagation, tracer->ref);
        return (Span){positions ? positions[element] : element, 1};
    }
    Span span = step_reads(tracer->judge->graph, tracer->step, operand, element);
    if (tracer->step->kind == STEP_GATHER && operand == 0 && span.count > 0) {
        const Envelope *position = &operand_envelopes(tracer, 1)[element];
        int64_t first = step_clamp_position(position->min, span.count);
        return (Span){first, step_clamp_position(position->max, span.count) - first + 1};
    }
    return span;
}

static void follow_element(Tracer *tracer, int64_t element) {
    const Graph *graph = tracer->judge->graph;
    for (int i = 0; i < step_operand_count(graph, tracer->step); i++) {
        Ref operand = step_operand(graph, tracer->step, i);
        if (operand != NO_REF && may_read(tracer, i, element))
            reach(tracer, operand, span_read(tracer, i, element));
    }
}

static void follow_scatter(Tracer *tracer, const uint8_t *reached) {
    const Ref *operands = tracer->step->operands;
    int64_t elements = tracer->step->elements;
    const Envelope *positions = operand_envelopes(tracer, 1);
    uint8_t *kept = arena_copy(tracer->arena, reached, (size_t)elements);
    for (int64_t i = 0; elements > 0 && i < tracer->judge->graph->steps[operands[1]].elements;
         i++) {
        int64_t first = step_clamp_position(positions[i].min, elements);
        int64_t last = step_clamp_position(positions[i].max, elements);
        if (memchr(reached + first, 1, (size_t)(last - first + 1))) {
            reach(tracer, operands[1], (Span){i, 1});
            reach(tracer, operands[2], (Span){i, 1});
            kept[first] &= first != last || tracer->step->fold != FOLD_REPLACE;
        }
    }
    for (int64_t i = 0; i < elements; i++)
        if (kept[i])
            reach(tracer, operands[0], (Span){i, 1});
}

static void follow_step(Tracer *tracer, bool uncertain_only) {
    const Step *step = tracer->step;
    uint8_t *reached = tracer->trace.reached[tracer->ref];
    if (uncertain_only) {
        const Envelope *envelopes = propagate(tracer->judge->propagation, tracer->ref);
        for (int64_t i = 0; i < step->elements; i++)
            reached[i] = reached[i] && !envelope_is_single(step->dtype, &envelopes[i]);
    }
    if (step->kind == STEP_SCATTER) {
        follow_scatter(tracer, reached);
    } else if (step->kind == STEP_OPAQUE) {
        follow_element(tracer, 0); // all its elements read the same
    } else {
        for (int64_t i = 0; i < step->elements; i++)
            if (reached[i])
                follow_element(tracer, i);
    }
}

Trace trace_element(Judge *judge, Ref start, int64_t element, bool uncertain_only, Arena *arena) {
    const Graph *graph = judge->graph;
    Tracer tracer = {.judge = judge, .arena = arena};
    tracer.trace.reached = ARENA_ARRAY(arena, uint8_t *, graph->step_count);
    tracer.trace.is_result = ARENA_ARRAY(arena, bool, graph->step_count);
    int64_t elements = graph->steps[start].elements;
    bool is_one = element >= 0 && element < elements;
    reach(&tracer, start, is_one ? (Span){element, 1} : (Span){0, elements});
    for (tracer.ref = start; tracer.ref >= 0; tracer.ref--) {
        tracer.step = &graph->steps[tracer.ref];
        if (tracer.trace.reached[tracer.ref])
            follow_step(&tracer, uncertain_only);
    }
    return tracer.trace;
}

int64_t trace_loose_element(Judge *judge, const Trace *trace, Ref step) {
    const uint8_t *reached = trace->reached[step];
    if (!reached)
        return -1;
    Scale scale = judge_step_scale(judge, step);
    for (int64_t i = 0; i < scale.count; i++)
        if (reached[i] && envelope_is_loose(&scale, &scale.envelopes[i]))
            return i;
    return -1;
}

int trace_first_loose_op(Judge *judge, const Trace *trace) {
    const Graph *graph = judge->graph;
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        int node = graph->steps[ref].node;
        if (trace->is_result[ref] && !node_is_input(&graph->nodes[node]) &&
            trace_loose_element(judge, trace, ref) >= 0)
            return node;
    }
    return NO_NODE;
}
