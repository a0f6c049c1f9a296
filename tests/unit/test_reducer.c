// The predicates here stand for a compiler with one fault: a graph fails if one of its nodes meets
// the fault's condition. Every candidate that reaches them is checked against the contract.
#include "exec/frameworks/torch/torch.h"
#include "gen/gen.h"
#include "ir/eval/evaluate.h"
#include "ir/op_table.h"
#include "ir/text.h"
#include "reducer/gate.h"
#include "reducer/order.h"
#include "reducer/reducer.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct Fault Fault;
typedef struct {
    const Fault *fault;
    const Graph *graph;
    const Node *node, *operand; // the first one, or NULL
    Evaluation *evaluation;
} Site;

enum { SOUND = -1, BATCH = 32 };

struct Fault {
    const Op *op, *producer;              // NULL for any
    int64_t (*element)(const Site *site); // the one that goes wrong, or SOUND
    int calls, calls_allowed;             // 0 allows any number
    uint64_t original;                    // the hash of the graph
    int candidates;                       // tested so far
};

static Arena *arena;

static Outcome outcome_of(const Fault *fault, const Graph *graph) {
    Arena *scratch = arena_new();
    Site site = {fault, graph, .evaluation = evaluation_new(graph, scratch)};
    Outcome outcome = {false, -1, -1};
    assert_true(evaluation_accepts(site.evaluation));
    for (int i = 0; i < graph->node_count && !outcome.fails; i++) {
        site.node = &graph->nodes[i];
        site.operand =
            node_operand_count(site.node) ? &graph->nodes[node_operand(site.node, 0)] : NULL;
        if (node_is_input(site.node) || (fault->op && site.node->call.op != fault->op) ||
            (fault->producer && (!site.operand || site.operand->call.op != fault->producer)))
            continue;
        int64_t element = fault->element(&site);
        outcome.fails = element != SOUND;
        for (int k = 0; outcome.fails && k < graph->output_count; k++)
            if (graph->observations[k].node == i)
                outcome = (Outcome){true, k, element};
    }
    arena_free(scratch);
    return outcome;
}

static bool test(void *context, const Graph *const *candidates, int count, Outcome *outcomes) {
    Fault *fault = context;
    if (fault->calls_allowed && fault->calls == fault->calls_allowed)
        return false;
    fault->calls++;
    fault->candidates += count;
    int structures = 1;
    for (int i = 0; i < count; i++) {
        structures += graph_structure_hash(candidates[i]) != graph_structure_hash(candidates[0]);
        outcomes[i] = outcome_of(fault, candidates[i]);
    }
    assert_in_range(structures, 1, BATCH);
    return true;
}

static const void *ones(void *context, const Graph *graph, int index, Arena *into) {
    (void)context;
    const Node *node = &graph->nodes[index];
    int64_t count = shape_elements(&node->layout.shape);
    void *elements = arena_alloc(into, dtype_bytes(node->dtype, count));
    for (int64_t i = 0; i < count; i++)
        dtype_store(node->dtype, elements, i,
                    dtype_convert(DTYPE_I64, node->dtype, (Cell){.i = 1}));
    return elements;
}

static Predicate predicate_of(Fault *fault) {
    return (Predicate){.context = fault, .test = test, .opaque_value = ones, .batch_size = BATCH};
}

static Graph *parse(const char *body) {
    Error error;
    const char *text = arena_format(arena, "unfuse 1\n%s", body);
    Graph *graph = graph_parse(text, strlen(text), "test", NULL, arena, &error);
    if (!graph)
        fail_msg("%s", error.message);
    return graph;
}

static Reduction reduce(const Graph *graph, Fault fault) {
    Outcome outcome = outcome_of(&fault, graph);
    assert_true(outcome.fails);
    Predicate predicate = predicate_of(&fault);
    Reduction reduction = reduce_graph(graph, outcome, &predicate, arena);
    assert_true(outcome_of(&fault, reduction.graph).fails);
    assert_true(order_compare(reduction.graph, graph) <= 0);
    return reduction;
}

