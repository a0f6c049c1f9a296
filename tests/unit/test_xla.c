// What the profiles of JAX and TensorFlow admit, and the Python that is printed for them.
#include "exec/frameworks/profile.h"
#include "exec/frameworks/xla_python.h"
#include "gen/gen.h"
#include "oracle_cases.h"

#include <math.h>

// The verdict on a graph whose fused side gives `fused` for its first element.
static const char *verdict_if(Arena *arena, const char *lines, double fused, Rewrites profile) {
    Trial *trial = trial_new(arena, arena_format(arena, "%s\nreturn y", lines), profile);
    put(&trial->fused.observed[0], 0, fused);
    return VERDICT_NAMES[judge_case(trial->judge, &trial->test).verdict];
}

static void test_rewrites_are_admitted_and_other_results_are_not(void **state) {
    static const struct {
        const char *lines;
        double rewritten, wrong;
    } CASES[] = {
        {"x = f32[1] {1000}\ne = exp(x)\ny = log(e)", 1000, 999},
        {"x = f32[1] {-1000}\ne = exp(x)\ny = log2(e)", -1442.6951, -1442},
        {"x = f32[1] {-1000}\ne = exp(x)\ny = log10(e)", -434.29448, -434},
        {"x = f64[1] {1}\na = add(x, 1e300)\ny = sub(a, 1e300)", 1, 2},
        {"x = f64[2] {1e300}\nd = f64[] {1e-200}\na = div(x, d)\n"
         "e = f64[] {1e200}\nc = reshape(a, [2, 1])\ny = div(c, e)",
         1e300, 1e299},
        {"x = f16[1] {60000}\nd = f16[1] {300}\na = div(x, d)\ny = div(a, d)", 0, 1},
        {"x = f32[1] {2e38}\nz = f32[1] {2e38}\nm = mul(x, 0.5)\ny = add(m, z, alpha=0.5)",
         HUGE_VAL, 1e38},
        {"x = f64[2] {-1e308, 0}\na = mul(x, 2)\ny = prod(a)", -0.0, 1},
        {"x = f64[1] {1e200}\ns = mul(x, x)\ny = sqrt(s)", 1e200, -1e200},
        {"x = f32[1] {1e-40}\ny = mul(x, 1e30)", 0, 1},
        {"x = f32[1] {-1e-40}\nz = f32[1] {0}\nm = maximum(x, z)\ny = mul(m, 1e30)", -1e-10, -1},
        {"m = bool[1] {0}\nx = f32[1] {inf}\ny = mul(m, x)", 0, 1},
        {"m = bool[2] {0}\nx = f32[1] {0}\ny = div(m, x)", 0, 1},
        {"x = f32[1] {-0.0}\nz = zeros_like(x)\ny = add(x, z, alpha=3)", -0.0, 1},
        {"x = f16[2] {1e-6}\ny = div(x, 1e-6)", (double)INFINITY, 2},
        {"x = f32[1] {1e38}\ne = expand(x, [2])\ny = softsign(e)", 0, 2},
        {"x = f32[1] {2e-38}\ny = asin(x)", 0, 1e-30},
        {"x = f32[1] {-4}\ne = erf(x)\nb = add(e, 1)\ny = sqrt(b)", (double)NAN, 1},
        {"x = f32[1] {1000}\nb = f32[1] {-inf}\ne = exp(x)\ny = add(e, b)", -HUGE_VAL, HUGE_VAL},
        {"x = f32[1] {1000}\nb = f32[1] {inf}\ne = exp(x)\ny = sub(b, e)", HUGE_VAL, -HUGE_VAL},
    };
    Rewrites xla = framework_profiles(DIALECT_JAX, DEVICE_CPU).fused;
    Rewrites torch = framework_profiles(DIALECT_TORCH, DEVICE_CPU).fused;
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const char *lines = CASES[i].lines;
        assert_string_equal(verdict_if(*state, lines, CASES[i].rewritten, xla), "unstable");
        assert_string_equal(verdict_if(*state, lines, CASES[i].wrong, xla), "miscompile");
        assert_string_equal(verdict_if(*state, lines, CASES[i].rewritten, torch), "miscompile");
    }
}

