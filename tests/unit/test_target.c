// The native target's options, and what it does when things go wrong.
#include "exec/frameworks/torch/switches.h"
#include "exec/frameworks/torch/torch.h"
#include "exec/open.h"
#include "tests/unit/native_support.h"

#include <dirent.h>
#include <errno.h>
#include <sys/wait.h>

static Arena *arena;

static const char HEALTHY[] = "x = f32[5] {1}\ny = neg(x)\nreturn y\n";
static const char PLANTED[] = "planted = f32[5] {1}\ny = neg(planted)\nreturn y\n";

static void assert_mentions(const char *message, const char *part) {
    if (!strstr(message, part))
        fail_msg("'%s' lacks '%s'", message, part);
}

static void test_wrong_options_name_the_fix(void **state) {
    (void)state;
    static const char *const FOR_INDUCTOR[] = {"cpp.simdlen=1"};
    static const char *const FOR_GRAPPLER[] = {"grappler.remapping=false"};
    static const struct {
        TargetOptions options;
        const char *part;
    } CASES[] = {
        {{.target = "triton"}, "use native, torch, jax, tf or onnxruntime"},
        {{.target = ""}, "unknown target"},
        {{.target = "jax,tf"}, "unfuse check"},
        {{.target = "jax", .mode = "max-autotune"}, "Inductor"},
        {{.target = "jax", .options = FOR_INDUCTOR, 1}, "not for jax"},
        {{.target = "tf", .options = FOR_GRAPPLER, 1}, "--backend grappler"},
        {{.target = "jax:cuda", .eager_device = "tpu"}, "cpu or cuda"},
        {{.target = "jax:cpu", .eager_device = "cuda"}, "--eager-device cpu"},
        {{.target = "native:gpu"}, ":cuda"},
        {{.passes = "+fma,-fmaa"}, "split-reductions"},
        {{.passes = "+flush"}, "unknown pass"},
        {{.passes = "algebra"}, "+algebra"},
        {{.passes = "+"}, "unknown pass"},
        {{.backend = "eager"}, "--backend"},
        {{.target = "native", .worker = "true"}, "--worker"},
        {{.target = "torch", .passes = "-fma"}, "--passes"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        Error error;
        assert_null(target_open(&CASES[i].options, &error));
        assert_mentions(error.message, CASES[i].part);
    }
}

static void test_a_backend_set_to_default_is_inductor(void **state) {
    (void)state;
    const Graph *graph =
        graph_with_setting(parse(HEALTHY, arena), "torch.backend", "default", arena);
    json_t *info = json_pack("{ss}", "device", "cpu");
    Suspect suspects[MAX_SUSPECTS];
    const char *fallback = NULL;
    torch_suspects(&TORCH_FRAMEWORK, info, graph, suspects, &fallback);
    json_decref(info);
    assert_string_equal(fallback, "inductor");
}

static void test_passes_become_settings_and_suspects(void **state) {
    (void)state;
    Target *target = open_native((NativeOptions){DEVICE_CPU, "+fma,+algebra,-fma"});
    const Graph *graph = graph_with_setting(parse(HEALTHY, arena), "native.fma", "on", arena);
    graph = target_apply_settings(target, graph, arena);
    assert_string_equal(graph_setting(graph, "native.fma"), "off");
    Suspect suspects[MAX_SUSPECTS];
    const char *fallback = NULL;
    int count = target->suspects(target, graph, suspects, &fallback);
    assert_int_equal(count, PASS_COUNT - 2);
    assert_string_equal(suspects[0].setting.key, "native.algebra");
    assert_string_equal(suspects[0].setting.value, "off");
    assert_string_equal(suspects[count - 1].cause, "fusion");

    Error error;
    const Graph *wrong = graph_with_setting(graph, "native.fusoin", "off", arena);
    assert_null(target->fused->compile(target->fused, &wrong, 1, &error));
    assert_mentions(error.message, "fusion, fma");
    assert_false(
        target_accepts(target, graph_with_setting(graph, "native.fma", "no", arena), &error));
    assert_mentions(error.message, "on or off");
    target->close(target);
}

static void test_eager_raises_on_rejected_values(void **state) {
    (void)state;
    Target *target = open_native((NativeOptions){DEVICE_CPU});
    const Graph *graph = parse("x = i32[2] {1}\nd = i32[2] {2}\ny = fmod(x, d)\nreturn y\n", arena);
    assert_int_equal(run_alone(target->eager, graph, arena).status, RUN_OK);
    graph = graph_with_inputs(graph, arena_alloc(arena, graph->set_size), arena);
    assert_int_equal(run_alone(target->eager, graph, arena).status, RUN_RAISED);
    assert_int_equal(run_alone(target->fused, graph, arena).status, RUN_OK);
    target->close(target);
}

// Gives the result of the planted graph, after checking that its neighbours in the pack run.
static Result run_planted(const char *old_text, const char *new_text) {
    const char *texts[] = {old_text, new_text};
    Target *target = open_native((NativeOptions){DEVICE_CPU, NULL, {replace_text, (void *)texts}});
    const Graph *graphs[] = {parse(HEALTHY, arena), parse(PLANTED, arena), parse(HEALTHY, arena)};
    Pack *pack = compile(target->fused, graphs, 3);
    Result results[3];
    for (int i = 0; i < 3; i++)
        results[i] = run_own_inputs(target->fused, pack, i, graphs[i], arena);
    assert_int_equal(results[0].status, RUN_OK);
    assert_int_equal(results[2].status, RUN_OK);
    assert_mentions(target->fused->source(target->fused, pack, 1, arena), new_text);
    target->fused->release(target->fused, pack);
    target->close(target);
    return results[1];
}

static void test_a_failed_compile_costs_only_its_graph(void **state) {
    (void)state;
    Result result = run_planted("// neg", "+ undeclared_name;");
    assert_int_equal(result.status, RUN_RAISED);
    assert_mentions(result.message, "undeclared_name");
}

static void test_guards_catch_stray_writes(void **state) {
    (void)state;
    assert_int_equal(run_planted("EACH(i, 5)", "EACH(i, 6)").status, RUN_DIED);
    assert_int_equal(run_planted("[i] = ", "[i - 1] = ").status, RUN_DIED);
}

static void test_a_broken_compiler_is_an_error_not_a_finding(void **state) {
    (void)state;
    const char *compiler = getenv("CC") ? arena_string(arena, getenv("CC")) : "cc";
    Target *target = open_native((NativeOptions){DEVICE_CPU});
    const Graph *graph = parse(HEALTHY, arena);
    Error compiling;
    Error opening;
    setenv("CC", "false", 1);
    Pack *pack = target->fused->compile(target->fused, &graph, 1, &compiling);
    Target *second = target_open(&(TargetOptions){.target = "native:cpu"}, &opening);
    setenv("CC", compiler, 1);
    assert_null(pack);
    assert_mentions(compiling.message, "stopped working");
    assert_null(second);
    assert_mentions(opening.message, "set CC");
    target->close(target);
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

// A module that stayed loaded would be found again by its path, and run in place of the next.
static void test_packs_leave_nothing_behind(void **state) {
    (void)state;
    int before = count_descriptors();
    Target *target = open_native((NativeOptions){DEVICE_CPU});
    for (int i = 0; i < 4; i++) {
        const Graph *graph =
            parse(arena_format(arena, "x = i32[1] {0}\ny = add(x, %d)\nreturn y\n", i), arena);
        assert_int_equal(*(const int32_t *)run_alone(target->fused, graph, arena).observed[0].data,
                         i);
    }
    assert_int_equal(target->compiles, 4);
    target->close(target);
    assert_int_equal(count_descriptors(), before);
    assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static void test_features_follow_fusion(void **state) {
    (void)state;
    Target *target = open_native((NativeOptions){DEVICE_CPU});
    const Graph *graph = parse("x = f32[4] {1}\ne = exp(x)\ny = neg(e)\nreturn y\n", arena);
    const Graph *graphs[] = {graph, graph, with_passes(graph, 0, arena)};
    Pack *pack = compile(target->fused, graphs, 3);
    uint32_t features[3][8] = {0};
    for (int i = 0; i < 3; i++)
        assert_in_range(target->fused->features(target->fused, pack, i, features[i], 8), 1, 8);
    assert_memory_equal(features[0], features[1], sizeof features[0]);
    assert_memory_not_equal(features[0], features[2], sizeof features[0]);
    target->fused->release(target->fused, pack);
    target->close(target);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_wrong_options_name_the_fix),
        cmocka_unit_test(test_a_backend_set_to_default_is_inductor),
        cmocka_unit_test(test_passes_become_settings_and_suspects),
        cmocka_unit_test(test_eager_raises_on_rejected_values),
        cmocka_unit_test(test_a_failed_compile_costs_only_its_graph),
        cmocka_unit_test(test_guards_catch_stray_writes),
        cmocka_unit_test(test_a_broken_compiler_is_an_error_not_a_finding),
        cmocka_unit_test(test_packs_leave_nothing_behind),
        cmocka_unit_test(test_features_follow_fusion),
    };
    arena = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failures;
}
