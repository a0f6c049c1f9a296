// The kinds of structure in which compilers have had faults, and how often small graphs bring each
// within the graphs that a framework compiles in about an hour.
#include "exec/frameworks/torch/torch.h"
#include "fuzz/job/sources/small_graphs.h"
#include "ir/edit.h"
#include "ir/graph_build.h"
#include "ir/op_table.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { GRAPHS = 4000, SEEDS = 3, FEWEST_HITS = 2, VECTOR_WIDTH = 8 };

static const GenOptions FRAMEWORK = {.dialect = &TORCH_FRAMEWORK.dialect, .op_count = 5};

static bool is_one_of(const Node *node, const char *names) {
    const char *name = node->call.op ? node->call.op->name : "input";
    size_t length = strlen(name);
    for (const char *at = strstr(names, name); at; at = strstr(at + 1, name))
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

static const Arg *argument(const Node *node, const char *name) {
    static const Arg NONE = {ARG_NONE};
    int index = op_param(node->call.op, name);
    return index < 0 ? &NONE : &node->call.args[index];
}

// The node itself where that argument is no tensor.
static const Node *operand(const Graph *graph, const Node *node, int index) {
    return node->call.op && node->call.args[index].kind == ARG_TENSOR
               ? &graph->nodes[node->call.args[index].node]
               : node;
}

static bool is_made(const Graph *graph, const Node *node) { return graph->steps[node->step].fixed; }

static bool is_written_after(const Graph *graph, const Node *input, const Node *reader) {
    for (const Node *node = reader + 1; node < graph->nodes + graph->node_count; node++)
        if (node->call.in_place && node_is_input(input) && &graph->nodes[node->storage] == input)
            return true;
    return false;
}

static bool adds_made_zeros(const Graph *graph, const Node *node) {
    return is_one_of(node, "add sub") && dtype_is_float(node->dtype) &&
           is_one_of(operand(graph, node, 1), "zeros_like");
}

static bool drops_the_addend_of_a_one_row_product(const Graph *graph, const Node *node) {
    (void)graph;
    const Shape *shape = &node->layout.shape;
    return is_one_of(node, "addmm baddbmm") && arg_as_double(argument(node, "beta")) == 0 &&
           dtype_is_float(node->dtype) && shape->dims[shape->rank - 2] == 1;
}

static bool indexes_all_of_a_turned_value(const Graph *graph, const Node *node) {
    const Node *value = operand(graph, node, 0);
    return is_one_of(node, "argmin argmax") && argument(node, "dim")->kind == ARG_NONE &&
           value->call.op && value->call.op->family == FAMILY_POINTWISE &&
           !layout_is_contiguous(&operand(graph, value, 0)->layout);
}

static bool reduces_tiles_with_a_tail(const Graph *graph, const Node *node) {
    const Layout *layout = &operand(graph, node, 0)->layout;
    int tailed = 0;
    for (int i = 0; i < layout->shape.rank; i++)
        tailed += layout->shape.dims[i] > VECTOR_WIDTH && layout->shape.dims[i] % VECTOR_WIDTH != 0;
    return node->call.op->family == FAMILY_REDUCTION && layout->shape.rank >= 3 && tailed >= 2 &&
           !layout_is_contiguous(layout);
}

static bool reduces_narrow_vectors(const Graph *graph, const Node *node) {
    const Node *value = operand(graph, node, 0);
    const Shape *shape = &value->layout.shape;
    return node->call.op->family == FAMILY_REDUCTION && DTYPES[value->dtype].size == 1 &&
           shape->rank > 0 && shape->dims[shape->rank - 1] > VECTOR_WIDTH;
}

static bool copies_what_changes_later(const Graph *graph, const Node *node) {
    const Node *source = operand(graph, node, 1), *input = operand(graph, source, 0);
    return is_one_of(node, "copy") && source != input &&
           shape_equal(&source->layout.shape, &input->layout.shape) &&
           is_written_after(graph, input, node);
}

static bool scatters_into_what_changes_later(const Graph *graph, const Node *node) {
    return is_one_of(node, "slice_scatter select_scatter diagonal_scatter") &&
           is_written_after(graph, operand(graph, node, 0), node);
}

static bool writes_its_own_elements_elsewhere(const Graph *graph, const Node *node) {
    const Node *source = operand(graph, node, 1);
    return node->call.in_place && is_one_of(source, "flip roll") &&
           operand(graph, source, 0)->storage == node->storage;
}

static bool differentiates_overhanging_windows(const Graph *graph, const Node *node) {
    if (!is_one_of(node, "avg_pool1d avg_pool2d avg_pool3d") ||
        !(graph_traits(graph) & TRAIT_BIT(TRAIT_GRADIENT)))
        return false;
    Arena *arena = arena_new();
    Graph *twin = graph_new(arena);
    const Node *image = operand(graph, node, 0);
    Call call = node->call;
    Error error;
    call.args[0] = TENSOR_ARG(graph_add_input(twin, NULL, &image->input, &error));
    call.args[op_param(call.op, "ceil_mode")] = BOOL_ARG(false);
    int floored = node_is_input(image) ? graph_add_call(twin, NULL, &call, &error) : NO_NODE;
    bool overhangs =
        floored != NO_NODE && !shape_equal(&twin->nodes[floored].layout.shape, &node->layout.shape);
    arena_free(arena);
    return overhangs;
}

static bool takes_moments_of_a_made_infinity(const Graph *graph, const Node *node) {
    const Node *value = operand(graph, node, 0);
    return is_one_of(node, "layer_norm group_norm var std var_mean std_mean") &&
           is_one_of(value, "full_like") && isinf(arg_as_double(argument(value, "fill_value")));
}

static bool divides_positions(const Graph *graph, const Node *node) {
    return is_one_of(node, "floor_divide remainder fmod div") && is_made(graph, node) &&
           is_one_of(operand(graph, node, 0), "arange");
}

static bool clamps_by_a_changing_number(const Graph *graph, const Node *node) {
    return graph->earlier_call_count >= 2 &&
           (argument(node, "min")->from_input || argument(node, "max")->from_input);
}

static bool writes_after_other_aliasing(const Graph *graph, const Node *node) {
    return node->call.in_place && graph_traits(graph) & TRAIT_BIT(TRAIT_EARLIER_ALIASING);
}

static bool reindexes_twice_with_symbolic_sizes(const Graph *graph, const Node *node) {
    const char *names = "flip roll repeat repeat_interleave tile pad";
    return is_one_of(node, names) && is_one_of(operand(graph, node, 0), names) &&
           graph_traits(graph) & TRAIT_BIT(TRAIT_DYNAMIC);
}

#define KIND(test)                                                                                 \
    { #test, test }

static const struct {
    const char *name;
    bool (*holds)(const Graph *graph, const Node *node);
} KINDS[] = {
    KIND(adds_made_zeros),
    KIND(drops_the_addend_of_a_one_row_product),
    KIND(indexes_all_of_a_turned_value),
    KIND(reduces_tiles_with_a_tail),
    KIND(reduces_narrow_vectors),
    KIND(copies_what_changes_later),
    KIND(scatters_into_what_changes_later),
    KIND(writes_its_own_elements_elsewhere),
    KIND(differentiates_overhanging_windows),
    KIND(takes_moments_of_a_made_infinity),
    KIND(divides_positions),
    KIND(clamps_by_a_changing_number),
    KIND(writes_after_other_aliasing),
    KIND(reindexes_twice_with_symbolic_sizes),
};

// Gives the number of ops.
static int count_kinds(uint64_t seed, int *hits) {
    Arena *lasting = arena_new(), *arena = arena_new();
    Random random = {seed};
    SmallGraphs small = small_graphs_start(&FRAMEWORK, (JobPlace){.jobs = 1}, &random, lasting);
    int ops = 0;
    for (int i = 0; i < GRAPHS; i++) {
        arena_reset(arena);
        const Graph *graph = small_graphs_next(&small, &random, arena);
        ops += graph ? graph_op_count(graph) : 0;
        for (int n = 0; graph && n < graph->node_count; n++)
            for (int k = 0; graph->nodes[n].call.op && k < COUNT_OF(KINDS); k++)
                hits[k] += KINDS[k].holds(graph, &graph->nodes[n]);
    }
    arena_free(arena);
    arena_free(lasting);
    return ops;
}

static void every_kind_is_met_several_times_in_few_ops(void **state) {
    (void)state;
    int hits[COUNT_OF(KINDS)] = {0}, rare = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        assert_in_range(count_kinds(seed, hits), GRAPHS, 5 * GRAPHS / 2);
    for (int k = 0; k < COUNT_OF(KINDS); k++) {
        print_message("%6.1f %s\n", (double)hits[k] / SEEDS, KINDS[k].name);
        rare += hits[k] < FEWEST_HITS * SEEDS;
    }
    assert_int_equal(rare, 0);
}

static void jobs_share_a_first_lap_that_has_every_op(void **state) {
    (void)state;
    enum { JOBS = 3 };
    Arena *arena = arena_new();
    bool *seen = ARENA_ARRAY(arena, bool, op_count());
    int graphs = 0;
    for (int job = 0; job < JOBS; job++) {
        Random random = {(uint64_t)job};
        SmallGraphs small =
            small_graphs_start(&FRAMEWORK, (JobPlace){7, job, JOBS}, &random, arena);
        for (; small.next < small.count; graphs++) {
            const Graph *graph = small_graphs_next(&small, &random, arena);
            for (int n = 0; graph && n < graph->node_count; n++)
                if (graph->nodes[n].call.op)
                    seen[graph->nodes[n].call.op->index] = true;
        }
    }
    for (int i = 0; i < op_count(); i++)
        if (!seen[i])
            fail_msg("the first lap lacks %s", op_at(i)->name);
    assert_in_range(graphs, op_count(), 2 * op_count());
    arena_free(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_is_met_several_times_in_few_ops),
        cmocka_unit_test(jobs_share_a_first_lap_that_has_every_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
