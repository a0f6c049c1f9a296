// Movement, contraction and window rows: exact results, writes through views, and refusals. The
// check against PyTorch covers every row, but these need no framework.
#include "ir/eval/evaluate.h"
#include "ir/graph_build.h"
#include "ir/op_table.h"
#include "ir/text.h"

#include <glob.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    const char *program;  // statements that end in the definition of y
    const char *expected; // a declaration of y's value, or part of the reason for a refusal
} Example;

// Every program may use these.
static const char INPUTS[] = "v = f32[3] {1, 2, 3}\n"
                             "m = f32[2, 3] range(1, 1)\n"
                             "image = f32[1, 1, 3, 3] range(1, 1)\n"
                             "point = f32[] {7}\n"
                             "none = f32[0] {}\n"
                             "i = i64[2] {2, 2}\n";

// clang-format off
static const Example VALUES[] = {
    {"y = t(m)", "f32[3, 2] {1, 4, 2, 5, 3, 6}"},
    {"y = transpose(point, 0, -1)", "f32[] {7}"},
    {"y = slice(m, dim=1, start=-9, step=2)", "f32[2, 2] {1, 3, 4, 6}"},
    {"y = slice(v, start=2, end=1)", "f32[0] {}"},
    {"y = diagonal(m, offset=1)", "f32[2] {2, 6}"},
    {"y = unfold(v, 0, 2, 1)", "f32[2, 2] {1, 2, 2, 3}"},
    {"y = chunk(v, 2)[1]", "f32[1] {3}"},
    {"y = tensor_split(v, 4)[3]", "f32[0] {}"},
    {"a = t(m)\ny = as_strided(a, [2], [3], storage_offset=1)", "f32[2] {2, 5}"},
    {"y = view_dtype(point, i32)", "i32[] {1088421888}"},
    {"y = flatten(point)", "f32[1] {7}"},
    {"y = roll(m, [-7])", "f32[2, 3] {2, 3, 4, 5, 6, 1}"},
    {"y = rot90(m)", "f32[3, 2] {3, 6, 2, 5, 1, 4}"},
    {"y = repeat_interleave(v, 2)", "f32[6] {1, 1, 2, 2, 3, 3}"},
    {"a = f32[4, 1, 2] range(0, 1)\ny = pixel_shuffle(a, 2)", "f32[1, 2, 4] {0, 2, 1, 3, 4, 6, 5, 7}"},
    {"y = triu(m, diagonal=1)", "f32[2, 3] {0, 2, 3, 0, 0, 6}"},
    {"y = diag_embed(i, offset=-1)", "i64[3, 3] {0, 0, 0, 2, 0, 0, 0, 2, 0}"},
    {"y = cat([i, v, i])", "f32[7] {2, 2, 1, 2, 3, 2, 2}"},
    {"y = cat([none, m], dim=1)", "f32[2, 3] range(1, 1)"},
    {"y = pad(v, [-1, 2], value=nan)", "f32[4] {2, 3, nan, nan}"},
    {"y = pad(m, [2, -1], mode=reflect)", "f32[2, 4] {3, 2, 1, 2, 6, 5, 4, 5}"},
    {"y = pad(m, [1, -1], mode=circular)", "f32[2, 3] {2, 1, 2, 5, 4, 5}"},

    {"j = i64[2, 1] {2, 0}\ny = gather(m, 1, j)", "f32[2, 1] {3, 4}"},
    {"j = i64[2] {-1, 0}\ny = index_pairs(m, j, i)", "f32[2] {6, 3}"},
    {"y = scatter_add(v, 0, i, v)", "f32[3] {1, 2, 6}"},
    {"y = scatter_reduce(v, 0, i, v, mean, include_self=False)", "f32[3] {1, 2, 1.5}"},
    {"a = i64[3] {0, 0, -8}\ny = scatter_reduce(a, 0, i, i, mean)", "i64[3] {0, 0, -2}"},
    {"y = index_put(v, i, point, accumulate=True)", "f32[3] {1, 2, 17}"},
    {"y = select_scatter(m, v, 0, -1)", "f32[2, 3] {1, 2, 3, 1, 2, 3}"},
    {"y = arange(5, 0, step=-2)", "i64[3] {5, 3, 1}"},
    {"y = linspace(0, 1, 5)", "f32[5] range(0, 0.25)"},
    {"y = full([2], True)", "bool[2] {1}"},

    {"y = matmul(m, v)", "f32[2] {14, 32}"},
    {"b = f32[2] {nan, inf}\ny = addmv(b, m, v, beta=0, alpha=2)", "f32[2] {28, 64}"},
    {"a = f32[1, 1] {nan}\ny = addmm(point, a, a, beta=2, alpha=0)", "f32[1, 1] {14}"},
    {"w = f32[1, 1, 2, 2] {1, 0, 0, -1}\ny = conv2d(image, w, stride=2, padding=1)",
     "f32[1, 1, 2, 2] {-1, -3, -7, -4}"},
    {"w = f32[2, 1, 2] {1, 1, 1, -1}\ny = conv1d(m, w, dilation=2, groups=2)", "f32[2, 1] {4, -2}"},
    {"a = f32[1, 2] {1, 10}\nw = f32[1, 1, 3] {1, 2, 3}\ny = conv_transpose1d(a, w, stride=2)",
     "f32[1, 5] {1, 2, 13, 20, 30}"},
    {"y = avg_pool2d(image, 2, ceil_mode=True)", "f32[1, 1, 2, 2] {3, 4.5, 7.5, 9}"},
    {"y = avg_pool1d(m, 2, padding=1, count_include_pad=False)", "f32[2, 2] {1, 2.5, 4, 5.5}"},
    {"a = f32[1, 2] {-inf}\ny = max_pool1d_with_indices(a, 2, padding=1)[1]", "i64[1, 2] {0, 1}"},
    {"y = adaptive_max_pool1d(m, 2)", "f32[2, 2] {2, 3, 5, 6}"},
    {"y = interpolate(image, size=[1, 2], mode='nearest-exact')", "f32[1, 1, 1, 2] {4, 6}"},
};

