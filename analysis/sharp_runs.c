#include "analysis/sharp_runs.h"

#include "analysis/failure.h"
#include "gen/values/sharp.h"

// A few seconds of a processor's time for all the runs of one graph.
static const int64_t MOST_WORK = (int64_t)1 << 35;
enum { FEWEST_RUNS = 8 };

// A zero's sign, or a stride, is no matter of how a sum is rounded.
static bool shows_wrong_value(const Judgement *judgement) {
    return judgement->verdict == VERDICT_MISCOMPILE && !judgement->from_band &&
           symptom_has_element(judgement->symptom) && judgement->symptom != SYMPTOM_ZERO_SIGN;
}

static Trial *run_sharp(Runner *runner, const Graph *graph, int index, Arena *arena, Error *error) {
    void *set = arena_alloc_raw(arena, graph->set_size);
    const char *text = sharp_set_fill(graph, index, 0, set, arena);
    graph = graph_with_inputs(graph, set, arena);
    Trial *trial = runner_run_only(runner, &graph, 1, arena, error);
    if (!trial)
        return NULL;
    trial->test.values_only = true;
    trial_judge(runner, trial, arena);
    trial->context = arena_format(arena,
                                  "The graph's own inputs hide this. It is shown on others, for "
                                  "which the legal range of a long sum is narrow: %s.",
                                  text);
    return trial;
}

Trial *sharp_runs_judge(Runner *runner, Trial *trial, Arena *arena, Error *error) {
    const Graph *graph = trial->graph;
    if (verdict_is_fault(trial->judgement.verdict) || trial->eager.status != RUN_OK ||
        trial->fused.status != RUN_OK || !graph_has_long_sums(graph))
        return trial;
    int count = sharp_set_count(graph);
    for (int i = 0; i < count && (i < FEWEST_RUNS || i < MOST_WORK / graph->work); i++) {
        Arena *scratch = arena_new();
        const Trial *sharp = run_sharp(runner, graph, i, scratch, error);
        bool is_wrong = sharp && shows_wrong_value(&sharp->judgement);
        arena_free(scratch);
        if (!sharp)
            return NULL;
        // Only the one that is shown is kept, and it must fail twice.
        Trial *again = is_wrong ? run_sharp(runner, graph, i, arena, error) : NULL;
        if (is_wrong && (!again || shows_wrong_value(&again->judgement)))
            return again;
    }
    return trial;
}
