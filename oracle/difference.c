#include "oracle/difference.h"

double difference_share(bool has_16_bits) { return has_16_bits ? 0.05 : 0.001; }

// Hoare's selection, which reorders the values.
static double select_rank(double *values, int64_t count, int64_t rank) {
    int64_t first = 0;
    int64_t last = count - 1;
    while (first < last) {
        double pivot = values[rank];
        int64_t left = first;
        int64_t right = last;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                double swapped = values[left];
                values[left++] = values[right];
                values[right--] = swapped;
            }
        }
        first = right < rank ? left : first;
        last = left > rank ? right : last;
    }
    return values[rank];
}

// For an envelope, that of its member nearest to zero. Not finite if there is none.
static double magnitude_at(const Scale *scale, int64_t index) {
    if (!scale->envelopes)
        return fabs(dtype_load(scale->dtype, scale->data, index).f);
    const Envelope *envelope = &scale->envelopes[index];
    return greater(greater(envelope_finite_low(envelope), -envelope_finite_high(envelope)), 0);
}

double scale_median(Scale *scale) {
    if (!scale->has_median) {
        Arena *scratch = arena_new();
        double *sizes = arena_alloc_raw(scratch, sizeof(double) * (size_t)scale->count);
        int64_t kept = 0;
        for (int64_t i = 0; i < scale->count; i++) {
            sizes[kept] = magnitude_at(scale, i);
            kept += isfinite(sizes[kept]) && sizes[kept] > 0 ? 1 : 0;
        }
        scale->median = kept > 0 ? select_rank(sizes, kept, kept / 2) : 0;
        scale->has_median = true;
        arena_free(scratch);
    }
    return scale->median;
}

Symptom difference_symptom(DType dtype, Cell a, Cell b) {
    if (a.i == b.i)
        return SYMPTOM_NONE;
    if (!dtype_is_float(dtype))
        return SYMPTOM_VALUE;
    if (isnan(a.f) || isnan(b.f))
        return isnan(a.f) && isnan(b.f) ? SYMPTOM_NONE : SYMPTOM_NAN;
    if (isinf(a.f) || isinf(b.f))
        return SYMPTOM_INF;
    return a.f == b.f ? SYMPTOM_ZERO_SIGN : SYMPTOM_VALUE;
}

double difference_size(DType dtype, Cell a, Cell b) {
    Symptom symptom = difference_symptom(dtype, a, b);
    if (symptom == SYMPTOM_VALUE)
        return fabs(dtype_as_double(dtype, a) - dtype_as_double(dtype, b));
    return symptom == SYMPTOM_NAN || symptom == SYMPTOM_INF ? HUGE_VAL : 0;
}

double difference_relative(Scale *scale, Cell a, Cell b) {
    double size = difference_size(scale->dtype, a, b);
    if (size == 0 || isinf(size) || !dtype_is_float(scale->dtype))
        return size;
    return size / greater(greater(fabs(a.f), fabs(b.f)), scale_median(scale));
}

bool difference_is_gross(Scale *scale, Cell a, Cell b) {
    Symptom symptom = difference_symptom(scale->dtype, a, b);
    if (symptom != SYMPTOM_VALUE || !dtype_is_float(scale->dtype))
        return symptom != SYMPTOM_NONE;
    double distance = fabs(a.f - b.f);
    return distance > scale->share * greater(fabs(a.f), fabs(b.f)) &&
           distance > scale->share * scale_median(scale);
}

bool envelope_is_loose(Scale *scale, const Envelope *envelope) {
    if (envelope_is_single(scale->dtype, envelope))
        return false;
    if (!dtype_is_float(scale->dtype) || envelope->flags & MAY_NONFINITE ||
        (envelope->flags == MAY_ZERO && !envelope_has_interval(envelope)))
        return true;
    return difference_is_gross(scale, (Cell){.f = envelope_finite_low(envelope)},
                               (Cell){.f = envelope_finite_high(envelope)});
}
