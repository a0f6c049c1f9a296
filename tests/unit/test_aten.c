#include "exec/frameworks/torch/print_function.h"
#include "ir/aten.h"
#include "ir/edit.h"
#include "ir/graph_build.h"
#include "ir/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Arena *arena;

static const char TEXT[] =
    "unfuse 1\n"
    "x = f32[2, 3] requires_grad {1}\n"
    "i = i64[2] {0}\n"
    "a = aten.index.Tensor(x, [None, i]) -> f32[2, 2]\n"
    "b = aten.linalg_qr.default(a, mode='reduced')[0] -> f32[2, 2]\n"
    "c = aten.linalg_qr.default(a, mode='reduced')[1] -> f32[2, 2]\n"
    "d = aten.linalg_qr.default(a, mode='r')[0] -> f32[0]\n"
    "e = aten.hann_window.default(4, dtype=f16, device=device) -> f16[4]\n"
    "g = aten.made_up.default([0.5, -inf], [], True, memory_format='channels_last') -> f32[]\n"
    "return b, c, d, e, g\n";

static Graph *parse(const char *text) {
    Error error;
    Graph *graph = graph_parse(text, strlen(text), "g", NULL, arena, &error);
    if (!graph)
        fail_msg("%s", error.message);
    return graph;
}

static void assert_holds(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("no \"%s\" in:\n%s", part, text);
}

static void calls_print_as_they_read_and_outlive_their_source(void **state) {
    (void)state;
    Arena *first = arena_new();
    Error error;
    const Graph *copy =
        graph_clone(graph_parse(TEXT, strlen(TEXT), "g", NULL, first, &error), arena);
    arena_free(first);
    assert_string_equal(graph_to_text(copy, arena), TEXT);
    assert_true(graph_is_opaque(copy));
    assert_ptr_equal(op_find_with_aten("aten.index.Tensor"), copy->nodes[2].call.op);
}

static void arguments_count_in_the_hash(void **state) {
    (void)state;
    char *other = arena_string(arena, TEXT);
    strstr(other, "0.5")[2] = '6';
    assert_int_not_equal(graph_structure_hash(parse(other)), graph_structure_hash(parse(TEXT)));
}

static void python_makes_each_call_once(void **state) {
    (void)state;
    const char *source = python_functions(parse(TEXT), (PythonStyle){"cuda"}, arena);
    assert_holds(source, "a = torch.ops.aten.index.Tensor(x, [None, i])\n");
    assert_holds(source, "c = all3_[1]\n");
    assert_holds(source, "d = torch.ops.aten.linalg_qr.default(a, mode=\"r\")[0]\n");
    assert_holds(source, "(4, dtype=torch.float16, device=\"cuda\")\n");
    assert_holds(source, "([0.5, float(\"-inf\")], [], True, memory_format=torch.channels_last)\n");
}

static void an_operand_cannot_be_resized(void **state) {
    (void)state;
    const Graph *graph = parse(TEXT);
    Edit edit = edit_start(graph, arena);
    Input smaller = graph->nodes[0].input;
    smaller.layout = layout_contiguous(&SHAPE(1, 3));
    Error error;
    edit.map[0] = graph_add_input(edit.graph, "x", &smaller, &error);
    assert_true(edit_copy(&edit, 1, &error));
    assert_false(edit_copy(&edit, 2, &error));
    assert_holds(error.message, "no shape rule");
}

static void no_free_text_is_accepted(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"aten.from_file.default('x') -> f32[1]", "prints or touches files"},
        {"aten._print.default('mean') -> f32[1]", "prints or touches files"},
        {"aten.gelu.default(x, approximate='os.system') -> f32[1]", "none of the words"},
        {"aten.add_.Tensor(x, x) -> f32[1]", "writes in place"},
        {"aten.__class__.__init__(x) -> f32[1]", "named with its overload"},
        {"aten.sin.default.__call__(x) -> f32[1]", "named with its overload"},
        {"aten.sin(x) -> f32[1]", "named with its overload"},
        {"aten.sin.default(x, a.b=1) -> f32[1]", "not the name of a parameter"},
        {"aten.sin.default(open) -> f32[1]", "not defined"},
        {"aten.sin.default(x)", "the result of this ATen op"},
        {"torch.aten.sin.default(x)", "unknown op"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        const char *text =
            arena_format(arena, "unfuse 1\nx = f32[1] {1}\ny = %s\nreturn y\n", CASES[i][0]);
        Error error;
        assert_null(graph_parse(text, strlen(text), "g", NULL, arena, &error));
        assert_holds(error.message, CASES[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_print_as_they_read_and_outlive_their_source),
        cmocka_unit_test(arguments_count_in_the_hash),
        cmocka_unit_test(python_makes_each_call_once),
        cmocka_unit_test(an_operand_cannot_be_resized),
        cmocka_unit_test(no_free_text_is_accepted),
    };
    arena = arena_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failed;
}
