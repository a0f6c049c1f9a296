#include "fuzz/job/pending_case.h"

Merit merit_of(const Graph *graph, const Failure *failure) {
    if (failure->size < 1e-3 || failure->verdict == VERDICT_UNEXPLAINED)
        return MERIT_WEAK;
    if (!symptom_has_element(failure->symptom) || has_ordinary_inputs(graph))
        return MERIT_ORDINARY;
    return graph->steps[graph->observations[failure->observation].step].opaque ? MERIT_WEAK
                                                                               : MERIT_EXTREME;
}
