// What the tests of the built-in executors share.
#pragma once

#include "exec/fused/passes.h"
#include "exec/native.h"
#include "gen/gen.h"
#include "ir/eval/evaluate.h"
#include "ir/text.h"
#include "oracle/judge.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define ASSERT_OK(condition, error)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s", (error).message);                                                       \
    } while (0)

static inline Target *open_native(NativeOptions options) {
    Error error;
    Target *target = native_target_open(&options, &error);
    ASSERT_OK(target, error);
    return target;
}

static inline const Graph *parse(const char *body, Arena *arena) {
    Error error;
    const char *text = arena_format(arena, "unfuse 1\n%s", body);
    const Graph *graph = graph_parse(text, strlen(text), "test", NULL, arena, &error);
    ASSERT_OK(graph, error);
    return graph;
}

static inline const Graph *with_passes(const Graph *graph, Rewrites passes, Arena *arena) {
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        Setting setting = pass_setting(pass, passes & REWRITE_BIT(pass));
        graph = graph_with_setting(graph, setting.key, setting.value, arena);
    }
    return graph;
}

// The seed is fixed, unless $UNFUSE_TEST_SEED asks for other graphs.
static inline Random seeded(uint64_t seed) {
    const char *other = getenv("UNFUSE_TEST_SEED");
    return (Random){seed + (other ? 1000 * strtoull(other, NULL, 10) : 0)};
}

static inline const Graph **generate(int count, Rewrites passes, Random *random, Arena *arena) {
    const Graph **graphs = ARENA_ARRAY(arena, const Graph *, count);
    for (int i = 0; i < count;) {
        const Graph *graph = gen_graph(&(GenOptions){.dtypes = ALL_DTYPES}, random, arena);
        if (graph && !graph_is_opaque(graph))
            graphs[i++] = with_passes(graph, passes, arena);
    }
    return graphs;
}

static inline Pack *compile(Executor *executor, const Graph *const *graphs, int count) {
    Error error;
    Pack *pack = executor->compile(executor, graphs, count, &error);
    ASSERT_OK(pack, error);
    return pack;
}

static inline Result *run(Executor *executor, Pack *pack, int index, const void *sets, int count,
                          Arena *arena) {
    Error error;
    Result *results = ARENA_ARRAY(arena, Result, count);
    ASSERT_OK(executor->run(executor, pack, index, sets, count, arena, results, &error), error);
    return results;
}

static inline Result run_own_inputs(Executor *executor, Pack *pack, int index, const Graph *graph,
                                    Arena *arena) {
    void *set = arena_alloc(arena, graph->set_size);
    graph_pack_inputs(graph, set);
    return *run(executor, pack, index, set, 1, arena);
}

static inline Result run_alone(Executor *executor, const Graph *graph, Arena *arena) {
    Pack *pack = compile(executor, &graph, 1);
    Result result = run_own_inputs(executor, pack, 0, graph, arena);
    executor->release(executor, pack);
    return result;
}

// One case, as two executors ran it.
typedef void CaseCheck(const Graph *graph, const Result *expected, const Result *actual,
                       Arena *arena);

static inline bool reads_bits_of_nan(const Graph *graph, Arena *arena) {
    Evaluation *evaluation = evaluation_new(graph, arena);
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        const Step *step = &graph->steps[ref];
        const char *name = step->kind == STEP_MAP ? step->formula->name : "";
        if (step->kind != STEP_BITCAST && !strstr(name, "sign"))
            continue;
        Ref operand = step->operands[strcmp(name, "copysign") == 0];
        const Step *source = &graph->steps[operand];
        for (int64_t i = 0; i < source->elements; i++)
            if (isnan(dtype_as_double(source->dtype, evaluate(evaluation, operand)[i])))
                return true;
    }
    return false;
}

// Arithmetic may give a NaN any sign and payload, so all NaNs count as one, and a case that makes
// numbers out of their bits may differ.
static inline void check_same_bits(const Graph *graph, const Result *expected, const Result *actual,
                                   Arena *arena) {
    assert_int_equal(actual->count, expected->count);
    for (int i = 0; i < expected->count; i++) {
        const Observed *left = &expected->observed[i], *right = &actual->observed[i];
        int64_t count = shape_elements(&left->layout.shape);
        for (int64_t at = 0; at < count; at++) {
            Cell a = dtype_load(left->dtype, left->data, at);
            Cell b = dtype_load(right->dtype, right->data, at);
            if (a.i != b.i && !(dtype_is_float(left->dtype) && isnan(a.f) && isnan(b.f))) {
                if (reads_bits_of_nan(graph, arena))
                    return;
                graph_print(graph, stderr);
                fail_msg("%s", arena_format(arena, "observation %d, element %d: %s, not %s", i,
                                            (int)at, number_text(right->dtype, b).text,
                                            number_text(left->dtype, a).text));
            }
        }
    }
}

static inline void check_inside_envelope(const Graph *graph, const Result *expected,
                                         const Result *actual, Arena *arena) {
    void *set = arena_alloc(arena, graph->set_size);
    graph_pack_inputs(graph, set);
    Judgement judgement = judge_case(judge_new(graph, profiles_alike(DEFAULT_PASSES), arena),
                                     &(Case){set, expected, actual});
    if (judgement.verdict < VERDICT_UNSTABLE || judgement.verdict == VERDICT_UNEXPLAINED) {
        graph_print(graph, stderr);
        fail_msg("%s at element %d of observation %d", VERDICT_NAMES[judgement.verdict],
                 (int)judgement.element, judgement.observation);
    }
}

// Runs a pack on generated input sets, and checks each case that the reference accepts.
static inline void compare_executors(Executor *reference, Executor *tested,
                                     const Graph *const *graphs, int count, int set_count,
                                     CaseCheck *check) {
    Random random = seeded(99);
    Pack *reference_pack = compile(reference, graphs, count);
    Pack *tested_pack = compile(tested, graphs, count);
    Arena *arena = arena_new();
    int checked = 0;
    for (int i = 0; i < count; i++) {
        arena_reset(arena);
        char *sets = arena_alloc(arena, graphs[i]->set_size * (size_t)set_count);
        gen_input_sets(graphs[i], &random, set_count, sets);
        Result *expected = run(reference, reference_pack, i, sets, set_count, arena);
        Result *actual = run(tested, tested_pack, i, sets, set_count, arena);
        for (int set = 0; set < set_count; set++) {
            const Graph *graph =
                graph_with_inputs(graphs[i], sets + graphs[i]->set_size * (size_t)set, arena);
            if (actual[set].status != RUN_OK)
                fail_msg("%s\n%s", actual[set].message, graph_to_text(graph, arena));
            if (expected[set].status == RUN_OK)
                check(graph, &expected[set], &actual[set], arena);
            checked += expected[set].status == RUN_OK;
        }
    }
    assert_true(checked > count * set_count / 2);
    arena_free(arena);
    reference->release(reference, reference_pack);
    tested->release(tested, tested_pack);
}

// A source filter. In graphs whose first node is named `planted`, it replaces the first
// context[0] with context[1].
static inline const char *replace_text(const char *source, const Graph *graph, Arena *arena,
                                       void *context) {
    const char *const *texts = context;
    if (strcmp(graph->nodes[0].name, "planted") != 0)
        return source;
    const char *at = strstr(source, texts[0]);
    assert_non_null(at);
    return arena_format(arena, "%.*s%s%s", (int)(at - source), source, texts[1],
                        at + strlen(texts[0]));
}
