#include "oracle/judge/float64_band.h"

typedef enum {
    PLACE_VOUCHED, // as near to the runs as they are to each other
    PLACE_INSIDE,  // it takes cancellation inside an op to get there, which the runs cannot show
    PLACE_NEAR,
    PLACE_FAR
} Place;

static const double LEAST_FAULT_SHARE = 0.05;

bool band_covers(const Result *band, int count, int observation, const Observed *eager) {
    for (int i = 0; i < count; i++) {
        if (band[i].status != RUN_OK || observation >= band[i].count) {
            return false;
        }
        const Observed *observed = &band[i].observed[observation];
        if (!shape_equal(&observed->layout.shape, &eager->layout.shape) ||
            dtype_is_float(observed->dtype) != dtype_is_float(eager->dtype)) {
            return false;
        }
    }
    return count > 0;
}

// The runs' results for one element, as the element's own dtype would hold them.
static Envelope gather_runs(const Result *band, int count, int observation, int64_t element,
                            DType dtype) {
    Envelope runs = envelope_of_flags(0);
    for (int i = 0; i < count; i++) {
        const Observed *observed = &band[i].observed[observation];
        Cell value = dtype_load(observed->dtype, observed->data, element);
        Envelope run = envelope_of(dtype, dtype_convert(observed->dtype, dtype, value));
        runs = i == 0 ? run : runs;
        envelope_join(dtype, &runs, &run);
    }
    return runs;
}

static Place place_of(const Envelope *runs, Scale *scale, double largest_input, Cell value) {
    if (envelope_contains(scale->dtype, runs, value)) {
        return PLACE_VOUCHED;
    }
    if (!dtype_is_float(scale->dtype) || !envelope_has_finite(runs)) {
        return PLACE_FAR;
    }
    double low = envelope_finite_low(runs);
    double high = envelope_finite_high(runs);
    double size = greater(greater(-low, high), scale_median(scale));
    int precision = DTYPES[scale->dtype].precision;
    double residue = ldexp(largest_input, (dtype_is_half(scale->dtype) ? 3 : 7) - precision);
    double spread =
        4 * (high - low) + scale->share / 4 * size + 4 * DTYPES[scale->dtype].smallest_normal;
    double margin = spread + residue;
    if (isinf(value.f)) { // as near as the greatest finite value is
        value.f = copysign(DTYPES[scale->dtype].largest, value.f);
    }
    double distance = isnan(value.f) ? HUGE_VAL : greater(low - value.f, value.f - high);
    // A formula that loses some digits, as the gradient of sinc does near 0, is not a wrong one.
    double far = greater(4 * margin, LEAST_FAULT_SHARE * size);
    return distance <= spread   ? PLACE_VOUCHED
           : distance <= margin ? PLACE_INSIDE
           : distance <= far    ? PLACE_NEAR
                                : PLACE_FAR;
}

BandOpinion band_opinion(const Result *band, int count, int observation, int64_t element,
                         Scale *scale, double largest_input, Cell eager, Cell fused) {
    DType dtype = scale->dtype;
    Envelope runs = gather_runs(band, count, observation, element, dtype);
    bool is_loose = envelope_is_loose(scale, &runs);
    // The band cannot tell whether the sign of a zero is open.
    if (!is_loose && difference_symptom(dtype, eager, fused) == SYMPTOM_ZERO_SIGN) {
        return BAND_CANNOT_TELL;
    }
    Place eager_place = place_of(&runs, scale, largest_input, eager);
    Place fused_place = place_of(&runs, scale, largest_input, fused);
    if (eager_place == PLACE_VOUCHED && fused_place == PLACE_VOUCHED) {
        return BAND_HOLDS_BOTH;
    }
    if (is_loose || (eager_place != PLACE_FAR && fused_place != PLACE_FAR)) {
        return BAND_ILL_CONDITIONED;
    }
    // An f64 run is no better a reference than the f64 result that it is to judge.
    if (dtype == DTYPE_F64 || (eager_place > PLACE_INSIDE && fused_place > PLACE_INSIDE)) {
        return BAND_CANNOT_TELL;
    }
    return eager_place <= PLACE_INSIDE ? BAND_BLAMES_FUSED : BAND_BLAMES_EAGER;
}
