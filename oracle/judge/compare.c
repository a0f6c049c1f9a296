#include "oracle/judge/compare.h"

#include "oracle/judge/cone.h"

#include <stdlib.h>

static bool is_worse(const Difference *a, const Difference *b) {
    static const int SERIOUSNESS[SYMPTOM_COUNT] = {
        [SYMPTOM_SHAPE] = 8, [SYMPTOM_DTYPE] = 7, [SYMPTOM_NAN] = 6,    [SYMPTOM_INF] = 5,
        [SYMPTOM_VALUE] = 4, [SYMPTOM_ALIAS] = 3, [SYMPTOM_STRIDE] = 2, [SYMPTOM_ZERO_SIGN] = 1,
    };
    if (a->verdict != b->verdict)
        return verdict_outweighs(a->verdict, b->verdict);
    // The other may yet be accounted for, op by op.
    if (a->verdict == VERDICT_UNEXPLAINED && a->is_unbounded != b->is_unbounded)
        return b->is_unbounded;
    if (a->symptom != b->symptom)
        return SERIOUSNESS[a->symptom] > SERIOUSNESS[b->symptom];
    if (a->from_band != b->from_band)
        return b->from_band;
    return a->gross != b->gross ? a->gross : a->size > b->size;
}

void differences_add(Differences *found, const Difference *difference) {
    found->counts[difference->verdict]++;
    if (is_worse(difference, &found->worst))
        found->worst = *difference;
}

void differences_add_legal(Differences *found, Difference difference) {
    difference.verdict = verdict_for(true, true, difference.gross);
    differences_add(found, &difference);
}

void differences_add_unchecked(Differences *found, Difference difference, const char *reason) {
    difference.verdict = difference.gross ? VERDICT_UNEXPLAINED : VERDICT_NOISE;
    found->unchecked = difference.gross ? found->unchecked : reason;
    differences_add(found, &difference);
}

// A zero of the wrong sign does not explain a difference in value or class. Its fault shows where
// the other side is a zero too.
static bool is_inside(DType dtype, const Envelope *envelope, Cell value, Symptom symptom) {
    if (envelope_contains(dtype, envelope, value))
        return true;
    return symptom != SYMPTOM_ZERO_SIGN && dtype_is_float(dtype) && value.f == 0 &&
           envelope->flags & MAY_ZERO;
}

static double excess_over(const Envelope *envelope, double value) {
    double low = envelope_finite_low(envelope), high = envelope_finite_high(envelope);
    if (!isfinite(value) || low > high)
        return 0;
    double nearest = fmin(fmax(value, low), high);
    return value == nearest ? 0 : fabs(value - nearest) / fmax(fabs(value), fabs(nearest));
}

static void record_against(const Envelope *eager, const Envelope *fused,
                           const Comparison *comparison, Difference difference,
                           Differences *found) {
    DType dtype = comparison->eager->dtype;
    bool eager_inside = is_inside(dtype, eager, difference.eager, difference.symptom);
    bool fused_inside = is_inside(dtype, fused, difference.fused, difference.symptom) ||
                        (comparison->may_add_nan && isnan(difference.fused.f));
    // An optimizer cannot tell the two zeros of a gradient apart.
    bool matters =
        difference.gross && !(comparison->is_gradient && difference.symptom == SYMPTOM_ZERO_SIGN);
    difference.verdict = verdict_for(eager_inside, fused_inside, matters);
    if (eager_inside && !fused_inside && dtype_is_float(dtype))
        difference.excess = excess_over(fused, difference.fused.f);
    found->eager_outside |= !eager_inside;
    differences_add(found, &difference);
}

static void record_unbounded(const Case *test, Difference difference, Differences *found) {
    difference.is_unbounded = true;
    if (test->ops_are_checked) {
        differences_add_legal(found, difference);
    } else {
        differences_add_unchecked(
            found, difference,
            "the graph is too deep for an envelope, and not every op was seen to "
            "do right alone: check a smaller part of it");
    }
}

enum { SAMPLE_SIZE = 256 };

static int compare_worst_first(const void *a, const void *b) {
    return is_worse(b, a) - is_worse(a, b);
}

// The worst difference in each stretch of the tensor, so that a fault in one corner is not crowded
// out by an unstable part elsewhere. Gives how many there are.
static int take_sample(Comparison *comparison, Difference *sample) {
    int count = 0;
    int64_t stretch = comparison->scale.count / SAMPLE_SIZE + 1;
    for (Difference difference = BEFORE_FIRST_DIFFERENCE; comparison_next(comparison, &difference);)
        if (count == 0 || sample[count - 1].element / stretch != difference.element / stretch)
            sample[count++] = difference;
        else if (is_worse(&difference, &sample[count - 1]))
            sample[count - 1] = difference;
    qsort(sample, (size_t)count, sizeof *sample, compare_worst_first);
    return count;
}

static void compare_by_sample(Judge *judge, Comparison *comparison, Ref step, Differences *found) {
    Difference sample[SAMPLE_SIZE];
    int count = take_sample(comparison, sample);
    int64_t elements[SAMPLE_SIZE] = {0};
    for (int i = 0; i < count; i++)
        elements[i] = sample[i].element;
    Arena *scratch = arena_new();
    const Cone *cone = cone_of_first(judge, step, elements, &count, NULL, scratch);
    for (int i = 0; i < count; i++) {
        if (!cone) {
            record_unbounded(comparison->test, sample[i], found);
            continue;
        }
        const Envelope *eager = propagate(judge_eager_propagation(cone->judge), cone->step) +
                                cone_place(cone, elements[i]);
        record_against(eager, cone_envelope(cone, elements[i]), comparison, sample[i], found);
    }
    arena_free(scratch);
}

void compare_by_envelopes(Judge *judge, Comparison *comparison, Ref step, Differences *found) {
    if (judge->samples) {
        compare_by_sample(judge, comparison, step, found);
        return;
    }
    const Envelope *eager = NULL, *fused = NULL;
    for (Difference difference = BEFORE_FIRST_DIFFERENCE;
         comparison_next(comparison, &difference);) {
        fused = fused ? fused : propagate(judge->propagation, step);
        eager = eager ? eager : propagate(judge_eager_propagation(judge), step);
        record_against(&eager[difference.element], &fused[difference.element], comparison,
                       difference, found);
    }
}
