#include "analysis/diagnose.h"

#include "analysis/failure.h"
#include "analysis/op_by_op.h"
#include "ir/edit.h"
#include "ir/graph_build.h"
#include "oracle/difference.h"

enum { LARGE_WORK = 1 << 20, FLAKY_RUNS = 20 };

// A crash or a more serious verdict would hide whether this one is still there, so it counts as
// being there.
static bool still_shows(const Trial *original, const Trial *variant, bool is_stage) {
    Failure was = failure_of(&original->test, &original->judgement);
    Failure is = failure_of(&variant->test, &variant->judgement);
    if (is_stage)
        return failure_alike(&was, &is);
    return is.verdict >= VERDICT_INCOMPLETE || is.verdict == VERDICT_CRASH ||
           is.verdict <= was.verdict ||
           (!verdict_is_fault(was.verdict) && verdict_is_divergence(is.verdict) &&
            failure_kind(&is) == failure_kind(&was));
}

// The case whose cause is sought.
typedef struct {
    Runner *runner;
    const Trial *trial;
    int runs; // of each variant: one sound run of a flaky case would blame whatever was switched
} Inquiry;

static bool find_shown(const Inquiry *inquiry, const Suspect *suspects,
                       const Graph *const *variants, int count, bool *shows, Error *error) {
    int shown = 0;
    for (int run = 0; run < inquiry->runs && shown < count; run++) {
        Arena *arena = arena_new();
        const Trial *trials = runner_run(inquiry->runner, variants, count, arena, error);
        for (int i = 0; trials && i < count; i++) {
            if (!shows[i] && still_shows(inquiry->trial, &trials[i], suspects[i].is_stage)) {
                shows[i] = true;
                shown++;
            }
        }
        arena_free(arena);
        if (!trials)
            return false;
    }
    return true;
}

// Gives the index of the first suspect that fits its variant, `count` if none does, or -1 on error.
// All go in one compile, unless the target needs one for each or a large graph leaves no room.
static int first_to_fit(const Inquiry *inquiry, const Suspect *suspects,
                        const Graph *const *variants, int count, Error *error) {
    bool is_alone = runner_target(inquiry->runner)->compiles_settings_apart ||
                    inquiry->trial->graph->work > LARGE_WORK;
    int group = is_alone ? 1 : count;
    bool shows[MAX_SUSPECTS] = {0};
    for (int i = 0; i < count; i++) {
        if (i % group == 0 &&
            !find_shown(inquiry, suspects + i, variants + i, group, shows + i, error))
            return -1;
        if (shows[i] == suspects[i].is_stage)
            return i;
    }
    return count;
}

// No switch stops a target from flushing, but the envelopes tell: without it a side is outside.
static bool rests_on_flushing(const Target *target, const Trial *trial) {
    Rewrites allowed = target_profiles(target, trial->graph).fused,
             strict = allowed & ~ALL_FLUSHING;
    if (strict == allowed || trial->judgement.verdict != VERDICT_UNSTABLE)
        return false;
    Arena *arena = arena_new();
    Verdict verdict =
        judge_case(judge_new(trial->graph, profiles_alike(strict), arena), &trial->test).verdict;
    arena_free(arena);
    return verdict != VERDICT_UNSTABLE;
}

static const char *find_cause(const Inquiry *inquiry, Arena *arena, bool *is_one_fault,
                              Error *error) {
    Target *target = runner_target(inquiry->runner);
    const Trial *trial = inquiry->trial;
    if (trial->judgement.verdict == VERDICT_EAGER_FAULT)
        return "eager";
    if (rests_on_flushing(target, trial))
        return "flush_to_zero";
    Suspect suspects[MAX_SUSPECTS];
    const char *fallback = "";
    int count = target->suspects(target, trial->graph, suspects, &fallback);
    const Graph *alone[MAX_SUSPECTS], *together[MAX_SUSPECTS];
    for (int i = 0; i < count; i++) {
        Setting setting = suspects[i].setting;
        alone[i] = graph_with_setting(trial->graph, setting.key, setting.value, arena);
        together[i] = graph_with_setting(i ? together[i - 1] : trial->graph, setting.key,
                                         setting.value, arena);
    }
    int found = first_to_fit(inquiry, suspects, alone, count, error);
    // Where each of several passes is enough by itself, the last one to go is named.
    if (found == count && (!target->compiles_settings_apart || target->has_redundant_passes))
        found = first_to_fit(inquiry, suspects, together, count, error);
    if (found < 0)
        return NULL;
    *is_one_fault = found < count && suspects[found].is_one_fault;
    return found < count ? arena_string(arena, suspects[found].cause) : fallback;
}

