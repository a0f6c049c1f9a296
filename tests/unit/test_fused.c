// The fuser against the eager executor, on the host.
#include "tests/unit/native_support.h"

#include "exec/fused/render.h"
#include "ir/op_table.h"

#define FUSION REWRITE_BIT(REWRITE_FUSION)

static Target *target;
static Arena *arena;

static void test_without_passes_it_equals_eager(void **state) {
    (void)state;
    Random random = seeded(1);
    compare_executors(target->eager, target->fused, generate(24, 0, &random, arena), 24, 16,
                      check_same_bits);
}

static void test_fusion_alone_changes_no_bit(void **state) {
    (void)state;
    Random random = seeded(2);
    compare_executors(target->eager, target->fused, generate(48, FUSION, &random, arena), 48, 16,
                      check_same_bits);
}

static void test_every_modelled_op_equals_eager(void **state) {
    (void)state;
    Random random = seeded(3);
    const Graph **graphs = ARENA_ARRAY(arena, const Graph *, op_count());
    int count = 0;
    for (int i = 0; i < op_count(); i++) {
        if (op_needs_framework(op_at(i)))
            continue;
        const Graph *graph = NULL;
        for (int attempt = 0; attempt < 20 && (!graph || graph_is_opaque(graph)); attempt++)
            graph = gen_small_graph(&(GenOptions){.dtypes = ALL_DTYPES}, op_at(i), NULL, &random,
                                    arena);
        if (!graph)
            fail_msg("no graph holds %s", op_at(i)->name);
        graphs[count++] = with_passes(graph, FUSION, arena);
    }
    compare_executors(target->eager, target->fused, graphs, count, 8, check_same_bits);
}

static void test_default_passes_stay_inside_the_envelope(void **state) {
    (void)state;
    Random random = seeded(4);
    compare_executors(target->eager, target->fused, generate(48, DEFAULT_PASSES, &random, arena),
                      48, 16, check_inside_envelope);
}

// These folds give one result in any order, so the tree must match the loop exactly.
static void test_split_folds_merge_exactly(void **state) {
    (void)state;
    const Graph *graph = parse("x = f32[3, 1031] uniform(-4, 4, seed=1)\n"
                               "i = i64[2, 77] {3}\n"
                               "r = round(x)\n"
                               "a = argmax(r, dim=1)\nb = argmin(r, dim=1)\n"
                               "n = argmax(i, dim=1)\ns = sum(i, dim=[1])\np = prod(i, dim=1)\n"
                               "return a, b, n, s, p\n",
                               arena);
    graph = with_passes(graph, FUSION | REWRITE_BIT(REWRITE_SPLIT_REDUCTIONS), arena);
    compare_executors(target->eager, target->fused, &graph, 1, 64, check_same_bits);
}

// Every 16-bit value, and the f32 values at and around each tie between two of them.
static void test_half_conversions_equal_eager(void **state) {
    (void)state;
    const Graph *graph = parse("x = f32[65536, 5] {0}\nh = f16[65536] {0}\nb = bf16[65536] {0}\n"
                               "p = to(x, dtype=f16)\nq = to(x, dtype=bf16)\n"
                               "r = to(h, dtype=f32)\ns = to(b, dtype=f32)\nreturn p, q, r, s\n",
                               arena);
    char *set = arena_alloc(arena, graph->set_size);
    uint32_t *singles = (uint32_t *)(set + graph->nodes[0].set_offset);
    for (uint32_t i = 0; i < 65536; i++) {
        static const uint32_t LOW_BITS[5] = {0, 0x0fff, 0x1000, 0x3000, 0x8000};
        for (int k = 0; k < 5; k++)
            singles[5 * i + k] = i << 16 | LOW_BITS[k];
        for (int node = 1; node <= 2; node++)
            ((uint16_t *)(set + graph->nodes[node].set_offset))[i] = (uint16_t)i;
    }
    graph = graph_with_inputs(graph, set, arena);
    Result eager = run_alone(target->eager, graph, arena);
    Result fused = run_alone(target->fused, graph, arena);
    check_same_bits(graph, &eager, &fused, arena);
}

static double first_element(Result result) {
    assert_int_equal(result.status, RUN_OK);
    DType dtype = result.observed[0].dtype;
    return dtype_as_double(dtype, dtype_load(dtype, result.observed[0].data, 0));
}

