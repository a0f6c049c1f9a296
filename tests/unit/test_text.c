#include "exec/frameworks/torch/torch.h"
#include "gen/gen.h"
#include "ir/eval/evaluate.h"
#include "ir/op_table.h"
#include "ir/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static Arena *arena;

static Graph *parse(const char *text) {
    Error error;
    Graph *graph = graph_parse(text, strlen(text), "g", NULL, arena, &error);
    if (!graph)
        fail_msg("%s", error.message);
    return graph;
}

static const char *refusal(const char *text, size_t length, const Limits *limits) {
    Error error;
    if (graph_parse(text, length, "g", limits, arena, &error))
        fail_msg("accepted:\n%s", text);
    return arena_string(arena, error.message);
}

static void assert_holds(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("no \"%s\" in:\n%s", part, text);
}

static const char CANONICAL[] =
    "unfuse 1\n"
    "set native.fma = off\n"
    "set torch.mode = max-autotune\n"
    "x = f32[2, 3] strides(1, 2) offset(1) {0, -0.0, 1e-45, inf, -nan, nan(0x1), 2.5}\n"
    "v = f32[3] offset(1) in x\n"
    "w = f16[2, 3] uniform(-0.1, 0.1, seed=7)\n"
    "n = f64[3] normal(0, 2, seed=1)\n"
    "r = i64[3] range(5, -2)\n"
    "one = bool[2, 2] {1}\n"
    "point = bf16[] {3.14}\n"
    "empty = u8[0, 2] {}\n"
    "c = float 3.5\n"
    "k = int 2\n"
    "a = add(x, v, alpha=c)\n"
    "b = mul_(a, k)\n"
    "d = clamp(b, min=1e-06)\n"
    "g = gelu(d, approximate='tanh')\n"
    "s = sum(g, dim=[0, -1], keepdim=True, dtype=f64)\n"
    "j = cat([x, g], dim=1)\n"
    "m = sort(j, dim=1)[1]\n"
    "before c = float 0.5; v = f32[3]\n"
    "before k = int -1\n"
    "return s, m\n";

static void canonical_text_prints_as_it_reads(void **state) {
    (void)state;
    assert_string_equal(graph_to_text(parse(CANONICAL), arena), CANONICAL);
}

static void declarations_mean_what_they_say(void **state) {
    (void)state;
    const Graph *graph = parse(CANONICAL);
    const Node *nodes = graph->nodes;
    assert_string_equal(graph_setting(graph, "torch.mode"), "max-autotune");
    assert_int_equal(nodes[0].input.layout.strides[1], 2);
    assert_memory_equal(nodes[0].input.data,
                        ((uint32_t[]){0, 0x80000000, 1, 0x7f800000, 0xffc00000, 0x7f800001}), 24);
    assert_true(nodes[1].input.shares && nodes[1].input.layout.offset == 1);
    assert_memory_equal(nodes[4].input.data, ((int64_t[]){5, 3, 1}), 24);
    assert_memory_equal(nodes[5].input.data, "\1\1\1\1", 4);
    assert_true(nodes[10].call.args[2].from_input && nodes[10].call.args[2].real == 3.5);
    assert_true(nodes[11].call.in_place);
    assert_int_equal(nodes[16].call.pick, 1);
    assert_int_equal(graph->earlier_call_count, 2);
    assert_string_equal(node_call_text(graph, 12, arena), "clamp(b, min=1e-06)");
}

// Stored graphs hold only the rule, so these values can never change. They follow from the first
// outputs of SplitMix64 for seed 0: 0xe220a8397b1dcdaf and 0x6e789e6aa1b965f4.
static void rules_give_fixed_values(void **state) {
    (void)state;
    const Graph *graph = parse("unfuse 1\nx = f32[2] uniform(0, 1, seed=0)\n"
                               "i = u8[2] uniform(0, 255, seed=0)\nreturn x, i");
    assert_memory_equal(graph->nodes[0].input.data, ((float[]){0.8833108F, 0.431528F}), 8);
    assert_memory_equal(graph->nodes[1].input.data, "\xaf\xf4", 2);
}

