#include "oracle/explain/trace.h"

#include <string.h>

typedef struct {
    Judge *judge;
    Arena *arena;
    Trace trace;
    Ref ref; // the step whose operands are being marked
    const Step *step;
} Tracer;

static const Step *operand_step(const Tracer *tracer, int index) {
    return &tracer->judge->graph->steps[tracer->step->operands[index]];
}

static const Envelope *operand_envelopes(const Tracer *tracer, int index) {
    return propagate(tracer->judge->propagation, tracer->step->operands[index]);
}

static void reach(Tracer *tracer, Ref ref, int64_t start, int64_t count) {
    const Step *step = &tracer->judge->graph->steps[ref];
    if (!tracer->trace.reached[ref]) {
        tracer->trace.reached[ref] = arena_alloc(tracer->arena, (size_t)step->elements);
    }
    memset(tracer->trace.reached[ref] + start, 1, (size_t)count);
    tracer->trace.is_result[ref] |= !tracer->step || tracer->step->node != step->node;
}

static void reach_operand(Tracer *tracer, int index, int64_t start, int64_t count) {
    Ref operand = propagation_operand(tracer->judge->propagation, tracer->ref, index);
    if (operand != NO_REF) {
        reach(tracer, operand, start, count);
    }
}

static void follow_select(Tracer *tracer, int64_t element) {
    const Envelope *condition = &operand_envelopes(tracer, 0)[element];
    reach_operand(tracer, 0, element, 1);
    if (condition->max != 0) {
        reach_operand(tracer, 1, element, 1);
    }
    if (condition->min == 0) {
        reach_operand(tracer, 2, element, 1);
    }
}

static void follow_gather(Tracer *tracer, int64_t element) {
    const Envelope *position = &operand_envelopes(tracer, 1)[element];
    int64_t count = operand_step(tracer, 0)->elements;
    reach_operand(tracer, 1, element, 1);
    if (count > 0) {
        int64_t first = step_clamp_position(position->min, count);
        reach_operand(tracer, 0, first, step_clamp_position(position->max, count) - first + 1);
    }
}

static void follow_dot(Tracer *tracer, int64_t element) {
    int64_t height = tracer->step->shape.dims[1];
    int64_t width = tracer->step->shape.dims[2];
    int64_t depth = step_row_length(operand_step(tracer, 0));
    int64_t row = element / width;
    reach_operand(tracer, 0, row * depth, depth);
    reach_operand(tracer, 1, (row / height * width + element % width) * depth, depth);
    reach_operand(tracer, 2, element, 1);
}

static void follow_row(Tracer *tracer, int64_t element) {
    int64_t length = step_row_length(operand_step(tracer, 0));
    StepKind kind = tracer->step->kind;
    int64_t start = kind == STEP_REDUCE ? element * length : element - element % length;
    reach_operand(tracer, 0, start, kind == STEP_SCAN ? element - start + 1 : length);
}

static void follow_bitcast(Tracer *tracer, int64_t element) {
    int from = DTYPES[operand_step(tracer, 0)->dtype].size;
    int to = DTYPES[tracer->step->dtype].size;
    reach_operand(tracer, 0, element * to / from, to > from ? to / from : 1);
}

static void follow_element(Tracer *tracer, int64_t element) {
    switch (tracer->step->kind) {
    case STEP_VIEW: {
        const int32_t *positions =
            propagation_view_positions(tracer->judge->propagation, tracer->ref);
        reach_operand(tracer, 0, positions ? positions[element] : element, 1);
        break;
    }
    case STEP_SELECT:
        follow_select(tracer, element);
        break;
    case STEP_GATHER:
        follow_gather(tracer, element);
        break;
    case STEP_DOT:
        follow_dot(tracer, element);
        break;
    case STEP_REDUCE:
    case STEP_SCAN:
    case STEP_SORT:
        follow_row(tracer, element);
        break;
    case STEP_BITCAST:
        follow_bitcast(tracer, element);
        break;
    default:
        for (int i = 0; i < MAX_OPERANDS; i++) {
            reach_operand(tracer, i, element, 1);
        }
        break;
    }
}

