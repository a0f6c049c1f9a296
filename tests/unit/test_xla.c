// What the frameworks' profiles admit, and the Python that is printed for JAX and TensorFlow.
#include "exec/frameworks/list.h"
#include "exec/frameworks/xla/print_function.h"
#include "gen/gen.h"
#include "oracle_cases.h"

#include <float.h>
#include <math.h>

// The verdict on a graph whose fused side gives `fused` for its first element.
static const char *verdict_if(Arena *arena, const char *lines, double fused, Rewrites profile) {
    Pair *pair = pair_new(arena, arena_format(arena, "%s\nreturn y", lines), profile);
    put(&pair->fused.observed[0], 0, fused);
    return VERDICT_NAMES[judge_case(pair->judge, &pair->test).verdict];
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
        // Chains of any length.
        {"x = f32[1] {1}\na = add(x, 1e20)\nb = add(a, 3e19)\nc = sub(b, 1e20)\ny = sub(c, 3e19)",
         1e13, 1e15},
        {"x = f32[1] {1e30}\na = mul(x, 1e-25)\nb = mul(a, 1e30)\nc = mul(b, 1e-20)\ny = mul(c, "
         "1e-10)",
         HUGE_VAL, -HUGE_VAL},
        {"x = f64[1] {1e200}\na = mul(x, x)\nb = mul(a, 4)\nc = sqrt(b)\ny = div(c, x)", 2, 2.1},
        {"x = f64[1] {800}\ne = exp(x)\nr = sqrt(e)\nm = mul(r, 2)\ny = log(m)", 400.69314718055995,
         400.6},
        {"x = f32[1] {1e-40}\ny = mul(x, 1e30)", 0, 1},
        {"x = f32[1] {-1e-40}\nz = f32[1] {0}\nm = maximum(x, z)\ny = mul(m, 1e30)", -1e-10, -1},
        {"m = bool[1] {0}\nx = f32[1] {inf}\ny = mul(m, x)", 0, 1},
        {"m = bool[2] {0}\nx = f32[1] {0}\ny = div(m, x)", 0, 1},
        {"x = f32[1] {-0.0}\nz = zeros_like(x)\ny = add(x, z, alpha=3)", -0.0, 1},
        {"x = f16[2] {1e-6}\ny = div(x, 1e-6)", (double)INFINITY, 2},
        {"x = f16[1] {0}\ny = div(x, 1e-6)", (double)NAN, 1},
        {"x = f16[1] {1e-5}\ny = div(x, x)", HUGE_VAL, 1.01},
        {"x = f32[1] {-1e-44}\nr = rsqrt(x)\ny = log2(r)", HUGE_VAL, -HUGE_VAL},
        {"x = f64[1] {1e200}\nd = f64[1] {1e-200}\nq = div(x, d)\nz = zeros_like(q)\n"
         "s = sub(q, z)\ny = mul(s, d)",
         1e200, 2e200},
        {"x = f32[1] {1e38}\ne = expand(x, [2])\ny = softsign(e)", 0, 2},
        {"x = f32[1] {2e-38}\ny = asin(x)", 0, 1e-30},
        {"x = f32[1] {-4}\ne = erf(x)\nb = add(e, 1)\ny = sqrt(b)", (double)NAN, 1},
        {"x = f32[1] {1000}\nb = f32[1] {-inf}\ne = exp(x)\ny = add(e, b)", -HUGE_VAL, HUGE_VAL},
        {"x = f32[1] {1000}\nb = f32[1] {inf}\ne = exp(x)\ny = sub(b, e)", HUGE_VAL, -HUGE_VAL},
    };
    Rewrites xla = framework_profiles(framework_find("jax"), DEVICE_CPU).fused;
    Rewrites torch = framework_profiles(framework_find("torch"), DEVICE_CPU).fused;
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const char *lines = CASES[i].lines;
        const char *verdicts =
            arena_format(*state, "%s %s %s", verdict_if(*state, lines, CASES[i].rewritten, xla),
                         verdict_if(*state, lines, CASES[i].wrong, xla),
                         verdict_if(*state, lines, CASES[i].rewritten, torch));
        if (strcmp(verdicts, "unstable miscompile miscompile") != 0)
            fail_msg("%s\ngives %s", lines, verdicts);
    }
}

