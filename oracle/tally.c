#include "oracle/tally.h"

#include "oracle/cone.h"

#include <stdlib.h>

static bool is_worse(const Difference *a, const Difference *b) {
    static const int SERIOUSNESS[SYMPTOM_COUNT] = {
        [SYMPTOM_SHAPE] = 8, [SYMPTOM_DTYPE] = 7, [SYMPTOM_NAN] = 6,    [SYMPTOM_INF] = 5,
        [SYMPTOM_VALUE] = 4, [SYMPTOM_ALIAS] = 3, [SYMPTOM_STRIDE] = 2, [SYMPTOM_ZERO_SIGN] = 1,
    };
    if (a->verdict != b->verdict) {
        return a->verdict < b->verdict;
    }
    if (a->symptom != b->symptom) {
        return SERIOUSNESS[a->symptom] > SERIOUSNESS[b->symptom];
    }
    if (a->from_band != b->from_band) {
        return b->from_band;
    }
    return a->gross != b->gross ? a->gross : a->size > b->size;
}

void tally_record(Tally *tally, const Difference *difference) {
    tally->counts[difference->verdict]++;
    if (is_worse(difference, &tally->worst)) {
        tally->worst = *difference;
    }
}

static void record_against(const Envelope *envelope, const Comparison *comparison,
                           Difference difference, Tally *tally) {
    DType dtype = comparison->eager->dtype;
    Cell eager = dtype_load(dtype, comparison->eager->data, difference.element);
    Cell fused = dtype_load(dtype, comparison->fused->data, difference.element);
    bool eager_inside = !envelope || envelope_contains(dtype, envelope, eager);
    bool fused_inside = !envelope || envelope_contains(dtype, envelope, fused);
    difference.verdict = verdict_for(eager_inside, fused_inside, difference.gross);
    difference.is_unbounded = !envelope;
    tally->eager_outside |= !eager_inside;
    tally_record(tally, &difference);
}

enum { SAMPLE_SIZE = 256 };

static int compare_worst_first(const void *a, const void *b) {
    return is_worse(b, a) - is_worse(a, b);
}

// The worst difference in each stretch of the tensor, so that a fault in one corner is not crowded
// out by an unstable part elsewhere. Gives how many there are.
static int take_sample(Comparison *comparison, Difference *sample) {
    int count = 0;
    int64_t stretch = comparison->yardstick.count / SAMPLE_SIZE + 1;
    for (int64_t i = 0; i < comparison->yardstick.count; i++) {
        Cell eager;
        Cell fused;
        Difference difference;
        if (!comparison_measure(comparison, i, &eager, &fused, &difference) ||
            difference.symptom == SYMPTOM_NONE) {
            continue;
        }
        if (count == 0 || sample[count - 1].element / stretch != i / stretch) {
            sample[count++] = difference;
        } else if (is_worse(&difference, &sample[count - 1])) {
            sample[count - 1] = difference;
        }
    }
    qsort(sample, (size_t)count, sizeof *sample, compare_worst_first);
    return count;
}

static void tally_by_sample(Judge *judge, Comparison *comparison, Ref step, Tally *tally) {
    Difference sample[SAMPLE_SIZE];
    int count = take_sample(comparison, sample);
    int64_t elements[SAMPLE_SIZE] = {0};
    for (int i = 0; i < count; i++) {
        elements[i] = sample[i].element;
    }
    Arena *scratch = arena_new();
    const Cone *cone = cone_of_first(judge, step, elements, &count, NULL, scratch);
    for (int i = 0; i < count; i++) {
        record_against(cone ? cone_envelope(cone, elements[i]) : NULL, comparison, sample[i],
                       tally);
    }
    arena_free(scratch);
}

void tally_by_envelopes(Judge *judge, Comparison *comparison, Ref step, Tally *tally) {
    if (judge->samples) {
        tally_by_sample(judge, comparison, step, tally);
        return;
    }
    const Envelope *envelopes = NULL;
    for (int64_t i = 0; i < comparison->yardstick.count; i++) {
        Cell eager;
        Cell fused;
        Difference difference;
        if (!comparison_measure(comparison, i, &eager, &fused, &difference) ||
            difference.symptom == SYMPTOM_NONE) {
            continue;
        }
        envelopes = envelopes ? envelopes : bounds_of(judge->bounds, step);
        record_against(&envelopes[i], comparison, difference, tally);
    }
}
