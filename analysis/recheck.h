// Replays stored findings on a target, many to a compile, and records what came of each.
//
// A finding becomes fixed only if every variant tried is gone where it could have shown: on its own
// target and GPU, under the conditions that it was found with, and in a later build of the same
// line (report/versions.h). A fixed one is reopened if it shows, unless a newer release does not
// have it.
#pragma once

#include "db/query.h"
#include "exec/target.h"

// Adds to each finding its `outcome` (shows, changed, gone or skipped), `verdict_now`, the `reason`
// why it was skipped or not marked fixed, and `marked` (the status that it was given, or ""), and
// updates its `status`. Results are stored pack by pack.
bool recheck_findings(Db *db, Target *target, json_t *findings,
                      void (*progress)(size_t done, size_t count), Error *error);