// The op where the sides part alone, then with the producers that it may be fused with. The op
// that amplifies the difference gets the same, since a loose envelope starts there.
static bool rejudge(Runner *runner, const Probe *probes, Arena *arena, Diagnosis *diagnosis,
                    Error *error) {
    const int nodes[] = {diagnosis->explanation.origin, diagnosis->explanation.amplifier};
    const Snapshots *values = probe_snapshots(diagnosis->trial->graph, probes, false, arena);
    const Graph *cuts[2 * COUNT_OF(nodes)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(cuts); i++) {
        int node = nodes[i / 2];
        cuts[count] = node == NO_NODE ? NULL : snapshots_cut(values, node, i % 2, arena);
        count += cuts[count] != NULL;
    }
    Trial *trials = runner_run(runner, cuts, count, arena, error);
    for (int i = 0; trials && i < count; i++) {
        const Judgement *judgement = &trials[i].judgement;
        bool is_value = symptom_has_element(judgement->symptom);
        if (is_value && verdict_is_fault(judgement->verdict) &&
            judgement->verdict < diagnosis->trial->judgement.verdict) {
            diagnosis->trial = &trials[i];
            trials[i].context = "Cut out with its real operands, this part shows a fault that the "
                                "whole graph's envelope hides.";
        }
    }
    return trials != NULL;
}

static const Graph *widen(const Graph *graph, Arena *arena) {
    Edit edit = edit_start(graph, arena);
    Error refused;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        Input input = node->input;
        Call call;
        if (node_is_input(node)) {
            bool is_float = !input.is_scalar && dtype_is_float(input.dtype);
            if (is_float && !input.shares) {
                Cell *cells = ARENA_ARRAY(arena, Cell, layout_extent(&input.layout));
                dtype_load_all(input.dtype, input.data, layout_extent(&input.layout), cells);
                input.data = cells;
                input.recipe = NULL;
            }
            input.dtype = is_float ? DTYPE_F64 : input.dtype;
            edit.map[i] = graph_add_input(edit.graph, node->name, &input, &refused);
        } else if (edit_map_call(&edit, i, &call)) {
            for (Arg *arg = call.args; arg < call.args + call.op->param_count; arg++)
                if (arg->kind == ARG_DTYPE && dtype_is_float(arg->dtype))
                    arg->dtype = DTYPE_F64;
            edit.map[i] = graph_add_call(edit.graph, node->name, &call, &refused);
        }
        if (edit.map[i] == NO_NODE)
            return NULL;
    }
    return edit_finish(&edit, NULL, 0, &refused);
}

// A graph too deep for an envelope is too deep for our own reference, so eager runs it in f64.
static bool add_reference(Runner *runner, const Graph *graph, Case *test, Arena *arena,
                          Error *error) {
    Arena *scratch = arena_new();
    const Graph *wide = widen(graph, scratch);
    Result *result = ARENA_ARRAY(arena, Result, 1);
    bool ok = !wide || run_one_side(runner_target(runner)->eager, wide, arena, result, error);
    arena_free(scratch);
    test->band = result;
    test->band_count = 1;
    return ok;
}

static bool differs_only_in_zeros(const Probe *probe) {
    const Observed *eager = probe->eager, *fused = probe->fused;
    if (!eager || !fused || eager->dtype != fused->dtype ||
        !shape_equal(&eager->layout.shape, &fused->layout.shape))
        return false;
    unsigned symptoms = 0;
    for (int64_t i = 0; i < shape_elements(&eager->layout.shape); i++)
        symptoms |= 1U << difference_symptom(eager->dtype, dtype_load(eager->dtype, eager->data, i),
                                             dtype_load(fused->dtype, fused->data, i));
    return (symptoms & ~(1U << SYMPTOM_NONE)) == 1U << SYMPTOM_ZERO_SIGN;
}

