// The values that input sets hold, and what they do to a campaign's outputs.
#include "exec/eager/eager.h"
#include "gen/gen.h"
#include "gen/values/specials.h"
#include "ir/eval/evaluate.h"
#include "ir/text.h"
#include "oracle/judge.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SETS = 200 };

typedef struct {
    Arena *arena;
    const Graph *graph;
    char *sets;
} Drawn;

static int open_drawn(void **state) {
    Arena *arena = arena_new();
    *state = arena_copy(arena, &(Drawn){.arena = arena}, sizeof(Drawn));
    return 0;
}

static int close_drawn(void **state) {
    arena_free(((Drawn *)*state)->arena);
    return 0;
}

static void draw_sets(Drawn *drawn, const char *body) {
    const char *text = arena_format(drawn->arena, "unfuse 1\n%s", body);
    Error error;
    drawn->graph = graph_parse(text, strlen(text), "test", NULL, drawn->arena, &error);
    if (!drawn->graph)
        fail_msg("%s", error.message);
    drawn->sets = arena_alloc(drawn->arena, SETS * drawn->graph->set_size);
    gen_input_sets(drawn->graph, &(Random){1}, SETS, drawn->sets);
}

static double element(const Drawn *drawn, int set, int input, int index) {
    const Node *node = &drawn->graph->nodes[input];
    const char *buffer = drawn->sets + (size_t)set * drawn->graph->set_size + node->set_offset;
    return dtype_as_double(node->dtype, dtype_load(node->dtype, buffer, index));
}

static bool same(double a, double b) {
    return (isnan(a) && isnan(b)) || (a == b && !signbit(a) == !signbit(b));
}

static void sets_start_with_the_own_values_and_differ(void **state) {
    Drawn *drawn = *state;
    draw_sets(drawn, "x = f32[5] {1, 2, 3, 4, -5}\ny = neg(x)\nreturn y\n");
    size_t size = drawn->graph->set_size;
    assert_true(element(drawn, 0, 0, 4) == -5);
    for (size_t i = 0; i < SETS; i++)
        for (size_t j = 0; j < i; j++)
            assert_memory_not_equal(drawn->sets + i * size, drawn->sets + j * size, size);
    char *again = arena_alloc(drawn->arena, SETS * size);
    memset(again, 0xff, SETS * size);
    gen_input_sets(drawn->graph, &(Random){1}, SETS, again);
    assert_memory_equal(again, drawn->sets, SETS * size);
}

static void two_operands_meet_in_every_pair_of_specials(void **state) {
    Drawn *drawn = *state;
    const DType dtypes[] = {DTYPE_F32, DTYPE_F16, DTYPE_I32};
    for (int d = 0; d < COUNT_OF(dtypes); d++) {
        const char *name = DTYPES[dtypes[d]].name;
        draw_sets(drawn, arena_format(drawn->arena,
                                      "a = %s[40] {-1}\nb = %s[40] {-1}\ny = mul(a, b)\nreturn y\n",
                                      name, name));
        Cell specials[CORE_SPECIAL_COUNT];
        specials_core(dtypes[d], specials);
        for (int pair = 0; pair < CORE_SPECIAL_COUNT * CORE_SPECIAL_COUNT; pair++) {
            double wanted[2];
            for (int side = 0; side < 2; side++) {
                Cell cell = specials[side ? pair / CORE_SPECIAL_COUNT : pair % CORE_SPECIAL_COUNT];
                wanted[side] = d < 2 ? dtype_round(dtypes[d], cell.f) : (double)cell.i;
            }
            bool met = false;
            for (int i = 0; i < SETS * 40 && !met; i++)
                met = same(element(drawn, i / 40, 0, i % 40), wanted[0]) &&
                      same(element(drawn, i / 40, 1, i % 40), wanted[1]);
            if (!met)
                fail_msg("%s: %g never meets %g", name, wanted[0], wanted[1]);
        }
    }
}

