#include "ir/eval/dependence.h"

#include <string.h>

int step_operand_count(const Graph *graph, const Step *step) {
    int count = 0;
    while (count < MAX_OPERANDS && step->operands[count] != NO_REF)
        count++;
    return step->kind == STEP_OPAQUE ? node_operand_count(&graph->nodes[step->node]) : count;
}

Ref step_operand(const Graph *graph, const Step *step, int operand) {
    if (step->kind == STEP_OPAQUE)
        return graph->nodes[node_operand(&graph->nodes[step->node], operand)].step;
    return step->operands[operand];
}

Span step_reads(const Graph *graph, const Step *step, int operand, int64_t element) {
    const Step *source = &graph->steps[step_operand(graph, step, operand)];
    Span same = {element, 1}, all = {0, source->elements};
    int64_t length = source->shape.rank > 0 ? step_row_length(source) : 1;
    switch (step->kind) {
    case STEP_VIEW:
        return (Span){layout_position(step->view, element), 1};
    case STEP_BITCAST: {
        int from = DTYPES[source->dtype].size, to = DTYPES[step->dtype].size;
        return (Span){element * to / from, to > from ? to / from : 1};
    }
    case STEP_GATHER:
        return operand == 0 ? all : same;
    case STEP_SCATTER:
        return operand == 0 ? same : all;
    case STEP_REDUCE:
        return (Span){element * length, length};
    case STEP_SCAN:
        return (Span){element - element % length, element % length + 1};
    case STEP_SORT:
        return (Span){element - element % length, length};
    case STEP_DOT: {
        int64_t height = step->shape.dims[1], width = step->shape.dims[2];
        int64_t row = element / width, column = row / height * width + element % width;
        return operand == 2 ? same : (Span){(operand == 0 ? row : column) * length, length};
    }
    case STEP_OPAQUE:
        return all;
    default:
        return same;
    }
}

typedef struct {
    const Graph *graph;
    Evaluation *evaluation;
    uint8_t **marks;
} Spread;

static bool is_marked(const Spread *spread, Ref ref, Span span) {
    return spread->marks[ref] && memchr(spread->marks[ref] + span.first, 1, (size_t)span.count);
}

static bool has_mark(const Spread *spread, Ref ref) {
    return ref != NO_REF && is_marked(spread, ref, (Span){0, spread->graph->steps[ref].elements});
}

static void spread_by_positions(const Spread *spread, const Step *step, int operand, uint8_t *out) {
    const Step *index = &spread->graph->steps[step->operands[1]];
    const Cell *positions = evaluate(spread->evaluation, step->operands[1]);
    const uint8_t *marks = spread->marks[step->operands[operand]];
    int64_t elements = spread->graph->steps[step->operands[0]].elements;
    for (int64_t i = 0; i < index->elements; i++) {
        int64_t position = step_clamp_position(positions[i].i, elements);
        if (step->kind == STEP_GATHER)
            out[i] |= marks[position];
        else
            out[position] |= marks[i];
    }
}

// A mark reaches the whole row of a scan, and all of a step that takes its positions from marked or
// unknown values, or that reinterprets bytes.
static void spread_from(const Spread *spread, const Step *step, int operand, uint8_t *out) {
    const Graph *graph = spread->graph;
    bool has_positions = step->kind == STEP_GATHER || step->kind == STEP_SCATTER;
    if (step->kind == STEP_BITCAST || (has_positions && (graph->steps[step->operands[1]].opaque ||
                                                         has_mark(spread, step->operands[1])))) {
        memset(out, 1, (size_t)step->elements);
        return;
    }
    if (has_positions && (step->kind == STEP_GATHER || operand == 2)) {
        spread_by_positions(spread, step, operand, out);
        return;
    }
    Span last = {0};
    bool marked = false;
    for (int64_t i = 0; i < step->elements; i++) {
        Span span = step_reads(graph, step, operand, i);
        span.count = step->kind == STEP_SCAN ? step_row_length(step) : span.count;
        if (span.first != last.first || span.count != last.count)
            marked = is_marked(spread, step_operand(graph, step, operand), span);
        out[i] |= marked;
        last = span;
    }
}

void dependence_spread(const Graph *graph, Evaluation *evaluation, uint8_t **marks, Arena *arena) {
    Spread spread = {graph, evaluation, marks};
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        const Step *step = &graph->steps[ref];
        for (int i = 0; i < step_operand_count(graph, step); i++) {
            if (!has_mark(&spread, step_operand(graph, step, i)))
                continue;
            marks[ref] = marks[ref] ? marks[ref] : ARENA_ARRAY(arena, uint8_t, step->elements);
            spread_from(&spread, step, i, marks[ref]);
        }
    }
}