static void test_onnx_runtimes_rewrites_are_admitted_and_other_results_are_not(void **state) {
    static const struct {
        const char *lines;
        double rewritten, wrong;
    } CASES[] = {
        {"x = f32[1] {-30}\ny = sigmoid(x)", 0, 1e-5},
        {"x = f32[1] {-1e-20}\ny = elu(x)", 0, 1e-5},
        {"x = f32[1, 1] {1e30}\nw = f32[1, 1] {1e-30}\np = mm(x, w)\ny = mul(p, 1e-20)", 0, 1e-10},
    };
    static const char *const OPEN[] = {
        "x = f32[1] {nan}\ny = relu(x)",
        "x = f32[1, 1] {100}\nw = f32[1, 1] {4e36}\nh = div(x, 2)\ny = mm(h, w)",
        "x = f32[1, 2] {1e38, -1e38}\nw = f32[2, 1] {1}\np = mm(x, w)\ny = add(p, 3e38)",
    };
    Rewrites onnx = framework_profiles(framework_find("onnxruntime"), DEVICE_CPU).fused;
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        assert_string_equal(verdict_if(*state, CASES[i].lines, CASES[i].rewritten, onnx),
                            "unstable");
        assert_string_equal(verdict_if(*state, CASES[i].lines, CASES[i].wrong, onnx), "miscompile");
    }
    for (int i = 0; i < COUNT_OF(OPEN); i++) {
        assert_string_equal(verdict_if(*state, OPEN[i], HUGE_VAL, onnx), "unstable");
        assert_string_equal(verdict_if(*state, OPEN[i], HUGE_VAL, DEFAULT_PASSES), "miscompile");
    }
    const char *plain =
        "x = f32[1, 9] {3}\nw = f32[9, 1] {2}\np = mm(x, w)\nq = mul(p, 2)\ny = add(q, 1)";
    assert_string_equal(verdict_if(*state, plain, 109.001, onnx), "miscompile");
}

static void test_exact_arithmetic_stays_exact(void **state) {
    const char *lines = "x = f32[1] {3}\na = mul(x, 2)\ny = mul(a, 4)";
    double next = (double)nextafterf(24, 25);
    assert_string_equal(verdict_if(*state, lines, next,
                                   framework_profiles(framework_find("jax"), DEVICE_CPU).fused),
                        "miscompile");
}

static void test_only_equal_constants_are_factored_out(void **state) {
    const char *lines =
        "x = f32[1] {2e38}\nz = f32[1] {2e38}\nm = mul(x, 0.5)\ny = add(m, z, alpha=0.25)";
    assert_string_equal(verdict_if(*state, lines, HUGE_VAL,
                                   framework_profiles(framework_find("jax"), DEVICE_CPU).fused),
                        "miscompile");
}

static void test_products_may_use_tf32_on_a_gpu_only(void **state) {
    const char *lines = "x = f32[1, 1] {1.0001}\nw = f32[1, 1] {1}\ny = mm(x, w)";
    assert_string_equal(
        verdict_if(*state, lines, 1, framework_profiles(framework_find("jax"), DEVICE_CUDA).fused),
        "noise");
    assert_string_equal(
        verdict_if(*state, lines, 1, framework_profiles(framework_find("jax"), DEVICE_CPU).fused),
        "miscompile");
}

static const char *verdict_on(Arena *arena, const char *lines, double fused, DeviceKind device) {
    Pair *pair = pair_new(arena, arena_format(arena, "%s\nreturn y", lines), 0);
    put(&pair->fused.observed[0], 0, fused);
    Judge *judge =
        judge_new(pair->graph, framework_profiles(framework_find("torch"), device), arena);
    return VERDICT_NAMES[judge_case(judge, &pair->test).verdict];
}