static void assert_within(Reduction reduction, int ops, int64_t elements, int rounds) {
    if (graph_op_count(reduction.graph) > ops || reduction.graph->input_elements > elements ||
        reduction.rounds > rounds)
        fail_msg("after %d rounds:\n%s", reduction.rounds, graph_to_text(reduction.graph, arena));
}

static void assert_reduces_to(const char *body, Fault fault, const char *expected) {
    const char *text = graph_to_text(reduce(parse(body), fault).graph, arena);
    assert_string_equal(text + strlen("unfuse 1\n"), expected);
}

static double operand_value(const Site *site, int64_t element) {
    return dtype_as_double(site->operand->dtype,
                           evaluate(site->evaluation, site->operand->step)[element]);
}

static int64_t operand_elements(const Site *site) {
    return site->operand ? shape_elements(&site->operand->layout.shape) : 0;
}

static int64_t find_value(const Site *site, double low, double high) {
    for (int64_t i = 0; i < operand_elements(site); i++)
        if (operand_value(site, i) >= low && operand_value(site, i) <= high)
            return i;
    return SOUND;
}

static int64_t always(const Site *site) {
    return shape_elements(&site->node->layout.shape) > 0 ? 0 : SOUND;
}

static int64_t on_negative(const Site *site) { return find_value(site, -HUGE_VAL, -0.5); }
static int64_t on_huge(const Site *site) { return find_value(site, 1e20, HUGE_VAL); }

static int64_t in_tail(const Site *site) {
    int64_t count = operand_elements(site);
    return count > 16 && count % 16 != 0 ? count - 1 : SOUND;
}

static int64_t in_vector(const Site *site) {
    const Shape *shape = &site->operand->layout.shape;
    return shape->rank > 0 && shape->dims[shape->rank - 1] >= 16 ? always(site) : SOUND;
}

static int64_t on_strides(const Site *site) {
    return site->operand && !layout_is_contiguous(&site->operand->layout) ? always(site) : SOUND;
}

// A generated graph, with a fault that one of its nodes meets, chosen at random. NULL if none does.
static const Graph *plant(GenOptions options, Random *random, Fault *fault, bool needs_pair) {
    const Graph *graph = gen_graph(&options, random, arena);
    for (int attempt = 0; graph && attempt < 50; attempt++) {
        const Node *node = &graph->nodes[random_below(random, graph->node_count)];
        if (node_is_input(node) || node_operand_count(node) == 0 || node->call.op->outside)
            continue;
        fault->op = node->call.op;
        fault->producer = needs_pair ? graph->nodes[node_operand(node, 0)].call.op : NULL;
        if ((fault->producer || !needs_pair) && outcome_of(fault, graph).fails)
            return graph;
    }
    return NULL;
}

// Sizes are related in ways that the reducer has to guess, so a few may stay larger.
static void check_quality(Fault fault, bool needs_pair, int ops, int64_t elements, int rounds) {
    enum { TRIALS = 20 };
    Random random = {7};
    int small = 0, quick = 0;
    for (int trial = 0; trial < TRIALS;) {
        arena_reset(arena);
        GenOptions options = {.dtypes = ALL_DTYPES,
                              .op_count = 25,
                              .dialect = trial % 3 == 0 ? &TORCH_FRAMEWORK.dialect : NULL};
        const Graph *graph = plant(options, &random, &fault, needs_pair);
        if (!graph)
            continue;
        Reduction reduction = reduce(graph, fault);
        small += reduction.graph->input_elements <= elements;
        quick += reduction.rounds <= rounds;
        assert_in_range(graph_op_count(reduction.graph), 1, ops);
        trial++;
    }
    assert_in_range(small, TRIALS * 9 / 10, TRIALS);
    assert_in_range(quick, TRIALS * 9 / 10, TRIALS);
}

static void one_op_faults(void **state) {
    (void)state;
    check_quality((Fault){.element = always}, false, 1, 16, 5);
}

static void faults_of_a_value(void **state) {
    (void)state;
    check_quality((Fault){.element = on_negative}, false, 1, 16, 5);
}

