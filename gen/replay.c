#include "gen/replay.h"

#include "ir/graph_build.h"

#include <string.h>

Replay replay_start(Draft *draft, const Graph *source) {
    Replay replay = {.draft = draft, .edit = {source, draft->graph}, .target = NO_NODE};
    replay.edit.map = ARENA_ARRAY(draft->arena, int, source->node_count);
    for (int i = 0; i < source->node_count; i++)
        replay.edit.map[i] = NO_NODE;
    return replay;
}

bool node_is_mask_or_index(const Node *node) {
    return node->dtype == DTYPE_BOOL || (node->dtype == DTYPE_I64 && node->domain.bounded);
}

int replay_input(Replay *replay, int index) {
    Draft *draft = replay->draft;
    const Node *node = &replay->edit.source->nodes[index];
    Input input = node->input;
    Error error;
    if (input.is_scalar)
        return dialect_can(draft->options.dialect, CAN_OPAQUE)
                   ? graph_add_input(draft->graph, NULL, &input, &error)
                   : NO_NODE;
    Shape shape = input.layout.shape;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i] == replay->old_size ? replay->new_size : shape.dims[i];
    DType dtype = input.dtype == replay->old_dtype ? replay->new_dtype : input.dtype;
    if (!(draft->options.dtypes & DTYPE_BIT(dtype)) && !node_is_mask_or_index(node))
        dtype = draft->style.dtype;
    bool resized = !shape_equal(&shape, &input.layout.shape);
    if (!resized && dtype == input.dtype) {
        input.base = input.shares ? replay->edit.map[input.base] : 0;
        int copy = graph_add_input(draft->graph, NULL, &input, &error);
        if (copy != NO_NODE)
            return copy;
    }
    if (resized && shape_elements(&shape) > shape_elements(&input.layout.shape) &&
        shape_elements(&shape) > 4 * draft->style.elements)
        return NO_NODE;
    Layout layout = resized ? layout_ordered_like(&input.layout, &shape) : input.layout;
    return draft_add_laid_out(draft, dtype, &layout, input_range(&node->input, draft->arena));
}

static bool names_missing_node(const Arg *arg) {
    for (int i = 0; i < arg_node_count(arg); i++)
        if (arg_node(arg, i) == NO_NODE)
            return true;
    return false;
}

Wish replay_wish(const Replay *replay, int index) {
    Wish wish = {.pick_pinned = true};
    edit_map_call(&replay->edit, index, &wish.call);
    wish.writing = wish.call.in_place ? WRITE_ALWAYS : WRITE_NEVER;
    for (int i = 0; i < wish.call.op->param_count; i++)
        wish.pinned[i] = !names_missing_node(&wish.call.args[i]);
    return wish;
}

bool wish_is_complete(const Wish *wish) {
    for (int i = 0; i < wish->call.op->param_count; i++)
        if (!wish->pinned[i])
            return false;
    return true;
}

int draft_refit(Draft *draft, Wish wish) {
    const Op *op = wish.call.op;
    wish.pick_pinned = false;
    wish.call.route = ROUTE_NONE;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < op->param_count; i++)
            wish.pinned[i] &= param_takes_tensors(&op->params[i]) && (round == 0 || i == 0);
        if (round == 1 && wish.pinned[0] && wish.call.args[0].kind == ARG_TENSORS)
            wish.call.args[0] = TENSOR_ARG(arg_node(&wish.call.args[0], 0));
        int node = draft_add_call(draft, &wish);
        if (node != NO_NODE)
            return node;
    }
    return NO_NODE;
}

int replay_skip(Replay *replay, int index) {
    const Node *node = &replay->edit.source->nodes[index];
    for (int i = 0; i < node_operand_count(node); i++)
        if (!replay->edit.source->nodes[node_operand(node, i)].input.is_scalar)
            return replay->edit.map[node_operand(node, i)];
    return NO_NODE;
}

int replay_node(Replay *replay, int index) {
    Draft *draft = replay->draft;
    const Op *op = replay->edit.source->nodes[index].call.op;
    if (!op)
        return replay_input(replay, index);
    // Gradients are added again when the draft is finished.
    if (op->outside)
        return NO_NODE;
    if (!style_allows(&draft->options, draft->style.theme, op))
        return replay_skip(replay, index);
    Wish wish = replay_wish(replay, index);
    int node = wish_is_complete(&wish) ? draft_try_call(draft, &wish.call, false) : NO_NODE;
    node = node == NO_NODE ? draft_refit(draft, wish) : node;
    return node == NO_NODE ? replay_skip(replay, index) : node;
}

bool draft_has_tensor(const Draft *draft, int node) {
    return node != NO_NODE && !draft->graph->nodes[node].input.is_scalar;
}

Draft draft_from_parent(const GenOptions *options, const Graph *parent, Random *random,
                        Arena *arena) {
    bool has_themes = dialect_can(options->dialect, CAN_OPAQUE);
    Theme theme = has_themes ? theme_of_graph(parent) : THEME_PLAIN;
    if (has_themes && theme == THEME_PLAIN && random_chance(random, 0.04))
        theme = THEME_GRADIENT;
    // Otherwise the themes that need a compile of their own would pile up in a corpus.
    else if (theme != THEME_PLAIN && theme != THEME_SCALARS && random_chance(random, 0.15))
        theme = THEME_PLAIN;
    if (!dialect_can(options->dialect, THEME_NEEDS[theme]))
        theme = THEME_PLAIN;
    Draft draft = draft_start(options, theme, graph_new(arena), random);
    const char *autocast = graph_setting(parent, "autocast");
    Error error;
    if (theme == THEME_AUTOCAST)
        graph_set(draft.graph, "autocast", autocast, &error);
    else
        draft_open_theme(&draft);
    // A seed's pattern may need them.
    for (int i = 0; has_themes && i < parent->setting_count; i++)
        if (strcmp(parent->settings[i].key, "autocast") != 0 &&
            strcmp(parent->settings[i].key, DYNAMIC_SHAPES_KEY) != 0)
            graph_set(draft.graph, parent->settings[i].key, parent->settings[i].value, &error);
    for (int i = parent->node_count - 1; i >= 0; i--) {
        const Node *node = &parent->nodes[i];
        if (node_owns_buffer(node) && !node_is_mask_or_index(node) &&
            draft.options.dtypes & DTYPE_BIT(node->dtype))
            draft.style.dtype = node->dtype;
    }
    return draft;
}

void replay_keep_outputs(const Replay *replay, double chance) {
    const Graph *source = replay->edit.source;
    for (int i = 0; i < source->output_count; i++) {
        int node = replay->edit.map[source->observations[i].node];
        if (draft_has_tensor(replay->draft, node) && random_chance(replay->draft->random, chance))
            draft_keep(replay->draft, node);
    }
    replay->draft->style.returned = 0.02;
}

// Growth is bounded against the parent too, since copied calls are not held to the style's limits.
bool draft_accepts_child(const Graph *child, const Graph *parent, const Draft *draft) {
    int64_t usual_work = 200 * draft->options.elements * draft->options.op_count;
    return child && (child->work <= usual_work || child->work <= parent->work + parent->work / 8) &&
           graph_hash(child) != graph_hash(parent);
}
