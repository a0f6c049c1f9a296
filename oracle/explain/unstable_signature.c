// Tells one ill-conditioned case from another by its envelopes alone.
#include "oracle/explain.h"

#include "oracle/explain/trace.h"
#include "oracle/judge/cone.h"

#include <string.h>

// Of the widest interval among the elements of a step that have been reached.
static double reached_width(Judge *judge, const Trace *trace, Ref ref) {
    const Step *step = &judge->graph->steps[ref];
    const Envelope *envelopes = propagate(judge->propagation, ref);
    double width = 0;
    for (int64_t i = 0; i < step->elements; i++)
        if (trace->reached[ref][i])
            width = fmax(width, envelopes[i].high - envelopes[i].low);
    return width;
}

static int find_magnifier(Judge *judge, const Trace *trace, int loose) {
    enum { NOTABLE_GROWTH = 100 };
    const Graph *graph = judge->graph;
    int magnifier = NO_NODE;
    double width = 0, best = NOTABLE_GROWTH;
    for (Ref ref = graph->nodes[loose].first_step; ref < graph->step_count; ref++) {
        const Step *step = &graph->steps[ref];
        if (!trace->is_result[ref] || !dtype_is_float(step->dtype) || step->opaque)
            continue;
        double here = reached_width(judge, trace, ref);
        if (step->node != loose && width > 0 && here / width > best) {
            best = here / width;
            magnifier = step->node;
        }
        width = fmax(width, here);
    }
    return magnifier;
}

// A pointwise op rounds too little to turn loose by itself, unless it overflows or has a jump.
static bool passes_uncertainty_on(const Judge *judge, const Trace *trace, int loose) {
    const Graph *graph = judge->graph;
    for (Ref ref = 0; ref < graph->nodes[loose].first_step; ref++)
        if (trace->reached[ref] &&
            memchr(trace->reached[ref], 1, (size_t)graph->steps[ref].elements))
            return graph->nodes[loose].call.op->family == FAMILY_POINTWISE;
    return false;
}

static UnstableSignature signature_of(Judge *judge, Ref step, int64_t element, Arena *scratch) {
    Trace trace = trace_element(judge, step, element, true, scratch);
    UnstableSignature signature = {trace_first_loose_op(judge, &trace), NO_NODE};
    if (signature.loose != NO_NODE) {
        signature.magnifier = passes_uncertainty_on(judge, &trace, signature.loose)
                                  ? signature.loose
                                  : find_magnifier(judge, &trace, signature.loose);
    }
    return signature;
}

UnstableSignature explain_signature(Judge *judge, const Case *test, int observation,
                                    int64_t element) {
    UnstableSignature signature = {NO_NODE, NO_NODE};
    if (observation < 0)
        return signature;
    Arena *scratch = arena_new();
    propagation_bind(judge->propagation, test->set);
    Ref step = judge->graph->observations[observation].step;
    const Cone *cone =
        judge->samples && element >= 0 ? cone_around(judge, step, element, NULL, scratch) : NULL;
    if (cone)
        signature = signature_of(cone->judge, cone->step, cone_place(cone, element), scratch);
    else if (!judge->samples)
        signature = signature_of(judge, step, element, scratch);
    arena_free(scratch);
    return signature;
}
