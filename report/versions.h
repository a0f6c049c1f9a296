// Reads the text that says what a case ran with. Its parts have commas between them:
//
//     torch 2.14.1, Python 3.11.7, AVX2, build 3fa9c01d, label nightly
//
// The first is the release. `build` or `local build` tells installations of one release apart, and
// `label` is the user's name for a line of builds. Any other part is the version of a dependency if
// it has a space before a digit, and otherwise a condition: an instruction set, or KEY=VALUE.
#pragma once

#include "db/repro.h"

// Compares the first numbers of two texts such as "torch 2.14.1, Python 3.11" and "2.9", as strcmp
// does, but only as far as the shorter goes: 2.9.1 equals 2.9. If both have a suffix, as nightly
// builds do, its number counts too.
int release_compare(const char *a, const char *b);

// Whether `now` has every condition of `then`, and no setting besides.
bool versions_keep_conditions(const char *then, const char *now);
// Whether `now` is a later build in the line of `then`: a newer release where neither is a local
// build, or one that is no older and has the same label.
bool versions_follow(const char *then, const char *now);

// Where a fault came in: the oldest release that is known to show it, and the newest one before
// that which is known not to. Both are NULL unless there is such a pair.
typedef struct {
    const char *first_bad, *last_good;
} Regression;
// From the rechecks of a finding with its details, on the target that found it.
Regression versions_regression(const json_t *finding, const Repro *repro, Arena *arena);
