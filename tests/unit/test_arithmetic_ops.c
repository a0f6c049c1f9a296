// The meaning of pointwise, reduction and composite rows where it is easiest to get wrong. The
// check against PyTorch covers every row, but these need no framework and name exact results.
#include "ir/eval/evaluate.h"
#include "ir/text.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    const char *inputs; // lines of graph text
    const char *call;
    const char *expected; // "dtype[shape] values", or part of the reason for a refusal
} Example;

#define X(declaration) "x = " declaration "\n"
#define Y(declaration) "y = " declaration "\n"

// clang-format off
static const Example VALUES[] = {
    {X("f32[2] {-0.0, 2}"), "add(x, 0)", "f32[2] 0 2"},
    {X("u8[2] {9, 250}"), "add(x, 5, alpha=2)", "u8[2] 19 4"},
    {X("i32[2] {1, 2}"), "mul(x, 0.5)", "f32[2] 0.5 1"},
    {X("f16[1] {0.25}"), "mul(x, 131072)", "f16[1] 32768"},
    {X("i64[2] {7, -7}"), "div(x, 2)", "f32[2] 3.5 -3.5"},
    {X("i64[2] {7, -7}"), "div(x, 2, rounding_mode='trunc')", "i64[2] 3 -3"},
    {X("i64[2] {7, -7}"), "floor_divide(x, 2)", "i64[2] 3 -4"},
    {X("f32[3] {1, -0.0, -1}"), "floor_divide(x, 0.1)", "f32[3] 9 -0 -10"},
    {X("f32[2] {2.5, -2.5}") Y("f32[] {inf}"), "remainder(x, y)", "f32[2] 2.5 inf"},
    {X("i8[2] {-7, 7}"), "remainder(x, -3)", "i8[2] -1 -2"},
    {X("i64[2] {3, -2}"), "pow(x, 5)", "i64[2] 243 -32"},
    {X("f32[2] {-inf, -0.0}"), "pow(x, 0.5)", "f32[2] nan -0"},
    {X("i32[2] {77, -77}"), "bitwise_right_shift(x, 32)", "i32[2] 0 -1"},
    {X("f32[3] {nan, -1, 3}"), "clamp(x, min=0, max=2)", "f32[3] nan 0 2"},
    {X("f16[3] {nan, inf, -inf}"), "nan_to_num(x, neginf=-1)", "f16[3] 0 65504 -1"},
    {X("f32[2] {-3e-9, 2}"), "elu(x)", "f32[2] -3e-9 2"},
    {X("f32[2] {0, 0}") Y("f32[2] {0, nan}"), "xlogy(x, y)", "f32[2] 0 nan"},
    {X("f32[2] {-inf, inf}"), "logaddexp(x, x)", "f32[2] -inf inf"},
    {X("f32[1, 2] {-1, -1}") Y("f32[2] {2, 3}"), "prelu(x, y)", "f32[1, 2] -2 -3"},

    {X("u8[2] {200, 200}"), "sum(x)", "i64[] 400"},
    {X("f32[2, 0] {}"), "mean(x, dim=1, keepdim=True)", "f32[2, 1] nan nan"},
    {X("f32[] {3}"), "var(x)", "f32[] nan"},
    {X("f32[4] {1, 3, 5, 7}"), "var_mean(x, correction=0)[0]", "f32[] 5"},
    {X("f32[2, 2] {4, 1, 1, 0}"), "argmin(x, dim=0)", "i64[2] 1 1"},
    {X("f32[3] {1, nan, 9}"), "max(x, 0)[1]", "i64[] 1"},
    {X("u8[2] {0, 7}"), "any(x)", "u8[] 1"},
    {X("f32[2] {-inf, -inf}"), "logsumexp(x, 0)", "f32[] -inf"},
    {X("f32[2] {3, -4}"), "vector_norm(x)", "f32[] 5"},
    {X("i8[3] {2, 2, 1}"), "cummax(x, 0)[1]", "i64[3] 0 1 1"},
    {X("f32[4] {4, 1, 3, 2}"), "median(x, 0)[0]", "f32[] 2"},
    {X("f32[3] {4, nan, 3}"), "median(x, 0)[0]", "f32[] nan"},
    {X("f32[3, 1] {4, nan, 3}"), "topk(x, 2, dim=0)[1]", "i64[2, 1] 1 0"},
    {X("f32[3] {1, 2, 3}") Y("f32[2] {2, nan}"), "searchsorted(x, y, right=True)", "i64[2] 2 3"},

    {X("f32[3] {1e30, -inf, 1e30}"), "softmax(x, 0)", "f32[3] 0.5 0 0.5"},
    {X("f32[2, 2] {1, 3, 0, 8}"), "layer_norm(x, [2], eps=0)", "f32[2, 2] -1 1 -1 1"},
    {X("f32[1, 4] {1, 3, 8, 0}") Y("f32[4] {1, 2, 3, 4}"), "group_norm(x, 2, y, eps=0)",
     "f32[1, 4] -1 2 3 -4"},
    {X("bf16[1, 2] {5, 9}") Y("f32[2] {3, 3}"), "batch_norm(x, y, y, eps=1.0)", "bf16[1, 2] 1 3"},
    {X("f32[2] {0, 4}") Y("f32[2] {0.5, 1}"), "huber_loss(x, y)", "f32[] 1.3125"},
};