static void a_stale_recipe_gives_way_to_the_data(void **state) {
    (void)state;
    Graph *graph = parse("unfuse 1\nx = i32[2] range(0, 1)\nreturn x");
    graph->nodes[0].input.data = (int32_t[]){7, 8};
    assert_holds(graph_to_text(graph, arena), "x = i32[2] {7, 8}\n");
}

static void long_lists_wrap(void **state) {
    (void)state;
    Graph *graph = parse("unfuse 1\nx = f64[300] normal(0, 1, seed=1)\nreturn x");
    graph->nodes[0].input.recipe = NULL;
    char *text = graph_to_text(graph, arena);
    assert_int_equal(graph_hash(parse(text)), graph_hash(graph));
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n"))
        assert_in_range(strlen(line), 1, 100);
}

static void untidy_files_read_like_the_clean_one(void **state) {
    (void)state;
    static const char CLEAN[] = "unfuse 1\nx = f32[2, 3] {nan, -inf, 100000, 1, 0.5, -0.01}\n"
                                "g = gelu(x, approximate='tanh')\n"
                                "y = sum(g, dim=[0, 1], dtype=f32)\nreturn y\n";
    static const char *const UNTIDY[] = {
        "\ufeffunfuse 1\r\n\r\nx = f32[2, 3] {NaN, -Inf, 1E5, +1, .5, -1e-2,}\r\n"
        "g = gelu(x, approximate=tanh,)\r\ny = sum(g, (0, 1,), dtype=float32)\r\nreturn y,",
        "# a note \u00e9\n  unfuse\t1 # version\n\tx=float32[2,3]{{NAN,-Infinity,1e+5},\n"
        "  # second row\n{1.,5e-1,-.01}}\n g=gelu(x,approximate=\"tanh\");\n"
        " y=sum(\n  g,\n  dtype=torch.float32,\n  dim=[0,1],\n  keepdim=False)\n return (y)\n\n\n",
        "unfuse\u00a01\rx\u00a0= f32[2, 3] [[nan, \u2212inf, 1e5], [1, 0.5, \u22121e\u22122]]\r"
        "g = gelu(x, approximate=\u2018tanh\u2019)\ry = sum(g, [0, 1], False, \u201cf32\u201d)\r"
        "return y\r",
    };
    for (int i = 0; i < COUNT_OF(UNTIDY); i++)
        assert_string_equal(graph_to_text(parse(UNTIDY[i]), arena), CLEAN);
}

static void other_names_read_as_the_rows_that_they_mean(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"torch.relu(x)", "relu(x)"},
        {"F.gelu(x)", "gelu(x)"},
        {"torch.nn.functional.relu_(x)", "relu_(x)"},
        {"max(x)", "amax(x)"},
        {"torch.min(x, x)", "minimum(x, x)"},
        {"max(x, 0)[1]", "max(x, dim=0)[1]"},
        {"max(x, n)[0]", "max(x, dim=n)[0]"},
        {"clip_(x, 0)", "clamp_(x, min=0)"},
        {"concat([x, x])", "cat([x, x])"},
        {"to(x, torch.long)", "to(x, dtype=i64)"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const Graph *graph = parse(arena_format(
            arena, "unfuse 1\nx = f32[2] {1}\nn = int 0\ny = %s\nreturn y", CASES[i][0]));
        assert_string_equal(node_call_text(graph, 2, arena), CASES[i][1]);
    }
}

static void unnamed_writes_get_free_names(void **state) {
    (void)state;
    const Graph *graph = parse("unfuse 1\nx = f32[2] {1}\nadd_(x, 1)\n_1 = relu(x)\nreturn _1");
    assert_holds(graph_to_text(graph, arena), "_2 = add_(x, 1)\n");
}

