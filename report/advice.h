// Whether a finding is worth filing and why, in plain sentences.
#pragma once

#include "db/repro.h"

// For a finding that has been through upstream_annotate. The caller owns the string.
json_t *advice_on(const json_t *finding, const Repro *repro);