static void faults_of_two_ops(void **state) {
    (void)state;
    check_quality((Fault){.element = always}, true, 2, 64, 8);
}

static void faults_of_a_size(void **state) {
    (void)state;
    check_quality((Fault){.element = in_tail}, false, 1, 64, 12);
    check_quality((Fault){.element = in_vector}, false, 1, 64, 12);
}

static void faults_of_a_stride(void **state) {
    (void)state;
    check_quality((Fault){.element = on_strides}, false, 2, 64, 10);
}

static const char *chain(int length) {
    static const char *const OPS[] = {"sin", "neg", "tanh", "cos", "abs", "atan", "sigmoid"};
    const char *text = "v0 = f32[4, 8, 64] normal(0, 1, seed=1)\n";
    for (int i = 1; i <= length; i++) {
        const char *op = i == length * 2 / 3       ? "relu"
                         : i == length * 2 / 3 - 1 ? "exp"
                                                   : OPS[i % 7];
        text = arena_format(arena, "%sv%d = %s(v%d)\n", text, i, op, i - 1);
    }
    return arena_format(arena, "%sreturn v%d", text, length);
}

static void long_chains_take_few_rounds(void **state) {
    (void)state;
    Fault alone = {op_find("relu"), NULL, always};
    Fault pair = {op_find("relu"), op_find("exp"), always};
    assert_within(reduce(parse(chain(25)), alone), 1, 1, 2);
    assert_within(reduce(parse(chain(25)), pair), 2, 1, 4);
    assert_within(reduce(parse(chain(200)), alone), 1, 1, 2);
    assert_within(reduce(parse(chain(200)), pair), 2, 1, 6);
}

static void large_generated_graphs_shrink(void **state) {
    (void)state;
    Random random = {3};
    for (int trial = 0; trial < 4;) {
        arena_reset(arena);
        Fault fault = {.element = always};
        GenOptions options = {.dtypes = ALL_DTYPES, .op_count = 200, .elements = 64};
        const Graph *graph = plant(options, &random, &fault, true);
        if (graph && graph_op_count(graph) >= 100) {
            assert_within(reduce(graph, fault), 2, 64, 14);
            trial++;
        }
    }
}

static int64_t in_groups(const Site *site) {
    const Call *call = &site->node->call;
    int groups = op_param(call->op, "groups") >= 0 ? op_param(call->op, "groups")
                                                   : op_param(call->op, "num_groups");
    int64_t count = call->args[groups].integer;
    return count > 1 && site->operand->layout.shape.dims[1] > count ? 0 : SOUND;
}

static int64_t in_wide_kernel(const Site *site) {
    return site->graph->nodes[node_operand(site->node, 1)].layout.shape.dims[3] >= 3 ? 0 : SOUND;
}

static void related_sizes_shrink_together(void **state) {
    (void)state;
    const Graph *graph = parse("x = f32[4, 12, 20, 20] normal(0, 1, seed=1)\n"
                               "w = f32[24, 4, 5, 5] normal(0, 1, seed=2)\n"
                               "b = f32[24] range(0, 1)\n"
                               "c = conv2d(x, w, b, stride=2, padding=2, groups=3)\n"
                               "g = group_norm(c, 6, b, b)\n"
                               "r = reshape(g, [4, 2400])\n"
                               "y = log(r)\nreturn y");
    assert_within(reduce(graph, (Fault){op_find("conv2d"), NULL, in_groups}), 1, 8, 8);
    assert_within(reduce(graph, (Fault){op_find("conv2d"), NULL, in_wide_kernel}), 1, 6, 8);
    assert_within(reduce(graph, (Fault){op_find("group_norm"), NULL, in_groups}), 1, 4, 8);
    assert_within(reduce(graph, (Fault){op_find("group_norm"), op_find("conv2d"), always}), 2, 8,
                  6);
    assert_within(reduce(graph, (Fault){op_find("log"), op_find("reshape"), always}), 2, 2, 6);
}

