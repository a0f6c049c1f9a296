// Replays stored findings on a target, many to a compile, and records what came of each.
//
// A status changes only on the finding's own target with its own settings. It becomes fixed if all
// the variants tried are gone, in a release no older than any that showed it, and it was never
// flaky. A fixed one is reopened if it shows, unless a newer release is known not to have it.
#pragma once

#include "db/query.h"
#include "exec/target.h"

// Adds to each finding its `outcome` (shows, changed, gone or skipped) and `marked` (the status
// that it was given, or ""), and updates its `status`. Results are stored pack by pack.
bool recheck_findings(Db *db, Target *target, json_t *findings,
                      void (*progress)(size_t done, size_t count), Error *error);
