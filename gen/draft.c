// Admits calls to a draft, judging them by their values, and turns the draft into a graph.
#include "gen/draft.h"

#include "ir/edit.h"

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
        inherited = fmax(inherited, look_at(graph, draft->evaluation, operand).lost);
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

static bool is_spelled(const Draft *draft, int node) {
    Wording wording;
    Error reason;
    return draft->options.dialect == DIALECT_TORCH ||
           (!draft->graph->nodes[node].call.in_place &&
            dialect_spell(draft->options.dialect, draft->graph, node, &wording, &reason));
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
    if (graph->nodes[index].doubtful || !is_spelled(draft, index) ||
        (!draft->options.for_framework && needs_framework(graph, index)) ||
        (steer && (swollen || vanished || !is_worth_keeping(draft, index)))) {
        draft_truncate(draft, index);
        return NO_NODE;
    }
    return index;
}

// Whether a wrong value in `operand` could pass unseen through `reader`.
static bool masks(const Graph *graph, const Node *reader, const Node *operand) {
    const Step *step = &graph->steps[reader->step];
    return step->opaque != graph->steps[operand->step].opaque || step->fixed ||
           step->elements == 0 || dtype_category(reader->dtype) < dtype_category(operand->dtype);
}

// Returning a value keeps it from being fused away, so most of those that others read stay inside.
static bool *choose_returned(Draft *draft) {
    const Graph *graph = draft->graph;
    Random *random = draft->random;
    const bool *read = draft_find_read(draft);
    bool *returned = ARENA_ARRAY(draft->arena, bool, graph->node_count);
    for (int i = 0; i < draft->kept_count; i++)
        returned[draft->kept[i]] = true;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_is_input(node)) {
            returned[i] |= read[i] && !node->input.is_scalar && random_chance(random, 0.01);
            continue;
        }
        // A write to an input is seen in any case, and one through a view is best seen in the base.
        bool writes_input = node->call.in_place && node_is_input(&graph->nodes[node->storage]);
        if (node->call.in_place && !writes_input && random_chance(random, 0.6))
            returned[node->storage] = true;
        bool seen = node->call.in_place && (writes_input || returned[node->storage]);
        returned[i] |= random_chance(random, read[i] ? draft->style.returned : seen ? 0.4 : 1);
        for (int j = 0; j < node_operand_count(node); j++) {
            const Node *operand = &graph->nodes[node_operand(node, j)];
            if (!node_is_input(operand) && masks(graph, node, operand) &&
                random_chance(random, graph->steps[node->step].fixed
                                          ? 1
                                          : 0.15 + 1.5 * draft->style.returned))
                returned[node_operand(node, j)] = true;
        }
    }
    return returned;
}

static int choose_outputs(Draft *draft, int *outputs) {
    const Graph *graph = draft->graph;
    const bool *returned = choose_returned(draft);
    int count = 0, last_call = NO_NODE;
    for (int i = 0; i < graph->node_count; i++) {
        if (returned[i])
            outputs[count++] = i;
        if (!node_is_input(&graph->nodes[i]))
            last_call = i;
    }
    if (last_call == NO_NODE)
        return 0;
    if (count == 0)
        outputs[count++] = last_call;
    if (random_chance(draft->random, 0.01)) {
        outputs[count] = outputs[random_below(draft->random, count)];
        count++;
    }
    return count;
}

// Domains are known only now, so this is where indices and divisors get valid values.
static Graph *keep_domains(Draft *draft, const Graph *graph) {
    char *set = arena_alloc(draft->arena, graph->set_size);
    graph_pack_inputs(graph, set);
    bool changed = false;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        const Domain *domain = &node->domain;
        if (!node_owns_buffer(node) || !(domain->bounded || domain->nonzero || domain->sorted))
            continue;
        Fill fill = {.random = draft->random, .dtype = node->dtype, .layout = &node->input.layout};
        fill.count = layout_extent(fill.layout);
        fill.cells = ARENA_ARRAY(draft->arena, Cell, fill.count);
        dtype_load_all(node->dtype, set + node->set_offset, fill.count, fill.cells);
        values_indices(&fill, domain);
        values_keep_domain(&fill, domain);
        dtype_store_all(node->dtype, set + node->set_offset, fill.count, fill.cells);
        changed = true;
    }
    return graph_clone(changed ? graph_with_inputs(graph, set, draft->arena) : graph, draft->arena);
}

static bool is_sound(Draft *draft, const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].doubtful)
            return false;
    Evaluation *evaluation = evaluation_new(graph, draft->arena);
    if (graph_op_count(graph) == 0 || !evaluation_accepts(evaluation))
        return false;
    double lost = 0;
    for (int i = 0; i < graph->output_count; i++)
        lost += look_at(graph, evaluation, graph->observations[i].step).lost;
    return lost <= 0.4 * graph->output_count || draft->style.focused ||
           random_chance(draft->random, 0.25);
}

Graph *draft_finish(Draft *draft, Arena *arena) {
    int *outputs = ARENA_ARRAY(draft->arena, int, draft->graph->node_count + 1 + MAX_GRADIENTS);
    int count = choose_outputs(draft, outputs);
    if (count == 0)
        return NULL;
    Theme theme = draft->style.theme;
    bool may_train = !draft->style.focused &&
                     (theme == THEME_DYNAMIC || theme == THEME_SIZES || theme == THEME_AUTOCAST);
    if (theme == THEME_GRADIENT || (may_train && random_chance(draft->random, 0.25)))
        count = draft_add_gradients(draft, outputs, count);
    Error error;
    if (!graph_finish(draft->graph, outputs, count, &error))
        return NULL;
    Graph *graph = graph_prune(draft->graph, NULL, 0, draft->arena, NULL);
    if (!graph)
        return NULL;
    graph = keep_domains(draft, graph);
    if (!is_sound(draft, graph))
        return NULL;
    draft_add_earlier_calls(draft, graph);
    return graph_clone(graph, arena);
}
