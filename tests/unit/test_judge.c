// Each verdict and symptom, and the envelopes of generated graphs.
#include "gen/gen.h"
#include "oracle/profile/allowances.h"
#include "oracle_cases.h"

#include <math.h>

#define EXPECT(pair, expected_verdict, expected_symptom)                                           \
    do {                                                                                           \
        Judgement judged = judge_case((pair)->judge, &(pair)->test);                               \
        assert_string_equal(VERDICT_NAMES[judged.verdict], expected_verdict);                      \
        assert_string_equal(SYMPTOM_NAMES[judged.symptom], expected_symptom);                      \
    } while (0)

static const char RELU[] = "x = f32[2, 3] {1, -2, nan, 4, inf, 6}\ny = relu(x)\nreturn y";

static void test_runs_that_fail(void **state) {
    Pair *pair = pair_new(*state, RELU, DEFAULT_PASSES);
    EXPECT(pair, "agree", "none");
    pair->fused.result.status = RUN_RAISED;
    EXPECT(pair, "crash", "exception");
    pair->fused.result.status = RUN_TIMED_OUT;
    EXPECT(pair, "crash", "timeout");
    pair->fused.result.status = RUN_DIED;
    EXPECT(pair, "crash", "signal");
    pair->eager.result.status = RUN_RAISED;
    EXPECT(pair, "rejected", "none");
    pair->eager.result.status = RUN_DIED;
    EXPECT(pair, "eager-fault", "signal");
}

static void test_wrong_values(void **state) {
    Pair *pair = pair_new(*state, RELU, DEFAULT_PASSES);
    put(pair->fused.observed, 2, -(double)NAN);
    EXPECT(pair, "agree", "none");
    put(pair->fused.observed, 1, -0.0);
    EXPECT(pair, "miscompile", "zero-sign");
    put(pair->fused.observed, 0, (double)nextafterf(1, 2));
    EXPECT(pair, "miscompile", "value");
    put(pair->fused.observed, 4, 3e38);
    EXPECT(pair, "miscompile", "inf");
    put(pair->fused.observed, 2, 0);
    Judgement judgement = judge_case(pair->judge, &pair->test);
    assert_int_equal(judgement.symptom, SYMPTOM_NAN);
    assert_int_equal(judgement.element, 2);
    assert_int_equal(judgement.count, 4);
    assert_false(judgement.eager_outside);

    pair->test.excused = (const uint8_t *const[]){(const uint8_t[]){1, 0, 1, 0, 1, 0}, NULL};
    EXPECT(pair, "miscompile", "zero-sign");
}

static void test_the_sign_of_a_zero_convicts_only_beside_a_zero(void **state) {
    Pair *pair = pair_new(*state, "x = f32[3] {1e8, 1, -1e8}\ns = sum(x)\ny = abs(s)\nreturn y", 0);
    put(pair->eager.observed, 0, 1);
    put(pair->fused.observed, 0, -0.0);
    EXPECT(pair, "unstable", "value");
    put(pair->eager.observed, 0, 0);
    EXPECT(pair, "miscompile", "zero-sign");
}

static void test_a_moved_scale_loses_no_nan_and_spoils_no_other_row(void **state) {
    static const char SCALED[] = "x = f32[3, 2] {nan, 1, inf, 1, 1, 2}\nw = f32[2, 1] {1, 3}\n"
                                 "p = matmul(x, w)\ny = mul(p, 0.5)\nreturn y";
    Pair *pair = pair_new(*state, SCALED, REWRITE_BIT(REWRITE_MOVED_SCALES));
    put(pair->fused.observed, 1, (double)NAN);
    EXPECT(pair, "unstable", "nan");
    put(pair->fused.observed, 2, 4);
    EXPECT(pair, "miscompile", "value");
    put(pair->fused.observed, 0, 0);
    EXPECT(pair, "miscompile", "nan");
}

