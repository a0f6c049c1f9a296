// Decides which passes fill each batch. Ops go first, since whatever is learnt about an op that
// goes later was a waste; values go last, since they cost no compile.
#include "reducer/reducer.h"

#include "ir/edit.h"
#include "reducer/passes.h"
#include "reducer/revision.h"

#include <string.h>

enum {
    VALUE_BATCH = 64,
    COSTLY_VALUE_BATCH = 2,
    MOST_VALUE_CANDIDATES = 4096,
    FEW_OPS = 4,
    FEW_ELEMENTS = 32,
    LOSSES_BEFORE_SHAPES = 2,
};
// Of Graph.work, for all the value candidates of one stage together.
static const int64_t MOST_VALUE_WORK = INT64_C(1) << 30;

typedef struct {
    Gate *gate;
    const Predicate *predicate;
    int batch_size;
    int losses; // rounds in a row
    bool stopped;
    Reduction reduction;
} Reducer;

static RoundEnd test_batch(Reducer *reducer) {
    RoundEnd end = gate_test(reducer->gate);
    reducer->stopped = reducer->stopped || end == ROUND_STOPPED;
    return end;
}

static void offer_fewer_ops(Gate *gate, Subject *subject) {
    pass_cut_subgraphs(gate, subject);
    // A subgraph that fails makes the removals needless, and one usually does.
    if (gate_count(gate) < FEW_OPS || gate_count(gate) > gate_room(gate) ||
        graph_op_count(subject->graph) > gate_room(gate))
        pass_remove_ops(gate, subject);
}

static void offer_smaller_and_plainer(Gate *gate, Subject *subject) {
    static Pass *const PASSES[] = {pass_flatten,         pass_leap_to_small_shapes,
                                   pass_drop_dimensions, pass_simplify_inputs,
                                   pass_simplify_calls,  pass_drop_settings};
    int before = gate_count(gate);
    for (int i = 0; i < COUNT_OF(PASSES) && gate_room(gate) > 0; i++)
        PASSES[i](gate, subject);
    if (gate_count(gate) - before < 8 && gate_room(gate) > 0)
        pass_step_sizes_down(gate, subject);
}

static void offer_structures(const Reducer *reducer, Subject *subject) {
    Gate *gate = reducer->gate;
    // These make every candidate slow to compile, and most faults need neither.
    pass_drop_routes_and_settings(gate, subject);
    // Where no op will go, the rounds that are left must not all be spent on finding that out.
    bool shapes_first = reducer->losses >= LOSSES_BEFORE_SHAPES;
    if (shapes_first)
        offer_smaller_and_plainer(gate, subject);
    int before = gate_count(gate);
    offer_fewer_ops(gate, subject);
    if (!shapes_first && gate_count(gate) - before < FEW_OPS && gate_room(gate) > 0)
        offer_smaller_and_plainer(gate, subject);
}

// If the failure survives with the failing element's operands everywhere, any slice will keep it.
static void try_filling(Reducer *reducer) {
    Gate *gate = reducer->gate;
    if (gate_count(gate) > 0 || graph_op_count(gate_best(gate, NULL)) > FEW_OPS)
        return;
    pass_fill_with_focus(gate, gate_open(gate, 1, false));
    test_batch(reducer);
}

static bool may_compile(const Reducer *reducer) {
    int most = reducer->predicate->max_rounds;
    return !reducer->stopped && (most <= 0 || reducer->reduction.rounds < most);
}

// `pass` is NULL for all of them.
static void shrink_structure(Reducer *reducer, Pass *pass) {
    Gate *gate = reducer->gate;
    while (may_compile(reducer)) {
        if (!pass)
            try_filling(reducer);
        if (reducer->stopped)
            break;
        Subject *subject = gate_open(gate, reducer->batch_size, true);
        if (pass)
            pass(gate, subject);
        else
            offer_structures(reducer, subject);
        if (gate_count(gate) == 0)
            break;
        reducer->reduction.rounds++;
        reducer->reduction.candidates += gate_count(gate);
        reducer->losses = test_batch(reducer) == ROUND_LOST ? reducer->losses + 1 : 0;
    }
    gate_discard(gate);
}

static void shrink_values(Reducer *reducer) {
    Gate *gate = reducer->gate;
    int64_t left = MOST_VALUE_WORK / (gate_best(gate, NULL)->work + 1) + 1;
    int limit = reducer->predicate->max_value_candidates;
    int most = limit > 0 ? limit : MOST_VALUE_CANDIDATES;
    int batch = limit > 0 ? COSTLY_VALUE_BATCH : VALUE_BATCH;
    left = left < most ? left : most;
    while (!reducer->stopped && left > 0) {
        pass_simplify_values(gate, gate_open(gate, left < batch ? (int)left : batch, false));
        left -= gate_count(gate);
        if (test_batch(reducer) == ROUND_EMPTY)
            break;
    }
    gate_discard(gate);
}

static bool has_varied_input(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const Input *input = &graph->nodes[i].input;
        int64_t count = node_owns_buffer(&graph->nodes[i]) ? layout_extent(&input->layout) : 0;
        if (count > 1 &&
            memcmp(input->data, (const char *)input->data + dtype_bytes(input->dtype, 1),
                   dtype_bytes(input->dtype, count - 1)) != 0)
            return true;
    }
    return false;
}

// Changes know nodes by name, and copying a graph renumbers names such as t7. It leaves t7_ alone.
static const Graph *with_names_pinned(const Graph *graph, bool pinned, Arena *arena) {
    Graph *copy = &revision_new(graph, arena)->graph;
    for (int i = 0; i < copy->node_count; i++) {
        const char *name = copy->nodes[i].name;
        copy->nodes[i].name = pinned ? arena_format(arena, "%s_", name)
                                     : arena_format(arena, "%.*s", (int)strlen(name) - 1, name);
    }
    return copy;
}

const Graph *reduce_restore_names(const Graph *candidate, Arena *arena) {
    return with_names_pinned(candidate, false, arena);
}

Reduction reduce_graph(const Graph *graph, Outcome outcome, const Predicate *predicate,
                       Arena *arena) {
    Arena *scratch = arena_new();
    Gate *gate = gate_new(with_names_pinned(graph, true, scratch), outcome, predicate);
    Reducer reducer = {.gate = gate,
                       .predicate = predicate,
                       .batch_size = predicate->batch_size > 0 ? predicate->batch_size : 1};
    shrink_structure(&reducer, NULL);
    shrink_values(&reducer);
    // The elements that matter may lie far apart. Now that the rest are plain, they stand out.
    const Graph *best = gate_best(gate, NULL);
    if (best->input_elements > FEW_ELEMENTS && has_varied_input(best) && may_compile(&reducer)) {
        int64_t elements = best->input_elements;
        gate_forget_changes(gate);
        shrink_structure(&reducer, pass_gather_odd_values);
        if (gate_best(gate, NULL)->input_elements < elements)
            shrink_values(&reducer);
    }
    best = gate_best(gate, &reducer.reduction.outcome);
    reducer.reduction.graph = graph_clone(reduce_restore_names(best, scratch), arena);
    gate_free(gate);
    arena_free(scratch);
    return reducer.reduction;
}
