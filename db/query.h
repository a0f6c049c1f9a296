// Reading findings. Results are JSON that the caller owns, or NULL on error. Each call holds the
// read lock only while it runs, so a campaign can write between two of them.
//
// A finding is an object with the columns of its table (docs/schema.md), and times in ISO 8601.
#pragma once

#include "db/db.h"

// Each list is an array of strings, any of which may match; NULL lets everything through.
typedef struct {
    json_t *verdicts, *symptoms, *statuses, *ops, *dtypes;
    json_t *targets;   // "torch" stands for "torch:cpu" and "torch:cuda"
    json_t *campaigns; // that hit it, as numbers; LAST_CAMPAIGN is the latest started
    double since;      // first seen at most this many seconds ago; 0 for any time
} Filter;

enum { LAST_CAMPAIGN = -1 };

// Calls `visit` with each matching finding, in the order of rank, until it returns false.
bool db_each_finding(Db *db, const Filter *filter, bool (*visit)(json_t *finding, void *data),
                     void *data, Error *error);

// The finding that a unique prefix of a finding's or a repro's id names. In the second case its
// `repro` is that repro, rather than the finding's best.
json_t *db_find(Db *db, const char *prefix, Error *error);
// Adds the fields of its `repro` to a finding, and `private`, and fills `repro`, which borrows
// from it.
bool db_load_repro(Db *db, json_t *finding, Repro *repro, Error *error);
// Adds `variants` (its best repros, in brief), `duplicates`, `history` and `rechecks`.
bool db_add_details(Db *db, json_t *finding, Error *error);

// Every campaign, oldest first, each with the array of its statistics as `samples`.
json_t *db_campaigns(Db *db, Error *error);
// The names of the targets that its campaigns and findings are from.
json_t *db_targets(Db *db, Error *error);
// An object with the numbers of findings, repros and campaigns.
json_t *db_totals(Db *db, Error *error);
