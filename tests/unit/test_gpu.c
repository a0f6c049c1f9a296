// The built-in compiler's kernels as NVRTC compiles them. Each test runs on the emulator, and again
// on a GPU, where it is skipped if there is none. $UNFUSE_REQUIRE_GPU forbids the skip.
#include "tests/unit/native_support.h"

#include "exec/fused/cuda_api.h"
#include "exec/fused/render.h"
#include "exec/open.h"
#include "exec/ptx/ptx.h"

static Arena *arena;
static DeviceKind device;

static Target *open_or_skip(SourceFilter filter) {
    Error error;
    if (device == DEVICE_CUDA && !cuda_driver(&error) && !getenv("UNFUSE_REQUIRE_GPU")) {
        print_message("skipped: %s\n", error.message);
        skip();
    }
    return open_native((NativeOptions){device, NULL, filter});
}

static void test_the_choice_of_device(void **state) {
    (void)state;
    Error error;
    bool has_gpu = cuda_driver(&error) != NULL;
    Target *any = open_native((NativeOptions){DEVICE_ANY});
    assert_string_equal(any->name, has_gpu ? "native:cuda" : "native:ptx");
    any->close(any);
    Target *gpu = target_open(&(TargetOptions){.target = "native:cuda"}, &error);
    assert_int_equal(gpu != NULL, has_gpu);
    if (gpu)
        gpu->close(gpu);
}

static void test_generated_graphs_stay_inside_the_envelope(void **state) {
    (void)state;
    Target *gpu = open_or_skip((SourceFilter){0});
    Random random = seeded(6);
    compare_executors(gpu->eager, gpu->fused, generate(16, DEFAULT_PASSES, &random, arena), 16, 3,
                      check_inside_envelope);
    gpu->close(gpu);
}

// These call no library function, so the two devices must round alike.
static void test_the_host_adds_in_the_same_order(void **state) {
    (void)state;
    static const char *const TEXTS[] = {
        "x = f32[3, 1031] uniform(-1, 1, seed=1)\np = mul(x, x)\nq = sub(p, x)\ny = sum(q, "
        "dim=[1])\n",
        "x = f16[5, 70] uniform(-1, 1, seed=2)\nv = var(x, dim=[1])\nm = argmin(x, dim=1)\ny = "
        "add(v, m)\n",
        "x = f64[3, 130] uniform(-1, 1, seed=3)\nl = linear(x, x)\ny = relu(l)\n",
        "x = bf16[300, 3] uniform(-1, 1, seed=4)\nc = cumsum(x, 1)\ny = argsort(c)\n",
        "x = f32[2, 300] uniform(-1, 1, seed=5)\ni = i64[2, 9] {1}\ny = scatter_add(x, 1, i, x)\n",
        "x = f32[4100, 8] uniform(-1, 1, seed=6)\ny = sum(x, dim=[1])\n", // more rows than blocks
        "x = i64[7] {1}\nr = arange(0, 7, 1)\nc = cumsum(r, 0)\ny = add(x, c)\n", // runs once
        "x = f32[0, 3] {}\ny = neg(x)\n",
    };
    Target *gpu = open_or_skip((SourceFilter){0});
    Target *host = open_native((NativeOptions){DEVICE_CPU});
    const Graph *graphs[COUNT_OF(TEXTS)];
    for (int i = 0; i < COUNT_OF(TEXTS); i++)
        graphs[i] = parse(arena_format(arena, "%sreturn y\n", TEXTS[i]), arena);
    compare_executors(host->fused, gpu->fused, graphs, COUNT_OF(TEXTS), 3, check_same_bits);
    host->close(host);
    gpu->close(gpu);
}

// Library functions use approximate instructions, whose bits the ISA does not fix. Without them,
// the emulator must give what the hardware does.
static void test_the_emulator_gives_the_same_bits(void **state) {
    (void)state;
    enum { COUNT = 96 };
    Target *gpu = open_or_skip((SourceFilter){0});
    Target *emulator = open_native((NativeOptions){DEVICE_PTX});
    Nvrtc nvrtc;
    Error error;
    ASSERT_OK(nvrtc_open(&nvrtc, 0, &error), error);
    Random random = seeded(7);
    const Graph *graphs[COUNT];
    for (int count = 0; count < COUNT;) {
        graphs[count] = *generate(1, DEFAULT_PASSES, &random, arena);
        const Plan *plan = plan_graph(graphs[count], DEFAULT_PASSES, "test", arena);
        char *ptx =
            nvrtc_compile_to_ptx(&nvrtc, render_kernels(plan, arena), PTX_CAPABILITY, &error);
        ASSERT_OK(ptx, error);
        count += !strstr(ptx, ".approx") && !strstr(ptx, "div.full");
        free(ptx);
    }
    compare_executors(gpu->fused, emulator->fused, graphs, COUNT, 32, check_same_bits);
    emulator->close(emulator);
    gpu->close(gpu);
}

