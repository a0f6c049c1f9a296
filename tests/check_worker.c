// The torch executors against a backend with planted faults (planted_backend.py), and against
// Inductor. tests/e2e/test_torch.py registers that backend and runs this.
#include "exec/open.h"
#include "ir/text.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MAX_GRAPHS = 8, SETS = 3, TRIGGERING_SET = 1 };

static Target *target;
static Arena *arena;

typedef struct {
    int count;
    const Graph *graphs[MAX_GRAPHS];
    const void *sets[MAX_GRAPHS];
    Result *results[MAX_GRAPHS];
    Pack *pack;
} Trial;

static const Graph *parse(const char *body) {
    const char *text = arena_format(arena, "unfuse 1\n%s\n", body);
    Error error;
    const Graph *graph = graph_parse(text, strlen(text), "test", NULL, arena, &error);
    if (!graph)
        fail_msg("%s", error.message);
    return graph;
}

// Every graph's first input is f32, and its first element is 13 in the triggering set.
static void add_graph(Trial *trial, const Graph *graph) {
    char *sets = arena_alloc(arena, graph->set_size * SETS);
    for (size_t i = 0; i < SETS; i++)
        graph_pack_inputs(graph, sets + i * graph->set_size);
    dtype_store(DTYPE_F32, sets + TRIGGERING_SET * graph->set_size, 0, (Cell){.f = 13});
    trial->graphs[trial->count] = graph;
    trial->sets[trial->count] = sets;
    trial->results[trial->count++] = ARENA_ARRAY(arena, Result, SETS);
}

static void run_trial(Executor *executor, Trial *trial) {
    Error error;
    if (!trial->pack)
        trial->pack = executor->compile(executor, trial->graphs, trial->count, &error);
    if (!trial->pack || !executor->run_pack(executor, trial->pack, trial->sets, SETS, arena,
                                            trial->results, &error))
        fail_msg("%s", error.message);
}

// One graph for each op in a list such as "sin cos".
static Trial run_ops(const char *settings, const char *ops) {
    Trial trial = {0};
    char *rest = arena_string(arena, ops);
    for (const char *op; (op = strsep(&rest, " "));)
        add_graph(&trial, parse(arena_format(arena, "%s\nx = f32[2] {0.5, -1}\ny = %s(x)\nreturn y",
                                             settings, op)));
    run_trial(target->fused, &trial);
    return trial;
}

static Trial run_planted(const char *ops) { return run_ops("set torch.backend = planted", ops); }

static double first_value(const Result *result, int observation) {
    assert_int_equal(result->status, RUN_OK);
    const Observed *observed = &result->observed[observation];
    return dtype_as_double(observed->dtype, dtype_load(observed->dtype, observed->data, 0));
}

static void assert_sine(const Trial *trial, int index) {
    for (int i = 0; i < SETS; i++)
        assert_true(fabs(first_value(&trial->results[index][i], 0) -
                         sin(i == TRIGGERING_SET ? 13 : 0.5)) < 1e-6);
}

static void assert_failure(const Result *result, RunStatus status, const char *start) {
    assert_int_equal(result->status, status);
    if (strncmp(result->message, start, strlen(start)) != 0)
        fail_msg("%s", result->message);
}

static void release(Trial *trial) { target->fused->release(target->fused, trial->pack); }

static void test_a_pack_is_one_compile_and_survives_a_refresh(void **state) {
    (void)state;
    int before = target->compiles;
    Trial trial = run_planted("sin sin sin");
    assert_int_equal(target->compiles - before, 1);
    Error error;
    assert_true(target->refresh(target, &error));
    memset(trial.results[2], 0xff, sizeof(Result) * SETS);
    assert_true(target->fused->run(target->fused, trial.pack, 2, trial.sets[2], SETS, arena,
                                   trial.results[2], &error));
    assert_int_equal(target->compiles - before, 2);
    assert_sine(&trial, 2);
    release(&trial);
}

static void test_a_compile_error_is_traced_to_its_graph(void **state) {
    (void)state;
    int before = target->compiles;
    Trial trial = run_planted("sin sin sin sin sin cos sin sin");
    assert_failure(&trial.results[5][0], RUN_RAISED, "NotImplementedError: no cosine");
    assert_sine(&trial, 4);
    assert_int_equal(target->compiles - before, 3);
    release(&trial);
}

