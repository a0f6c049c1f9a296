// Explanations name the right ops and mechanism, and the reference is the graph's own result.
#include "gen/gen.h"
#include "oracle/explain/long_double.h"
#include "oracle/profile/allowances.h"
#include "oracle_cases.h"

#include <math.h>

static Explanation explain(Pair *pair, const char *verdict, const Probe *probes) {
    Judgement judgement = judge_case(pair->judge, &pair->test);
    assert_string_equal(VERDICT_NAMES[judgement.verdict], verdict);
    return explain_case(pair->judge, &pair->test, &judgement, probes, pair->arena);
}

// Probes in which element 0 of the last `count` nodes has the given values.
static Probe *probe_with(Pair *pair, const double *eager, const double *fused, int count) {
    const Graph *graph = pair->graph;
    Probe *probes = ARENA_ARRAY(pair->arena, Probe, graph->node_count);
    for (int node = 0; node < graph->node_count; node++) {
        Observed *sides = ARENA_ARRAY(pair->arena, Observed, 2);
        int given = node - (graph->node_count - count);
        for (int side = 0; side < 2; side++) {
            sides[side] =
                observe_step(graph, pair->evaluation, graph->nodes[node].step, pair->arena);
            if (given >= 0)
                put(&sides[side], 0, (side == 0 ? eager : fused)[given]);
        }
        probes[node] = (Probe){&sides[0], &sides[1]};
    }
    put(pair->eager.observed, 0, eager[count - 1]);
    put(pair->fused.observed, 0, fused[count - 1]);
    return probes;
}

static const char *op_name(const Pair *pair, int node) {
    assert_int_not_equal(node, NO_NODE);
    return pair->graph->nodes[node].call.op->name;
}

static void test_amplified_residue(void **state) {
    Pair *pair = pair_new(*state,
                          "x = f32[1, 2, 6, 6] {1}\nh = tanh(x)\ng = group_norm(h, 2)\n"
                          "k = clamp(g, min=1e-6)\ny = log(k)\nreturn y",
                          DEFAULT_PASSES);
    const double eager[] = {3.6e-6, 3.6e-6, log(3.6e-6)};
    const double fused[] = {0, 1e-6, log(1e-6)};
    Explanation explanation = explain(pair, "unstable", probe_with(pair, eager, fused, 3));
    assert_string_equal(op_name(pair, explanation.origin), "group_norm");
    assert_string_equal(op_name(pair, explanation.amplifier), "log");
    assert_string_equal(explanation.mechanism, "rounding residue");
    assert_string_equal(explanation.nearer, "fused");
    assert_string_equal(explanation.summary,
                        "The difference starts in group_norm, where the exact result is zero and "
                        "only rounding residue is left, and is amplified by clamp and log. Correct "
                        "arithmetic can give either result. Eager is the further side from the "
                        "high-precision result, -13.815511.");
    assert_string_equal(explanation.elements[0].index, "[0, 0, 0, 0]");
}

static void test_division_near_zero(void **state) {
    // Beside small sums, the divisor already differs grossly.
    static const char *const OTHER_ROWS[] = {"1, 2, 3, 4, 5, 6", "0, 0, 1e-5, 0, 0, 1e-5"};
    for (int i = 0; i < COUNT_OF(OTHER_ROWS); i++) {
        const char *lines = arena_format(*state,
                                         "x = f32[3, 3] {0.1, 0.2, -0.29999, %s}\n"
                                         "z = sum(x, dim=1)\ny = reciprocal(z)\nreturn y",
                                         OTHER_ROWS[i]);
        Pair *pair = pair_new(*state, lines, DEFAULT_PASSES);
        const double eager[] = {1.0014e-5, 1 / 1.0014e-5};
        const double fused[] = {1e-5, 1 / 1e-5};
        Explanation explanation = explain(pair, "unstable", probe_with(pair, eager, fused, 2));
        assert_string_equal(op_name(pair, explanation.origin), "sum");
        assert_string_equal(op_name(pair, explanation.amplifier), "reciprocal");
        assert_string_equal(explanation.mechanism, "division by a value near zero");
    }
}

