#include "fuzz/job/sources/survey.h"

#include "analysis/compiled_pack.h"
#include "analysis/trial.h"

// A larger graph would take a survey about as long as a compile.
enum { SET_COUNT = 6, MAX_WORK = 20000 };

static Compiled open_survey(Job *job, const Graph *const *graph, Feedback *feedback) {
    Executor *interpreter = job->target->interpreter;
    Compiled compiled;
    Error error;
    if (!compiled_open_with(&compiled, job->target, interpreter, graph, 1, &error))
        job_fail(job, &error);
    feedback->count = interpreter->features(interpreter, compiled.fused, 0, feedback->features,
                                            MAX_COMPILER_FEATURES);
    return compiled;
}

void survey_features(Job *job, const Graph *graph, Feedback *feedback) {
    Compiled compiled = open_survey(job, &graph, feedback);
    compiled_close(&compiled);
}

// The interpreter keeps neither strides nor signs of zero as a compile would.
static const Graph *as_suspect(Job *job, const Graph *graph, Judge *judge, Case test,
                               Arena *arena) {
    if (test.eager->status != RUN_OK)
        return NULL;
    test.values_only = true;
    Judgement judgement = judge_case(judge, &test);
    if (judgement.needs_band && judgement.verdict != VERDICT_INCOMPLETE) {
        Error error;
        if (!case_add_band(job->target, graph, &test, arena, &error))
            job_fail(job, &error);
        judgement = judge_case(judge, &test);
    }
    if (!verdict_is_fault(judgement.verdict) || judgement.symptom == SYMPTOM_ZERO_SIGN)
        return NULL;
    Failure failure = failure_of(&test, &judgement);
    const Graph *suspect = graph_with_inputs(graph, test.set, arena);
    return known_fault_in(&job->known, suspect, &failure) ? NULL : suspect;
}

static const Graph *find_suspect(Job *job, const Compiled *compiled, Arena *arena) {
    const Graph *graph = compiled->graphs[0], *suspect = NULL;
    char *sets = arena_alloc_raw(arena, graph->set_size * SET_COUNT);
    gen_input_sets(graph, &job->random, SET_COUNT, sets);
    Result *eager, *interpreted;
    Error error;
    if (!compiled_run(compiled, 0, sets, SET_COUNT, arena, &eager, &interpreted, &error))
        job_fail(job, &error);
    Judge *judge = judge_new(graph, target_profiles(job->target, graph), arena);
    for (size_t i = 0; i < SET_COUNT && !suspect; i++)
        suspect = as_suspect(job, graph, judge,
                             (Case){sets + graph->set_size * i, &eager[i], &interpreted[i]}, arena);
    return suspect;
}

const Graph *survey_for_fault(Job *job, const Graph *graph, Feedback *feedback, Arena *arena) {
    Compiled compiled = open_survey(job, &graph, feedback);
    bool ran_only_eager = feedback->count == 0;
    const Graph *suspect =
        ran_only_eager || graph->work > MAX_WORK ? NULL : find_suspect(job, &compiled, arena);
    compiled_close(&compiled);
    return suspect;
}

// Some 5 ms, and a third of one for each block, where the unit is about 90 ms.
double survey_cost(const Feedback *feedback) { return (15 + feedback->count) / 270.0; }

bool survey_admits(int *suspects, Random *random) { return random_below(random, ++*suspects) == 0; }