static void test_what_torch_may_do_on_a_gpu_only(void **state) {
    static const struct {
        const char *lines;
        double legal, wrong;
        bool is_emulated; // it is Triton's doing, and no library's
    } CASES[] = {
        {"x = f32[1] {3e-41}\ny = ceil(x)", 0, 2, true},
        {"x = f32[1] {0}\ni = i64[1] {0}\nv = f32[1] {1e-40}\ny = index_add(x, 0, i, v)", 0, 1e-30,
         true},
        // Rounding to TF32 would raise the first factor, and truncating lowers it.
        {"x = f32[1, 2, 1, 1] {1.0008, -1}\nw = f32[1, 2, 1, 1] {1}\ny = conv2d(x, w)", 0, -0.002,
         true},
        // A transform takes the rounding of a large neighbour into this window.
        {"x = f32[1, 4] {1, 1, 1, 1e6}\nw = f32[1, 1, 3] {1}\ny = conv1d(x, w)", 3.0625, 1e5},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const char *lines = CASES[i].lines;
        assert_string_equal(verdict_on(*state, lines, CASES[i].legal, DEVICE_CUDA),
                            i < 3 ? "unstable" : "noise");
        assert_string_equal(verdict_on(*state, lines, CASES[i].legal, DEVICE_PTX),
                            CASES[i].is_emulated ? "unstable" : "miscompile");
        assert_string_equal(verdict_on(*state, lines, CASES[i].legal, DEVICE_CPU), "miscompile");
        assert_string_equal(verdict_on(*state, lines, CASES[i].wrong, DEVICE_CUDA), "miscompile");
    }
    assert_string_equal(verdict_on(*state, "x = f64[1] {1e-310}\ny = ceil(x)", 0, DEVICE_CUDA),
                        "miscompile");
}

// Under emulation eager runs on the CPU, which does not flush.
static void test_each_side_has_its_own_profile(void **state) {
    Pair *pair = pair_new(*state, "x = f32[1] {3e-41}\ny = ceil(x)\nreturn y", 0);
    put(&pair->eager.observed[0], 0, 0);
    Judge *judge =
        judge_new(pair->graph, framework_profiles(framework_find("torch"), DEVICE_PTX), *state);
    assert_int_equal(judge_case(judge, &pair->test).verdict, VERDICT_EAGER_FAULT);
}

// Winograd's F(2, 3) in f32, on values of mixed sizes.
static void test_winograd_is_legal_on_a_gpu(void **state) {
    Random random = {5};
    for (int round = 0; round < 300; round++, arena_reset(*state)) {
        float v[7], *d = v, *g = v + 4;
        for (int i = 0; i < COUNT_OF(v); i++)
            v[i] = (float)ldexp(random_normal(&random), (int)random_between(&random, -20, 20));
        float m2 = (d[1] + d[2]) * ((g[0] + g[1] + g[2]) / 2),
              m3 = (d[2] - d[1]) * ((g[0] - g[1] + g[2]) / 2);
        const char *lines = arena_format(
            *state,
            "x = f32[1, 4] {%a, %a, %a, %a}\nw = f32[1, 1, 3] {%a, %a, %a}\ny = conv1d(x, w)",
            (double)d[0], (double)d[1], (double)d[2], (double)d[3], (double)g[0], (double)g[1],
            (double)g[2]);
        assert_string_not_equal(
            verdict_on(*state, lines, (double)((d[0] - d[2]) * g[0] + m2 + m3), DEVICE_CUDA),
            "miscompile");
    }
}

static float flushed(float x) { return fabsf(x) < FLT_MIN ? copysignf(0, x) : x; }

