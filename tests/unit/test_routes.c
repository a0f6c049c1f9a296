#include "exec/frameworks/torch/print_function.h"
#include "exec/frameworks/torch/torch.h"
#include "gen/gen.h"
#include "ir/ops/route.h"
#include "ir/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Arena *arena;

static const Graph *try_parse(const char *lines, Error *error) {
    const char *text =
        arena_format(arena,
                     "unfuse 1\nx = f32[2, 3] {1}\nz = f32[2, 3] {2}\ns = f32[] {3}\n"
                     "%s\nreturn y\n",
                     lines);
    return graph_parse(text, strlen(text), "g", NULL, arena, error);
}

static const Graph *parse(const char *lines) {
    Error error;
    const Graph *graph = try_parse(lines, &error);
    if (!graph)
        fail_msg("%s", error.message);
    return graph;
}

static void assert_holds(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("no \"%s\" in:\n%s", part, text);
}

static const char *python_of(const char *lines) {
    return python_functions(parse(lines), (PythonStyle){"cpu"}, arena);
}

static void a_route_counts_in_the_hash_and_adds_no_step(void **state) {
    (void)state;
    const Graph *plain = parse("y = exp(x)"), *routed = parse("y = exp(x) via cond");
    assert_int_not_equal(graph_structure_hash(plain), graph_structure_hash(routed));
    assert_int_equal(plain->step_count, routed->step_count);
    assert_string_equal(
        python_functions(routed, (PythonStyle){"cpu", .ignores_routes = true}, arena),
        python_of("y = exp(x)"));
}

static void a_call_that_would_mean_something_else_is_refused(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"y = exp(x) via loop", "unknown route `loop`"},
        {"y = relu(x) via foreach", "torch._foreach_"},
        {"y = div(x, z, rounding_mode='floor') via foreach", "torch._foreach_"},
        {"y = t(x) via cond", "a new tensor"},
        {"y = add_(x, z) via while_loop", "a new tensor"},
        {"y = add(x, z) via custom_op", "a write in place"},
        {"y = add_(x, x) via custom_op", "share no storage"},
        {"y = div(x, s) via item", "add, sub, mul"},
        {"y = add(x, z) via item", "0-d"},
        {"y = add(x, z) via mask", "one contiguous tensor"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        Error error;
        assert_null(try_parse(CASES[i][0], &error));
        assert_holds(error.message, CASES[i][1]);
    }
}

static void only_independent_calls_share_a_list(void **state) {
    (void)state;
    assert_holds(python_of("a = mul(x, 2) via foreach\ny = mul(z, 3) via foreach"),
                 "a, y, = torch._foreach_mul([x, z], [2, 3])\n");
    assert_holds(python_of("a = mul(x, 2) via foreach\ny = mul(a, 3) via foreach"),
                 "y, = torch._foreach_mul([a], [3])\n");
    assert_holds(python_of("a = add_(x, z) via foreach\ny = add_(z, s) via foreach"),
                 "torch._foreach_add_([z], [s])\n");
}

static void generated_graphs_take_every_route_and_read_back(void **state) {
    (void)state;
    GenOptions options = {.dialect = &TORCH_FRAMEWORK.dialect, .op_count = 5, .has_routes = true};
    Random random = {1};
    bool seen[ROUTE_COUNT] = {0};
    Arena *scratch = arena_new();
    for (int i = 0; i < 6000; i++, arena_reset(scratch)) {
        const Graph *graph = gen_graph(&options, &random, scratch);
        if (!graph || !graph_route(graph))
            continue;
        seen[graph_route(graph)] = true;
        const char *text = graph_to_text(graph, scratch);
        Error error;
        const Graph *again = graph_parse(text, strlen(text), "g", NULL, scratch, &error);
        assert_non_null(again);
        assert_int_equal(graph_hash(again), graph_hash(graph));
    }
    arena_free(scratch);
    for (int route = ROUTE_NONE + 1; route < ROUTE_COUNT; route++)
        if (!seen[route])
            fail_msg("no graph goes via %s", ROUTE_NAMES[route]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_route_counts_in_the_hash_and_adds_no_step),
        cmocka_unit_test(a_call_that_would_mean_something_else_is_refused),
        cmocka_unit_test(only_independent_calls_share_a_list),
        cmocka_unit_test(generated_graphs_take_every_route_and_read_back),
    };
    arena = arena_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failed;
}