static void the_one_value_that_matters_stays(void **state) {
    (void)state;
    assert_reduces_to("x = f64[2, 4] {1.5, 2, 3, 4.25, 5, 6, 7.654321e27, 8}\n"
                      "y = abs(x)\nz = sqrt(y)\nreturn z",
                      (Fault){op_find("sqrt"), NULL, on_huge},
                      "y = f32[1] {1e+21}\nz = sqrt(y)\nreturn z\n");
}

static int64_t on_cancelling(const Site *site) {
    return on_huge(site) != SOUND && find_value(site, -HUGE_VAL, -1e20) != SOUND ? 0 : SOUND;
}

static void values_far_apart_come_together(void **state) {
    (void)state;
    Graph *graph = parse("x = f32[500] normal(0, 1, seed=1)\ny = sum(x)\nreturn y");
    float *values = (float *)graph->nodes[0].input.data;
    values[31] = 3e30F;
    values[440] = -3e30F;
    assert_within(reduce(graph, (Fault){.element = on_cancelling}), 1, 2, 12);
}

static int64_t gives_huge(const Site *site) {
    const Cell *values = evaluate(site->evaluation, site->node->step);
    for (int64_t i = 0; i < shape_elements(&site->node->layout.shape); i++)
        if (values[i].f > 1e10)
            return i;
    return SOUND;
}

static void a_cut_sees_earlier_writes(void **state) {
    (void)state;
    const Graph *graph = parse("x = f32[3, 4] {1}\ny = neg(x)\nrow = select(y, 0, 2)\n"
                               "mul_(row, -1e25)\nz = sqrt(y)\nreturn z");
    assert_within(reduce(graph, (Fault){op_find("sqrt"), NULL, gives_huge}), 1, 1, 3);
}

static int64_t when_recompiled(const Site *site) {
    const Graph *graph = site->graph;
    bool met = graph_setting(graph, "torch.dynamic") && graph->earlier_call_count > 0 &&
               site->operand->dtype == DTYPE_F16;
    return met ? 0 : SOUND;
}

static void only_the_features_that_matter_stay(void **state) {
    (void)state;
    static const char BODY[] = "set torch.dynamic = true\nset torch.mode = default\n"
                               "x = f16[3, 4] strides(1, 3) offset(2) {2}\n"
                               "y = f16[4] {3}\nc = float 0.37\nz = add_(x, y, alpha=c)\n"
                               "before y = f16[1]\nbefore c = float 2\nreturn z, y";
    assert_reduces_to(BODY, (Fault){.element = always},
                      "x = f32[1] {1}\ny = f32[1] {1}\nz = add(x, y)\nreturn z\n");
    const Graph *graph = reduce(parse(BODY), (Fault){.element = when_recompiled}).graph;
    assert_int_equal(graph->setting_count, 1);
    assert_int_equal(graph->earlier_call_count, 1);
    assert_int_equal(graph->input_elements, 2);
}

static int64_t when_other_is_trained(const Site *site) {
    const Arg *other = &site->node->call.args[1];
    return site->graph->nodes[other->node].input.requires_grad ? 0 : SOUND;
}

static void only_the_input_that_must_keeps_requires_grad(void **state) {
    (void)state;
    assert_reduces_to("x = f32[1] requires_grad {1}\ny = f32[1] requires_grad {1}\n"
                      "z = add(x, y)\nreturn z",
                      (Fault){.element = when_other_is_trained},
                      "x = f32[1] {1}\ny = f32[1] requires_grad {1}\nz = add(x, y)\nreturn z\n");
}

static void the_same_graph_gives_the_same_result(void **state) {
    (void)state;
    Random random = {11};
    for (int trial = 0; trial < 5; trial++) {
        Fault fault = {.element = on_negative};
        const Graph *graph = plant((GenOptions){.dtypes = ALL_DTYPES}, &random, &fault, true);
        if (!graph)
            continue;
        Reduction first = reduce(graph, fault), second = reduce(graph, fault);
        assert_int_equal(graph_hash(first.graph), graph_hash(second.graph));
        assert_int_equal(first.candidates, second.candidates);
    }
}