// A chain of products and quotients, or of sums and differences, against the same one grouped at
// random.
static void test_any_grouping_of_a_chain_is_admitted(void **state) {
    Random random = {6};
    Rewrites xla = framework_profiles(framework_find("jax"), DEVICE_CPU).fused;
    for (int round = 0; round < 3000; round++, arena_reset(*state)) {
        bool adds = round % 2, is_inverse[6] = {0};
        int count = (int)random_between(&random, 3, 6), spread = round % 3 ? 126 : 10;
        float values[6];
        const char *lines = "";
        for (int i = 0; i < count; i++) {
            values[i] =
                (float)ldexp(random_unit(&random) * 4 - 2,
                             (int)random_between(&random, adds ? spread - 30 : -spread, spread));
            is_inverse[i] = i > 0 && random_chance(&random, 0.4);
            lines = arena_format(*state, "%s%c%d = f32[1] {%a}\n", lines, i ? 'x' : 't', i,
                                 (double)values[i]);
            if (i > 0)
                lines = arena_format(*state, "%s%s = %s(t%d, x%d)\n", lines,
                                     i + 1 < count ? arena_format(*state, "t%d", i) : "y",
                                     adds            ? (is_inverse[i] ? "sub" : "add")
                                     : is_inverse[i] ? "div"
                                                     : "mul",
                                     i - 1, i);
            values[i] = flushed(values[i]);
        }
        while (count > 1) {
            int gone = 1 + random_below(&random, count - 1), kept = random_below(&random, gone);
            float a = values[kept], b = values[gone];
            bool differ = is_inverse[kept] != is_inverse[gone];
            values[kept] = flushed(adds ? (differ ? a - b : a + b) : differ ? a / b : a * b);
            values[gone] = values[--count];
            is_inverse[gone] = is_inverse[count];
        }
        if (strcmp(verdict_if(*state, lines, (double)values[0], xla), "miscompile") == 0)
            fail_msg("%s may give %a", lines, (double)values[0]);
    }
}

static const char *printed(Arena *arena, const char *lines, const char *target) {
    return xla_python_functions(pair_new(arena, lines, 0)->graph, &framework_find(target)->dialect,
                                false, arena);
}

static void test_operands_are_promoted_as_pytorch_does_it(void **state) {
    const char *lines = "x = u8[2] {1}\njax = f16[] {2}\na = add(x, -1)\ny = mul(a, jax)\nreturn y";
    assert_string_equal(printed(*state, lines, "jax"), "def f(x, v1_):\n"
                                                       "    a = jnp.add(x, 255)\n"
                                                       "    a_f16_ = a.astype(jnp.float16)\n"
                                                       "    y = jnp.multiply(a_f16_, v1_)\n"
                                                       "    return (y,)\n");
}

static void test_only_the_helpers_in_use_are_printed(void **state) {
    const char *text = printed(*state, "x = f32[2, 4] {1}\ny = layer_norm(x, [4])\nreturn y", "tf");
    assert_non_null(strstr(text, "def _layer_norm("));
    assert_non_null(strstr(text, "def _standardize("));
    assert_non_null(strstr(text, "def _affine("));
    assert_null(strstr(text, "def _rms_norm("));
}

static void test_the_generator_keeps_to_a_dialect(void **state) {
    Random random = {1};
    for (int i = 0; i < 200; i++) {
        arena_reset(*state);
        GenOptions options = {.dialect = &framework_find(i % 2 ? "jax" : "tf")->dialect};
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
        ARENA_TEST(test_onnx_runtimes_rewrites_are_admitted_and_other_results_are_not),
        ARENA_TEST(test_exact_arithmetic_stays_exact),
        ARENA_TEST(test_only_equal_constants_are_factored_out),
        ARENA_TEST(test_products_may_use_tf32_on_a_gpu_only),
        ARENA_TEST(test_what_torch_may_do_on_a_gpu_only),
        ARENA_TEST(test_each_side_has_its_own_profile),
        ARENA_TEST(test_winograd_is_legal_on_a_gpu),
        ARENA_TEST(test_any_grouping_of_a_chain_is_admitted),
        ARENA_TEST(test_operands_are_promoted_as_pytorch_does_it),
        ARENA_TEST(test_only_the_helpers_in_use_are_printed),
        ARENA_TEST(test_the_generator_keeps_to_a_dialect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