static const char *refusal_of_labels(const char *labels, const char *further_line) {
    const Graph *graph = parse(arena_format(
        arena,
        "unfuse 1\nx = f32[2, 5] {0}\nt = i64[2] {%s}\ny = cross_entropy(x, t)\n%s\nreturn y\n",
        labels, further_line));
    return evaluation_refusal(evaluation_new(graph, arena), arena);
}

static void only_the_ignored_label_may_be_out_of_range(void **state) {
    (void)state;
    assert_null(refusal_of_labels("4, -100", ""));
    assert_string_equal(refusal_of_labels("4, -99", ""),
                        "cross_entropy (`y`) needs values from 0 to 4, and is given -99");
    assert_holds(refusal_of_labels("4, -100", "z = nll_loss(x, t, ignore_index=-1)"), "nll_loss");
}

static void messages_show_the_line_and_a_caret(void **state) {
    (void)state;
    static const char TEXT[] =
        "unfuse 1\r\nx = f32[2] {1}\r\n\ty\u00a0= sigmod(x) # \x1b[2J\r\nreturn y";
    assert_string_equal(refusal(TEXT, strlen(TEXT), NULL),
                        "g:3:6: unknown op `sigmod`; did you mean `sigmoid`?\n"
                        "   y = sigmod(x) # ?[2J\n"
                        "       ^");
    const char *wide = arena_format(arena, "unfuse 1\nx = f32[2] {1,%5000s@%5000s}", "", "");
    const char *message = refusal(wide, strlen(wide), NULL);
    assert_holds(message, "g:2:5015: ");
    assert_in_range(strlen(message), 0, 300);
    const char *line = strchr(message, '\n'), *caret_line = strrchr(message, '\n');
    assert_int_equal(strchr(line, '@') - line, strchr(caret_line, '^') - caret_line);
}