static void stopping_keeps_the_best_so_far(void **state) {
    (void)state;
    const Graph *graph = parse(chain(25));
    Fault fault = {op_find("relu"), NULL, always, .calls_allowed = 1};
    Reduction stopped = reduce(graph, fault);
    assert_int_equal(graph_op_count(stopped.graph), 1);
    assert_int_equal(stopped.graph->input_elements, graph->input_elements);

    fault.calls_allowed = 0;
    Predicate predicate = predicate_of(&fault);
    predicate.max_rounds = 1;
    Reduction limited = reduce_graph(graph, outcome_of(&fault, graph), &predicate, arena);
    assert_int_equal(limited.rounds, 1);
    assert_int_equal(graph_structure_hash(limited.graph), graph_structure_hash(stopped.graph));

    predicate = predicate_of(&fault);
    predicate.batch_size = 1;
    assert_within(reduce_graph(graph, outcome_of(&fault, graph), &predicate, arena), 1, 1, 40);
}

static void costly_values_keep_to_their_limit(void **state) {
    (void)state;
    const Graph *graph = parse(chain(25));
    int tried[2];
    for (int limit = 0; limit < 2; limit++) {
        Fault fault = {op_find("relu"), NULL, always};
        Predicate predicate = predicate_of(&fault);
        predicate.max_rounds = 1;
        predicate.max_value_candidates = limit;
        Reduction reduction = reduce_graph(graph, outcome_of(&fault, graph), &predicate, arena);
        tried[limit] = fault.candidates - reduction.candidates;
    }
    assert_true(tried[0] > 2);
    assert_in_range(tried[1], 1, 2); // filling with the failing element is tried besides
}

static int64_t after_transpose_and_pointwise(const Site *site) {
    const Node *middle = site->operand;
    if (!middle || node_is_input(middle) || middle->call.op->family != FAMILY_POINTWISE)
        return SOUND;
    const Layout *layout = &site->graph->nodes[node_operand(middle, 0)].layout;
    return layout->shape.rank == 2 && layout->strides[0] < layout->strides[1] ? 0 : SOUND;
}

static bool cannot_run(void *context, const Op *op) {
    (void)context, (void)op;
    return false;
}

static void wildcards_are_the_ops_that_only_have_to_be_there(void **state) {
    (void)state;
    const Graph *graph = parse("x = f32[2, 2] range(1, 1)\nt = transpose(x, 0, 1)\n"
                               "p = mul(t, 3)\ny = argmin(p)\nreturn y");
    Fault fault = {op_find("argmin"), NULL, after_transpose_and_pointwise};
    Predicate predicate = predicate_of(&fault);
    bool wild[4];
    reduce_find_wildcards(graph, &predicate, wild);
    assert_memory_equal(wild, ((bool[]){false, false, true, false}), sizeof wild);
    assert_int_equal(fault.calls, 1);

    fault = (Fault){.element = always};
    reduce_find_wildcards(graph, &predicate, wild);
    assert_int_equal(wild[1] + wild[2] + wild[3], 2);

    predicate.can_run = cannot_run;
    reduce_find_wildcards(graph, &predicate, wild);
    assert_int_equal(wild[1] + wild[2] + wild[3], 0);

    const Graph *writes = parse(
        "x = f32[2, 2] {1}\ny = f32[2, 2] {2}\nv = t(x)\nc = copy_(y, v)\nz = zero_(x)\nreturn c");
    bool wild_writes[5];
    reduce_find_wildcards(writes, &predicate, wild_writes);
    assert_memory_equal(wild_writes, ((bool[]){false, false, true, false, true}),
                        sizeof wild_writes);
}

// Fails at random, which takes the passes down paths that no sensible fault would.
static int64_t by_chance(const Site *site) {
    int64_t count = shape_elements(&site->node->layout.shape);
    uint64_t hash = graph_hash(site->graph);
    bool fails = hash == site->fault->original || hash % 8 == 0;
    return fails && count > 0 ? (int64_t)(hash / 8 % (uint64_t)count) : SOUND;
}

