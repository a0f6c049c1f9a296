// Says where the two sides of a case part, what amplifies the difference, and by how much.
// No verdict rests on it.
#pragma once

#include "oracle/explain/explanation.h"
#include "oracle/judge.h"

// For any verdict. `probes` has one entry for each node, or is NULL. Text goes in `arena`.
Explanation explain_case(Judge *judge, const Case *test, const Judgement *judgement,
                         const Probe *probes, Arena *arena);

// A case that is ill-conditioned rather than wrong, as its envelopes alone show it. It needs no
// compile, so a campaign uses it to tell repeats from new cases. Either node may be NO_NODE.
typedef struct {
    int loose;     // the first op whose envelope admits grossly different results
    int magnifier; // one that widens an earlier op's envelope many times over; may be the same
} UnstableSignature;

// Among the ops that the given element depends on.
UnstableSignature explain_signature(Judge *judge, const Case *test, int observation,
                                    int64_t element);
