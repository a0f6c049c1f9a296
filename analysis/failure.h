// How a case fails, in the terms that say whether two cases fail alike.
#pragma once

#include "gen/gen.h"
#include "oracle/judge.h"

enum { DIGEST_CAPACITY = 128 };

typedef struct {
    Verdict verdict;
    Symptom symptom;
    // Of an exception: its first line without the numbers and names that vary.
    char digest[DIGEST_CAPACITY];
    int observation;
    int64_t element;
    double size; // of the difference there, relative to the larger side: at most 1
    // There, by its envelope or band, or as the finite side of an f64 overflow. Only then is
    // `eager` set.
    bool is_fused_right;
    Cell eager;

    // Of an unstable case, once it is traced: see UnstableSignature.
    const Op *loose;
    bool is_magnified;
    bool is_unbounded; // too deep to be traced
    // Little of that is outside the envelope. Such a case can seldom be cut down to the wrong op,
    // which may do right on eager's operands.
    bool is_mostly_legal;
} Failure;

Failure failure_of(const Case *test, const Judgement *judgement);
// Adds what tells one unstable case from another, which costs about as much as judging it.
Failure failure_traced(Failure failure, const Graph *graph, Judge *judge, const Case *test);

// One wrong formula gives NaN, Inf or a wrong value by turns, so those are one kind.
Symptom failure_kind(const Failure *failure);
// The same verdict, kind and digest.
bool failure_alike(const Failure *a, const Failure *b);
// Alike, and with the same symptom and outline too.
bool failure_same(const Failure *a, const Failure *b);

// Which of a framework's compilers a graph is for, or "" for its default one. Another compiler has
// other faults, so neither a reduction nor a trigger crosses from one to the next.
const char *graph_backend(const Graph *graph);
// The traits of earlier calls with other aliasing or other numbers. A repro that needs one shows
// code being reused where it no longer fits, and which ops it holds hardly matters.
Traits stale_guard(const Graph *graph);
// No NaN, Inf, -0.0 or subnormal, and nothing whose square overflows or underflows.
bool has_ordinary_inputs(const Graph *graph);

// A divergence that blames an implementation, where `unstable` blames the arithmetic.
static inline bool verdict_is_fault(Verdict verdict) { return verdict < VERDICT_UNSTABLE; }
static inline bool symptom_has_element(Symptom symptom) {
    return symptom >= SYMPTOM_NAN && symptom <= SYMPTOM_ZERO_SIGN;
}
