// Measures how much the envelopes of a case decide.
#include "oracle/judge.h"
#include "oracle/judge/state.h"

static bool is_close_around(const Envelope *envelope, double value) {
    double allowed = 0.05 * fabs(value);
    return value - envelope_finite_low(envelope) <= allowed &&
           envelope_finite_high(envelope) - value <= allowed;
}

static bool is_tight(DType dtype, const Envelope *envelope, double value) {
    if (envelope->flags & MAY_NONFINITE)
        return false;
    if (is_close_around(envelope, value))
        return true;
    Envelope stored = envelope_stored(dtype, envelope);
    return is_close_around(&stored, value);
}

bool judge_measure(Judge *judge, const Case *test, Tightness *tightness) {
    const Graph *graph = judge->graph;
    if (judge->samples || test->eager->status != RUN_OK ||
        test->eager->count != graph->observation_count)
        return true;
    bool inside = true;
    propagation_bind(judge->propagation, test->set);
    for (int index = 0; index < graph->output_count; index++) {
        Ref ref = graph->observations[index].step;
        const Step *step = &graph->steps[ref];
        const Observed *eager = &test->eager->observed[index];
        if (!judge_is_modelled(judge, ref, eager)) {
            inside &= step->opaque;
            continue;
        }
        const Envelope *envelopes = propagate(judge->propagation, ref);
        for (int64_t i = 0; i < step->elements; i++) {
            Cell value = dtype_load(step->dtype, eager->data, i);
            inside &= envelope_contains(step->dtype, &envelopes[i], value);
            if (dtype_is_float(step->dtype)) {
                bool finite = isfinite(value.f);
                tightness->elements++;
                tightness->nan += isnan(value.f) ? 1 : 0;
                tightness->finite += finite;
                tightness->tight += finite && is_tight(step->dtype, &envelopes[i], value.f);
            }
        }
    }
    return inside;
}