static void sets_hold_each_kind_of_value(void **state) {
    Drawn *drawn = *state;
    draw_sets(drawn, "x = f32[8, 8] normal(0, 1, seed=1)\ny = clamp(x, min=0.37)\nreturn y\n");
    bool classes[CLASS_COUNT] = {false};
    int at_threshold = 0, beside_threshold = 0, at_exp_limit = 0, constant = 0, near_max = 0,
        lone_nan = 0;
    for (int set = 0; set < SETS; set++) {
        int equal = 0, huge = 0, nans = 0;
        for (int i = 0; i < 64; i++) {
            double value = element(drawn, set, 0, i);
            classes[dtype_classify(DTYPE_F32, (Cell){.f = value})] = true;
            at_threshold += value == (double)0.37F;
            beside_threshold += value == (double)nextafterf(0.37F, 1);
            at_exp_limit += value > log((double)FLT_MAX) && value < log(2.0 * (double)FLT_MAX);
            equal += value == element(drawn, set, 0, 0);
            huge += isfinite(value) && fabs(value) > 1e36;
            nans += isnan(value) != 0;
        }
        constant += equal == 64;
        near_max += huge > 48;
        lone_nan += nans == 1;
    }
    for (int i = 0; i < CLASS_COUNT; i++)
        assert_true(classes[i]);
    assert_true(at_threshold > 0 && beside_threshold > 0 && at_exp_limit > 0);
    assert_true(constant > 0 && near_max > 0 && lone_nan > 0);
}

static void a_variance_is_mostly_positive(void **state) {
    Drawn *drawn = *state;
    draw_sets(drawn, "x = f32[2, 8] {1}\nm = f32[8] {0}\nv = f32[8] {-1}\n"
                     "y = batch_norm(x, m, v)\nreturn y\n");
    int negative = 0;
    for (int i = 0; i < SETS * 8; i++)
        negative += element(drawn, i / 8, 2, i % 8) < 0;
    assert_in_range(negative, 8, SETS * 8 / 5);
}

static void neighbours_are_adjacent(void **state) {
    (void)state;
    const float values[] = {1, 0.37F, -2, FLT_MIN, 3e-42F, 1e30F};
    for (int i = 0; i < COUNT_OF(values); i++) {
        float value = values[i];
        assert_true(specials_neighbour(DTYPE_F32, (double)value, 1) ==
                    (double)nextafterf(value, 2 * value));
        assert_true(specials_neighbour(DTYPE_F32, (double)value, -1) ==
                    (double)nextafterf(value, 0));
    }
    assert_true(specials_neighbour(DTYPE_F16, 65504, 1) == 65504);
}

static void measure_graph(const Graph *graph, Random *random, Arena *arena, Tightness *tightness) {
    enum { COUNT = 12 };
    char *sets = arena_alloc(arena, COUNT * graph->set_size);
    gen_input_sets(graph, random, COUNT, sets);
    Executor *eager = eager_executor();
    Error error;
    Result results[COUNT];
    Pack *pack = eager->compile(eager, &graph, 1, &error);
    assert_true(pack && eager->run(eager, pack, 0, sets, COUNT, arena, results, &error));
    eager->release(eager, pack);
    Judge *judge = judge_new(graph, profiles_alike(DEFAULT_PASSES), arena);
    for (size_t i = 0; i < COUNT; i++) {
        if (results[i].status != RUN_OK)
            fail_msg("%s\n%s", results[i].message, graph_to_text(graph, arena));
        Case test = {.set = sets + i * graph->set_size, .eager = &results[i], .fused = &results[i]};
        judge_measure(judge, &test, tightness);
    }
}

// Eager accepts every set, so domains are kept; and extremes reach the outputs without flooding
// them.
static void most_outputs_can_be_judged(void **state) {
    (void)state;
    Arena *arena = arena_new();
    Tightness tightness = {0};
    for (uint64_t seed = 0; seed < 300; seed++) {
        arena_reset(arena);
        Random random = {seed};
        const GenOptions options = {.elements = 64};
        const Graph *graph = gen_graph(&options, &random, arena);
        for (uint64_t i = 0; i < seed % 4; i++)
            graph = gen_mutate(&options, graph, &random, arena);
        measure_graph(graph, &random, arena, &tightness);
    }
    arena_free(arena);
    assert_in_range(tightness.nan, tightness.elements / 100, tightness.elements / 10);
    assert_in_range(tightness.tight, tightness.finite * 8 / 10, tightness.finite);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_drawn, close_drawn)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(sets_start_with_the_own_values_and_differ),
        TEST(two_operands_meet_in_every_pair_of_specials),
        TEST(sets_hold_each_kind_of_value),
        TEST(a_variance_is_mostly_positive),
        cmocka_unit_test(neighbours_are_adjacent),
        cmocka_unit_test(most_outputs_can_be_judged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