static bool explain(Runner *runner, Arena *arena, Diagnosis *diagnosis, const Probe **probes,
                    Error *error) {
    const Trial *trial = diagnosis->trial;
    *probes = trial->op_by_op ? trial->op_by_op->probes : NULL;
    if (!*probes && symptom_has_element(trial->judgement.symptom) &&
        !graph_is_model(trial->graph) && !(*probes = probe_case(runner, trial, arena, error)))
        return false;
    Case test = trial->test;
    if (trial->judgement.is_unbounded && !add_reference(runner, trial->graph, &test, arena, error))
        return false;
    diagnosis->explanation = explain_case(trial->judge, &test, &trial->judgement, *probes, arena);
    int origin = diagnosis->explanation.origin;
    diagnosis->is_wrong_zero =
        trial->judgement.symptom == SYMPTOM_ZERO_SIGN ||
        (*probes && origin != NO_NODE && differs_only_in_zeros(&(*probes)[origin]));
    return true;
}

static bool goes_wrong_alike(const Trial *trial, const Trial *other, const Judgement *judgement) {
    Failure was = failure_of(&trial->test, &trial->judgement),
            is = failure_of(&other->test, judgement);
    if (!failure_alike(&was, &is) || !symptom_has_element(was.symptom))
        return failure_alike(&was, &is);
    const Observed *first = &trial->fused.observed[was.observation];
    const Observed *second = &other->fused.observed[was.observation];
    return first->dtype == second->dtype &&
           shape_equal(&first->layout.shape, &second->layout.shape) &&
           difference_symptom(first->dtype, dtype_load(first->dtype, first->data, was.element),
                              dtype_load(first->dtype, second->data, was.element)) == SYMPTOM_NONE;
}

// There both sides are on the CPU, so eager's profile is for both.
static bool try_on_the_cpu(Runner *runner, Diagnosis *diagnosis, Arena *arena, Error *error) {
    const Target *target = runner_target(runner);
    const Trial *emulated = diagnosis->trial;
    Setting setting = target->for_the_cpu;
    if (!setting.key || !verdict_is_fault(emulated->judgement.verdict))
        return true;
    const Graph *graph = graph_with_setting(emulated->graph, setting.key, setting.value, arena);
    const Trial *trial = runner_run(runner, &graph, 1, arena, error);
    if (!trial)
        return false;
    Judgement judgement =
        judge_case(judge_new(graph, profiles_alike(target->profiles.eager), arena), &trial->test);
    if (verdict_is_fault(judgement.verdict))
        diagnosis->on_the_cpu =
            goes_wrong_alike(emulated, trial, &judgement) ? CPU_HAS_IT : CPU_FAILS_OTHERWISE;
    else if (judgement.verdict < VERDICT_INCOMPLETE)
        diagnosis->on_the_cpu = CPU_LACKS_IT;
    return true;
}

bool diagnose(Runner *runner, const Trial *trial, bool is_flaky, Arena *arena, Diagnosis *diagnosis,
              Error *error) {
    bool is_judged_op_by_op = trial->op_by_op || trial->context;
    if (!is_judged_op_by_op && graph_is_model(trial->graph) &&
        !(trial = op_by_op_judge(runner, trial, arena, error)))
        return false;
    *diagnosis = (Diagnosis){.trial = trial, .is_flaky = is_flaky};
    const Probe *probes;
    if (!explain(runner, arena, diagnosis, &probes, error))
        return false;
    bool may_hide_fault = probes && !graph_is_model(trial->graph) &&
                          !verdict_is_fault(trial->judgement.verdict) &&
                          graph_op_count(trial->graph) > 1;
    if (may_hide_fault && !rejudge(runner, probes, arena, diagnosis, error))
        return false;
    if (diagnosis->trial != trial && !explain(runner, arena, diagnosis, &probes, error))
        return false;
    Inquiry inquiry = {runner, diagnosis->trial, is_flaky ? FLAKY_RUNS : 1};
    diagnosis->cause = find_cause(&inquiry, arena, &diagnosis->cause_is_one_fault, error);
    return diagnosis->cause && try_on_the_cpu(runner, diagnosis, arena, error);
}
