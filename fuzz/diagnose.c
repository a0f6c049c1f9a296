#include "fuzz/diagnose.h"

#include "fuzz/failure.h"
#include "fuzz/probe.h"

// A more serious verdict would hide whether this one is still there, so it counts as being there.
static bool still_shows(const Trial *original, const Trial *variant, bool is_stage) {
    Failure was = failure_of(&original->test, &original->judgement);
    Failure is = failure_of(&variant->test, &variant->judgement);
    if (is_stage)
        return failure_alike(&was, &is);
    return is.verdict == VERDICT_REJECTED || is.verdict <= was.verdict ||
           (verdict_is_divergence(is.verdict) && failure_kind(&is) == failure_kind(&was));
}

// The built-in compiler takes any settings in one compile. A framework needs one for each, so there
// the search stops at the first that fits.
static const char *find_cause(Lab *lab, const Trial *trial, Arena *arena, Error *error) {
    Target *target = lab_target(lab);
    if (trial->judgement.verdict == VERDICT_EAGER_FAULT)
        return "eager";
    Suspect suspects[MAX_SUSPECTS];
    const char *fallback = "";
    int count = target->suspects(target, trial->graph, suspects, &fallback);
    const Graph *variants[MAX_SUSPECTS];
    for (int i = 0; i < count; i++)
        variants[i] = graph_with_setting(trial->graph, suspects[i].setting.key,
                                         suspects[i].setting.value, arena);
    int group = target->is_framework ? 1 : count;
    for (int first = 0; first < count; first += group) {
        const Trial *trials = lab_run(lab, variants + first, group, arena, error);
        if (!trials)
            return NULL;
        for (int i = 0; i < group; i++) {
            const Suspect *suspect = &suspects[first + i];
            if (still_shows(trial, &trials[i], suspect->is_stage) == suspect->is_stage)
                return arena_string(arena, suspect->cause);
        }
    }
    return fallback;
}

// The op where the sides part alone, then with the producers that it may be fused with. The op
// that amplifies the difference gets the same, since a loose envelope starts there.
static bool rejudge(Lab *lab, const Probe *probes, Arena *arena, Diagnosis *diagnosis,
                    Error *error) {
    const int nodes[] = {diagnosis->explanation.origin, diagnosis->explanation.amplifier};
    const Graph *cuts[2 * COUNT_OF(nodes)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(cuts); i++) {
        int node = nodes[i / 2];
        cuts[count] =
            node == NO_NODE ? NULL : probe_cut(diagnosis->trial, probes, node, i % 2, arena);
        count += cuts[count] != NULL;
    }
    const Trial *trials = lab_run(lab, cuts, count, arena, error);
    for (int i = 0; trials && i < count; i++) {
        const Judgement *judgement = &trials[i].judgement;
        bool is_value = symptom_has_element(judgement->symptom);
        if (is_value && verdict_is_fault(judgement->verdict) &&
            judgement->verdict < diagnosis->trial->judgement.verdict) {
            diagnosis->trial = &trials[i];
            diagnosis->rejudged = true;
        }
    }
    return trials != NULL;
}

static bool explain(Lab *lab, Arena *arena, Diagnosis *diagnosis, Probe **probes, Error *error) {
    const Trial *trial = diagnosis->trial;
    *probes = NULL;
    if (symptom_has_element(trial->judgement.symptom)) {
        *probes = probe_case(lab, trial, arena, error);
        if (!*probes)
            return false;
    }
    diagnosis->explanation =
        explain_case(trial->judge, &trial->test, &trial->judgement, *probes, arena);
    return true;
}

bool diagnose(Lab *lab, const Trial *trial, Arena *arena, Diagnosis *diagnosis, Error *error) {
    *diagnosis = (Diagnosis){.trial = trial};
    Probe *probes;
    if (!explain(lab, arena, diagnosis, &probes, error))
        return false;
    bool may_hide_fault =
        probes && !verdict_is_fault(trial->judgement.verdict) && graph_op_count(trial->graph) > 1;
    if (may_hide_fault && !rejudge(lab, probes, arena, diagnosis, error))
        return false;
    if (diagnosis->rejudged && !explain(lab, arena, diagnosis, &probes, error))
        return false;
    diagnosis->cause = find_cause(lab, diagnosis->trial, arena, error);
    return diagnosis->cause != NULL;
}
