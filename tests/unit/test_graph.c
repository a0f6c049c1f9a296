// The graph itself: promotion, buffers behind views, undoing nodes, editing and hashing.
#include "exec/frameworks/torch/torch.h"
#include "gen/gen.h"
#include "ir/edit.h"
#include "ir/eval/evaluate.h"
#include "ir/graph_build.h"
#include "ir/text.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Arena *arena;

static Graph *parse(const char *lines) {
    Error error;
    const char *text = arena_format(arena, "unfuse 1\n%s\n", lines);
    Graph *graph = graph_parse(text, strlen(text), "test", NULL, arena, &error);
    if (!graph)
        fail_msg("%s", error.message);
    return graph;
}

static double observed(const Graph *graph, int observation, int element) {
    Ref step = graph->observations[observation].step;
    return dtype_as_double(graph->steps[step].dtype,
                           evaluate(evaluation_new(graph, arena), step)[element]);
}

static void every_16_bit_value_survives_a_load_and_a_store(void **state) {
    (void)state;
    for (DType dtype = DTYPE_F16; dtype <= DTYPE_BF16; dtype++) {
        for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
            uint16_t before = (uint16_t)bits, after;
            Cell value = dtype_load(dtype, &before, 0);
            dtype_store(dtype, &after, 0, value);
            assert_true(after == before ||
                        (isnan(value.f) && isnan(dtype_load(dtype, &after, 0).f)));
        }
    }
    assert_true(dtype_round(DTYPE_F16, 65519.9) == 65504 && isinf(dtype_round(DTYPE_F16, 65520)));
    assert_true(dtype_round(DTYPE_F16, 2049) == 2048 && dtype_round(DTYPE_F16, 2051) == 2052);
    assert_true(dtype_round(DTYPE_F16, 0x1p-25) == 0 && signbit(dtype_round(DTYPE_BF16, -1e-60)));
}

static void promotion_weighs_tensors_over_0d_ones_over_numbers(void **state) {
    (void)state;
    static const struct {
        const char *left, *right;
        DType result;
    } CASES[] = {
        {"f16[2]", "f64[]", DTYPE_F16},  {"i32[2]", "f64[]", DTYPE_F64},
        {"u8[2]", "i8[2]", DTYPE_I16},   {"f16[2]", "bf16[2]", DTYPE_F32},
        {"u8[2]", "i64[]", DTYPE_U8},    {"bool[2]", "i8[]", DTYPE_I8},
        {"i64[2]", "f16[2]", DTYPE_F16},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        Graph *graph = parse(arena_format(arena, "a = %s {1}\nb = %s {1}\nc = mul(a, b)\nreturn c",
                                          CASES[i].left, CASES[i].right));
        assert_int_equal(graph->nodes[2].dtype, CASES[i].result);
    }
    assert_int_equal(parse("a = i8[2] {1}\nc = mul(a, 0.5)\nreturn c")->nodes[1].dtype, DTYPE_F32);
}

static void a_reshape_is_a_view_exactly_when_its_positions_have_strides(void **state) {
    (void)state;
    Layout dense = layout_contiguous(&SHAPE(4, 6, 2)), result;
    Layout swapped = layout_permute(&dense, (const int[]){1, 0, 2});
    assert_false(layout_reshape(&swapped, &SHAPE(24, 2), &result));
    assert_false(layout_reshape(&swapped, &SHAPE(6, 8), &result));
    assert_true(layout_reshape(&swapped, &SHAPE(3, 2, 1, 2, 2, 2), &result));
    int32_t before[48], after[48];
    layout_positions(&swapped, before);
    layout_positions(&result, after);
    assert_memory_equal(before, after, sizeof before);
}

