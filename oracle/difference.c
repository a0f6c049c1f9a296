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
            while (values[left] < pivot) {
                left++;
            }
            while (values[right] > pivot) {
                right--;
            }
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
static double magnitude_at(const Yardstick *yardstick, int64_t index) {
    if (!yardstick->envelopes) {
        return fabs(dtype_load(yardstick->dtype, yardstick->data, index).f);
    }
    const Envelope *envelope = &yardstick->envelopes[index];
    return greater(greater(envelope_finite_low(envelope), -envelope_finite_high(envelope)), 0);
}

double yardstick_median(Yardstick *yardstick) {
    if (!yardstick->has_median) {
        Arena *scratch = arena_new();
        double *sizes = arena_alloc_raw(scratch, sizeof(double) * (size_t)yardstick->count);
        int64_t kept = 0;
        for (int64_t i = 0; i < yardstick->count; i++) {
            sizes[kept] = magnitude_at(yardstick, i);
            kept += isfinite(sizes[kept]) && sizes[kept] > 0 ? 1 : 0;
        }
        yardstick->median = kept > 0 ? select_rank(sizes, kept, kept / 2) : 0;
        yardstick->has_median = true;
        arena_free(scratch);
    }
    return yardstick->median;
}

Symptom difference_symptom(DType dtype, Cell a, Cell b) {
    if (a.i == b.i) {
        return SYMPTOM_NONE;
    }
    if (!dtype_is_float(dtype)) {
        return SYMPTOM_VALUE;
    }
    if (isnan(a.f) || isnan(b.f)) {
        return isnan(a.f) && isnan(b.f) ? SYMPTOM_NONE : SYMPTOM_NAN;
    }
    if (isinf(a.f) || isinf(b.f)) {
        return SYMPTOM_INF;
    }
    return a.f == b.f ? SYMPTOM_ZERO_SIGN : SYMPTOM_VALUE;
}

double difference_size(DType dtype, Cell a, Cell b) {
    Symptom symptom = difference_symptom(dtype, a, b);
    if (symptom == SYMPTOM_VALUE) {
        return fabs(dtype_as_double(dtype, a) - dtype_as_double(dtype, b));
    }
    return symptom == SYMPTOM_NAN || symptom == SYMPTOM_INF ? HUGE_VAL : 0;
}

double difference_relative(Yardstick *yardstick, Cell a, Cell b) {
    double size = difference_size(yardstick->dtype, a, b);
    if (size == 0 || isinf(size) || !dtype_is_float(yardstick->dtype)) {
        return size;
    }
    return size / greater(greater(fabs(a.f), fabs(b.f)), yardstick_median(yardstick));
}

bool difference_is_gross(Yardstick *yardstick, Cell a, Cell b) {
    Symptom symptom = difference_symptom(yardstick->dtype, a, b);
    if (symptom != SYMPTOM_VALUE || !dtype_is_float(yardstick->dtype)) {
        return symptom != SYMPTOM_NONE;
    }
    double distance = fabs(a.f - b.f);
    return distance > yardstick->share * greater(fabs(a.f), fabs(b.f)) &&
           distance > yardstick->share * yardstick_median(yardstick);
}

bool envelope_is_loose(Yardstick *yardstick, const Envelope *envelope) {
    if (envelope_is_single(yardstick->dtype, envelope)) {
        return false;
    }
    if (!dtype_is_float(yardstick->dtype) || envelope->flags & MAY_NONFINITE ||
        (envelope->flags == MAY_ZERO && !envelope_has_interval(envelope))) {
        return true;
    }
    return difference_is_gross(yardstick, (Cell){.f = envelope_finite_low(envelope)},
                               (Cell){.f = envelope_finite_high(envelope)});
}
