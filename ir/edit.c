#include "ir/edit.h"

#include "ir/graph_build.h"

#include <string.h>

Edit edit_start(const Graph *source, Arena *arena) {
    Edit edit = {source, graph_new(arena), ARENA_ARRAY(arena, int, source->node_count)};
    edit.graph->limits = source->limits;
    for (int i = 0; i < source->node_count; i++)
        edit.map[i] = NO_NODE;
    Error never;
    for (int i = 0; i < source->setting_count; i++)
        graph_set(edit.graph, source->settings[i].key, source->settings[i].value, &never);
    return edit;
}

bool edit_map_call(const Edit *edit, int node, Call *call) {
    *call = edit->source->nodes[node].call;
    bool mapped = true;
    for (int i = 0; i < call->op->param_count; i++) {
        Arg *arg = &call->args[i];
        if (arg->kind == ARG_TENSORS) {
            int64_t *items = ARENA_ARRAY(edit->graph->arena, int64_t, arg->count);
            for (int j = 0; j < arg->count; j++) {
                items[j] = edit->map[arg->items[j]];
                mapped &= items[j] != NO_NODE;
            }
            arg->items = items;
        } else if (arg_node_count(arg)) {
            arg->node = edit->map[arg->node];
            mapped &= arg->node != NO_NODE;
        }
    }
    return mapped;
}

// A name that was made up from a node's position is made up again from its new one.
static const char *name_to_keep(const Edit *edit, int node) {
    const char *name = edit->source->nodes[node].name;
    bool is_made_up =
        (name[0] == 'x' || name[0] == 't') && name[1] && !name[1 + strspn(name + 1, "0123456789")];
    return is_made_up && node != edit->graph->node_count ? NULL : name;
}

static Input map_input(const Edit *edit, Input input) {
    if (input.shares)
        input.base = edit->map[input.base];
    return input;
}

bool edit_copy(Edit *edit, int node, Error *error) {
    const Node *source = &edit->source->nodes[node];
    const char *name = name_to_keep(edit, node);
    if (node_is_input(source)) {
        Input input = map_input(edit, source->input);
        edit->map[node] = graph_add_input(edit->graph, name, &input, error);
    } else {
        Call call;
        if (!edit_map_call(edit, node, &call))
            return error_set(error, "an operand of `%s` is gone", source->name);
        edit->map[node] = graph_add_call(edit->graph, name, &call, error);
    }
    return edit->map[node] != NO_NODE;
}

static bool is_valid_with(const Graph *graph, const Override *overrides, int count, Error *error) {
    Arena *scratch = arena_new();
    Edit edit = edit_start(graph, scratch);
    const Input **inputs = ARENA_ARRAY(scratch, const Input *, graph->node_count);
    for (int i = 0; i < count; i++)
        inputs[overrides[i].node] = &overrides[i].input;
    bool valid = true;
    for (int i = 0; valid && i < graph->node_count; i++) {
        if (inputs[i])
            edit.map[i] = graph_add_input(edit.graph, graph->nodes[i].name, inputs[i], error);
        else
            edit_copy(&edit, i, error);
        valid = edit.map[i] != NO_NODE;
        if (valid && edit.graph->nodes[i].doubtful && !graph->nodes[i].doubtful)
            valid = error_set(error, "eager may reject `%s`", graph->nodes[i].name);
    }
    arena_free(scratch);
    return valid;
}

bool graph_add_earlier_call(Graph *graph, const Override *overrides, int count, Error *error) {
    if (graph->earlier_call_count >= MAX_EARLIER_CALLS)
        return error_set(error, "a graph has at most %d earlier calls", MAX_EARLIER_CALLS);
    for (int i = 0; i < count; i++) {
        int node = overrides[i].node;
        if (node < 0 || node >= graph->node_count || !node_is_input(&graph->nodes[node]) ||
            graph->nodes[node].input.is_scalar != overrides[i].input.is_scalar)
            return error_set(error, "an earlier call can only declare a tensor input as a tensor, "
                                    "or a scalar input as a scalar");
    }
    if (!is_valid_with(graph, overrides, count, error))
        return error_prefix(error, "with the inputs of this earlier call, ");
    EarlierCall call = {count, ARENA_ARRAY(graph->arena, Override, count)};
    for (int i = 0; i < count; i++) {
        call.overrides[i] = overrides[i];
        call.overrides[i].input.data = call.overrides[i].input.recipe = NULL;
    }
    *ARENA_PUSH(graph->arena, graph->earlier_calls, graph->earlier_call_count) = call;
    return true;
}