static const Example REFUSALS[] = {
    {X("bool[1] {1}"), "sub(x, 1)", "may not be bool"},
    {X("i32[1] {1}"), "add(x, 1, alpha=0.5)", "alpha must be an integer"},
    {X("u8[1] {1}"), "remainder(x, 256)", "by zero"},
    {X("i32[1] {1}"), "pow(x, -1)", "negative power"},
    {X("f16[1] {1}"), "clamp(x, max=1e9)", "overflows f16"},
    {X("f32[1] {1}"), "clamp(x)", "needs min or max"},
    {X("f32[2] {1}") Y("f32[3] {1}"), "mul(x, y)", "does not broadcast"},
    {X("f32[2] {1}"), "kthvalue(x, 3)[0]", "k=3"},
    {X("f32[2, 4] {1}"), "group_norm(x, 0)", "does not divide"},
    {X("f32[2, 4] {1}"), "layer_norm(x, [2])", "is not the end"},
};
// clang-format on

static Graph *parse_example(const Example *example, Arena *arena, Error *error) {
    char *text = arena_format(arena, "unfuse 1\n%sresult = %s\nreturn result\n", example->inputs,
                              example->call);
    return graph_parse(text, strlen(text), "example", NULL, arena, error);
}

static bool same_number(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static void check_values(const Example *example, const Graph *graph, Arena *arena) {
    const Node *result = &graph->nodes[graph->observations[0].node];
    const Shape *shape = &result->layout.shape;
    char *type = arena_format(arena, "%s%s", DTYPES[result->dtype].name, shape_text(shape).text);
    if (strncmp(example->expected, type, strlen(type)) != 0)
        fail_msg("%s gives %s, not %s", example->call, type, example->expected);

    const Cell *cells = evaluate(evaluation_new(graph, arena), result->step);
    char *rest = arena_string(arena, example->expected + strlen(type));
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        double expected = strtod(rest, &rest);
        if (dtype_is_float(result->dtype))
            expected = dtype_round(result->dtype, expected);
        double actual = dtype_as_double(result->dtype, cells[i]);
        if (!same_number(actual, expected))
            fail_msg("%s gives %.9g at %d, not %.9g", example->call, actual, (int)i, expected);
    }
    assert_string_equal(rest, "");
}

static void ops_give_pytorchs_values(void **state) {
    (void)state;
    Arena *arena = arena_new();
    for (int i = 0; i < COUNT_OF(VALUES); i++) {
        Error error;
        const Graph *graph = parse_example(&VALUES[i], arena, &error);
        if (graph == NULL)
            fail_msg("%s", error.message);
        else
            check_values(&VALUES[i], graph, arena);
    }
    arena_free(arena);
}

static void bad_arguments_are_refused_with_the_reason(void **state) {
    (void)state;
    Arena *arena = arena_new();
    for (int i = 0; i < COUNT_OF(REFUSALS); i++) {
        Error error = {0};
        if (parse_example(&REFUSALS[i], arena, &error) != NULL ||
            strstr(error.message, REFUSALS[i].expected) == NULL)
            fail_msg("%s: expected \"%s\", got \"%s\"", REFUSALS[i].call, REFUSALS[i].expected,
                     error.message);
    }
    arena_free(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ops_give_pytorchs_values),
        cmocka_unit_test(bad_arguments_are_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
