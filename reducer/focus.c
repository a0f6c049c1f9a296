// Follows the failing element back through the steps to one element of each input. Where a whole
// row feeds it, the least ordinary value of the row is the suspect.
#include "reducer/subject.h"

#include "reducer/order.h"

enum { UNKNOWN = -1, MOST_TRACED_WORK = 1 << 29 };

static int64_t oddity(DType dtype, Cell value) { return order_value_cost(dtype, value, false); }

static int64_t oddest(DType dtype, const Cell *values, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (oddity(dtype, values[i]) > oddity(dtype, values[best]))
            best = i;
    return best;
}

static void suspect(Subject *subject, Ref step, int64_t element) {
    if (step != NO_REF && subject->focus[step] == UNKNOWN && element >= 0 &&
        element < subject->graph->steps[step].elements)
        subject->focus[step] = element;
}

static void follow_row(Subject *subject, const Step *step, int64_t element) {
    const Step *rows = &subject->graph->steps[step->operands[0]];
    int64_t length = step_row_length(rows);
    int64_t start = element / step_row_length(step) * length;
    const Cell *values = subject_evaluate(subject, step->operands[0]);
    int64_t read = step->kind == STEP_SCAN ? element - start + 1 : length;
    if (read > 0)
        suspect(subject, step->operands[0], start + oddest(rows->dtype, values + start, read));
}

static void follow_dot(Subject *subject, const Step *step, int64_t element) {
    const Step *first = &subject->graph->steps[step->operands[0]];
    int64_t rows = step->shape.dims[1], columns = step->shape.dims[2];
    int64_t length = step_row_length(first);
    suspect(subject, step->operands[2], element);
    if (length == 0)
        return;
    int64_t a_start = element / columns * length;
    int64_t b_start = (element / (rows * columns) * columns + element % columns) * length;
    const Cell *a = subject_evaluate(subject, step->operands[0]) + a_start;
    const Cell *b = subject_evaluate(subject, step->operands[1]) + b_start;
    int64_t in_a = oddest(first->dtype, a, length), in_b = oddest(first->dtype, b, length);
    int64_t term = oddity(first->dtype, a[in_a]) >= oddity(first->dtype, b[in_b]) ? in_a : in_b;
    suspect(subject, step->operands[0], a_start + term);
    suspect(subject, step->operands[1], b_start + term);
}

static void follow_scatter(Subject *subject, const Step *step, int64_t element) {
    const Cell *positions = subject_evaluate(subject, step->operands[1]);
    suspect(subject, step->operands[0], element);
    for (int64_t i = subject->graph->steps[step->operands[1]].elements - 1; i >= 0; i--) {
        if (positions[i].i == element) {
            suspect(subject, step->operands[1], i);
            suspect(subject, step->operands[2], i);
        }
    }
}

// A framework-only op has no steps to follow, so take it that it keeps elements in their places.
static void follow_opaque(Subject *subject, const Step *step, int64_t element) {
    const Node *node = &subject->graph->nodes[step->node];
    for (int i = 0; i < node_operand_count(node); i++) {
        const Node *operand = &subject->graph->nodes[node_operand(node, i)];
        Layout dense = layout_contiguous(&operand->layout.shape), expanded;
        if (layout_expand(&dense, &step->shape, &expanded))
            suspect(subject, operand->step, layout_position(&expanded, element));
    }
}

static void follow(Subject *subject, const Step *step, int64_t element) {
    switch (step->kind) {
    case STEP_VIEW:
        suspect(subject, step->operands[0], layout_position(step->view, element));
        break;
    case STEP_BITCAST:
        suspect(subject, step->operands[0],
                element * subject->graph->steps[step->operands[0]].elements / step->elements);
        break;
    case STEP_GATHER:
        suspect(subject, step->operands[0],
                subject_evaluate(subject, step->operands[1])[element].i);
        suspect(subject, step->operands[1], element);
        break;
    case STEP_SCATTER:
        follow_scatter(subject, step, element);
        break;
    case STEP_REDUCE:
    case STEP_SCAN:
    case STEP_SORT:
        follow_row(subject, step, element);
        break;
    case STEP_DOT:
        follow_dot(subject, step, element);
        break;
    case STEP_OPAQUE:
        follow_opaque(subject, step, element);
        break;
    case STEP_EITHER:
        suspect(subject, step->operands[0], element);
        break;
    default:
        for (int i = 0; i < MAX_OPERANDS; i++)
            suspect(subject, step->operands[i], element);
    }
}

static void trace(Subject *subject) {
    const Graph *graph = subject->graph;
    Outcome outcome = subject->outcome;
    subject->focus = ARENA_ARRAY(subject->arena, int64_t, graph->step_count);
    for (Ref step = 0; step < graph->step_count; step++)
        subject->focus[step] = UNKNOWN;
    // Following a row takes its values, and those of all that comes before it.
    if (graph->work > MOST_TRACED_WORK)
        return;
    if (outcome.observation >= 0 && outcome.observation < graph->observation_count)
        suspect(subject, graph->observations[outcome.observation].step, outcome.element);
    for (Ref step = graph->step_count - 1; step >= 0; step--)
        if (subject->focus[step] != UNKNOWN && !graph->steps[step].fixed)
            follow(subject, &graph->steps[step], subject->focus[step]);
}

// Views are read straight from the buffer, so the trail may have passed the node's own step by.
static int64_t traced_element(Subject *subject, const Node *node) {
    const Graph *graph = subject->graph;
    int64_t position = UNKNOWN;
    for (Ref step = 0; step < graph->step_count; step++)
        if (graph->steps[step].kind == STEP_INPUT && graph->steps[step].node == node->storage)
            position = subject->focus[step];
    int64_t count = position == UNKNOWN ? 0 : shape_elements(&node->layout.shape);
    for (int64_t element = 0; element < count; element++)
        if (layout_position(&node->layout, element) == position)
            return element;
    return UNKNOWN;
}

int64_t subject_focus(Subject *subject, int node) {
    if (!subject->focus)
        trace(subject);
    const Node *input = &subject->graph->nodes[node];
    int64_t element = subject->focus[input->step];
    if (element == UNKNOWN)
        element = traced_element(subject, input);
    if (element == UNKNOWN)
        element = oddest(input->dtype, subject_evaluate(subject, input->step),
                         shape_elements(&input->layout.shape));
    return element;
}
