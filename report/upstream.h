// Faults that upstream already knows: the shipped list (known.tsv) and those that users add. A
// match changes only how a finding is shown and sorted, never whether it is found or counted.
#pragma once

#include "ir/base/error.h"

#include <jansson.h>

// The entries of the files in `paths` and of $UNFUSE_KNOWN, before the shipped ones. They may name
// the targets in `stored_targets` too. Both arrays may be NULL. The caller owns the result. NULL on
// error.
json_t *upstream_load(const json_t *paths, const json_t *stored_targets, Error *error);
// Sets the finding's `known` to the link of the first entry that it matches, or to "", and
// `known_as` to that entry's description.
void upstream_annotate(const json_t *entries, json_t *finding);
