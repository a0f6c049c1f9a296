#include "oracle/judge/float64_band.h"

typedef enum {
    BAND_HOLDS_BOTH,
    BAND_ILL_CONDITIONED, // a side is outside, but not far, or the runs differ grossly themselves
    BAND_BLAMES_FUSED,
    BAND_BLAMES_EAGER,
    BAND_CANNOT_TELL,
} BandOpinion;

static bool band_blames(BandOpinion opinion) {
    return opinion == BAND_BLAMES_FUSED || opinion == BAND_BLAMES_EAGER;
}

typedef enum {
    PLACE_VOUCHED, // as near to the runs as they are to each other
    PLACE_INSIDE,  // it takes cancellation inside an op to get there, which the runs cannot show
    PLACE_NEAR,
    PLACE_FAR
} Place;

static const double LEAST_FAULT_SHARE = 0.05;

bool band_covers(const Result *band, int count, int observation, const Observed *eager) {
    for (int i = 0; i < count; i++) {
        if (band[i].status != RUN_OK || observation >= band[i].count)
            return false;
        const Observed *observed = &band[i].observed[observation];
        if (!shape_equal(&observed->layout.shape, &eager->layout.shape) ||
            dtype_is_float(observed->dtype) != dtype_is_float(eager->dtype))
            return false;
    }
    return count > 0;
}

// The runs' results for one element, as the element's own dtype would hold them.
static Envelope gather_runs(const Comparison *comparison, int64_t element) {
    DType dtype = comparison->scale.dtype;
    Envelope runs = envelope_of_flags(0);
    for (int i = 0; i < comparison->test->band_count; i++) {
        const Observed *observed = &comparison->test->band[i].observed[comparison->index];
        Cell value = dtype_load(observed->dtype, observed->data, element);
        Envelope run = envelope_of(dtype, dtype_convert(observed->dtype, dtype, value));
        runs = i == 0 ? run : runs;
        envelope_join(dtype, &runs, &run);
    }
    return runs;
}

static Place place_of(const Envelope *runs, Scale *scale, double largest_input, Cell value) {
    if (envelope_contains(scale->dtype, runs, value))
        return PLACE_VOUCHED;
    if (!dtype_is_float(scale->dtype) || !envelope_has_finite(runs))
        return PLACE_FAR;
    double low = envelope_finite_low(runs);
    double high = envelope_finite_high(runs);
    double size = greater(greater(-low, high), scale_median(scale));
    int precision = DTYPES[scale->dtype].precision;
    double residue = ldexp(largest_input, (dtype_is_half(scale->dtype) ? 3 : 7) - precision);
    double spread =
        4 * (high - low) + scale->share / 4 * size + 4 * DTYPES[scale->dtype].smallest_normal;
    double margin = spread + residue;
    if (isinf(value.f)) // as near as the greatest finite value is
        value.f = copysign(DTYPES[scale->dtype].largest, value.f);
    double distance = isnan(value.f) ? HUGE_VAL : greater(low - value.f, value.f - high);
    // A formula that loses some digits, as the gradient of sinc does near 0, is not a wrong one.
    double far = greater(4 * margin, LEAST_FAULT_SHARE * size);
    return distance <= spread   ? PLACE_VOUCHED
           : distance <= margin ? PLACE_INSIDE
           : distance <= far    ? PLACE_NEAR
                                : PLACE_FAR;
}

static BandOpinion opinion_of_runs(Comparison *comparison, double largest_input,
                                   const Difference *difference) {
    Scale *scale = &comparison->scale;
    Envelope runs = gather_runs(comparison, difference->element);
    bool is_loose = envelope_is_loose(scale, &runs);
    // The band cannot tell whether the sign of a zero is open.
    if (!is_loose && difference->symptom == SYMPTOM_ZERO_SIGN)
        return BAND_CANNOT_TELL;
    Place eager_place = place_of(&runs, scale, largest_input, difference->eager);
    Place fused_place = place_of(&runs, scale, largest_input, difference->fused);
    if (eager_place == PLACE_VOUCHED && fused_place == PLACE_VOUCHED)
        return BAND_HOLDS_BOTH;
    if (is_loose || (eager_place != PLACE_FAR && fused_place != PLACE_FAR))
        return BAND_ILL_CONDITIONED;
    // An f64 run is no better a reference than the f64 result that it is to judge.
    if (scale->dtype == DTYPE_F64 || (eager_place > PLACE_INSIDE && fused_place > PLACE_INSIDE))
        return BAND_CANNOT_TELL;
    return eager_place <= PLACE_INSIDE ? BAND_BLAMES_FUSED : BAND_BLAMES_EAGER;
}

