// Cases for the tests of the judge. Both sides start as what the evaluator gives, and a test then
// changes one of them.
#pragma once

#include "ir/eval/evaluate.h"
#include "ir/text.h"
#include "oracle/explain.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static inline int open_arena(void **state) {
    *state = arena_new();
    return 0;
}

static inline int close_arena(void **state) {
    arena_free(*state);
    return 0;
}

// For a test whose state is an arena.
#define ARENA_TEST(function) cmocka_unit_test_setup_teardown(function, open_arena, close_arena)

static inline Observed observe_step(const Graph *graph, Evaluation *evaluation, Ref ref,
                                    Arena *arena) {
    const Step *step = &graph->steps[ref];
    void *data = arena_alloc(arena, dtype_bytes(step->dtype, step->elements));
    dtype_store_all(step->dtype, data, step->elements, evaluate(evaluation, ref));
    return (Observed){
        .dtype = step->dtype, .layout = layout_contiguous(&step->shape), .data = data};
}

typedef struct {
    Result result;
    Observed *observed; // the same as the result's, but writable
} Side;

static inline Side side_new(const Graph *graph, Evaluation *evaluation, Arena *arena) {
    Observed *observed = ARENA_ARRAY(arena, Observed, graph->observation_count);
    for (int i = 0; i < graph->observation_count; i++) {
        observed[i] = observed_expected(graph, i);
        observed[i].data = observe_step(graph, evaluation, graph->observations[i].step, arena).data;
    }
    return (Side){{.count = graph->observation_count, .observed = observed}, observed};
}

static inline void put(const Observed *observed, int64_t element, double value) {
    dtype_store(observed->dtype, (void *)observed->data, element,
                dtype_convert(DTYPE_F64, observed->dtype, (Cell){.f = value}));
}

static inline double get(const Observed *observed, int64_t element) {
    return dtype_as_double(observed->dtype, dtype_load(observed->dtype, observed->data, element));
}

typedef struct {
    Arena *arena;
    const Graph *graph;
    Evaluation *evaluation;
    Judge *judge;
    Side eager, fused;
    Case test;
} Pair;

// `lines` is a graph without its first line.
static inline Pair *pair_new(Arena *arena, const char *lines, Rewrites profile) {
    Error error;
    const char *text = arena_format(arena, "unfuse 1\n%s\n", lines);
    const Graph *graph = graph_parse(text, strlen(text), "test", NULL, arena, &error);
    if (!graph)
        fail_msg("%s", error.message);
    Pair *pair = ARENA_ARRAY(arena, Pair, 1);
    void *set = arena_alloc(arena, graph->set_size);
    graph_pack_inputs(graph, set);
    pair->arena = arena;
    pair->graph = graph;
    pair->evaluation = evaluation_new(graph, arena);
    pair->judge = judge_new(graph, profiles_alike(profile), arena);
    pair->eager = side_new(graph, pair->evaluation, arena);
    pair->fused = side_new(graph, pair->evaluation, arena);
    pair->test = (Case){.set = set, .eager = &pair->eager.result, .fused = &pair->fused.result};
    return pair;
}
