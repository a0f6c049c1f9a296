// Takes out of a finding what must not reach other people: paths in home folders, and from a
// private repro the names and values of the user's graph. Its ops, their arguments and its shapes
// stay.
#pragma once

#include "db/repro.h"

// For a finding with its repro and details. It gains the flag `redacted`, and `repro` borrows from
// it anew.
bool redact_finding(json_t *finding, Repro *repro, Error *error);
