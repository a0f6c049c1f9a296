// The graphs that hold the pairs of ops that have not been compiled.
#include "gen/values/pairs.h"
#include "ir/op_table.h"
#include "ir/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { OP_COUNT = 6 };
static const char *const NAMES[OP_COUNT] = {"add", "mul", "sin", "tanh", "neg", "atan"};

static GenOptions few_ops(Arena *arena) {
    bool *allowed = ARENA_ARRAY(arena, bool, op_count());
    for (int i = 0; i < OP_COUNT; i++)
        allowed[op_find(NAMES[i])->index] = true;
    return (GenOptions){.ops = allowed, .dtypes = ALL_DTYPES};
}

static bool has_pair(const Graph *graph, const char *producer, const char *consumer) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; node->call.op == op_find(consumer) && i < node_operand_count(node); i++)
            if (graph->nodes[node_operand(node, i)].call.op == op_find(producer))
                return true;
    return false;
}

// Gives how many graphs there were, and marks the pairs in them.
static int draw_all(Pairs *pairs, bool seen[OP_COUNT][OP_COUNT], Arena *arena) {
    Random random = {1};
    int graphs = 0;
    for (int draw = 0; draw < 100; draw++) {
        const Graph *graph = pairs_draw_graph(pairs, &random, arena);
        graphs += graph != NULL;
        for (int i = 0; graph && i < OP_COUNT; i++)
            for (int j = 0; j < OP_COUNT; j++)
                seen[i][j] |= has_pair(graph, NAMES[i], NAMES[j]);
    }
    return graphs;
}

static void a_few_graphs_hold_every_pair_and_then_it_stops(void **state) {
    (void)state;
    Arena *arena = arena_new();
    GenOptions options = few_ops(arena);
    bool seen[OP_COUNT][OP_COUNT] = {0};
    assert_in_range(draw_all(pairs_new(&options, arena), seen, arena), 4, 12);
    for (int i = 0; i < OP_COUNT; i++)
        for (int j = 0; j < OP_COUNT; j++)
            assert_true(seen[i][j]);
    arena_free(arena);
}

static void a_pair_that_was_compiled_in_f32_is_left_out(void **state) {
    (void)state;
    static const char TEXT[] = "unfuse 1\nx = f32[2] {1, 2}\ny = f64[2] {1, 2}\n"
                               "a = sin(x)\nb = tanh(a)\nc = tanh(y)\nd = sin(c)\nreturn b, d\n";
    Arena *arena = arena_new();
    GenOptions options = few_ops(arena);
    Pairs *pairs = pairs_new(&options, arena);
    Error error;
    pairs_note(pairs, graph_parse(TEXT, strlen(TEXT), "test", NULL, arena, &error));
    bool seen[OP_COUNT][OP_COUNT] = {0};
    draw_all(pairs, seen, arena);
    assert_false(seen[2][3]);
    assert_true(seen[3][2]);
    arena_free(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_graphs_hold_every_pair_and_then_it_stops),
        cmocka_unit_test(a_pair_that_was_compiled_in_f32_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