// The fused values are Inductor's, which rounds inside these to 16 bits.
static void test_roundings_inside_a_fused_op(void **state) {
    static const char ATTENTION[] =
        "s = bf16[1, 9] {0, 0.0625, 0.0625, 0.0625, 0.0625, 0.0625, 0.0625, 0.0625, 0.0625}\n"
        "v = bf16[9, 1] {-1, -1, 0, 1, 1, 1, -1, 1, -1}\nw = softmax(s, -1)\ny = matmul(w, "
        "v)\nreturn y";
    Rewrites profile = DEFAULT_PASSES | REWRITE_BIT(REWRITE_FRAMEWORK);
    Pair *pair = pair_new(*state, ATTENTION, profile);
    put(pair->fused.observed, 0, 0.00656);
    EXPECT(pair, "noise", "value");
    put(pair->fused.observed, 0, 0.02);
    EXPECT(pair, "miscompile", "value");

    static const char GLU[] = "x = f16[2] {6e-08, 0.0001}\ny = glu(x)\nreturn y";
    pair = pair_new(*state, GLU, profile);
    put(pair->fused.observed, 0, 0);
    EXPECT(pair, "unstable", "value");
    pair = pair_new(*state, GLU, DEFAULT_PASSES);
    put(pair->fused.observed, 0, 0);
    EXPECT(pair, "miscompile", "value");
}

static void test_an_add_may_join_the_product_before_it(void **state) {
    static const char *const SUMS[] = {"p, c", "c, p"};
    for (int i = 0; i < COUNT_OF(SUMS); i++) {
        const char *lines = arena_format(*state,
                                         "a = f32[1, 2] {1e9}\nb = f32[2, 1] {-1, 1}\n"
                                         "c = f32[1] {1}\np = mm(a, b)\ny = add(%s)\nreturn y",
                                         SUMS[i]);
        Pair *pair = pair_new(*state, lines, REWRITE_BIT(REWRITE_FRAMEWORK));
        put(pair->fused.observed, 0, 0);
        EXPECT(pair, "unstable", "value");
        put(pair->fused.observed, 0, 1e4);
        EXPECT(pair, "miscompile", "value");
        pair = pair_new(*state, lines, DEFAULT_PASSES);
        put(pair->fused.observed, 0, 0);
        EXPECT(pair, "miscompile", "value");
    }
}

static void test_smooth_l1_may_halve_after_squaring(void **state) {
    const char *lines = "x = f32[1] {4e-23}\nt = f32[1] {0}\ny = smooth_l1_loss(x, t)\nreturn y";
    Pair *pair = pair_new(*state, lines, REWRITE_BIT(REWRITE_FRAMEWORK));
    put(pair->fused.observed, 0, 0);
    EXPECT(pair, "unstable", "value");
    put(pair->fused.observed, 0, 1e-44);
    EXPECT(pair, "miscompile", "value");
}

static void test_addcdiv_may_round_its_quotient(void **state) {
    Pair *pair = pair_new(*state,
                          "x = bf16[1] {-1}\na = bf16[1] {1}\nb = bf16[1] {0.98}\n"
                          "y = addcdiv(x, a, b, value=2)\nreturn y",
                          REWRITE_BIT(REWRITE_FRAMEWORK));
    put(pair->fused.observed, 0, 1.046875);
    EXPECT(pair, "noise", "value");
    put(pair->fused.observed, 0, 1.0625);
    EXPECT(pair, "miscompile", "value");
}

static void test_eager_outside(void **state) {
    Pair *pair = pair_new(*state, RELU, DEFAULT_PASSES);
    put(pair->eager.observed, 0, 2);
    EXPECT(pair, "eager-fault", "value");
    put(pair->fused.observed, 0, 3);
    EXPECT(pair, "unexplained", "value");
    put(pair->fused.observed, 0, 2.0001);
    EXPECT(pair, "noise", "value");
    assert_true(judge_case(pair->judge, &pair->test).eager_outside);
    assert_false(judge_measure(pair->judge, &pair->test, &(Tightness){0}));
}

static void test_rounding_is_no_fault(void **state) {
    Pair *pair = pair_new(*state, "x = f32[3] {1e8, 1, -1e8}\ny = sum(x)\nreturn y", 0);
    put(pair->fused.observed, 0, 1);
    EXPECT(pair, "unstable", "value");
    put(pair->fused.observed, 0, 100);
    EXPECT(pair, "miscompile", "value");

    // The same difference is small beside the other elements.
    pair = pair_new(*state,
                    "x = f32[3, 3] {1e8, 1, -1e8, 1e8, 1, 1, 1e8, 1, 1}\n"
                    "y = sum(x, dim=1)\nreturn y",
                    0);
    put(pair->fused.observed, 0, 1);
    EXPECT(pair, "noise", "value");
}