static void test_an_exception_costs_one_case_and_no_compile(void **state) {
    (void)state;
    int before = target->compiles;
    Trial trial = run_planted("sin cosh sin");
    assert_failure(&trial.results[1][TRIGGERING_SET], RUN_RAISED, "ValueError: unlucky");
    assert_int_equal(trial.results[1][2].status, RUN_OK);
    assert_sine(&trial, 0);
    assert_sine(&trial, 2);
    assert_int_equal(target->compiles - before, 1);
    release(&trial);
}

static void test_deaths_are_traced_to_their_graph_and_set(void **state) {
    (void)state;
    Trial bystander = run_planted("sin");
    int before = target->restarts;
    Trial trial = run_planted("tan sin acos abs_");
    assert_int_equal(trial.results[0][0].status, RUN_OK);
    assert_failure(&trial.results[0][TRIGGERING_SET], RUN_DIED, "killed by SIGSEGV");
    assert_int_equal(trial.results[0][2].status, RUN_OK);
    assert_sine(&trial, 1);
    assert_failure(&trial.results[2][0], RUN_DIED, "killed by SIGABRT");
    assert_failure(&trial.results[3][0], RUN_DIED, "wrote outside an input");
    assert_true(target->restarts > before);
    run_trial(target->fused, &bystander);
    assert_sine(&bystander, 0);
    release(&bystander);
    release(&trial);
}

static void test_views_writes_and_gradients_are_observed(void **state) {
    (void)state;
    Trial trial = {0};
    add_graph(&trial,
              parse("x = f32[2, 3] {1, 2, 3, 4, 5, 6}\nv = t(x)\nw = mul_(v, 2)\nreturn w"));
    add_graph(&trial, parse("x = f32[1] {3}\ng = f32[1] {5}\ny = mul(x, x)\nd = grad(y, x, g)\n"
                            "return d"));
    add_graph(&trial, parse("torch = f32[2] {1, 9}\nlambda = sort(torch)[1]\nF = sort(torch)[0]\n"
                            "return lambda, F"));
    run_trial(target->eager, &trial);
    const Result *written = &trial.results[0][0];
    assert_true(first_value(written, 1) == 2);
    assert_int_equal(written->observed[0].storage, 1);
    assert_int_equal(written->observed[0].layout.strides[1], 3);
    assert_true(dtype_load(DTYPE_F32, written->observed[0].data, 1).f == 8);
    assert_true(first_value(&trial.results[0][2], 1) == 2); // each set starts afresh
    assert_true(first_value(&trial.results[1][0], 0) == 30);
    assert_true(first_value(&trial.results[2][TRIGGERING_SET], 0) == 1);
    assert_true(first_value(&trial.results[2][TRIGGERING_SET], 1) == 9);
    target->eager->release(target->eager, trial.pack);
}

static void test_each_graph_of_a_pack_gets_its_own_gradients(void **state) {
    (void)state;
    const char *bodies[] = {
        "y = mul(x, w)\ndx = grad(y, x, g)\ndw = grad(y, w, g)\nreturn dx, dw",
        "y = mul(x, x)\nz = mul(w, 7)\ndx = grad(y, x, g)\ndw = grad(z, w, g)\nreturn dx, dw",
        // The write gives `x` an autograd history, which the next set must not inherit.
        "y = add_(x, w)\ndw = grad(y, w, g)\nreturn y, dw",
    };
    const double expected[][2] = {{10, 65}, {130, 35}, {15, 5}};
    Trial trial = {0};
    for (int i = 0; i < COUNT_OF(bodies); i++)
        add_graph(&trial, parse(arena_format(arena,
                                             "set torch.backend = aot_eager\nx = f32[1] {3}\n"
                                             "w = f32[1] {2}\ng = f32[1] {5}\n%s",
                                             bodies[i])));
    int before = target->compiles;
    run_trial(target->fused, &trial);
    assert_int_equal(target->compiles - before, 1);
    for (int i = 0; i < COUNT_OF(bodies); i++)
        for (int output = 0; output < 2; output++)
            assert_true(first_value(&trial.results[i][TRIGGERING_SET], output) ==
                        expected[i][output]);
    release(&trial);
}