static void a_write_reaches_later_reads_of_its_buffer_only(void **state) {
    (void)state;
    Graph *graph = parse("x = f32[4] {1, 2, 3, 4}\ntail = f32[2] offset(2) in x\n"
                         "early = neg(x)\nadd_(tail, 10)\nlate = neg(x)\nreturn early, late");
    assert_true(observed(graph, 0, 3) == -4 && observed(graph, 1, 3) == -14);
    assert_true(observed(graph, 2, 1) == 2 && observed(graph, 2, 2) == 13);
    assert_true(graph->observations[2].written);
    assert_int_equal(graph_op_count(graph_prune(graph, (const int[]){2}, 1, arena, NULL)), 2);
    assert_int_equal(graph_op_count(graph_prefix(graph, 2, arena)), 1);
    assert_true(observed(graph_prefix(graph, 4, arena), 0, 3) == -14);
}

static void truncating_undoes_writes_and_requirements(void **state) {
    (void)state;
    const Graph *source = parse("x = i64[2] {1, 2}\nq = floor_divide(x, x)\nadd_(x, 5)\nreturn q");
    Edit edit = edit_start(source, arena);
    Error error;
    assert_true(edit_copy(&edit, 0, &error));
    int64_t work = edit.graph->work;
    assert_true(edit_copy(&edit, 1, &error) && edit_copy(&edit, 2, &error));
    assert_true(edit.graph->nodes[0].domain.nonzero);
    graph_truncate(edit.graph, 1);
    assert_false(edit.graph->nodes[0].domain.nonzero);
    assert_int_equal(edit.graph->work, work);
    assert_true(graph_finish(edit.graph, (const int[]){0}, 1, &error));
    assert_true(observed(edit.graph, 0, 1) == 2);
}

// Repro ids are made of it, so the last number must never change.
static void the_hash_ignores_names_and_spelling_but_not_bits(void **state) {
    (void)state;
    const Graph *plain = parse("x = f32[2] {0, 1}\ny = add(x, x)\nreturn y");
    const Graph *respelt = parse("a = f32[2] {0.0, 1E0}\nb = add(a, other=a, alpha=1)\nreturn b");
    const Graph *negative = parse("x = f32[2] {-0.0, 1}\ny = add(x, x)\nreturn y");
    assert_true(graph_hash(plain) == graph_hash(respelt));
    assert_true(graph_hash(plain) != graph_hash(negative));
    assert_true(graph_structure_hash(plain) == graph_structure_hash(negative));
    assert_true(graph_structure_hash(plain) !=
                graph_structure_hash(graph_with_setting(plain, "native.fma", "off", arena)));
    assert_int_equal(graph_hash(plain), 0x23bce2e4860482beU);
}

static void a_clone_is_the_same_case_without_its_original(void **state) {
    (void)state;
    Random random = {1};
    GenOptions options = {.dtypes = ALL_DTYPES, .dialect = &TORCH_FRAMEWORK.dialect};
    for (int i = 0; i < 300; i++) {
        Arena *first = arena_new(), *second = arena_new();
        const Graph *graph = gen_graph(&options, &random, first);
        uint64_t hash = graph_hash(graph);
        const Graph *clone = graph_clone(graph, second);
        arena_free(first);
        assert_true(graph_hash(clone) == hash);
        for (int node = 0; node < clone->node_count; node++)
            assert_true(node_is_input(&clone->nodes[node]) || graph_prefix(clone, node, second));
        arena_free(second);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_16_bit_value_survives_a_load_and_a_store),
        cmocka_unit_test(promotion_weighs_tensors_over_0d_ones_over_numbers),
        cmocka_unit_test(a_reshape_is_a_view_exactly_when_its_positions_have_strides),
        cmocka_unit_test(a_write_reaches_later_reads_of_its_buffer_only),
        cmocka_unit_test(truncating_undoes_writes_and_requirements),
        cmocka_unit_test(the_hash_ignores_names_and_spelling_but_not_bits),
        cmocka_unit_test(a_clone_is_the_same_case_without_its_original),
    };
    arena = arena_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failed;
}