static void test_skipped_rounding_to_16_bits(void **state) {
    Pair *pair =
        pair_new(*state, "x = f32[1] {1.003}\nh = to(x, bf16)\ny = to(h, f32)\nreturn y", 0);
    assert_true(get(pair->eager.observed, 0) == 1);
    put(pair->fused.observed, 0, 1.003);
    EXPECT(pair, "noise", "value");
    put(pair->fused.observed, 0, 1.004);
    EXPECT(pair, "miscompile", "value");
}

static void test_profile_decides_rewrites(void **state) {
    const char *times_zero = "x = f32[1] {inf}\ny = mul(x, 0)\nreturn y";
    const char *subnormal = "x = f32[1] {1e-40}\ny = mul(x, 1e30)\nreturn y";
    const char *bf16_product =
        "x = bf16[1, 1] {9e-41}\nw = bf16[1, 1] {1e30}\ny = mm(x, w)\nreturn y";
    const char *f32_product = "x = f32[1, 1] {9e-41}\nw = f32[1, 1] {1e30}\ny = mm(x, w)\nreturn y";
    const char *bf16_scaling = "x = bf16[1] {9e-41}\ny = mul(x, 1e30)\nreturn y";
    const struct {
        const char *lines;
        Rewrites profile;
        Verdict verdict;
    } cases[] = {
        {times_zero, DEFAULT_PASSES, VERDICT_MISCOMPILE},
        {times_zero, REWRITE_BIT(REWRITE_ALGEBRA), VERDICT_UNSTABLE},
        {subnormal, DEFAULT_PASSES, VERDICT_MISCOMPILE},
        {subnormal, REWRITE_BIT(REWRITE_FLUSH), VERDICT_UNSTABLE},
        {bf16_product, DEFAULT_PASSES, VERDICT_MISCOMPILE},
        {bf16_product, REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS), VERDICT_UNSTABLE},
        {f32_product, REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS), VERDICT_MISCOMPILE},
        {bf16_scaling, REWRITE_BIT(REWRITE_FLUSH_BF16_PRODUCTS), VERDICT_MISCOMPILE},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Pair *pair = pair_new(*state, cases[i].lines, cases[i].profile);
        put(pair->fused.observed, 0, 0);
        assert_int_equal(judge_case(pair->judge, &pair->test).verdict, cases[i].verdict);
    }
}

static void test_identities_leave_a_sum_either_zero(void **state) {
    const char *lines = "x = f32[2] {1, -1}\ny = sum(x)\nreturn y";
    Pair *pair = pair_new(*state, lines, DEFAULT_PASSES);
    put(pair->fused.observed, 0, -0.0);
    EXPECT(pair, "miscompile", "zero-sign");
    pair = pair_new(*state, lines, REWRITE_BIT(REWRITE_IDENTITIES));
    put(pair->fused.observed, 0, -0.0);
    EXPECT(pair, "unstable", "zero-sign");
}

static void test_what_else_a_caller_sees(void **state) {
    Pair *pair = pair_new(*state, "x = f32[2, 1, 3] {1}\ny = relu(x)\nreturn y", 0);
    Observed *output = pair->fused.observed;
    output->layout.strides[1] = 99;
    EXPECT(pair, "agree", "none");
    output->layout.strides[0] = 1;
    EXPECT(pair, "miscompile", "stride");
    output->storage = 1;
    EXPECT(pair, "miscompile", "alias");
    pair->test.values_only = true;
    EXPECT(pair, "agree", "none");
    output->dtype = DTYPE_I32;
    EXPECT(pair, "miscompile", "dtype");
    output->layout.shape = SHAPE(6);
    EXPECT(pair, "miscompile", "shape");

    pair = pair_new(*state, "x = f32[2, 0] {1}\ny = relu(x)\nreturn y", 0);
    pair->fused.observed->layout.strides[0] = 7;
    EXPECT(pair, "agree", "none");
}

