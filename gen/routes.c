// Sends some calls of a draft by a route (ir/ops/route.h).
#include "gen/draft.h"
#include "ir/ops/route.h"

// A route is worth most around a write, or between two ops that would be fused.
static const double ALONE_CHANCE = 0.04, TOGETHER_CHANCE = 0.2, EACH_CALL_CHANCE = 0.75;
static const double WEIGHTS[ROUTE_COUNT] = {
    [ROUTE_FOREACH] = 3,   [ROUTE_COND] = 0.6, [ROUTE_WHILE_LOOP] = 0.4,
    [ROUTE_CUSTOM_OP] = 6, [ROUTE_ITEM] = 12,  [ROUTE_MASK] = 0.5,
};

static bool can_take(const Draft *draft, int node, Route route) {
    const Node *at = &draft->graph->nodes[node];
    Error reason;
    // Only these have a derivative in every release.
    bool is_derivable = route == ROUTE_FOREACH || route == ROUTE_COND || route == ROUTE_MASK;
    if (node_is_input(at) || (!is_derivable && draft->style.theme == THEME_GRADIENT) ||
        !route_fits(draft->graph, at, route, &reason))
        return false;
    // By design, PyTorch never broadcasts a size that only the data tells.
    return route != ROUTE_MASK || node_first_operand(draft->graph, at)->layout.shape.dims[0] > 1;
}

static Route draw_route(const Draft *draft) {
    double weights[ROUTE_COUNT] = {0};
    for (int route = ROUTE_NONE + 1; route < ROUTE_COUNT; route++)
        for (int node = 0; node < draft->graph->node_count; node++)
            weights[route] = can_take(draft, node, (Route)route) ? WEIGHTS[route] : weights[route];
    int route = random_weighted(draft->random, weights, ROUTE_COUNT);
    return route < 0 ? ROUTE_NONE : (Route)route;
}

void draft_add_routes(Draft *draft) {
    Graph *graph = draft->graph;
    if (!draft->options.has_routes || draft->style.theme > THEME_GRADIENT || graph_route(graph))
        return;
    Route route = draft->style.route;
    if (!route &&
        random_chance(draft->random, graph_op_count(graph) > 1 ? TOGETHER_CHANCE : ALONE_CHANCE))
        route = draw_route(draft);
    for (int node = 0; route && node < graph->node_count; node++)
        if (can_take(draft, node, route) &&
            (draft->style.route || random_chance(draft->random, EACH_CALL_CHANCE)))
            graph->nodes[node].call.route = route;
}
