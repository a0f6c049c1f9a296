// Faults that upstream already knows: the shipped list (known.tsv) and those that users add. A
// match changes only how a finding is shown and sorted, never whether it is found or counted.
#pragma once

#include "ir/error.h"

#include <jansson.h>

// The entries of `path` and of $UNFUSE_KNOWN, where they are given, before the shipped ones. The
// caller owns the array. NULL on error.
json_t *upstream_load(const char *path, Error *error);
// Sets the finding's `known` to the link of the first entry that it matches, or to "", and
// `known_as` to that entry's description.
void upstream_annotate(const json_t *entries, json_t *finding);

// Compares the first numbers of two texts such as "torch 2.14.1, Python 3.11" and "2.9", as strcmp
// does, but only as far as the shorter goes: 2.9.1 equals 2.9.
int release_compare(const char *a, const char *b);
