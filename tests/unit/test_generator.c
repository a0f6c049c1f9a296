// What the generator and the mutators promise of every graph, and what they reach over many.
#include "exec/frameworks/list.h"
#include "exec/frameworks/torch/torch.h"
#include "gen/drills.h"
#include "gen/templates.h"
#include "ir/edit.h"
#include "ir/op_table.h"
#include "ir/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const GenOptions NATIVE = {0};
static const GenOptions FRAMEWORK = {.dialect = &TORCH_FRAMEWORK.dialect, .elements = 64};

static int open_arena(void **state) {
    *state = arena_new();
    return 0;
}

static int close_arena(void **state) {
    arena_free(*state);
    return 0;
}

static void check_options(const GenOptions *options, const Graph *graph) {
    if (!options->dialect) {
        assert_false(graph_is_opaque(graph));
        assert_true(graph_traits(graph) < TRAIT_BIT(TRAIT_FRAMEWORK_OP));
    }
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        const Op *op = node->call.op;
        if (op && options->ops)
            assert_true(options->ops[op->index]);
        if (options->dtypes == 0)
            continue;
        bool mask_or_index = node->dtype == DTYPE_BOOL || node->dtype == DTYPE_I64;
        if (!op && !node->input.is_scalar && !mask_or_index)
            assert_true(options->dtypes & DTYPE_BIT(node->dtype));
        for (int j = 0; op && j < op->param_count; j++)
            if (node->call.args[j].kind == ARG_DTYPE)
                assert_true(options->dtypes & DTYPE_BIT(node->call.args[j].dtype));
    }
}

static void check_graph(const GenOptions *options, const Graph *graph, Arena *arena) {
    assert_non_null(graph);
    assert_true(graph_op_count(graph) > 0);
    for (int i = 0; i < graph->node_count; i++)
        assert_false(graph->nodes[i].doubtful);
    assert_int_equal(graph_prune(graph, NULL, 0, arena, NULL)->node_count, graph->node_count);
    assert_true(evaluation_accepts(evaluation_new(graph, arena)));
    check_options(options, graph);
}

static void graphs_are_valid_and_survive_the_text_form(void **state) {
    for (uint64_t seed = 0; seed < 400; seed++) {
        arena_reset(*state);
        const GenOptions *options = seed % 4 ? &FRAMEWORK : &NATIVE;
        const Graph *graph = gen_graph(options, &(Random){seed}, *state);
        check_graph(options, graph, *state);
        const char *text = graph_to_text(graph, *state);
        Error error;
        const Graph *parsed = graph_parse(text, strlen(text), "generated", NULL, *state, &error);
        if (!parsed)
            fail_msg("seed %d: %s", (int)seed, error.message);
        assert_int_equal(graph_hash(parsed), graph_hash(graph));
    }
}

static uint64_t hash_of_offspring(uint64_t seed, Arena *arena) {
    Random random = {seed};
    const Graph *first = gen_graph(&FRAMEWORK, &random, arena);
    const Graph *second = gen_mutate(&FRAMEWORK, first, &random, arena);
    return graph_hash(gen_crossover(&FRAMEWORK, first, second, &random, arena));
}

static void the_seed_decides_everything(void **state) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t hash = hash_of_offspring(seed, *state);
        assert_int_not_equal(hash_of_offspring(seed + 1, *state), hash);
        assert_int_equal(hash_of_offspring(seed, *state), hash);
        arena_reset(*state);
    }
}

static void graphs_reach_every_dtype_and_trait(void **state) {
    enum { GRAPHS = 2500 };
    Traits traits = 0;
    int dtypes[DTYPE_COUNT] = {0}, alone = 0, ops = 0;
    const GenOptions options = {.dialect = &TORCH_FRAMEWORK.dialect};
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        arena_reset(*state);
        const Graph *graph = gen_graph(&options, &(Random){seed}, *state);
        traits |= graph_traits(graph);
        alone += graph->setting_count > 0 || graph->earlier_call_count > 0;
        ops += graph_op_count(graph);
        for (int i = 0; i < graph->node_count; i++)
            dtypes[graph->nodes[i].dtype] += node_owns_buffer(&graph->nodes[i]);
    }
    for (int i = 0; i < TRAIT_COUNT; i++)
        if (!(traits & TRAIT_BIT(i)))
            fail_msg("no graph has the trait: %s", TRAIT_NAMES[i]);
    for (int i = 0; i < DTYPE_COUNT; i++)
        assert_in_range(dtypes[i], 50, dtypes[DTYPE_F32]);
    assert_in_range(alone, GRAPHS * 6 / 100, GRAPHS * 11 / 100);
    assert_in_range(ops, GRAPHS * 9, GRAPHS * 11);
}