static void test_a_band_surrounds_the_float64_result(void **state) {
    (void)state;
    const Graph *graph = parse("x = f32[1] {2}\ny = sqrt(x)\nreturn y");
    Result band[BAND_RUNS];
    Error error;
    assert_true(target->band(target, graph, graph->nodes[0].input.data, arena, band, &error));
    assert_true(fabs(first_value(&band[0], 0) - sqrt(2)) < 1e-15);
    double low = 0;
    double high = 0;
    for (int i = 1; i < BAND_RUNS; i++) {
        low = fmin(low, first_value(&band[i], 0) - sqrt(2));
        high = fmax(high, first_value(&band[i], 0) - sqrt(2));
    }
    assert_true(low < -5e-8 && low > -2e-6 && high > 5e-8 && high < 2e-6);
}

// Sorting is left to ATen, which parts the kernels before it from those after.
static void test_inductor_builds_a_pack_of_several_kernels(void **state) {
    (void)state;
    const char *planted = "set inductor.cpp.inject_relu_bug_TESTING_ONLY = accuracy";
    Trial trial = {0};
    add_graph(&trial, parse(arena_format(arena, "%s\nx = f32[2] {0.5, -1}\ny = sin(x)\nreturn y",
                                         planted)));
    add_graph(&trial, parse(arena_format(arena,
                                         "%s\nx = f32[2] {2, 3}\nn = neg(x)\ns = sort(n)[0]\n"
                                         "y = relu(s)\nreturn y",
                                         planted)));
    int before = target->compiles;
    run_trial(target->fused, &trial);
    assert_int_equal(target->compiles - before, 1);
    assert_sine(&trial, 0);
    assert_true(first_value(&trial.results[1][0], 0) == -2); // the planted relu adds 1
    uint32_t features[64];
    int few = target->fused->features(target->fused, trial.pack, 0, features, COUNT_OF(features));
    int many = target->fused->features(target->fused, trial.pack, 1, features, COUNT_OF(features));
    assert_true(0 < few && few < many);
    const char *source = target->fused->source(target->fused, trial.pack, 0, arena);
    assert_non_null(strstr(strstr(source, "extern \"C\"") + 1, "extern \"C\""));
    release(&trial);
}

static void test_an_inductor_error_is_traced_to_its_graph(void **state) {
    (void)state;
    Trial trial =
        run_ops("set inductor.cpp.inject_relu_bug_TESTING_ONLY = compile_error", "sin relu");
    assert_sine(&trial, 0);
    assert_failure(&trial.results[1][0], RUN_RAISED, "CppCompileError: ");
    release(&trial);
}

static void test_a_wrong_setting_is_an_error_and_no_result(void **state) {
    (void)state;
    const Graph *graph = parse("set inductor.pattern_macher = false\nx = f32[1] {1}\nreturn x");
    Error error;
    Result result;
    Pack *pack = target->fused->compile(target->fused, &graph, 1, &error);
    assert_false(target->fused->run(target->fused, pack, 0, graph->nodes[0].input.data, 1, arena,
                                    &result, &error));
    assert_non_null(strstr(error.message, "did you mean 'pattern_matcher'"));
    target->fused->release(target->fused, pack);
}

static int open_target(void **state) {
    (void)state;
    Error error;
    arena = arena_new();
    target = target_open(&(TargetOptions){.target = "torch:cpu"}, &error);
    if (!target)
        print_error("%s\n", error.message);
    return target ? 0 : -1;
}

static int close_target(void **state) {
    (void)state;
    if (target)
        target->close(target);
    arena_free(arena);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_pack_is_one_compile_and_survives_a_refresh),
        cmocka_unit_test(test_a_compile_error_is_traced_to_its_graph),
        cmocka_unit_test(test_an_exception_costs_one_case_and_no_compile),
        cmocka_unit_test(test_deaths_are_traced_to_their_graph_and_set),
        cmocka_unit_test(test_views_writes_and_gradients_are_observed),
        cmocka_unit_test(test_each_graph_of_a_pack_gets_its_own_gradients),
        cmocka_unit_test(test_a_band_surrounds_the_float64_result),
        cmocka_unit_test(test_inductor_builds_a_pack_of_several_kernels),
        cmocka_unit_test(test_an_inductor_error_is_traced_to_its_graph),
        cmocka_unit_test(test_a_wrong_setting_is_an_error_and_no_result),
    };
    return cmocka_run_group_tests(tests, open_target, close_target);
}