static void copy_earlier_call(const Edit *edit, const EarlierCall *call) {
    Override *overrides = ARENA_ARRAY(edit->graph->arena, Override, call->count);
    int count = 0;
    for (int i = 0; i < call->count; i++) {
        Override mapped = {edit->map[call->overrides[i].node],
                           map_input(edit, call->overrides[i].input)};
        if (mapped.node != NO_NODE)
            overrides[count++] = mapped;
    }
    Error dropped;
    if (count > 0 || call->count == 0)
        graph_add_earlier_call(edit->graph, overrides, count, &dropped);
}

Graph *edit_finish(Edit *edit, const int *outputs, int output_count, Error *error) {
    const Graph *source = edit->source;
    if (!outputs) {
        int *kept = ARENA_ARRAY(edit->graph->arena, int, source->output_count);
        output_count = 0;
        for (int i = 0; i < source->output_count; i++)
            if (edit->map[source->observations[i].node] != NO_NODE)
                kept[output_count++] = edit->map[source->observations[i].node];
        outputs = kept;
    }
    if (!graph_finish(edit->graph, outputs, output_count, error))
        return NULL;
    for (int i = 0; i < source->earlier_call_count; i++)
        copy_earlier_call(edit, &source->earlier_calls[i]);
    return edit->graph;
}

// Walking back from the end, a write counts if something kept so far lies in its buffer.
static bool *find_needed(const Graph *source, int end, const int *outputs, int output_count,
                         bool inputs_are_seen, Arena *arena) {
    bool *needed = ARENA_ARRAY(arena, bool, source->node_count);
    bool *is_read_later = ARENA_ARRAY(arena, bool, source->node_count);
    for (int i = 0; i < output_count; i++)
        needed[outputs[i]] = is_read_later[source->nodes[outputs[i]].storage] = true;
    for (int n = end - 1; n >= 0; n--) {
        const Node *node = &source->nodes[n];
        bool is_seen = inputs_are_seen && node_is_input(&source->nodes[node->storage]);
        needed[n] |= node->call.in_place && (is_read_later[node->storage] || is_seen);
        for (int i = 0; needed[n] && i < node_operand_count(node); i++) {
            int operand = node_operand(node, i);
            needed[operand] = is_read_later[source->nodes[operand].storage] = true;
        }
    }
    return needed;
}

static Graph *copy_nodes(Edit *edit, const bool *needed, const int *outputs, int output_count) {
    Error error;
    for (int i = 0; i < edit->source->node_count; i++)
        if ((!needed || needed[i]) && !edit_copy(edit, i, &error))
            return NULL;
    int *mapped = ARENA_ARRAY(edit->graph->arena, int, output_count);
    for (int i = 0; i < output_count; i++)
        mapped[i] = edit->map[outputs[i]];
    return edit_finish(edit, mapped, output_count, &error);
}

static int *output_nodes(const Graph *graph, Arena *arena) {
    int *outputs = ARENA_ARRAY(arena, int, graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = graph->observations[i].node;
    return outputs;
}

Graph *graph_prune(const Graph *source, const int *outputs, int output_count, Arena *arena,
                   int *map) {
    if (!outputs) {
        outputs = output_nodes(source, arena);
        output_count = source->output_count;
    }
    Edit edit = edit_start(source, arena);
    bool *needed = find_needed(source, source->node_count, outputs, output_count, true, arena);
    Graph *graph = copy_nodes(&edit, needed, outputs, output_count);
    if (map)
        memcpy(map, edit.map, sizeof *map * (size_t)source->node_count);
    return graph;
}

Graph *graph_prefix(const Graph *source, int node, Arena *arena) {
    Edit edit = edit_start(source, arena);
    return copy_nodes(&edit, find_needed(source, node + 1, &node, 1, false, arena), &node, 1);
}

Graph *graph_clone(const Graph *source, Arena *arena) {
    Edit edit = edit_start(source, arena);
    Graph *graph = copy_nodes(&edit, NULL, output_nodes(source, arena), source->output_count);
    for (int i = 0; i < graph->node_count; i++) {
        Node *node = &graph->nodes[i];
        if (node_owns_buffer(node) && node->input.data)
            node->input.data = arena_copy(arena, node->input.data, node_buffer_size(node));
    }
    return graph;
}