static void test_more_sets_than_a_grid_holds(void **state) {
    (void)state;
    Target *gpu = open_or_skip((SourceFilter){0});
    const Graph *graph = parse("x = i32[1] {1}\ny = neg(x)\nreturn y\n", arena);
    compare_executors(gpu->eager, gpu->fused, &graph, 1, CUDA_MAX_GRID_Y + 2, check_same_bits);
    gpu->close(gpu);
}

static const char PLANTED[] = "planted = f32[5] {1}\ny = neg(planted)\nreturn y\n";

static void test_guards_catch_a_stray_write(void **state) {
    (void)state;
    const char *texts[] = {"EACH(i, 5)", "EACH(i, 6)"};
    Target *gpu = open_or_skip((SourceFilter){replace_text, (void *)texts});
    assert_int_equal(run_alone(gpu->fused, parse(PLANTED, arena), arena).status,
                     device == DEVICE_PTX ? RUN_OUT_OF_BOUNDS : RUN_DIED);
    assert_false(gpu->poisoned);
    gpu->close(gpu);
}

static void test_what_only_the_emulator_sees(void **state) {
    (void)state;
    static const char SUM[] = "planted = f32[64] {0}\ny = sum(planted)\nreturn y\n";
    static const struct {
        const char *graph, *texts[2];
        RunStatus status;
        const char *words;
    } CASES[] = {
        {PLANTED, {"[i]; // load", "[i + 1];"}, RUN_OUT_OF_BOUNDS, "[i + 1];"},
        {PLANTED, {"EACH(i, 5)", "EACH(i, 4)"}, RUN_READ_UNWRITTEN, "no kernel wrote"},
        {SUM,
         {"BARRIER;", "asm volatile(\"\" ::: \"memory\");"},
         RUN_RACED,
         "kernel graph0_0, line"},
        {PLANTED,
         {"// neg", "for (u32 x = v0 * 0; x != 1; x = 3 * x + 2) asm volatile(\"\");"},
         RUN_TIMED_OUT,
         "does not end"},
        {PLANTED, {"// neg", "asm volatile(\"pmevent 1;\");"}, RUN_UNCHECKED, "`pmevent`"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        Target *emulator = open_or_skip((SourceFilter){replace_text, (void *)CASES[i].texts});
        Result result = run_alone(emulator->fused, parse(CASES[i].graph, arena), arena);
        assert_int_equal(result.status, CASES[i].status);
        assert_non_null(strstr(result.message, CASES[i].words));
        assert_false(emulator->poisoned);
        emulator->close(emulator);
    }
}

// This leaves the process without a GPU, so it comes last.
static void test_a_fault_poisons_the_target(void **state) {
    (void)state;
    const char *texts[] = {"// neg", "__trap();"};
    Target *gpu = open_or_skip((SourceFilter){replace_text, (void *)texts});
    const Graph *graph = parse(PLANTED, arena);
    Result result = run_alone(gpu->fused, graph, arena);
    assert_int_equal(result.status, RUN_DIED);
    assert_non_null(strstr(result.message, "CUDA_ERROR"));
    assert_true(gpu->poisoned);
    Error error;
    assert_null(gpu->fused->compile(gpu->fused, &graph, 1, &error));
    gpu->close(gpu);
}

int main(void) {
    const struct CMUnitTest on_both[] = {
        cmocka_unit_test(test_generated_graphs_stay_inside_the_envelope),
        cmocka_unit_test(test_the_host_adds_in_the_same_order),
        cmocka_unit_test(test_more_sets_than_a_grid_holds),
        cmocka_unit_test(test_guards_catch_a_stray_write),
    };
    const struct CMUnitTest on_the_emulator[] = {
        cmocka_unit_test(test_the_choice_of_device),
        cmocka_unit_test(test_what_only_the_emulator_sees),
    };
    const struct CMUnitTest on_the_gpu[] = {
        cmocka_unit_test(test_the_emulator_gives_the_same_bits),
        cmocka_unit_test(test_a_fault_poisons_the_target),
    };
    arena = arena_new();
    device = DEVICE_PTX;
    int failures = cmocka_run_group_tests(on_both, NULL, NULL);
    failures += cmocka_run_group_tests(on_the_emulator, NULL, NULL);
    device = DEVICE_CUDA;
    failures += cmocka_run_group_tests(on_both, NULL, NULL);
    failures += cmocka_run_group_tests(on_the_gpu, NULL, NULL);
    arena_free(arena);
    return failures;
}
