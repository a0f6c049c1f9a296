// Searches the inputs of one fixed graph for values that split the two sides (fuzz --inputs-only).
//
// It compiles once and then only runs, so it needs no jobs. Nor does it use libFuzzer, whose loop
// takes one input at a time: on a framework a batch runs ten times as many small cases.
//
// For each kind of divergence it keeps
// the mildest input: the one whose largest magnitude is nearest to the ordinary, from 1/64 to 1.
#pragma once

#include "exec/target.h"
#include "fuzz/inputs/ranges.h"
#include "oracle/verdict.h"

typedef struct {
    Verdict verdict; // before any band, or judging op by op
    Symptom symptom; // NaN and Inf are one kind
    void *set;
    double peak; // the largest magnitude in the inputs that were searched
    int64_t hits;
} Split;

typedef struct {
    int64_t cases, verdicts[VERDICT_COUNT];
    int split_count;
    Split *splits; // the most serious first
} InputSearchResult;

typedef struct {
    const Graph *graph; // with the target's settings
    InputRanges ranges;
    uint64_t seed;
    int64_t cases; // 0 for no limit
    // Asked after each few cases. False ends the search.
    bool (*goes_on)(void *context, const InputSearchResult *so_far);
    void *context;
} InputSearchOptions;

// False if the target is unusable, or if eager rejects every input.
bool input_search_run(Target *target, const InputSearchOptions *options, Arena *arena,
                      InputSearchResult *result, Error *error);