static void follow_scatter(Tracer *tracer, const uint8_t *reached) {
    int64_t elements = tracer->step->elements;
    const Envelope *positions = operand_envelopes(tracer, 1);
    uint8_t *kept = arena_copy(tracer->arena, reached, (size_t)elements);
    for (int64_t i = 0; elements > 0 && i < operand_step(tracer, 1)->elements; i++) {
        int64_t first = step_clamp_position(positions[i].min, elements);
        int64_t last = step_clamp_position(positions[i].max, elements);
        if (memchr(reached + first, 1, (size_t)(last - first + 1))) {
            reach_operand(tracer, 1, i, 1);
            reach_operand(tracer, 2, i, 1);
            kept[first] &= first != last || tracer->step->fold != FOLD_REPLACE;
        }
    }
    for (int64_t i = 0; i < elements; i++) {
        if (kept[i]) {
            reach_operand(tracer, 0, i, 1);
        }
    }
}

// A framework-only op may read any element of any operand.
static void follow_opaque(Tracer *tracer) {
    const Graph *graph = tracer->judge->graph;
    const Node *node = &graph->nodes[tracer->step->node];
    for (int i = 0; i < node_operand_count(node); i++) {
        Ref operand = graph->nodes[node_operand(node, i)].step;
        if (operand != NO_REF) {
            reach(tracer, operand, 0, graph->steps[operand].elements);
        }
    }
}

static void follow_step(Tracer *tracer, bool uncertain_only) {
    const Step *step = tracer->step;
    uint8_t *reached = tracer->trace.reached[tracer->ref];
    if (uncertain_only) {
        const Envelope *envelopes = propagate(tracer->judge->propagation, tracer->ref);
        for (int64_t i = 0; i < step->elements; i++) {
            reached[i] = reached[i] && !envelope_is_single(step->dtype, &envelopes[i]);
        }
    }
    if (step->kind == STEP_SCATTER) {
        follow_scatter(tracer, reached);
    } else if (step->kind == STEP_OPAQUE) {
        follow_opaque(tracer);
    } else {
        for (int64_t i = 0; i < step->elements; i++) {
            if (reached[i]) {
                follow_element(tracer, i);
            }
        }
    }
}

Trace trace_element(Judge *judge, Ref start, int64_t element, bool uncertain_only, Arena *arena) {
    const Graph *graph = judge->graph;
    Tracer tracer = {.judge = judge, .arena = arena};
    tracer.trace.reached = ARENA_ARRAY(arena, uint8_t *, graph->step_count);
    tracer.trace.is_result = ARENA_ARRAY(arena, bool, graph->step_count);
    int64_t elements = graph->steps[start].elements;
    bool is_one = element >= 0 && element < elements;
    reach(&tracer, start, is_one ? element : 0, is_one ? 1 : elements);
    for (tracer.ref = start; tracer.ref >= 0; tracer.ref--) {
        tracer.step = &graph->steps[tracer.ref];
        if (tracer.trace.reached[tracer.ref]) {
            follow_step(&tracer, uncertain_only);
        }
    }
    return tracer.trace;
}

int64_t trace_loose_element(Judge *judge, const Trace *trace, Ref step) {
    const uint8_t *reached = trace->reached[step];
    if (!reached) {
        return -1;
    }
    Scale scale = judge_step_scale(judge, step);
    for (int64_t i = 0; i < scale.count; i++) {
        if (reached[i] && envelope_is_loose(&scale, &scale.envelopes[i])) {
            return i;
        }
    }
    return -1;
}

int trace_first_loose_op(Judge *judge, const Trace *trace) {
    const Graph *graph = judge->graph;
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        int node = graph->steps[ref].node;
        if (trace->is_result[ref] && !node_is_input(&graph->nodes[node]) &&
            trace_loose_element(judge, trace, ref) >= 0) {
            return node;
        }
    }
    return NO_NODE;
}