static void test_exact_arithmetic_stays_exact(void **state) {
    const char *lines = "x = f32[1] {3}\na = mul(x, 2)\ny = mul(a, 4)";
    double next = (double)nextafterf(24, 25);
    assert_string_equal(verdict_if(*state, lines, next, framework_profiles(DIALECT_JAX, DEVICE_CPU).fused),
                        "miscompile");
}

static void test_only_equal_constants_are_factored_out(void **state) {
    const char *lines =
        "x = f32[1] {2e38}\nz = f32[1] {2e38}\nm = mul(x, 0.5)\ny = add(m, z, alpha=0.25)";
    assert_string_equal(verdict_if(*state, lines, HUGE_VAL, framework_profiles(DIALECT_JAX, DEVICE_CPU).fused),
                        "miscompile");
}

static void test_products_may_use_tf32_on_a_gpu_only(void **state) {
    const char *lines = "x = f32[1, 1] {1.0001}\nw = f32[1, 1] {1}\ny = mm(x, w)";
    assert_string_equal(verdict_if(*state, lines, 1, framework_profiles(DIALECT_JAX, DEVICE_CUDA).fused),
                        "noise");
    assert_string_equal(verdict_if(*state, lines, 1, framework_profiles(DIALECT_JAX, DEVICE_CPU).fused),
                        "miscompile");
}

static const char *printed(Arena *arena, const char *lines, Dialect dialect) {
    return xla_python_functions(trial_new(arena, lines, 0)->graph, dialect, false, arena);
}

static void test_operands_are_promoted_as_pytorch_does_it(void **state) {
    const char *lines = "x = u8[2] {1}\njax = f16[] {2}\na = add(x, -1)\ny = mul(a, jax)\nreturn y";
    assert_string_equal(printed(*state, lines, DIALECT_JAX), "def f(x, v1_):\n"
                                                             "    a = jnp.add(x, 255)\n"
                                                             "    a_f16_ = a.astype(jnp.float16)\n"
                                                             "    y = jnp.multiply(a_f16_, v1_)\n"
                                                             "    return (y,)\n");
}

static void test_only_the_helpers_in_use_are_printed(void **state) {
    const char *text =
        printed(*state, "x = f32[2, 4] {1}\ny = layer_norm(x, [4])\nreturn y", DIALECT_TF);
    assert_non_null(strstr(text, "def _layer_norm("));
    assert_non_null(strstr(text, "def _standardize("));
    assert_non_null(strstr(text, "def _affine("));
    assert_null(strstr(text, "def _rms_norm("));
}

static void test_the_generator_keeps_to_a_dialect(void **state) {
    Random random = {1};
    for (int i = 0; i < 200; i++) {
        arena_reset(*state);
        GenOptions options = {.for_framework = true, .dialect = i % 2 ? DIALECT_JAX : DIALECT_TF};
        options.op_count = 5;
        const Graph *graph = gen_graph(&options, &random, *state);
        const Graph *child = graph ? gen_mutate(&options, graph, &random, *state) : NULL;
        assert_non_null(graph);
        Error error;
        assert_true(dialect_accepts(options.dialect, graph, &error));
        assert_true(!child || dialect_accepts(options.dialect, child, &error));
        assert_false(graph_traits(graph) &
                     (TRAIT_BIT(TRAIT_TRANSPOSED_INPUT) | TRAIT_BIT(TRAIT_SHARED_INPUTS) |
                      TRAIT_BIT(TRAIT_WRITE_TO_INTERMEDIATE)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_rewrites_are_admitted_and_other_results_are_not),
        ARENA_TEST(test_exact_arithmetic_stays_exact),
        ARENA_TEST(test_only_equal_constants_are_factored_out),
        ARENA_TEST(test_products_may_use_tf32_on_a_gpu_only),
        ARENA_TEST(test_operands_are_promoted_as_pytorch_does_it),
        ARENA_TEST(test_only_the_helpers_in_use_are_printed),
        ARENA_TEST(test_the_generator_keeps_to_a_dialect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
