#include "exec/eager/eager.h"

#include "ir/eval/evaluate.h"

struct Pack {
    Arena *arena;
    const Graph **graphs;
    // Only the graph that ran last keeps its buffers, so memory does not grow with the pack.
    Arena *scratch;
    const Graph *current;
    Evaluation *evaluation;
};

static Pack *eager_compile(Executor *self, const Graph *const *graphs, int count, Error *error) {
    (void)self;
    (void)error;
    Arena *arena = arena_new();
    Pack *pack = ARENA_ARRAY(arena, Pack, 1);
    pack->arena = arena;
    pack->graphs = arena_copy(arena, graphs, sizeof *graphs * (size_t)count);
    pack->scratch = arena_new();
    return pack;
}

static const void *observe(const Graph *graph, Evaluation *evaluation, const char *set,
                           const Observation *observation, Arena *arena) {
    const Step *step = &graph->steps[observation->step];
    size_t size = dtype_bytes(step->dtype, step->elements);
    if (step->kind == STEP_INPUT)
        return arena_copy(arena, set + graph->nodes[step->node].set_offset, size);
    void *data = arena_alloc_raw(arena, size);
    dtype_store_all(step->dtype, data, step->elements, evaluate(evaluation, observation->step));
    return data;
}

static Result run_set(const Graph *graph, Evaluation *evaluation, const char *set,
                      const Observed *expected, Arena *arena) {
    evaluation_bind(evaluation, set);
    const char *refusal = evaluation_refusal(evaluation, arena);
    if (refusal)
        return (Result){RUN_RAISED, refusal};
    int count = graph->observation_count;
    Observed *observed = arena_copy(arena, expected, sizeof *expected * (size_t)count);
    for (int i = 0; i < count; i++)
        observed[i].data = observe(graph, evaluation, set, &graph->observations[i], arena);
    return (Result){.status = RUN_OK, .count = count, .observed = observed};
}

static bool eager_run(Executor *self, Pack *pack, int index, const void *sets, int count,
                      Arena *arena, Result *results, Error *error) {
    (void)self;
    (void)error;
    const Graph *graph = pack->graphs[index];
    if (pack->current != graph) {
        arena_reset(pack->scratch);
        pack->evaluation = evaluation_new(graph, pack->scratch);
        pack->current = graph;
    }
    Observed *expected = ARENA_ARRAY(arena, Observed, graph->observation_count);
    for (int i = 0; i < graph->observation_count; i++)
        expected[i] = observed_expected(graph, i);
    for (int i = 0; i < count; i++) {
        const char *set = (const char *)sets + graph->set_size * (size_t)i;
        results[i] = run_set(graph, pack->evaluation, set, expected, arena);
    }
    return true;
}

static void eager_release(Executor *self, Pack *pack) {
    (void)self;
    arena_free(pack->scratch);
    arena_free(pack->arena);
}

Executor *eager_executor(void) {
    static Executor executor = {eager_compile, eager_run, eager_release};
    return &executor;
}