static bool holds_fused(Comparison *comparison, const Difference *difference) {
    Envelope runs = gather_runs(comparison, difference->element);
    return comparison->scale.dtype != DTYPE_F64 &&
           place_of(&runs, &comparison->scale, 0, difference->fused) == PLACE_VOUCHED;
}

static const char UNVOUCHED[] =
    "a result without an envelope differs slightly, and no float64 run vouches for both sides: "
    "compare it with a reference of your own";

static bool differentiates_several(const Graph *graph) {
    int first = NO_NODE;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (!node_is_gradient(node))
            continue;
        if (first != NO_NODE && node_operand(node, 0) != first)
            return true;
        first = node_operand(node, 0);
    }
    return false;
}

bool band_may_add_nan(const Graph *graph, int observation) {
    return node_is_gradient(&graph->nodes[graph->observations[observation].node]) &&
           differentiates_several(graph);
}

typedef struct {
    double largest; // finite magnitude; of the integers, if no input is floating
    // One is so large or small that a sum of such squares leaves the dtype's range. A correct
    // algorithm may then overflow or underflow where the band, which runs in f64, does not.
    bool extreme;
    bool has_nonfinite;
    bool has_zero;
} InputRange;

// Beside floating inputs, integers are mostly indices. Without any, they are the data.
static double largest_integer_datum(const Judge *judge) {
    const Graph *graph = judge->graph;
    double largest = 0;
    for (int i = graph->output_count; i < graph->observation_count; i++) {
        const Step *step = &graph->steps[graph->observations[i].step];
        if (dtype_is_float(step->dtype))
            return 0;
        const void *data = propagation_input(judge->propagation, graph->observations[i].node);
        for (int64_t k = 0; k < step->elements; k++)
            largest = greater(largest, fabs((double)dtype_load(step->dtype, data, k).i));
    }
    return largest;
}

// An op may convert an input to it, and so make a zero or an infinity.
static DType narrowest_float(const Graph *graph) {
    DType narrowest = DTYPE_F64;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (dtype_is_float(node->dtype) && DTYPES[node->dtype].largest < DTYPES[narrowest].largest)
            narrowest = node->dtype;
    return narrowest;
}

static InputRange input_range(const Judge *judge) {
    const Graph *graph = judge->graph;
    InputRange range = {largest_integer_datum(judge)};
    DType narrowest = narrowest_float(graph);
    for (int i = graph->output_count; i < graph->observation_count; i++) {
        const Step *step = &graph->steps[graph->observations[i].step];
        const void *data = propagation_input(judge->propagation, graph->observations[i].node);
        for (int64_t k = 0; dtype_is_float(step->dtype) && k < step->elements; k++) {
            Cell value = dtype_load(step->dtype, data, k);
            ValueClass class = dtype_classify(step->dtype, value);
            range.extreme |= class == CLASS_HUGE || class == CLASS_TINY || class == CLASS_SUBNORMAL;
            range.extreme |= isfinite(value.f) && value.f * value.f * (double)step->elements >
                                                      DTYPES[dtype_compute(step->dtype)].largest;
            double narrowed = dtype_convert(step->dtype, narrowest, value).f;
            range.has_zero |= narrowed == 0;
            range.has_nonfinite |= !isfinite(narrowed);
            range.largest =
                isfinite(value.f) ? greater(range.largest, fabs(value.f)) : range.largest;
        }
    }
    return range;
}

// A gradient is a sum of contributions, to which a compiler may add zeros or from which it may drop
// them. So the sign of its zero is open, as that of a forward sum is.
static bool is_gradient_zero(const Comparison *comparison, const Difference *difference) {
    return difference->symptom == SYMPTOM_ZERO_SIGN && comparison->is_gradient;
}

static BandOpinion ask_band(Comparison *comparison, const InputRange *inputs,
                            const Difference *difference) {
    BandOpinion opinion = opinion_of_runs(comparison, inputs->largest, difference);
    // The f64 run has eager's formula, so it cannot vouch for where that overflows.
    bool has_overflowed = opinion == BAND_BLAMES_FUSED && !inputs->has_nonfinite &&
                          dtype_is_float(comparison->scale.dtype) && !isfinite(difference->eager.f);
    bool is_added_nan = comparison->may_add_nan && isnan(difference->fused.f);
    return band_blames(opinion) && (has_overflowed || is_added_nan) ? BAND_CANNOT_TELL : opinion;
}

// A comparison or an argmax turns the least difference in its operand into a gross one. If that
// operand is wrong enough to convict, it does so where it is observed itself.
static bool is_threshold_on_a_band(const Judge *judge, const Comparison *comparison) {
    const Graph *graph = judge->graph;
    const Op *op = graph->nodes[graph->observations[comparison->index].node].call.op;
    return !dtype_is_float(comparison->eager->dtype) && op && !op->framework_only;
}