static void test_inputs_after_the_call(void **state) {
    Pair *pair = pair_new(*state, RELU, 0);
    put(&pair->fused.observed[1], 2, -(double)NAN);
    EXPECT(pair, "miscompile", "nan");

    pair = pair_new(*state, "x = f32[2] {-1, 2}\ny = relu_(x)\nz = neg(y)\nreturn z", 0);
    put(&pair->fused.observed[1], 0, -1);
    EXPECT(pair, "miscompile", "value");
    assert_int_equal(judge_case(pair->judge, &pair->test).observation, 1);
}

static void test_inputs_outside_a_domain(void **state) {
    Pair *pair = pair_new(*state, "a = i32[1] {7}\nb = i32[1] {2}\ny = fmod(a, b)\nreturn y", 0);
    put(pair->fused.observed, 0, 5);
    EXPECT(pair, "miscompile", "value");
    memset((char *)pair->test.set + pair->graph->nodes[1].set_offset, 0, sizeof(int32_t));
    EXPECT(pair, "rejected", "none");
}

// A graph whose first result is one framework-only element. Its band runs give `low` and `high` in
// turn.
static Pair *band_trial(Arena *arena, const char *lines, double eager, double fused, double low,
                        double high) {
    enum { RUNS = 6 };
    Pair *pair = pair_new(arena, lines, 0);
    assert_true(graph_is_opaque(pair->graph));
    put(pair->eager.observed, 0, eager);
    put(pair->fused.observed, 0, fused);
    Result *band = ARENA_ARRAY(arena, Result, RUNS);
    for (int i = 0; i < RUNS; i++) {
        Side run = side_new(pair->graph, pair->evaluation, arena);
        run.observed->dtype = DTYPE_F64;
        run.observed->data = arena_copy(arena, i % 2 ? &high : &low, sizeof(double));
        band[i] = run.result;
    }
    pair->test.band = band;
    pair->test.band_count = RUNS;
    return pair;
}

static void test_bands(void **state) {
    const struct {
        const char *input;
        double eager, fused, low, high;
        const char *verdict;
    } cases[] = {
        {"f32[1] {3}", 1, 1.0001, 1, 1, "noise"},
        {"f32[1] {3}", 1, 1.0005, 1, 1, "incomplete"},
        {"f32[1] {3}", 1, 1.01, 1, 1, "unexplained"},
        {"f32[1] {3e10}", 1, 1.01, 1, 1, "unexplained"},
        {"f32[1] {3}", 1, 1.1, 1, 1.000001, "miscompile"},
        {"f32[1] {3}", 1, (double)NAN, 1, 1.000001, "miscompile"},
        {"f32[1] {3}", 1.1, 1, 1, 1.000001, "eager-fault"},
        {"f32[1] {3}", 1.1, 1.2, 1, 1.000001, "unexplained"},
        {"f32[1] {3}", 1, 1.002, 1, 1.0005, "unstable"},
        {"f32[1] {3}", 1, 1.005, 1, 1.0005, "unexplained"},
        {"f32[1] {3}", 1, 3, 1, 2, "unstable"},
        {"f32[1] {3}", 1, 50, 1, 2, "unexplained"},
        {"f32[1] {3}", 1, HUGE_VAL, 1, HUGE_VAL, "unstable"},
        {"f32[1] {3}", 1, (double)NAN, 1, HUGE_VAL, "unexplained"},
        {"f32[1] {3}", 0, -0.0, 0, 0, "unexplained"},
        {"f32[1] {3e30}", 1, HUGE_VAL, 1, 1.000001, "unexplained"},
        {"f32[8] {1e19}", 1, HUGE_VAL, 1, 1.000001, "unexplained"},
        {"f32[1] {3}", HUGE_VAL, 1, HUGE_VAL, HUGE_VAL, "unexplained"},
        {"f32[1] {inf}", HUGE_VAL, 1, HUGE_VAL, HUGE_VAL, "miscompile"},
        {"i64[1] {1}", 0, 5e-7, 0, 0, "unexplained"},
        {"i64[1] {1}", 0, 1e-3, 0, 0, "miscompile"},
        {"f64[1] {3}", 1, 1.1, 1, 1, "unexplained"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *lines =
            arena_format(*state, "x = %s\ny = digamma(x)\nreturn y", cases[i].input);
        Pair *pair =
            band_trial(*state, lines, cases[i].eager, cases[i].fused, cases[i].low, cases[i].high);
        Judgement judgement = judge_case(pair->judge, &pair->test);
        bool gross = verdict_is_divergence(judgement.verdict);
        assert_string_equal(VERDICT_NAMES[judgement.verdict], cases[i].verdict);
        assert_int_equal(judgement.from_band, gross);
        assert_false(judgement.needs_band);

        pair->test.band_count = 0;
        judgement = judge_case(pair->judge, &pair->test);
        assert_int_equal(judgement.verdict, gross ? VERDICT_UNEXPLAINED : VERDICT_INCOMPLETE);
        assert_true(judgement.needs_band);
    }
}

// Eager divides the product by each factor, and a compiler may multiply the others instead.
static void test_a_band_convicts_no_gradient_at_nan(void **state) {
    const char *const CASES[][2] = {{"3", "miscompile"}, {"nan", "unexplained"}};
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const char *lines = arena_format(*state,
                                         "x = f32[1] requires_grad {%s}\ng = f32[] {1}\n"
                                         "y = prod(x)\nd = grad(y, x, g)\nreturn d",
                                         CASES[i][0]);
        EXPECT(band_trial(*state, lines, 2, 1, 2, 2), CASES[i][1], "value");
    }
}

