// Admits calls to a draft, judging them by their values.
#include "gen/draft.h"

#include "ir/graph_build.h"

#include <math.h>
#include <string.h>

Draft draft_start(const GenOptions *options, Theme theme, Graph *graph, Random *random) {
    Draft draft = {.options = *options, .random = random, .arena = graph->arena, .graph = graph};
    if ((options->dtypes & ALL_DTYPES) == 0)
        draft.options.dtypes = ALL_DTYPES;
    if (options->op_count <= 0)
        draft.options.op_count = 10;
    if (options->elements <= 0)
        draft.options.elements = 256;
    draft.style = style_draw(&draft.options, theme, random, draft.arena);
    draft.evaluation = evaluation_new(graph, draft.arena);
    return draft;
}

void draft_truncate(Draft *draft, int node_count) {
    if (node_count == draft->graph->node_count)
        return;
    graph_truncate(draft->graph, node_count);
    evaluation_truncate(draft->evaluation);
    int count = 0;
    for (int i = 0; i < draft->kept_count; i++)
        if (draft->kept[i] < node_count)
            draft->kept[count++] = draft->kept[i];
    draft->kept_count = count;
}

void draft_keep(Draft *draft, int node) {
    if (node != NO_NODE && draft->kept_count < MAX_KEPT)
        draft->kept[draft->kept_count++] = node;
}

bool *draft_find_read(const Draft *draft) {
    const Graph *graph = draft->graph;
    bool *read = ARENA_ARRAY(draft->arena, bool, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        for (int j = node_is_input(node) ? 0 : node_operand_count(node); j > 0; j--)
            read[node_operand(node, j - 1)] = true;
    }
    return read;
}

bool draft_same_form(const Draft *draft, int first, int second) {
    const Node *a = &draft->graph->nodes[first], *b = &draft->graph->nodes[second];
    return a->dtype == b->dtype && shape_equal(&a->layout.shape, &b->layout.shape);
}

bool draft_same_values(Draft *draft, int first, int second) {
    const Graph *graph = draft->graph;
    Ref a = graph->nodes[first].step, b = graph->nodes[second].step;
    if (!draft_same_form(draft, first, second) || graph->steps[a].opaque || graph->steps[b].opaque)
        return false;
    size_t size = (size_t)graph->steps[a].elements * sizeof(Cell);
    return size == 0 ||
           memcmp(evaluate(draft->evaluation, a), evaluate(draft->evaluation, b), size) == 0;
}

typedef struct {
    double lost; // the share of elements that are NaN or infinite
    bool constant;
} Look;

static Look look_at(const Graph *graph, Evaluation *evaluation, Ref ref) {
    if (ref == NO_REF || graph->steps[ref].opaque || graph->steps[ref].elements == 0)
        return (Look){0};
    const Step *step = &graph->steps[ref];
    const Cell *cells = evaluate(evaluation, ref);
    int64_t lost = 0, same = 0;
    for (int64_t i = 0; i < step->elements; i++) {
        lost += dtype_is_float(step->dtype) && !isfinite(cells[i].f);
        same += cells[i].i == cells[0].i;
    }
    return (Look){(double)lost / (double)step->elements, same == step->elements && same >= 4};
}

double share_not_finite(const Graph *graph, Evaluation *evaluation, Ref ref) {
    return look_at(graph, evaluation, ref).lost;
}

// Whether a node overwrites all of a computed value before anything has read it.
static bool erases_work(const Graph *graph, int index) {
    const Node *node = &graph->nodes[index], *base = &graph->nodes[node->storage];
    if (!node->call.op->only_in_place || node_is_input(base) || graph->steps[base->step].fixed ||
        shape_elements(&node->layout.shape) < shape_elements(&base->layout.shape))
        return false;
    for (int i = node->storage + 1; i < index; i++) {
        const Node *reader = &graph->nodes[i];
        for (int j = 0; reader->storage != node->storage && j < node_operand_count(reader); j++)
            if (graph->nodes[node_operand(reader, j)].storage == node->storage)
                return false;
    }
    return true;
}

// NaN and constants hide the faults of the ops before them and starve those after them. Some are
// let through, since compilers fold them.
static bool is_worth_keeping(Draft *draft, int index) {
    const Graph *graph = draft->graph;
    const Node *node = &graph->nodes[index];
    if (erases_work(graph, index) && random_chance(draft->random, 0.85))
        return false;
    Look look = look_at(graph, draft->evaluation, node->step);
    if (graph->steps[node->step].fixed)
        return look.lost == 0 || random_chance(draft->random, 0.7);
    double inherited = 0;
    for (int i = 0; look.lost > 0 && i < node_operand_count(node); i++) {
        Ref operand = graph->nodes[node_operand(node, i)].step;
        inherited = fmax(inherited, share_not_finite(graph, draft->evaluation, operand));
    }
    if (look.lost > inherited + 0.1 && random_chance(draft->random, 0.98)) {
        draft->saw_nan = true;
        return false;
    }
    return !look.constant || node->call.op->only_in_place || random_chance(draft->random, 0.35);
}

// Some modelled ops leave some of their arguments to a framework.
static bool needs_framework(const Graph *graph, int node) {
    for (Ref ref = graph->nodes[node].first_step; ref < graph->step_count; ref++)
        if (graph->steps[ref].opaque)
            return true;
    return false;
}

static bool is_in_dialect(const Draft *draft, int node) {
    Wording wording;
    Error reason;
    const Dialect *dialect = draft->options.dialect;
    if (draft->graph->nodes[node].call.in_place && !dialect_can(dialect, CAN_IN_PLACE))
        return false;
    if (!dialect_can(dialect, CAN_OPAQUE) && needs_framework(draft->graph, node))
        return false;
    return !dialect || !dialect->spelling ||
           dialect_spell(dialect, draft->graph, node, &wording, &reason);
}

static bool names_forbidden_dtype(const Draft *draft, const Call *call) {
    for (int i = 0; i < call->op->param_count; i++)
        if (call->args[i].kind == ARG_DTYPE &&
            !(draft->options.dtypes & DTYPE_BIT(call->args[i].dtype)))
            return true;
    return false;
}

int draft_try_call(Draft *draft, const Call *call, bool steer) {
    if (names_forbidden_dtype(draft, call))
        return NO_NODE;
    Graph *graph = draft->graph;
    int64_t typical = draft->options.elements, scale = draft->style.elements, largest = 0;
    Node probe = {.call = *call};
    for (int i = 0; i < node_operand_count(&probe); i++) {
        int64_t elements = shape_elements(&graph->nodes[node_operand(&probe, i)].layout.shape);
        largest = elements > largest ? elements : largest;
    }
    // Room for a small contraction, or for the many steps of a composite op on the largest operand.
    int64_t work = 96 * typical + 2048 + 48 * (largest > scale ? largest : scale);
    if (steer && graph->work + work < graph->limits.work)
        graph->limits.work = graph->work + work;
    Error error;
    int index = graph_add_call(graph, NULL, call, &error);
    graph->limits = DEFAULT_LIMITS;
    if (index == NO_NODE)
        return NO_NODE;
    int64_t elements = shape_elements(&graph->nodes[index].layout.shape);
    bool swollen = elements > largest && elements > 4 * scale + typical;
    bool vanished = elements == 0 && largest > 0 && random_chance(draft->random, 0.85);
    if (graph->nodes[index].doubtful || !is_in_dialect(draft, index) ||
        (steer && (swollen || vanished || !is_worth_keeping(draft, index)))) {
        draft_truncate(draft, index);
        return NO_NODE;
    }
    return index;
}
