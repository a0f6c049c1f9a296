// What people and `recheck` say about findings. History is only ever added to, and a finding's
// status is its latest mark. Findings are named by their whole ids.
#pragma once

#include "db/db.h"

enum { TRIAGE_STATUS_COUNT = 6 };
extern const char *const TRIAGE_STATUSES[TRIAGE_STATUS_COUNT];

// NULL leaves a field as it was.
typedef struct {
    const char *status, *note, *link;
    const char *duplicate_of; // with the status "duplicate"
} Mark;

// Marks all of `findings`, an array of ids, or none of them.
bool db_mark(Db *db, const json_t *findings, const Mark *mark, Error *error);
// Makes a repro a finding of its own, whose id is the repro's. To undo it, mark it a duplicate.
bool db_split(Db *db, const char *finding, const char *repro, Error *error);

typedef struct {
    const char *finding, *target, *versions;
    const char *outcome;           // "shows", "gone", "changed" or "skipped"
    const char *verdict, *symptom; // of this run
    const char *message;           // why it was skipped, or not marked fixed
    const char *status;            // to mark the finding with, or NULL
} Recheck;

// Replaces the result for that finding, target and versions.
bool db_add_recheck(Db *db, const Recheck *recheck, Error *error);
