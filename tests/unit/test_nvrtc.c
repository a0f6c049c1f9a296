// Compiles generated kernels with the real NVRTC, which needs no GPU.
#include "tests/unit/native_support.h"

#include "exec/fused/cuda_api.h"
#include "exec/fused/emit.h"
#include "exec/fused/render.h"
#include "exec/ptx/ptx.h"

enum { HOPPER = 90, ALL_PASSES = REWRITE_BIT(PASS_COUNT) - 1 };

static Arena *arena;

static Nvrtc open_nvrtc(void) {
    Nvrtc nvrtc;
    Error error;
    ASSERT_OK(nvrtc_open(&nvrtc, 0, &error), error);
    return nvrtc;
}

static void assert_compiles(const Nvrtc *nvrtc, const char *source) {
    Error error;
    char *image = nvrtc_compile(nvrtc, source, HOPPER, &error);
    ASSERT_OK(image, error);
    assert_memory_equal(image, "\177ELF", 4);
    free(image);
}

static void test_generated_kernels_compile(void **state) {
    (void)state;
    Nvrtc nvrtc = open_nvrtc();
    Random random = seeded(5);
    enum { COUNT = 12 };
    const Graph **graphs = generate(COUNT, DEFAULT_PASSES, &random, arena);
    graphs[0] =
        parse("x = f16[4, 300] {1}\ni = i64[4, 2] {0}\nv = var(x, dim=[1])\na = argmax(x, dim=1)\n"
              "c = cumsum(x, 1)\no = argsort(x)\ng = gather(x, 1, i)\ns = scatter_add(x, 1, i, g)\n"
              "l = linear(x, x)\nreturn v, a, c, o, s, l\n",
              arena);
    const char *source = "";
    for (int i = 0; i < COUNT; i++) {
        Rewrites passes = i % 4 == 3   ? ALL_PASSES
                          : i % 4 == 2 ? REWRITE_BIT(REWRITE_FUSION)
                                       : DEFAULT_PASSES;
        const Plan *plan = plan_graph(graphs[i], passes, arena_format(arena, "graph%d", i), arena);
        source = arena_format(arena, "%s%s", source, render_kernels(plan, arena));
    }
    assert_compiles(&nvrtc, source);
}

static void test_many_reductions_fit_in_shared_memory(void **state) {
    (void)state;
    Nvrtc nvrtc = open_nvrtc();
    enum { COUNT = 13 };
    const char *text = "s0 = f64[] {0}\n";
    for (int i = 0; i < COUNT; i++)
        text = arena_format(arena, "%sx%d = f64[512] {1}\nv%d = var(x%d)\ns%d = add(s%d, v%d)\n",
                            text, i, i, i, i + 1, i, i);
    const Graph *graph = parse(arena_format(arena, "%sreturn s%d\n", text, COUNT), arena);
    assert_compiles(&nvrtc,
                    render_kernels(plan_graph(graph, DEFAULT_PASSES, "test", arena), arena));
}

// Each form of each formula, plain and fast, whether or not the generator reaches it.
static const char *all_formulas(void) {
    static const DType TYPES[] = {DTYPE_F32, DTYPE_F64, DTYPE_I32, DTYPE_F32};
    const char *source = "";
    for (int form = 0; form < COUNT_OF(TYPES); form++) {
        DType dtype = TYPES[form];
        Plan plan = {.passes = form == 3 ? ALL_PASSES : 0};
        Emitter emitter = {.plan = &plan, .writer = &(Writer){.arena = arena}};
        const char *type = register_type(dtype);
        source = arena_format(
            arena,
            "%sKERNEL(form%d) {\n%s *out = BUFFER(%s, 0);\nconst %s x = out[0], y = out[1];\n",
            source, form, type, type, type);
        for (int i = 0; i < FORMULA_COUNT; i++)
            if (dtype_is_float(dtype) ? FORMULAS[i].source : FORMULAS[i].integer_source)
                source = arena_format(arena, "%sout[%d] = %s;\n", source, i,
                                      formula_text(&emitter, &FORMULAS[i], dtype, "x", "y"));
        source = arena_format(arena, "%s}\n", source);
    }
    return source;
}

static void test_every_formula_compiles(void **state) {
    (void)state;
    Error error;
    Device *host = host_device_open(&error);
    ASSERT_OK(host, error);
    Module *module = host->compile(host, all_formulas(), &error);
    ASSERT_OK(module, error);
    host->unload(host, module);
    host->close(host);
    Nvrtc nvrtc = open_nvrtc();
    assert_compiles(&nvrtc, all_formulas());
    char *text = nvrtc_compile_to_ptx(&nvrtc, all_formulas(), PTX_CAPABILITY, &error);
    ASSERT_OK(text, error);
    PtxModule *emulated = ptx_module_open(text, NULL, &error);
    ASSERT_OK(emulated, error);
    for (int form = 0; form < 4; form++)
        ASSERT_OK(ptx_module_kernel(emulated, arena_format(arena, "form%d", form), &error), error);
    ptx_module_close(emulated);
    free(text);
}

static void test_architectures_and_errors(void **state) {
    (void)state;
    Nvrtc nvrtc = open_nvrtc();
    Error error;
    const char *source = "KERNEL(k) { f32 *x = BUFFER(f32, 0); x[0] = x[1] * x[2] + x[3]; }";
    char *ptx = nvrtc_compile(&nvrtc, source, 990, &error);
    ASSERT_OK(ptx, error);
    assert_non_null(strstr(ptx, ".entry k("));
    // With .rn, the driver may not contract them either.
    assert_non_null(strstr(ptx, "mul.rn.f32"));
    assert_null(strstr(ptx, "fma"));
    free(ptx);
    assert_null(nvrtc_compile(&nvrtc, source, 20, &error));
    assert_non_null(strstr(error.message, "capability 2.0"));
    assert_null(nvrtc_compile(&nvrtc, "KERNEL(k) { undeclared_name; }", HOPPER, &error));
    assert_non_null(strstr(error.message, "undeclared_name"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_generated_kernels_compile),
        cmocka_unit_test(test_many_reductions_fit_in_shared_memory),
        cmocka_unit_test(test_every_formula_compiles),
        cmocka_unit_test(test_architectures_and_errors),
    };
    arena = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failures;
}
