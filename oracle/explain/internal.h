// What the files that make an explanation share. Nothing outside oracle/ includes this.
#pragma once

#include "oracle/explain/explanation.h"
#include "oracle/explain/origin.h"

// The observation that a judgement names, and what is known of it.
typedef struct {
    Judge *judge;
    const Case *test;
    const Judgement *judgement;
    Arena *arena;
    const Observation *observation;
    const char *name;
    const Observed *eager, *fused;
    // Both are NULL for a large graph, and for a value that is not modelled.
    const Envelope *envelopes;
    const long double *reference;
} Subject;

// worst_elements.c: "[0, 3]".
const char *explain_list(Arena *arena, const int64_t *items, int count);
// worst_elements.c: fills in the worst elements, and the side that is nearer to the reference.
void explain_elements(const Subject *subject, Explanation *explanation);
// sentences.c: for an explanation that has its elements.
const char *explain_summary(const Subject *subject, const Origin *origin,
                            const Explanation *explanation);