// Each fills a result with 9, and then reads what it came from.
static const Example WRITES[] = {
    {"a = diagonal(m)\nfill_(a, 9)\ny = clone(m)", "f32[2, 3] {9, 2, 3, 4, 9, 6}"},
    {"a = unbind(m, dim=1)[2]\nfill_(a, 9)\ny = clone(m)", "f32[2, 3] {1, 2, 9, 4, 5, 9}"},
    {"a = reshape(m, [-1])\nfill_(a, 9)\ny = clone(m)", "f32[2, 3] {9}"},
    {"a = t(m)\nb = reshape(a, [-1])\nfill_(b, 9)\ny = clone(m)", "f32[2, 3] range(1, 1)"},
    {"a = contiguous(v)\nfill_(a, 9)\ny = clone(v)", "f32[3] {9}"},
    {"a = flip(v, [0])\nfill_(a, 9)\ny = clone(v)", "f32[3] {1, 2, 3}"},
    {"a = view_dtype(i, i32)\nb = slice(a, step=2)\nfill_(b, 9)\ny = clone(i)", "i64[2] {9}"},
    {"a = select(m, 0, 1)\nindex_fill_(a, 0, i, 9)\ny = clone(m)", "f32[2, 3] {1, 2, 3, 4, 5, 9}"},
};

static const Example REFUSALS[] = {
    {"y = select(v, 0, 3)", "outside a dimension of size 3"},
    {"y = slice(v, step=0)", "step must be positive"},
    {"y = permute(m, [0, -2])", "dimension 0 twice"},
    {"y = expand(v, [-1, 3])", "does not expand"},
    {"y = split(v, 2)[2]", "no result 2"},
    {"y = reshape(none, [0, -1])", "does not suit"},
    {"a = t(m)\ny = view(a, [6])", "use reshape"},
    {"y = view_dtype(v, f64)", "whole elements"},
    {"y = as_strided(v, [2], [3])", "past the 3 elements"},
    {"a = expand(v, [2, 3])\ny = fill_(a, 0)", "share memory"},
    {"y = cat([point, point])", "0-d"},
    {"y = cat([m, v])", "may differ in dimension 0 only"},
    {"y = pad(m, [3, 0], mode=reflect)", "less than the size 3"},
    {"y = pad(i, [1, 1], value=nan)", "value"},
    {"y = pixel_shuffle(image, 0)", "must be positive"},
    {"y = gather(none, 0, i)", "size 0"},
    {"y = index_add(v, 0, i, v)", "source must have shape [2]"},
    {"y = full([2], 300, dtype=u8)", "does not fit in u8"},
    {"y = arange(0, 5, step=-1)", "must lead from start to end"},
    {"y = mm(m, m)", "cannot be multiplied"},
    {"y = conv2d(image, image, stride=0)", "stride must be at least 1"},
    {"y = conv2d(image, image, dilation=2)", "does not fit"},
    {"y = max_pool2d(image, 2, padding=2)", "at most half"},
    {"y = avg_pool2d(image, 2, divisor_override=0)", "must not be 0"},
    {"y = interpolate(image, scale_factor=nan)", "cannot be resized"},
};
// clang-format on

