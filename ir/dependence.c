#include "ir/dependence.h"

#include <string.h>

typedef struct {
    const Graph *graph;
    Evaluation *evaluation;
    uint8_t **marks;
} Spread;

static bool any(const uint8_t *marks, int64_t start, int64_t count) {
    return marks && count > 0 && memchr(marks + start, 1, (size_t)count);
}

static bool step_is_marked(const Spread *spread, Ref ref) {
    return ref != NO_REF && any(spread->marks[ref], 0, spread->graph->steps[ref].elements);
}

// An opaque step has no operands of its own, so its node's stand in.
static bool reads_mark(const Spread *spread, const Step *step) {
    const Node *node = &spread->graph->nodes[step->node];
    for (int i = 0; step->kind == STEP_OPAQUE && i < node_operand_count(node); i++)
        if (step_is_marked(spread, spread->graph->nodes[node_operand(node, i)].step))
            return true;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (step_is_marked(spread, step->operands[i]))
            return true;
    return false;
}

static void merge(const uint8_t *marks, int64_t count, uint8_t *out) {
    for (int64_t i = 0; marks && i < count; i++)
        out[i] |= marks[i];
}

static void spread_over_rows(const Spread *spread, const Step *step, uint8_t *out) {
    int64_t length = step_row_length(&spread->graph->steps[step->operands[0]]);
    int64_t width = step_row_length(step);
    for (int64_t row = 0; row * width < step->elements; row++)
        if (any(spread->marks[step->operands[0]], row * length, length))
            memset(out + row * width, 1, (size_t)width);
}

static void spread_over_dot(const Spread *spread, const Step *step, uint8_t *out) {
    int64_t rows = step->shape.dims[1], columns = step->shape.dims[2];
    int64_t length = step_row_length(&spread->graph->steps[step->operands[0]]);
    for (int64_t i = 0; i < step->elements; i++) {
        int64_t row = i / columns, column = row / rows * columns + i % columns;
        out[i] |= any(spread->marks[step->operands[0]], row * length, length) ||
                  any(spread->marks[step->operands[1]], column * length, length);
    }
    if (step->operands[2] != NO_REF)
        merge(spread->marks[step->operands[2]], step->elements, out);
}

static void spread_over_positions(const Spread *spread, const Step *step, uint8_t *out) {
    const Step *source = &spread->graph->steps[step->operands[0]];
    const Step *index = &spread->graph->steps[step->operands[1]];
    const uint8_t *from = spread->marks[step->operands[0]];
    if (index->opaque || step_is_marked(spread, step->operands[1])) {
        memset(out, 1, (size_t)step->elements);
        return;
    }
    const Cell *positions = evaluate(spread->evaluation, step->operands[1]);
    if (step->kind == STEP_GATHER) {
        for (int64_t i = 0; i < step->elements; i++)
            out[i] |= from[step_clamp_position(positions[i].i, source->elements)];
        return;
    }
    const uint8_t *values = spread->marks[step->operands[2]];
    merge(from, step->elements, out);
    for (int64_t i = 0; values && i < index->elements; i++)
        out[step_clamp_position(positions[i].i, step->elements)] |= values[i];
}

static void spread_over_step(const Spread *spread, Ref ref, uint8_t *out) {
    const Step *step = &spread->graph->steps[ref];
    switch (step->kind) {
    case STEP_VIEW: {
        const int32_t *positions = evaluation_view_positions(spread->evaluation, ref);
        for (int64_t i = 0; i < step->elements; i++)
            out[i] |= spread->marks[step->operands[0]][positions ? positions[i] : i];
        break;
    }
    case STEP_GATHER:
    case STEP_SCATTER:
        spread_over_positions(spread, step, out);
        break;
    case STEP_REDUCE:
    case STEP_SCAN:
    case STEP_SORT:
        spread_over_rows(spread, step, out);
        break;
    case STEP_DOT:
        spread_over_dot(spread, step, out);
        break;
    case STEP_BITCAST:
    case STEP_OPAQUE:
        memset(out, 1, (size_t)step->elements);
        break;
    default:
        for (int i = 0; i < MAX_OPERANDS && step->operands[i] != NO_REF; i++)
            merge(spread->marks[step->operands[i]], step->elements, out);
    }
}

void dependence_spread(const Graph *graph, Evaluation *evaluation, uint8_t **marks, Arena *arena) {
    Spread spread = {graph, evaluation, marks};
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        if (!reads_mark(&spread, &graph->steps[ref]))
            continue;
        if (!marks[ref])
            marks[ref] = ARENA_ARRAY(arena, uint8_t, graph->steps[ref].elements);
        spread_over_step(&spread, ref, marks[ref]);
    }
}
