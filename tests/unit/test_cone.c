// Cones against the whole graph that they are taken from, and the judging of large graphs.
#include "gen/gen.h"
#include "oracle/explain/long_double.h"
#include "oracle/judge/cone.h"
#include "tests/unit/oracle_cases.h"

static void expect_same_as_whole(Judge *judge, Ref ref, Random *random, Arena *arena) {
    const Step *step = &judge->graph->steps[ref];
    int64_t elements[9];
    for (int i = 0; i < COUNT_OF(elements); i++)
        elements[i] = random_below(random, step->elements);
    const Cone *cone = cone_new(judge, ref, elements, COUNT_OF(elements), NULL, arena);
    assert_non_null(cone);
    const long double *whole =
        long_double_evaluate(judge->graph, judge->propagation, ref, arena)[ref];
    const long double *part = long_double_evaluate(cone->judge->graph, cone->judge->propagation,
                                                   cone->step, arena)[cone->step];
    for (int i = 0; i < COUNT_OF(elements); i++) {
        const Envelope *expected = &propagate(judge->propagation, ref)[elements[i]];
        assert_string_equal(envelope_text(step->dtype, cone_envelope(cone, elements[i])).text,
                            envelope_text(step->dtype, expected).text);
        long double a = whole[elements[i]], b = part[cone_place(cone, elements[i])];
        // Where rounding picks a position, as in resampling, only the cone's reference follows it.
        Cell cell = dtype_convert(DTYPE_F64, step->dtype, (Cell){.f = (double)a});
        if (!isnan(a) && envelope_contains(step->dtype, expected, cell))
            assert_true(a == b);
    }
}

// Without f64, whose products have a wider envelope where a sum outside the cone reads them.
static void test_a_cone_gives_what_the_whole_graph_does(void **state) {
    Arena *arena = *state;
    Random random = {1};
    GenOptions options = {.dtypes = ALL_DTYPES & ~DTYPE_BIT(DTYPE_F64), .elements = 48};
    int compared = 0;
    for (int index = 0; index < 400; index++) {
        arena_reset(arena);
        const Graph *graph = gen_graph(&options, &random, arena);
        if (!graph)
            continue;
        Judge *judge = judge_new(
            graph, profiles_alike(DEFAULT_PASSES | REWRITE_BIT(REWRITE_FRAMEWORK)), arena);
        for (int i = 0; i < graph->output_count; i++) {
            Ref ref = graph->observations[i].step;
            if (graph->steps[ref].elements > 0) {
                expect_same_as_whole(judge, ref, &random, arena);
                compared++;
            }
        }
    }
    assert_true(compared > 400);
}

static void test_one_wrong_element_of_a_large_result_is_found(void **state) {
    enum { WRONG = 777777 };
    Pair *pair = pair_new(*state,
                          "x = f32[1024, 1] uniform(1, 2, seed=1)\n"
                          "w = f32[1024] uniform(1, 2, seed=2)\n"
                          "p = mul(x, w)\ns = sin(p)\ny = exp(s)\nreturn y",
                          0);
    assert_true(graph_is_large(pair->graph));
    const Observed *fused = pair->fused.observed;
    for (int64_t i = 0; i < 1 << 20; i += 3)
        put(fused, i, (double)nextafterf((float)get(fused, i), 0));
    assert_int_equal(judge_case(pair->judge, &pair->test).verdict, VERDICT_NOISE);

    put(fused, WRONG, get(fused, WRONG) * 1.0001);
    Judgement judgement = judge_case(pair->judge, &pair->test);
    assert_int_equal(judgement.verdict, VERDICT_MISCOMPILE);
    assert_int_equal(judgement.element, WRONG);
    Explanation explanation = explain_case(pair->judge, &pair->test, &judgement, NULL, *state);
    assert_string_equal(explanation.elements[0].index, "[759, 561]");
    assert_string_equal(explanation.nearer, "eager");
    assert_int_equal(explanation.elements[0].envelope[0], '[');
}

static void test_a_deep_graph_has_no_cone(void **state) {
    const char *text = "unfuse 1\nx = f32[1, 256, 8, 8] {1}\nw = f32[256, 256, 3, 3] {1}\n"
                       "a = conv2d(x, w)\nb = conv2d(a, w)\ny = conv2d(b, w)\nreturn y\n";
    Error error;
    const Graph *graph = graph_parse(text, strlen(text), "test", NULL, *state, &error);
    Judge *judge = judge_new(graph, profiles_alike(DEFAULT_PASSES), *state);
    const int64_t first = 0;
    assert_null(cone_new(judge, graph->observations[0].step, &first, 1, NULL, *state));
    const Cone *cone = cone_new(judge, graph->nodes[2].step, &first, 1, NULL, *state);
    assert_string_equal(envelope_text(DTYPE_F32, cone_envelope(cone, first)).text, "2304.0");
}

static void test_a_difference_without_a_cone_is_cleared_only_op_by_op(void **state) {
    Pair *pair = pair_new(
        *state, "x = f32[1500000] {1}\na = mul(x, x)\nb = mul(a, a)\ny = sum(b)\nreturn y", 0);
    put(pair->fused.observed, 0, 1500001);
    assert_int_equal(judge_case(pair->judge, &pair->test).verdict, VERDICT_INCOMPLETE);
    pair->test.ops_are_checked = true;
    assert_int_equal(judge_case(pair->judge, &pair->test).verdict, VERDICT_NOISE);
}

static void test_windows_past_the_limit_of_a_tensor_have_cones(void **state) {
    const char *text = "unfuse 1\nx = f32[1, 4, 2048, 2048] {1}\nw = f32[1, 4, 15, 15] {1}\n"
                       "y = conv2d(x, w, padding=7)\nreturn y\n";
    Error error;
    const Graph *graph = graph_parse(text, strlen(text), "test", NULL, *state, &error);
    assert_non_null(graph);
    const int64_t elements[] = {2040 * 2048 + 100, 2048 * 2048 - 1};
    const Cone *cone = cone_new(judge_new(graph, profiles_alike(DEFAULT_PASSES), *state),
                                graph->observations[0].step, elements, 2, NULL, *state);
    assert_string_equal(envelope_text(DTYPE_F32, cone_envelope(cone, elements[0])).text, "900.0");
    assert_string_equal(envelope_text(DTYPE_F32, cone_envelope(cone, elements[1])).text, "256.0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_a_cone_gives_what_the_whole_graph_does),
        ARENA_TEST(test_one_wrong_element_of_a_large_result_is_found),
        ARENA_TEST(test_a_deep_graph_has_no_cone),
        ARENA_TEST(test_a_difference_without_a_cone_is_cleared_only_op_by_op),
        ARENA_TEST(test_windows_past_the_limit_of_a_tensor_have_cones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