// A bit for each parameter that has been seen away from its default, then one for the in-place
// form.
static unsigned forms_of(const Graph *graph, const Op *op) {
    unsigned forms = 0;
    for (int i = 0; graph && i < graph->node_count; i++) {
        const Call *call = &graph->nodes[i].call;
        for (int j = 0; call->op == op && j < op->param_count; j++)
            if (!op->params[j].has_default ||
                !arg_equal(&call->args[j], &op->params[j].default_value))
                forms |= 1U << j;
        if (call->op == op && (call->in_place || !op->has_in_place))
            forms |= 1U << op->param_count;
    }
    return forms;
}

// These keywords are in their rows so that other values can be refused with a reason.
static unsigned fixed_forms(const Op *op) {
    static const char *const FIXED[][2] = {{"instance_norm", "running_mean"},
                                           {"instance_norm", "running_var"},
                                           {"instance_norm", "use_input_stats"},
                                           {"masked_attention", "is_causal"}};
    unsigned forms = 0;
    for (int i = 0; i < COUNT_OF(FIXED); i++)
        if (strcmp(FIXED[i][0], op->name) == 0)
            forms |= 1U << op_param(op, FIXED[i][1]);
    return forms;
}

static void every_op_is_drawn_with_every_keyword(void **state) {
    int missing = 0;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        unsigned forms = fixed_forms(op), all = (2U << op->param_count) - 1;
        for (uint64_t seed = 0; seed < 300 && forms != all; seed++) {
            arena_reset(*state);
            const Graph *graph = gen_small_graph(&FRAMEWORK, op, NULL, &(Random){seed}, *state);
            check_graph(&FRAMEWORK, graph, *state);
            forms |= forms_of(graph, op);
        }
        for (int j = 0; j <= op->param_count; j++) {
            if (forms >> j & 1)
                continue;
            print_error("%s is never drawn with %s\n", op->name,
                        j < op->param_count ? op->params[j].name : "its in-place form");
            missing++;
        }
    }
    assert_int_equal(missing, 0);
}

static void the_first_op_of_a_pair_feeds_the_second(void **state) {
    const char *const pairs[][2] = {{"transpose", "argmin"},  {"gt", "where"},
                                    {"conv2d", "batch_norm"}, {"relu", "cat"},
                                    {"sum", "div"},           {"softmax", "grad"}};
    for (int i = 0; i < COUNT_OF(pairs) * 5; i++) {
        const Op *first = op_find(pairs[i / 5][0]), *second = op_find(pairs[i / 5][1]);
        const Graph *graph =
            gen_small_graph(&FRAMEWORK, first, second, &(Random){(uint64_t)i}, *state);
        check_graph(&FRAMEWORK, graph, *state);
        bool feeds = false;
        for (int j = 0; j < graph->node_count; j++)
            for (int k = 0;
                 graph->nodes[j].call.op == second && k < node_operand_count(&graph->nodes[j]); k++)
                feeds |= graph->nodes[node_operand(&graph->nodes[j], k)].call.op == first;
        assert_true(feeds);
    }
}

static bool *only(const char *first, const char *second, Arena *arena) {
    bool *ops = ARENA_ARRAY(arena, bool, op_count());
    ops[op_find(first)->index] = ops[op_find(second)->index] = true;
    return ops;
}

// The parents are unrestricted, as those of a corpus from an earlier campaign are.
static void restrictions_hold(void **state) {
    const GenOptions cases[] = {
        {.ops = only("conv2d", "conv2d", *state)},
        {.ops = only("add", "cat", *state),
         .dtypes = DTYPE_BIT(DTYPE_U8),
         .dialect = &TORCH_FRAMEWORK.dialect},
        {.ops = only("where", "gather", *state), .dtypes = HALVES},
        {.ops = only("grad", "tanh", *state), .dialect = &TORCH_FRAMEWORK.dialect},
        {.dtypes = BOOLS, .dialect = &TORCH_FRAMEWORK.dialect},
        {.dtypes = DTYPE_BIT(DTYPE_F64), .op_count = 1, .elements = 1},
        {.dtypes = DTYPE_BIT(DTYPE_I8), .op_count = 60},
    };
    for (int i = 0; i < COUNT_OF(cases) * 12; i++) {
        const GenOptions *options = &cases[i % COUNT_OF(cases)];
        Random random = {(uint64_t)i};
        const Graph *graph = gen_graph(options, &random, *state);
        check_graph(options, graph, *state);
        check_graph(options, gen_mutate(options, graph, &random, *state), *state);
        const Graph *foreign = gen_graph(&FRAMEWORK, &random, *state);
        const Graph *children[] = {gen_mutate(options, foreign, &random, *state),
                                   gen_crossover(options, foreign, graph, &random, *state)};
        for (int j = 0; j < COUNT_OF(children); j++)
            if (children[j])
                check_graph(options, children[j], *state);
    }
}

