// Counts the differences of a case and keeps the worst. Nothing outside oracle/ includes this.
#pragma once

#include "oracle/judge/state.h"

#include <string.h>

// One difference.
typedef struct {
    Verdict verdict;
    Symptom symptom;
    int observation;
    int64_t element;
    Cell eager, fused;
    bool gross;
    double size;
    bool from_band, is_unbounded, band_holds_fused;
    double excess; // as in Judgement
} Difference;

// The differences of a case, or of one of its observations.
typedef struct {
    Difference worst;
    int64_t counts[VERDICT_COUNT];
    const char *unchecked; // why some slight difference is not known to be legal, or NULL
    bool needs_band, may_clear_by_band, eager_outside;
} Differences;

#define NO_DIFFERENCES                                                                             \
    ((Differences){.worst = {.verdict = VERDICT_AGREE, .observation = -1, .element = -1}})

// One observation of a case, on both sides.
typedef struct {
    const Case *test;
    int index;
    const Observed *eager, *fused;
    Scale scale;
    const uint8_t *excused;
    bool is_gradient;
    bool may_add_nan; // see band_may_add_nan
} Comparison;

static inline bool same_bits(DType dtype, const void *a, const void *b, int64_t index) {
    size_t offset = dtype_bytes(dtype, index);
    const char *left = (const char *)a + offset;
    const char *right = (const char *)b + offset;
    // A constant size lets the compiler make the commonest case one comparison.
    return DTYPES[dtype].size == 4 ? memcmp(left, right, 4) == 0
                                   : memcmp(left, right, dtype_bytes(dtype, 1)) == 0;
}

// Fills in all but the verdict, or gives false if there is nothing to judge in this element.
static inline bool comparison_measure(Comparison *comparison, int64_t element,
                                      Difference *difference) {
    DType dtype = comparison->eager->dtype;
    if (same_bits(dtype, comparison->eager->data, comparison->fused->data, element) ||
        (comparison->excused && comparison->excused[element]))
        return false;
    Cell eager = dtype_load(dtype, comparison->eager->data, element);
    Cell fused = dtype_load(dtype, comparison->fused->data, element);
    *difference = (Difference){
        .symptom = difference_symptom(dtype, eager, fused),
        .observation = comparison->index,
        .element = element,
        .eager = eager,
        .fused = fused,
        .gross = difference_is_gross(&comparison->scale, eager, fused),
        .size = difference_size(dtype, eager, fused),
    };
    return true;
}

// Goes on from the last `difference` to the next that has a symptom, or gives false at the end.
// Start with BEFORE_FIRST_DIFFERENCE.
#define BEFORE_FIRST_DIFFERENCE ((Difference){.element = -1})
static inline bool comparison_next(Comparison *comparison, Difference *difference) {
    for (int64_t i = difference->element + 1; i < comparison->scale.count; i++)
        if (comparison_measure(comparison, i, difference) && difference->symptom != SYMPTOM_NONE)
            return true;
    return false;
}

static inline Verdict verdict_for(bool eager_inside, bool fused_inside, bool gross) {
    if (eager_inside != fused_inside)
        return eager_inside ? VERDICT_MISCOMPILE : VERDICT_EAGER_FAULT;
    return !gross ? VERDICT_NOISE : eager_inside ? VERDICT_UNSTABLE : VERDICT_UNEXPLAINED;
}

void differences_add(Differences *found, const Difference *difference);
// For a difference in which both sides are known to be right.
void differences_add_legal(Differences *found, Difference difference);
// For one that nothing decides. A gross one is unexplained, and any other leaves the case
// incomplete.
void differences_add_unchecked(Differences *found, Difference difference, const char *reason);
// Judges the differences of a modelled observation, whose value is `step`: all of them, or a sample
// if the judge takes samples.
void compare_by_envelopes(Judge *judge, Comparison *comparison, Ref step, Differences *found);