static void test_mechanisms(void **state) {
    static const struct {
        const char *lines;
        double eager, fused;
        const char *op, *mechanism;
    } CASES[] = {
        {"x = f32[1, 1, 1, 1] {3.4028235e38}\nw = f32[1, 1, 1, 1] {0.5}\ny = conv2d(x, w)",
         3.4028235e38 / 2, HUGE_VAL, "conv2d", "overflow"},
        {"x = f16[1] {1e-4}\nh = mul(x, x)\ny = mul(h, 1e4)", 0, 1e-4, "mul", "underflow"},
        {"x = f32[3] {1e8, 1, -1e8}\ny = sum(x)", 0, 1, "sum", "cancellation"},
        {"x = f32[3] {0.1, 0.2, 0.7}\ns = sum(x)\ny = floor(s)", 1, 0, "floor", "threshold"},
        {"x = f32[1] {-0.0}\nz = f32[1] {0}\ny = minimum(x, z)", 0, -0.0, "minimum", "tie"},
        {"x = f32[1] {-3}\ny = to(x, u8)", 253, 0, "to", "open result"},
        {"x = f32[3] {0.1, 0.2, 0.7}\ns = sum(x)\ny = acos(s)", 0, (double)NAN, "acos",
         "edge of a domain"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        Pair *pair =
            pair_new(*state, arena_format(*state, "%s\nreturn y", CASES[i].lines), DEFAULT_PASSES);
        put(pair->eager.observed, 0, CASES[i].eager);
        put(pair->fused.observed, 0, CASES[i].fused);
        Explanation explanation = explain(pair, "unstable", NULL);
        assert_string_equal(explanation.mechanism, CASES[i].mechanism);
        assert_string_equal(op_name(pair, explanation.amplifier), CASES[i].op);
    }
}

static const char CHAIN[] = "x = f32[3] {nan, 2, 3}\nh = relu(x)\ny = add(h, 9)\nreturn y";

static void test_miscompile_says_what_is_allowed(void **state) {
    Pair *pair = pair_new(*state, CHAIN, DEFAULT_PASSES);
    Probe *probes = probe_with(pair, (double[]){(double)NAN, (double)NAN}, (double[]){0, 9}, 2);
    put(pair->fused.observed, 2, 13);
    Explanation explanation = explain(pair, "miscompile", probes);
    assert_string_equal(explanation.headline, "9.0, eager gives nan");
    assert_string_equal(explanation.summary,
                        "The fused side gives 9.0 for y[0], and eager gives nan. Whatever the "
                        "rounding and order, correct arithmetic gives nan. The first wrong result "
                        "is that of relu.");
    assert_string_equal(explanation.nearer, "eager");
    assert_int_equal(explanation.element_count, 2);
    assert_string_equal(explanation.elements[1].index, "[2]");
    assert_string_equal(explanation.elements[1].reference, "12.0");
    assert_string_equal(explanation.elements[1].envelope, "12.0");
}

static void test_other_differences(void **state) {
    Pair *pair = pair_new(*state, CHAIN, DEFAULT_PASSES);
    assert_string_equal(explain(pair, "agree", NULL).headline, "no difference");
    pair->fused.observed->layout.strides[0] = 2;
    assert_string_equal(explain(pair, "miscompile", NULL).headline,
                        "strides [2], eager gives strides [1]");
    pair->fused.observed->storage = 1;
    assert_string_equal(explain(pair, "miscompile", NULL).headline,
                        "the storage of input x, eager gives its own storage");
    pair->fused.result = (Result){.status = RUN_RAISED, .message = "KeyError: 7\n  in lowering"};
    assert_string_equal(explain(pair, "crash", NULL).headline, "raises: KeyError: 7");
}

// The reference and the envelopes share no arithmetic, so each checks the other.
static void test_reference_is_inside_envelopes(void **state) {
    Arena *arena = *state;
    Random random = {1};
    int64_t compared = 0;
    int64_t apart = 0;
    for (int index = 0; index < 400; index++) {
        arena_reset(arena);
        GenOptions options = {.dtypes = ALL_DTYPES & ~DTYPE_BIT(DTYPE_F64), .elements = 32};
        Graph *graph = gen_graph(&options, &random, arena);
        if (!graph)
            continue;
        Ref ref = graph->observations[0].step;
        const Step *step = &graph->steps[ref];
        Propagation *propagation = propagation_new(graph, profile_of(0), arena);
        const long double *reference = long_double_evaluate(graph, propagation, ref, arena)[ref];
        const Envelope *envelopes = propagate(propagation, ref);
        for (int64_t i = 0; i < step->elements; i++, compared++) {
            Cell value = dtype_is_float(step->dtype)
                             ? (Cell){.f = dtype_round(step->dtype, (double)reference[i])}
                             : (Cell){.i = (int64_t)reference[i]};
            apart += !envelope_contains(step->dtype, &envelopes[i], value);
        }
    }
    // Long double resolves a few cancellations and overflows that no f32 program can.
    assert_true(compared > 4000 && apart < compared / 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_amplified_residue), ARENA_TEST(test_division_near_zero),
        ARENA_TEST(test_mechanisms),        ARENA_TEST(test_miscompile_says_what_is_allowed),
        ARENA_TEST(test_other_differences), ARENA_TEST(test_reference_is_inside_envelopes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