static void mistakes_are_named(void **state) {
    (void)state;
    static const char *const CASES[][3] = {
        {"y = relu(inptu)", "3:10", "did you mean `input`?"},
        {"y = sum(input, keepdims=True)", "3:16", "did you mean `keepdim`?"},
        {"y = sum(input, axis=1)", "3:16", "its parameters are"},
        {"y = gelu(input, approximate='tan')", "3:30", "did you mean `tanh`?"},
        {"y = jnp.relu(input)", "3:5", "did you mean `relu`?"},
        {"y = torch.(input)", "3:5", "unknown op"},
        {"y = input.half()", "3:5", "`to(input, f16)`"},
        {"y = f64(input)", "3:5", "`to(x, f64)`"},
        {"y = float(input)", "3:5", "`to(x, f32)`"},
        {"y = torch.randn(2, 3)", "3:5", "normal(0, 1, seed=1)"},
        {"y = input * 2", "3:5", "no operators"},
        {"y = -input", "3:5", "no operators"},
        {"y = input[0]", "3:5", "indexing is a call"},
        {"y = view(input, 1, 2)", "3:20", "a list goes in brackets"},
        {"y = mul(input, float('inf'))", "3:16", "`-inf`"},
        {"y = input.relu()", "3:5", "write `relu(input, ...)`"},
        {"y = relu(relu(input))", "3:10", "calls do not nest"},
        {"y = relu(input, 1)", "3:17", "too many arguments"},
        {"y = add(input)", "3:5", "add needs"},
        {"y = sum(input, 0, dim=0)", "3:19", "given twice"},
        {"y = sum(input, dim=0, True)", "3:23", "needs a keyword"},
        {"y = sum(input, dim=5)", "3:5", "5"},
        {"y = sort(input)", "3:16", "pick one"},
        {"y = relu(input)[0]", "3:16", "one result"},
        {"y = relu(input\nz = relu(y)", "4:1", "`(` on line 3 is still open"},
        {"relu(input)", "3:1", "needs a name"},
        {"input = relu(input)", "3:1", "already defined on line 2"},
        {"nan = relu(input)", "3:1", "cannot be a name"},
        {"retrun input", "3:1", "did you mean `return`?"},
        {"return input\ny = relu(input)", "4:1", "after `return`"},
        {"y = relu(input)", "3:16", "`return y`"},
        {"y = f33[2] {1}", "3:5", "expected a dtype"},
        {"y = f32[2]", "3:11", "the tensor's values"},
        {"y = f32[-2] {1}", "3:9", "negative"},
        {"y = f32[3] {1, 2}", "3:12", "needs 3 values or one to fill it, not 2"},
        {"y = f32[2] {1,5, 2,5}", "3:12", "not 4"},
        {"y = f32[2] {1 2}", "3:15", "expected `,` or `}`"},
        {"y = f32[2] {1, 2", "3:12", "never closed"},
        {"y = f32[2] {1.0f}", "3:13", "not a number"},
        {"y = f32[2] strides(2) {1, 2}", "3:23", "buffer that needs 3"},
        {"y = f32[2] strides(1, 1) {1}", "3:12", "needs 1 strides"},
        {"y = f32[2, 3] {{1, 2}, {3, 4}, {5, 6}}", "3:16", "needs 3 items"},
        {"y = f32[2, 2] strides(1, 2) {{1, 2}, {3, 4}}", "3:30", "memory order"},
        {"y = f32[2] unifrom(0, 1, seed=1)", "3:12", "did you mean `uniform`?"},
        {"y = f32[2] uniform(0, 1)", "3:24", "seed=N"},
        {"y = f32[2] uniform(1, 0, seed=1)", "3:12", "above high"},
        {"y = i8[200] range(0, 1)", "3:13", "out of range for i8"},
        {"y = u8[1] {256}", "3:12", "0 to 255"},
        {"y = u8[1] {-1}", "3:12", "0 to 255"},
        {"y = i64[1] {9223372036854775808}", "3:13", "out of range"},
        {"y = i32[1] {1.0000000000000000000001}", "3:13", "expected an integer"},
        {"y = f16[1] {nan(0x400)}", "3:13", "at most 0x3ff"},
        {"y = f32[1] {\u221e}", "3:13", "not ASCII"},
        {"y = gelu(input, approximate='tanh)", "3:29", "never closed"},
        {"set a.b = 1\nset a.b = 2", "4:1", "set twice"},
        {"set a b", "3:7", "set KEY = VALUE"},
        {"y = relu(input)\nbefore y = f32[2]", "4:8", "not an input"},
        {"before input = f32[2] {1}", "3:23", "takes no values"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const char *text = arena_format(arena, "unfuse 1\ninput = f32[2] {1}\n%s", CASES[i][0]);
        const char *message = refusal(text, strlen(text), NULL);
        assert_holds(message, arena_format(arena, "g:%s: ", CASES[i][1]));
        assert_holds(message, CASES[i][2]);
    }
}

static void other_files_are_recognised(void **state) {
    (void)state;
    assert_holds(refusal("", 0, NULL), "`unfuse 1`");
    assert_holds(refusal("import torch\n", 13, NULL), "`unfuse 1`");
    assert_holds(refusal("unfuse 2\n@", 10, NULL), "use a newer unfuse");
    assert_holds(refusal("\xff\xfeu\0n\0", 6, NULL), "UTF-16");
    assert_holds(refusal("\0u\0n", 4, NULL), "UTF-16");
}

static void limits_are_refused_before_any_work(void **state) {
    (void)state;
    static const char *const LINES[] = {
        "x = f64[1000000, 1000000] {1}",
        "x = f32[0, 4294967296, 4294967296, 4294967296] {}",
        "x = f32[2] strides(9223372036854775807) {1}",
        "x = f32[2] offset(9223372036854775807) {1}",
        "x = f32[1, 1, 1, 1, 1, 1, 1, 1, 1] {1}",
    };
    for (int i = 0; i < COUNT_OF(LINES); i++) {
        const char *text = arena_format(arena, "unfuse 1\n%s\nreturn x", LINES[i]);
        assert_holds(refusal(text, strlen(text), NULL), "g:2:");
    }
    Limits few = DEFAULT_LIMITS;
    few.nodes = 3;
    assert_holds(refusal(CANONICAL, strlen(CANONICAL), &few), "g:7:");
}

static void large_tensors_are_filled_to_their_ends(void **state) {
    (void)state;
    const Graph *graph = parse("unfuse 1\nx = i32[9000] range(1, 2)\ny = i32[9000] {7}\nreturn x");
    assert_int_equal(((const int32_t *)graph->nodes[0].input.data)[8999], 17999);
    assert_int_equal(((const int32_t *)graph->nodes[1].input.data)[8999], 7);
    assert_holds(graph_to_text(graph, arena), "range(1, 2)");
    static const char WRAPS[] = "unfuse 1\nx = i16[40000] range(0, 1)\nreturn x";
    assert_holds(refusal(WRAPS, strlen(WRAPS), NULL), "g:2:16: this range is out of range");
}

static void file_problems_name_the_file(void **state) {
    (void)state;
    char path[] = "/tmp/unfuse-text-XXXXXX";
    int file = mkstemp(path);
    Error error;
    assert_int_equal(write(file, CANONICAL, strlen(CANONICAL)), strlen(CANONICAL));
    assert_non_null(graph_read_file(path, arena, &error));
    assert_int_equal(ftruncate(file, (256 << 20) + 1), 0);
    assert_null(graph_read_file(path, arena, &error));
    assert_holds(error.message, "256 MB");
    close(file);
    unlink(path);
    assert_null(graph_read_file(path, arena, &error));
    assert_holds(error.message, path);
    assert_null(graph_read_file("tests", arena, &error));
    assert_holds(error.message, "directory");
}

static void a_file_cut_short_is_refused(void **state) {
    (void)state;
    size_t first_complete = (size_t)(strstr(CANONICAL, "return") - CANONICAL) + strlen("return");
    for (size_t length = 1; length < first_complete; length++) {
        // An exact allocation lets the sanitizer see a read past the end.
        char *text = malloc(length);
        memcpy(text, CANONICAL, length);
        assert_holds(refusal(text, length, NULL), "^");
        free(text);
    }
}

static void generated_graphs_round_trip(void **state) {
    (void)state;
    Random random = {1};
    int graphs = 0;
    for (int i = 0; i < 600; i++) {
        arena_reset(arena);
        GenOptions options = {.dtypes = ALL_DTYPES,
                              .dialect = i % 2 ? &TORCH_FRAMEWORK.dialect : NULL,
                              .elements = 24};
        const Graph *graph = i < op_count()
                                 ? gen_small_graph(&options, op_at(i), NULL, &random, arena)
                                 : gen_graph(&options, &random, arena);
        if (!graph)
            continue;
        const char *text = graph_to_text(graph, arena);
        const Graph *again = parse(text);
        if (graph_hash(again) != graph_hash(graph))
            fail_msg("this graph changed:\n%s", text);
        assert_string_equal(graph_to_text(again, arena), text);
        graphs++;
    }
    assert_in_range(graphs, 450, 600);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generated_graphs_round_trip),
        cmocka_unit_test(canonical_text_prints_as_it_reads),
        cmocka_unit_test(declarations_mean_what_they_say),
        cmocka_unit_test(rules_give_fixed_values),
        cmocka_unit_test(a_stale_recipe_gives_way_to_the_data),
        cmocka_unit_test(long_lists_wrap),
        cmocka_unit_test(untidy_files_read_like_the_clean_one),
        cmocka_unit_test(other_names_read_as_the_rows_that_they_mean),
        cmocka_unit_test(unnamed_writes_get_free_names),
        cmocka_unit_test(only_the_ignored_label_may_be_out_of_range),
        cmocka_unit_test(messages_show_the_line_and_a_caret),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(other_files_are_recognised),
        cmocka_unit_test(limits_are_refused_before_any_work),
        cmocka_unit_test(large_tensors_are_filled_to_their_ends),
        cmocka_unit_test(file_problems_name_the_file),
        cmocka_unit_test(a_file_cut_short_is_refused),
    };
    arena = arena_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failed;
}