static void test_each_pass_shows_and_switches_off(void **state) {
    (void)state;
    static const struct {
        Rewrite pass;
        const char *graph;
        double off, on;
    } CASES[] = {
        {REWRITE_FMA, "x = f32[1] {4097}\nc = f32[1] {16785408}\np = mul(x, x)\ny = sub(p, c)\n", 0,
         1},
        {REWRITE_WIDE, "x = f16[1] {60000}\ns = add(x, x)\ny = sub(s, x)\n", HUGE_VAL, 60000},
        {REWRITE_SPLIT_REDUCTIONS, "x = f32[8] {1e10, 1, 1, 1, -1e10, 0, 0, 0}\ny = sum(x)\n", 0,
         3},
        {REWRITE_WELFORD, "x = f32[2] {3e38, 3e38}\ny = var(x)\n", HUGE_VAL, 0},
        {REWRITE_RECIPROCAL, "x = f32[2] {1e-40}\nd = f32[1] {1e-40}\ny = div(x, d)\n", 1,
         HUGE_VAL},
        {REWRITE_ALGEBRA, "x = f32[1] {inf}\nd = mul(x, 0)\ny = isnan(d)\n", 1, 0},
        {REWRITE_FAST_MATH, "x = f32[1] {1e-40}\ny = gt(x, 0)\n", 1, 0},
    };
    enum { COUNT = COUNT_OF(CASES) };
    const Graph *graphs[2 * COUNT];
    for (int i = 0; i < COUNT; i++) {
        const Graph *graph = parse(arena_format(arena, "%sreturn y\n", CASES[i].graph), arena);
        graphs[i] = with_passes(graph, FUSION, arena);
        graphs[COUNT + i] = with_passes(graph, FUSION | REWRITE_BIT(CASES[i].pass), arena);
    }
    Pack *pack = compile(target->fused, graphs, 2 * COUNT);
    for (int i = 0; i < 2 * COUNT; i++) {
        double value = first_element(run_own_inputs(target->fused, pack, i, graphs[i], arena));
        if (value != (i < COUNT ? CASES[i].off : CASES[i - COUNT].on))
            fail_msg("%s %s gives %g", REWRITE_NAMES[CASES[i % COUNT].pass],
                     i < COUNT ? "off" : "on", value);
    }
    target->fused->release(target->fused, pack);
}

static int count_kernels(const char *text, Rewrites passes) {
    return plan_graph(parse(text, arena), passes, "test", arena)->kernel_count;
}

static void test_prologues_and_epilogues_share_a_kernel(void **state) {
    (void)state;
    const char *reduction = "x = f32[16, 32] {1}\nt = transpose(x, 0, 1)\ne = exp(t)\n"
                            "s = sum(e, dim=[1])\ny = log(s)\nreturn y\n";
    assert_int_equal(count_kernels(reduction, DEFAULT_PASSES), 1);
    assert_true(count_kernels(reduction, DEFAULT_PASSES & ~FUSION) >= 3);
    const char *contraction = "x = f32[8, 16] {1}\nw = f32[4, 16] {1}\nb = f32[4] {1}\n"
                              "l = linear(x, w, b)\ny = relu(l)\nreturn y\n";
    assert_int_equal(count_kernels(contraction, DEFAULT_PASSES), 1);
}

// Each level reads the one before at two indices, so inlining everything would double the code.
static void test_code_grows_linearly(void **state) {
    (void)state;
    enum { LEVELS = 40 };
    const char *text = "x0 = i32[4, 4] {1}\n";
    for (int i = 0; i < LEVELS; i++)
        text = arena_format(arena, "%st%d = transpose(x%d, 0, 1)\nx%d = add(x%d, t%d)\n", text, i,
                            i, i + 1, i, i);
    const Graph *graph = parse(arena_format(arena, "%sreturn x%d\n", text, LEVELS), arena);
    const char *source = render_kernels(plan_graph(graph, DEFAULT_PASSES, "test", arena), arena);
    assert_in_range(strlen(source), 1, 2000 * LEVELS);
    compare_executors(target->eager, target->fused, &graph, 1, 4, check_same_bits);
}

static void test_empty_tensors(void **state) {
    (void)state;
    const Graph *graphs[] = {
        parse("x = f32[0, 3] {}\ny = exp(x)\nreturn y\n", arena),
        parse("x = f32[3, 0] {}\ns = sum(x, dim=[1])\np = prod(x, dim=1)\nc = cumsum(x, 1)\nreturn "
              "s, p, c\n",
              arena),
        parse("x = f32[3, 0] {}\nw = f32[0, 2] {}\ny = matmul(x, w)\nreturn y\n", arena),
    };
    compare_executors(target->eager, target->fused, graphs, COUNT_OF(graphs), 2, check_same_bits);
    assert_int_equal(run_alone(target->fused, graphs[0], arena).status, RUN_OK);
}

static void test_sets_run_in_chunks(void **state) {
    (void)state;
    const Graph *graph = parse("x = f32[20000] {1}\ny = neg(x)\nreturn y\n", arena);
    compare_executors(target->eager, target->fused, &graph, 1, 11, check_same_bits);
}

static int set_up(void **state) {
    (void)state;
    target = open_native((NativeOptions){DEVICE_CPU});
    arena = arena_new();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    arena_free(arena);
    target->close(target);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_without_passes_it_equals_eager),
        cmocka_unit_test(test_fusion_alone_changes_no_bit),
        cmocka_unit_test(test_every_modelled_op_equals_eager),
        cmocka_unit_test(test_default_passes_stay_inside_the_envelope),
        cmocka_unit_test(test_split_folds_merge_exactly),
        cmocka_unit_test(test_half_conversions_equal_eager),
        cmocka_unit_test(test_each_pass_shows_and_switches_off),
        cmocka_unit_test(test_prologues_and_epilogues_share_a_kernel),
        cmocka_unit_test(test_code_grows_linearly),
        cmocka_unit_test(test_empty_tensors),
        cmocka_unit_test(test_sets_run_in_chunks),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