static void impossible_options_give_no_graph(void **state) {
    const GenOptions cases[] = {
        {.ops = only("conv2d", "softmax", *state), .dtypes = BOOLS},
        {.ops = only("grad", "grad", *state), .dialect = &TORCH_FRAMEWORK.dialect},
        {.ops = ARENA_ARRAY(*state, bool, op_count())},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_null(gen_graph(&cases[i], &(Random){1}, *state));
    assert_null(gen_small_graph(&NATIVE, op_find("grad"), NULL, &(Random){1}, *state));
    assert_null(gen_small_graph(&cases[0], op_find("add"), NULL, &(Random){1}, *state));
}

static void lineages_change_and_stay_small(void **state) {
    enum { LINEAGES = 10, GENERATIONS = 80 };
    int ops = 0, same_structure = 0;
    for (uint64_t seed = 0; seed < LINEAGES; seed++) {
        arena_reset(*state);
        Random random = {seed};
        const Graph *founder = gen_graph(&FRAMEWORK, &random, *state), *graph = founder;
        for (int i = 0; i < GENERATIONS; i++) {
            const Graph *child = i % 10 == 9
                                     ? gen_crossover(&FRAMEWORK, graph, founder, &random, *state)
                                     : gen_mutate(&FRAMEWORK, graph, &random, *state);
            check_graph(&FRAMEWORK, child, *state);
            assert_int_not_equal(graph_hash(child), graph_hash(graph));
            assert_in_range(graph_op_count(child), 1, 30);
            same_structure += graph_structure_hash(child) == graph_structure_hash(graph);
            ops += graph_op_count(child);
            graph = child;
        }
    }
    assert_in_range(ops, LINEAGES * GENERATIONS * 7, LINEAGES * GENERATIONS * 13);
    assert_in_range(same_structure, 1, LINEAGES * GENERATIONS / 5);
}

// Every word that a `(`, `!` or `|` follows outside parentheses is meant as an op.
static void check_op_names(const char *text, Arena *arena) {
    const char *builtins = " tensor input like turned number dim again next operand keep gapped ";
    for (const char *at = text; *at; at++) {
        if (*at == '(')
            at = strchr(at, ')');
        size_t length = strspn(at, "@abcdefghijklmnopqrstuvwxyz_0123456789");
        const char *word = arena_format(arena, "%.*s", (int)length, at);
        bool known = op_find(word) || strstr(builtins, arena_format(arena, " %s ", word)) ||
                     strcmp(word, "@any") == 0;
        for (int family = 0; family < FAMILY_COUNT; family++)
            known |= word[0] == '@' && strcmp(word + 1, FAMILY_NAMES[family]) == 0;
        if (length > 0 && strchr("(!|", at[length]) && !known)
            fail_msg("no op is named %s, in: %s", word, text);
        at += length > 0 ? length - 1 : 0;
    }
}

static void templates_name_real_ops_and_mostly_fit(void **state) {
    enum { TRIALS = 40 };
    for (int i = 0; i < TEMPLATE_COUNT; i++) {
        check_op_names(TEMPLATES[i].text, *state);
        int complete = 0;
        for (uint64_t seed = 0; seed < TRIALS; seed++) {
            arena_reset(*state);
            Random random = {seed};
            Draft draft = draft_start(&FRAMEWORK, THEME_PLAIN, graph_new(*state), &random);
            complete += draft_read_template(&draft, &TEMPLATES[i]);
        }
        if (complete < TRIALS / 2)
            fail_msg("complete %d times of %d: %s", complete, TRIALS, TEMPLATES[i].text);
    }
}

static void templates_of_frameworks_name_real_ops_and_fit(void **state) {
    enum { TRIALS = 60 };
    for (const Framework *const *each = FRAMEWORKS; *each; each++) {
        GenOptions options = {.dtypes = F32, .dialect = &(*each)->dialect};
        for (int i = 0; i < dialect_template_count(options.dialect); i++) {
            Template template = {.text = options.dialect->templates[i]};
            check_op_names(template.text, *state);
            int complete = 0;
            for (uint64_t seed = 0; seed < TRIALS; seed++) {
                arena_reset(*state);
                Draft draft =
                    draft_start(&options, THEME_PLAIN, graph_new(*state), &(Random){seed});
                complete += draft_read_template(&draft, &template);
            }
            if (complete < TRIALS / 4)
                fail_msg("complete %d times of %d: %s", complete, TRIALS, template.text);
        }
    }
}

static void drills_give_valid_graphs_that_serve_their_purpose(void **state) {
    const GenOptions cases[] = {
        FRAMEWORK, NATIVE, {.dtypes = BOOLS, .dialect = &TORCH_FRAMEWORK.dialect}};
    Arena *arena = arena_new();
    for (const GenOptions *options = cases; options < cases + COUNT_OF(cases); options++) {
        int count;
        const Drill *drills = drills_list(options, *state, &count);
        double weight = 0, lost = 0;
        for (int i = 0; i < count; i++) {
            arena_reset(arena);
            const Drill *drill = &drills[i];
            const Graph *graph = drill_graph(options, drill, &(Random){(uint64_t)i}, arena);
            weight += drill->weight;
            lost += graph ? 0 : drill->weight;
            if (graph)
                check_graph(options, graph, arena);
            if (graph && drill->op)
                assert_true(forms_of(graph, drill->op) &
                            (drill->keyword < 0 ? ~0U : 1U << drill->keyword));
        }
        assert_true(lost < (options->dtypes ? 0.5 : 0.03) * weight);
    }
    arena_free(arena);
}

static void traits_describe_a_graph(void **state) {
    const char *text = "unfuse 1\n"
                       "x = f32[2, 3] {1}\n"
                       "y = mul(x, 2)\n"
                       "v = select(x, dim=0, index=1)\n"
                       "w = add_(v, v)\n"
                       "return y, w\n";
    Error error;
    const Graph *graph = graph_parse(text, strlen(text), "test", NULL, *state, &error);
    assert_non_null(graph);
    assert_int_equal(graph_traits(graph),
                     TRAIT_BIT(TRAIT_NUMBER_OPERAND) | TRAIT_BIT(TRAIT_VIEW) |
                         TRAIT_BIT(TRAIT_REPEATED_OPERAND) | TRAIT_BIT(TRAIT_WRITE_TO_INPUT) |
                         TRAIT_BIT(TRAIT_WRITE_THROUGH_VIEW) | TRAIT_BIT(TRAIT_READ_BEFORE_WRITE) |
                         TRAIT_BIT(TRAIT_SEVERAL_OUTPUTS) | TRAIT_BIT(TRAIT_OUTPUT_ALIASES_INPUT));
}

static void a_mutant_may_have_its_list_in_another_order(void **state) {
    const char *text =
        "unfuse 1\na = f32[2] {1, 2}\nb = f32[2] {3, 4}\ny = cat([a, b])\nreturn y\n";
    Error error;
    const Graph *graph = graph_parse(text, strlen(text), "test", NULL, *state, &error);
    Random random = {1};
    int swapped = 0;
    for (int i = 0; i < 50; i++) {
        const Graph *child = gen_mutate_argument(&FRAMEWORK, graph, &random, *state);
        const Arg *list = child ? &child->nodes[child->node_count - 1].call.args[0] : NULL;
        swapped += list && list->count == 2 && list->items[0] > list->items[1];
    }
    assert_true(swapped > 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_arena, close_arena)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(graphs_are_valid_and_survive_the_text_form),
        TEST(the_seed_decides_everything),
        TEST(graphs_reach_every_dtype_and_trait),
        TEST(every_op_is_drawn_with_every_keyword),
        TEST(the_first_op_of_a_pair_feeds_the_second),
        TEST(restrictions_hold),
        TEST(impossible_options_give_no_graph),
        TEST(lineages_change_and_stay_small),
        TEST(a_mutant_may_have_its_list_in_another_order),
        TEST(templates_name_real_ops_and_mostly_fit),
        TEST(templates_of_frameworks_name_real_ops_and_fit),
        TEST(drills_give_valid_graphs_that_serve_their_purpose),
        TEST(traits_describe_a_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