static Arena *arena;

static Graph *parse(const char *program, const char *ending, Error *error) {
    char *text = arena_format(arena, "unfuse 1\n%s%s\n%s\n", INPUTS, program, ending);
    return graph_parse(text, strlen(text), "example", NULL, arena, error);
}

static void check_example(const Example *example) {
    Error error;
    const char *ending = arena_format(arena, "z = %s\nreturn y, z", example->expected);
    const Graph *graph = parse(example->program, ending, &error);
    if (graph == NULL) {
        fail_msg("%s", error.message);
        return;
    }
    const Step *actual = &graph->steps[graph->observations[0].step];
    const Step *expected = &graph->steps[graph->observations[1].step];
    if (actual->dtype != expected->dtype || !shape_equal(&actual->shape, &expected->shape))
        fail_msg("%s gives %s%s", example->program, DTYPES[actual->dtype].name,
                 shape_text(&actual->shape).text);
    Evaluation *evaluation = evaluation_new(graph, arena);
    assert_true(evaluation_accepts(evaluation));
    const Cell *cells = evaluate(evaluation, graph->observations[0].step);
    const Cell *wanted = evaluate(evaluation, graph->observations[1].step);
    for (int i = 0; i < actual->elements; i++) {
        NumberText cell = number_text(actual->dtype, cells[i]);
        if (strcmp(cell.text, number_text(actual->dtype, wanted[i]).text) != 0)
            fail_msg("%s gives %s at %d", example->program, cell.text, i);
    }
}

static void ops_give_pytorchs_values(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(VALUES); i++)
        check_example(&VALUES[i]);
}

static void writes_reach_the_base_of_a_view_only(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(WRITES); i++)
        check_example(&WRITES[i]);
}

static void bad_arguments_are_refused_with_the_reason(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(REFUSALS); i++) {
        Error error = {0};
        bool accepted = parse(REFUSALS[i].program, "return y", &error) != NULL;
        // The rest of the message quotes the program.
        error.message[strcspn(error.message, "\n")] = '\0';
        if (accepted || strstr(error.message, REFUSALS[i].expected) == NULL)
            fail_msg("%s: expected \"%s\", got \"%s\"", REFUSALS[i].program, REFUSALS[i].expected,
                     error.message);
    }
}

static void an_index_out_of_range_is_not_accepted(void **state) {
    (void)state;
    Error error;
    const Graph *graph = parse("y = index_select(m, 0, i)", "return y", &error);
    assert_non_null(graph);
    assert_false(evaluation_accepts(evaluation_new(graph, arena)));
}

static int64_t hostile_integer(Random *random) {
    static const int64_t EDGES[] = {0, -1, -2, 3, 9, 65536, INT32_MAX, INT32_MIN};
    return random_chance(random, 0.6) ? random_between(random, 0, 2)
                                      : EDGES[random_below(random, COUNT_OF(EDGES))];
}

