// Follows the failing element back through the steps to one element of each input. Where a whole
// row feeds it, the least ordinary value of the row is the suspect.
#include "reducer/subject.h"

#include "ir/eval/dependence.h"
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

// The least ordinary value that an element reads of the first `operands`, which it takes in step.
static void follow_rows(Subject *subject, const Step *step, int operands, int64_t element) {
    DType dtype = subject->graph->steps[step->operands[0]].dtype;
    int64_t place = UNKNOWN, most = -1;
    for (int i = 0; i < operands; i++) {
        Span row = step_reads(subject->graph, step, i, element);
        const Cell *values = subject_evaluate(subject, step->operands[i]) + row.first;
        int64_t odd = oddest(dtype, values, row.count);
        if (row.count > 0 && oddity(dtype, values[odd]) > most) {
            most = oddity(dtype, values[odd]);
            place = odd;
        }
    }
    for (int i = 0; place != UNKNOWN && i < operands; i++)
        suspect(subject, step->operands[i],
                step_reads(subject->graph, step, i, element).first + place);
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
        follow_rows(subject, step, 1, element);
        break;
    case STEP_DOT:
        suspect(subject, step->operands[2], element);
        follow_rows(subject, step, 2, element);
        break;
    case STEP_OPAQUE:
        follow_opaque(subject, step, element);
        break;
    case STEP_EITHER:
        suspect(subject, step->operands[0], element);
        break;
    default:
        for (int i = 0; i < step_operand_count(subject->graph, step); i++)
            suspect(subject, step->operands[i], step_reads(subject->graph, step, i, element).first);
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
