#include "fuzz/job/pending_case.h"

// Each reason to care less about a case leaves it this share of its priority.
static const double LESSER = 0.25;
// What may be wasted for each unit of search, at priority 1. A quick compiler's search goes mostly
// into running cases, which the unit does not count.
static const double QUICK_BUDGET = 10, SLOW_BUDGET = 1.2;
enum { TYPICAL_REDUCTION_COST = 400 };

Merit merit_of(const Graph *graph, const Failure *failure) {
    if (failure->size < 1e-3 || failure->verdict == VERDICT_UNEXPLAINED)
        return MERIT_WEAK;
    if (!symptom_has_element(failure->symptom) || has_ordinary_inputs(graph))
        return MERIT_ORDINARY;
    return graph->steps[graph->observations[failure->observation].step].opaque ? MERIT_WEAK
                                                                               : MERIT_EXTREME;
}

static double seriousness(const PendingCase *pending) {
    Symptom symptom = pending->failure.symptom;
    bool is_minor = symptom == SYMPTOM_ZERO_SIGN || symptom == SYMPTOM_STRIDE ||
                    pending->merit == MERIT_WEAK || pending->is_sample;
    return (verdict_is_fault(pending->failure.verdict) ? 1 : LESSER) * (is_minor ? LESSER : 1);
}

bool pending_is_serious(const PendingCase *pending) {
    return seriousness(pending) == 1 && pending->lookalikes == 0;
}

double pending_priority(const PendingCase *pending, TrackRecord record) {
    double success = (record.new_findings + 1.0) / (record.tries + 1.0);
    return seriousness(pending) * success / (1 + pending->lookalikes);
}

bool budget_allows(double priority, int64_t wasted, int64_t searched, bool compiles_slowly) {
    double expected = (double)wasted + (1 - priority) * TYPICAL_REDUCTION_COST;
    return expected < priority * (compiles_slowly ? SLOW_BUDGET : QUICK_BUDGET) * (double)searched;
}