static void test_an_unstable_result_hides_no_unexplained_one(void **state) {
    const char *lines = "x = f32[3] {1e8, 1, -1e8}\ny = digamma(x)\ns = sum(x)\nreturn y, s";
    Pair *pair = pair_new(*state, lines, 0);
    put(&pair->eager.observed[1], 0, 0);
    put(&pair->fused.observed[1], 0, 1);
    EXPECT(pair, "unstable", "value");
    put(pair->eager.observed, 0, 18);
    put(pair->fused.observed, 0, 18.001);
    EXPECT(pair, "incomplete", "value");
    put(pair->fused.observed, 0, 20);
    EXPECT(pair, "unexplained", "value");
}

static void test_a_band_convicts_no_threshold_on_it(void **state) {
    static const char *const CASES[][2] = {
        {"x = f32[1] {3}\nd = digamma(x)\ny = gt(d, 0)\nreturn y", "unexplained"},
        {"x = i64[1] {3}\ny = mode(x)[0]\nreturn y", "miscompile"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        Pair *pair = pair_new(*state, CASES[i][0], 0);
        put(pair->eager.observed, 0, 1);
        put(pair->fused.observed, 0, 0);
        pair->test.band = &pair->eager.result;
        pair->test.band_count = 1;
        EXPECT(pair, CASES[i][1], "value");
    }
}

static void test_a_band_convicts_only_an_op_whose_operands_are_exact(void **state) {
    static const char *const CASES[][2] = {
        {"x = f32[3] {0.1}\nm = std(x, keepdim=True)", "unexplained"}, // a residue of rounding
        {"x = f32[1] {-600000.1}\ns = mul(x, 0.7)\nm = div(s, 0.7)", "unexplained"}, // near a pole
        {"x = f32[1] {-1e5}\nm = to(x, dtype=u8)", "unexplained"},
        {"x = f32[1] {3}\nm = to(x, dtype=u8)", "miscompile"},
        {"x = f32[1] {-6.1}\nm = mul(x, 2)", "miscompile"},
        {"x = f32[1] {3}\nm = erfcx(x)", "miscompile"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const char *lines = arena_format(*state, "%s\ny = digamma(m)\nreturn y", CASES[i][0]);
        EXPECT(band_trial(*state, lines, 1, 2, 1, 1), CASES[i][1], "value");
    }
}

static void test_what_the_fused_side_left_unchecked_is_not_cleared(void **state) {
    Pair *pair = pair_new(*state, RELU, DEFAULT_PASSES);
    pair->fused.result.unchecked = "a kernel was not run";
    EXPECT(pair, "incomplete", "none");
    put(pair->fused.observed, 0, 2);
    EXPECT(pair, "miscompile", "value");
}

static void test_first_loose_op_follows_the_element(void **state) {
    Pair *pair = pair_new(*state,
                          "x = f32[2, 3] {1e8, 1, -1e8, 0.1, 0.2, 0.7}\n"
                          "s = sum(x, dim=1)\nf = floor(s)\ny = flip(f, [0])\nreturn y",
                          0);
    assert_int_equal(explain_signature(pair->judge, &pair->test, 0, 0).loose, 2);
    assert_int_equal(explain_signature(pair->judge, &pair->test, 0, 1).loose, 1);
    pair = pair_new(*state, RELU, 0);
    assert_int_equal(explain_signature(pair->judge, &pair->test, 0, 0).loose, NO_NODE);
}

static void expect_every_step_inside(const Graph *graph, const void *set, Propagation *propagation,
                                     Evaluation *evaluation, Arena *arena) {
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        const Step *step = &graph->steps[ref];
        const Envelope *envelopes = propagate(propagation, ref);
        const Cell *values = evaluate(evaluation, ref);
        for (int64_t i = 0; i < step->elements; i++) {
            if (!envelope_contains(step->dtype, &envelopes[i], values[i])) {
                fail_msg("step %d of %s gives %s, outside %s, in\n%s", ref,
                         graph->nodes[step->node].name, number_text(step->dtype, values[i]).text,
                         envelope_text(step->dtype, &envelopes[i]).text,
                         graph_to_text(graph_with_inputs(graph, set, arena), arena));
            }
        }
    }
}

static void test_generated_graphs_are_inside_tight_envelopes(void **state) {
    enum { GRAPHS = 300, SETS = 6 };
    Arena *arena = *state;
    Random random = {1};
    Tightness tightness = {0};
    for (int index = 0; index < GRAPHS; index++) {
        arena_reset(arena);
        Graph *graph =
            gen_graph(&(GenOptions){.dtypes = ALL_DTYPES, .elements = 48}, &random, arena);
        if (!graph)
            continue;
        Rewrites profile = index % 4 == 0 ? REWRITE_BIT(REWRITE_COUNT) - 1 : DEFAULT_PASSES;
        char *sets = arena_alloc(arena, graph->set_size * SETS);
        gen_input_sets(graph, &random, SETS, sets);
        Propagation *propagation = propagation_new(graph, profile_of(profile), arena);
        Judge *judge = judge_new(graph, profiles_alike(DEFAULT_PASSES), arena);
        Evaluation *evaluation = evaluation_new(graph, arena);
        for (size_t i = 0; i < SETS; i++) {
            const char *set = sets + i * graph->set_size;
            propagation_bind(propagation, set);
            evaluation_bind(evaluation, set);
            expect_every_step_inside(graph, set, propagation, evaluation, arena);
            Side eager = side_new(graph, evaluation, arena);
            assert_true(
                judge_measure(judge, &(Case){.set = set, .eager = &eager.result}, &tightness));
        }
    }
    assert_true(tightness.finite > GRAPHS * SETS);
    assert_true(tightness.tight > tightness.finite / 10 * 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_runs_that_fail),
        ARENA_TEST(test_wrong_values),
        ARENA_TEST(test_the_sign_of_a_zero_convicts_only_beside_a_zero),
        ARENA_TEST(test_a_moved_scale_loses_no_nan_and_spoils_no_other_row),
        ARENA_TEST(test_roundings_inside_a_fused_op),
        ARENA_TEST(test_an_add_may_join_the_product_before_it),
        ARENA_TEST(test_smooth_l1_may_halve_after_squaring),
        ARENA_TEST(test_addcdiv_may_round_its_quotient),
        ARENA_TEST(test_eager_outside),
        ARENA_TEST(test_rounding_is_no_fault),
        ARENA_TEST(test_skipped_rounding_to_16_bits),
        ARENA_TEST(test_profile_decides_rewrites),
        ARENA_TEST(test_identities_leave_a_sum_either_zero),
        ARENA_TEST(test_what_else_a_caller_sees),
        ARENA_TEST(test_inputs_after_the_call),
        ARENA_TEST(test_inputs_outside_a_domain),
        ARENA_TEST(test_bands),
        ARENA_TEST(test_a_band_convicts_no_gradient_at_nan),
        ARENA_TEST(test_an_unstable_result_hides_no_unexplained_one),
        ARENA_TEST(test_a_band_convicts_no_threshold_on_it),
        ARENA_TEST(test_a_band_convicts_only_an_op_whose_operands_are_exact),
        ARENA_TEST(test_what_the_fused_side_left_unchecked_is_not_cleared),
        ARENA_TEST(test_first_loose_op_follows_the_element),
        ARENA_TEST(test_generated_graphs_are_inside_tight_envelopes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