static void any_predicate_leaves_a_valid_graph(void **state) {
    (void)state;
    Random random = {5};
    for (int trial = 0; trial < 100; trial++) {
        arena_reset(arena);
        GenOptions options = {.dtypes = ALL_DTYPES,
                              .dialect = trial % 2 ? &TORCH_FRAMEWORK.dialect : NULL,
                              .op_count = 1 + trial % 6};
        const Graph *graph = gen_graph(&options, &random, arena);
        Fault fault = {.element = by_chance, .original = graph ? graph_hash(graph) : 0};
        if (!graph || !outcome_of(&fault, graph).fails)
            continue;
        const Graph *reduced = reduce(graph, fault).graph;
        const char *text = graph_to_text(reduced, arena);
        assert_int_equal(graph_hash(parse(text + strlen("unfuse 1\n"))), graph_hash(reduced));
        Predicate predicate = predicate_of(&fault);
        reduce_find_wildcards(reduced, &predicate, ARENA_ARRAY(arena, bool, reduced->node_count));
    }
}

static Graph *other_graph(Subject *subject, const Change *change, Arena *unused) {
    (void)subject, (void)unused;
    return parse(change->data);
}

// Or two graphs of one rank could take each other's place for ever.
static void a_candidate_must_be_strictly_simpler(void **state) {
    (void)state;
    static const char ORIGINAL[] = "x = f32[2] {1, 0}\ny = neg(x)\nreturn y",
                      ALIKE[] = "x = f32[2] {0, 1}\ny = neg(x)\nreturn y",
                      SMALLER[] = "x = f32[1] {1}\ny = neg(x)\nreturn y";
    assert_int_equal(order_compare(parse(ALIKE), parse(ORIGINAL)), 0);
    Predicate predicate = predicate_of(&(Fault){0});
    Gate *gate = gate_new(parse(ORIGINAL), (Outcome){true, -1, -1}, &predicate);
    gate_open(gate, BATCH, false);
    gate_offer(gate, (Change){other_graph, .data = ALIKE, .fingerprint = 1});
    assert_int_equal(gate_count(gate), 0);
    gate_offer(gate, (Change){other_graph, .data = SMALLER, .fingerprint = 2});
    assert_int_equal(gate_count(gate), 1);
    gate_free(gate);
}

static void a_route_that_does_not_matter_goes(void **state) {
    (void)state;
    const char *routed = "x = f32[1] {1}\ny = neg(x) via cond\nreturn y";
    assert_true(order_compare(parse("x = f32[1] {1}\ny = neg(x)\nreturn y"), parse(routed)) < 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_predicate_leaves_a_valid_graph),
        cmocka_unit_test(a_candidate_must_be_strictly_simpler),
        cmocka_unit_test(a_route_that_does_not_matter_goes),
        cmocka_unit_test(one_op_faults),
        cmocka_unit_test(faults_of_a_value),
        cmocka_unit_test(faults_of_two_ops),
        cmocka_unit_test(faults_of_a_size),
        cmocka_unit_test(faults_of_a_stride),
        cmocka_unit_test(long_chains_take_few_rounds),
        cmocka_unit_test(large_generated_graphs_shrink),
        cmocka_unit_test(related_sizes_shrink_together),
        cmocka_unit_test(the_one_value_that_matters_stays),
        cmocka_unit_test(values_far_apart_come_together),
        cmocka_unit_test(a_cut_sees_earlier_writes),
        cmocka_unit_test(only_the_features_that_matter_stay),
        cmocka_unit_test(only_the_input_that_must_keeps_requires_grad),
        cmocka_unit_test(the_same_graph_gives_the_same_result),
        cmocka_unit_test(stopping_keeps_the_best_so_far),
        cmocka_unit_test(costly_values_keep_to_their_limit),
        cmocka_unit_test(wildcards_are_the_ops_that_only_have_to_be_there),
    };
    arena = arena_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failed;
}
