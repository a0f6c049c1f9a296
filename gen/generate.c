// Makes new graphs. Drafts live in an arena of their own, so the caller's holds only the result.
#include "gen/templates.h"

#include "ir/edit.h"

enum { GRAPH_ATTEMPTS = 24, TEMPLATE_ROOM = 2 };

// Adds ops until there are `op_count`, or until it is clear that none will fit.
static void grow(Draft *draft, int op_count) {
    for (int failures = 0; failures < 12;) {
        int missing = op_count - graph_op_count(draft->graph);
        if (missing <= 0)
            break;
        draft->near_outputs = draft->style.op_count - graph_op_count(draft->graph) <= 2;
        failures = draft_add_any(draft) == NO_NODE ? failures + 1 : 0;
    }
}

static void fill_graph(Draft *draft) {
    Random *random = draft->random;
    int op_count = draft->style.op_count;
    // At the start a template has inputs as its operands, and later computed ones.
    while (op_count - graph_op_count(draft->graph) >= TEMPLATE_ROOM &&
           random_chance(random, dialect_can(draft->options.dialect, CAN_OPAQUE) ? 0.8 : 0.58)) {
        int done = graph_op_count(draft->graph);
        if (random_chance(random, 0.4))
            grow(draft, done + random_below(random, op_count - done - TEMPLATE_ROOM));
        draft_add_template(draft);
    }
    grow(draft, op_count);
}

Graph *gen_graph(const GenOptions *options, Random *random, Arena *arena) {
    Arena *scratch = arena_new();
    Graph *graph = NULL;
    for (int attempt = 0; attempt < GRAPH_ATTEMPTS && !graph; attempt++) {
        arena_reset(scratch);
        Draft draft =
            draft_start(options, style_draw_theme(options, random), graph_new(scratch), random);
        draft_open_theme(&draft);
        fill_graph(&draft);
        graph = draft_finish(&draft, arena);
    }
    arena_free(scratch);
    return graph;
}

// An op that runs on the results needs some other op to give one.
static bool fill_small_graph(Draft *draft, const Op *first, const Op *second) {
    const Op *ops[] = {first->outside ? draft_draw_op(draft, FAMILY_COUNT) : first, second};
    int node = NO_NODE;
    draft->style.op_count = 1;
    for (int i = 0; i < COUNT_OF(ops) && ops[i] && !ops[i]->outside; i++) {
        if (!style_allows(&draft->options, draft->style.theme, ops[i]))
            return false;
        Wish wish = wish_for(ops[i]);
        wish.feed = node == NO_NODE ? NONE_ARG : TENSOR_ARG(node);
        node = draft_add_call(draft, &wish);
        if (node == NO_NODE)
            return false;
    }
    return true;
}

Graph *gen_small_graph(const GenOptions *options, const Op *first, const Op *second, Random *random,
                       Arena *arena) {
    bool outside = first->outside || (second && second->outside);
    if (outside && !dialect_can(options->dialect, CAN_OPAQUE))
        return NULL;
    Arena *scratch = arena_new();
    Graph *graph = NULL;
    for (int attempt = 0; attempt < GRAPH_ATTEMPTS && !graph; attempt++) {
        arena_reset(scratch);
        Theme theme = outside ? THEME_GRADIENT : style_draw_theme(options, random);
        Draft draft = draft_start(options, theme, graph_new(scratch), random);
        draft_open_theme(&draft);
        graph = fill_small_graph(&draft, first, second) ? draft_finish(&draft, scratch) : NULL;
        if (graph && graph_has_op(graph, first) && (!second || graph_has_op(graph, second)))
            graph = graph_clone(graph, arena);
        else
            graph = NULL;
    }
    arena_free(scratch);
    return graph;
}