static Arg hostile_argument(const Graph *graph, const Param *param, Random *random) {
    static const double REALS[] = {0,      -1,     0.5,      1e300,      -1e300,
                                   1e-300, 0x1p63, HUGE_VAL, (double)NAN};
    if (param->has_default && random_chance(random, 0.5))
        return param->default_value;
    int64_t items[MAX_RANK + 1];
    int count = random_below(random, random_chance(random, 0.8) ? 4 : COUNT_OF(items) + 1);
    for (int i = 0; i < COUNT_OF(items); i++)
        items[i] = param_takes_tensors(param) ? random_below(random, graph->node_count)
                                              : hostile_integer(random);
    if (param->kind == PARAM_TENSORS)
        return arg_list(graph->arena, ARG_TENSORS, items, count);
    if (param_takes_tensors(param))
        return TENSOR_ARG((int)items[0]);
    if (param->kind == PARAM_INTS || param->kind == PARAM_DIMS)
        return arg_list(graph->arena, ARG_INTS, items, param->length ? param->length : count);
    if (param->kind == PARAM_WORD)
        return param->choices[random_below(random, param->choice_count)];
    if (param->kind == PARAM_DTYPE)
        return (Arg){.kind = ARG_DTYPE, .dtype = (DType)random_below(random, DTYPE_COUNT)};
    if (param->kind == PARAM_NUMBER && random_chance(random, 0.5))
        return FLOAT_ARG(REALS[random_below(random, COUNT_OF(REALS))]);
    return param->kind == PARAM_BOOL ? BOOL_ARG(random_chance(random, 0.5)) : INT_ARG(items[0]);
}

static Graph *graph_of_small_inputs(Arena *memory, Random *random) {
    static const char ZEROS[sizeof(double) * 3 * 3 * 3 * 3 * 3 * 3 * 3 * 3] = {0};
    static const DType CHOICES[] = {DTYPE_F32, DTYPE_F32, DTYPE_F32, DTYPE_I64, DTYPE_BOOL};
    Graph *graph = graph_new(memory);
    graph->limits.elements = 1 << 14;
    for (int i = 0; i < 6; i++) {
        Shape shape = {.rank = random_below(random, random_chance(random, 0.9) ? 6 : MAX_RANK + 1)};
        for (int dim = 0; dim < shape.rank; dim++)
            shape.dims[dim] = random_chance(random, 0.6) ? 2 : random_between(random, 0, 3);
        Input input = {.dtype = CHOICES[random_below(random, COUNT_OF(CHOICES))],
                       .layout = layout_contiguous(&shape),
                       .data = ZEROS};
        Error error;
        assert_int_equal(graph_add_input(graph, NULL, &input, &error), i);
    }
    return graph;
}

// This one is mostly for the sanitizers: no argument may make a lowering overflow or leave memory.
static void any_arguments_give_a_value_or_a_reason(void **state) {
    (void)state;
    Random random = {1};
    Arena *memory = arena_new();
    int accepted = 0;
    for (int trial = 0; trial < 400 * op_count(); trial++) {
        arena_reset(memory);
        Graph *graph = graph_of_small_inputs(memory, &random);
        Call call = {.op = op_at(trial % op_count())};
        call.pick = call.op->results ? random_below(&random, 2) : 0;
        for (int i = 0; i < call.op->param_count; i++)
            call.args[i] = hostile_argument(graph, &call.op->params[i], &random);
        Error error = {0};
        int node = graph_add_call(graph, NULL, &call, &error);
        if (node == NO_NODE) {
            assert_string_not_equal(error.message, "");
            continue;
        }
        const Node *result = &graph->nodes[node];
        assert_true(shape_equal(&result->layout.shape, &graph->steps[result->step].shape));
        evaluate(evaluation_new(graph, memory), result->step);
        accepted++;
    }
    assert_true(accepted > 20 * op_count());
    arena_free(memory);
}

static void the_public_reports_are_valid_graphs(void **state) {
    (void)state;
    glob_t files;
    assert_int_equal(glob("tests/graphs/reports/*.graph", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        Error error;
        const Graph *graph = graph_read_file(files.gl_pathv[i], arena, &error);
        if (graph == NULL)
            fail_msg("%s", error.message);
        assert_true(evaluation_accepts(evaluation_new(graph, arena)));
    }
    globfree(&files);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ops_give_pytorchs_values),
        cmocka_unit_test(writes_reach_the_base_of_a_view_only),
        cmocka_unit_test(bad_arguments_are_refused_with_the_reason),
        cmocka_unit_test(an_index_out_of_range_is_not_accepted),
        cmocka_unit_test(any_arguments_give_a_value_or_a_reason),
        cmocka_unit_test(the_public_reports_are_valid_graphs),
    };
    arena = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failures;
}
