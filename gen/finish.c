// Turns a draft into a graph: chooses its outputs, and gives its inputs values that eager accepts.
#include "gen/draft.h"

#include "ir/edit.h"
#include "ir/graph_build.h"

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
        lost += share_not_finite(graph, evaluation, graph->observations[i].step);
    return lost <= 0.4 * graph->output_count || draft->style.focused ||
           random_chance(draft->random, 0.25);
}

Graph *draft_finish(Draft *draft, Arena *arena) {
    int *outputs = ARENA_ARRAY(draft->arena, int, draft->graph->node_count + 1 + MAX_GRADIENTS);
    int count = choose_outputs(draft, outputs);
    if (count == 0)
        return NULL;
    draft_add_routes(draft);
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