static bool is_exact(const Judge *judge, Ref ref) {
    const Step *step = &judge->graph->steps[ref];
    const Envelope *x = propagate(judge->propagation, ref);
    for (int64_t i = 0; i < step->elements; i++) {
        Envelope stored = envelope_stored(step->dtype, &x[i]);
        if (!envelope_is_single(step->dtype, &stored))
            return false;
    }
    return true;
}

// Rounding can land an operand on a pole, or leave a residue where f64 has zero, and a perturbed
// f64 value never does. So a band speaks only for ops whose modelled operands are exact. A gradient
// does not read the output that it names.
static bool rests_on_rounding(const Judge *judge, int observation) {
    const Graph *graph = judge->graph;
    Arena *arena = arena_new();
    bool *needed = ARENA_ARRAY(arena, bool, graph->node_count);
    needed[graph->observations[observation].node] = true;
    bool found = false;
    for (int i = graph->node_count - 1; i >= 0 && !found; i--) {
        const Node *node = &graph->nodes[i];
        for (int k = 0; needed[i] && k < node_operand_count(node); k++) {
            Ref operand = graph->nodes[node_operand(node, k)].step;
            needed[node_operand(node, k)] = true;
            found = found || (!node->call.op->outside && operand != NO_REF &&
                              !graph->steps[operand].opaque && !is_exact(judge, operand));
        }
    }
    arena_free(arena);
    return found;
}

// A few runs can all fall on one side of a threshold by chance. So where most differences in a
// tensor are seen to be ill-conditioned, the rest are no evidence of a fault.
static bool can_convict(const Judge *judge, Comparison *comparison, const InputRange *inputs) {
    int64_t lead = 0;
    for (Difference difference = BEFORE_FIRST_DIFFERENCE;
         comparison_next(comparison, &difference);) {
        BandOpinion opinion =
            difference.gross ? ask_band(comparison, inputs, &difference) : BAND_CANNOT_TELL;
        lead += band_blames(opinion) ? 1 : opinion == BAND_CANNOT_TELL ? 0 : -1;
    }
    // No perturbation moves a zero, an infinity or NaN, and equivalent formulas for a derivative
    // part ways there: the f64 runs only repeat eager's.
    bool has_fixed_values = inputs->has_zero || inputs->has_nonfinite;
    bool is_open = inputs->extreme || (comparison->is_gradient && has_fixed_values);
    return lead > 0 && !is_open && !is_threshold_on_a_band(judge, comparison) &&
           (judge->samples || !rests_on_rounding(judge, comparison->index));
}

static void compare_without_band(const Judge *judge, Comparison *comparison, Differences *found) {
    const Case *test = comparison->test;
    // A band would take a dozen times a large graph's memory.
    bool is_left_to_ops = judge->samples && test->ops_are_checked;
    for (Difference difference = BEFORE_FIRST_DIFFERENCE;
         comparison_next(comparison, &difference);) {
        difference.is_unbounded = is_left_to_ops;
        if (is_left_to_ops || is_gradient_zero(comparison, &difference)) {
            difference.gross &= !is_gradient_zero(comparison, &difference);
            differences_add_legal(found, difference);
            continue;
        }
        differences_add_unchecked(found, difference, UNVOUCHED);
        found->needs_band |= test->band_count == 0 && difference.gross;
        found->may_clear_by_band |= test->band_count == 0;
    }
}

void band_compare(const Judge *judge, Comparison *comparison, Differences *found) {
    const Case *test = comparison->test;
    if (!band_covers(test->band, test->band_count, comparison->index, comparison->eager)) {
        compare_without_band(judge, comparison, found);
        return;
    }
    InputRange inputs = input_range(judge);
    bool convicts = can_convict(judge, comparison, &inputs);
    for (Difference difference = BEFORE_FIRST_DIFFERENCE;
         comparison_next(comparison, &difference);) {
        BandOpinion opinion = ask_band(comparison, &inputs, &difference);
        difference.gross &= !is_gradient_zero(comparison, &difference);
        difference.from_band = difference.gross;
        difference.band_holds_fused = difference.gross && holds_fused(comparison, &difference);
        if (opinion == BAND_HOLDS_BOTH || is_gradient_zero(comparison, &difference)) {
            differences_add_legal(found, difference);
        } else if (difference.gross && convicts && band_blames(opinion)) {
            difference.verdict =
                opinion == BAND_BLAMES_FUSED ? VERDICT_MISCOMPILE : VERDICT_EAGER_FAULT;
            differences_add(found, &difference);
        } else {
            differences_add_unchecked(found, difference, UNVOUCHED);
        }
    }
}
