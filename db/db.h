// The findings database (docs/schema.md): opening and merging it, and what a campaign writes and
// reads back. Every write is one transaction, on disk when the call returns.
#pragma once

#include "db/repro.h"

typedef struct Db Db;

typedef enum {
    DB_READ,   // never creates or changes the file
    DB_WRITE,  // the file must exist
    DB_CREATE, // makes it if it is missing
} DbMode;

// A file that is not ours, or has a newer schema, is refused and left untouched.
Db *db_open(const char *path, DbMode mode, Error *error);
void db_close(Db *db);
// Reads every page. Linear in the file's size, so it is for the start of a campaign or a merge.
bool db_verify(Db *db, Error *error);

// How long a call waits for another program's lock, in seconds. It starts as db_usual_wait, which
// is $UNFUSE_DB_WAIT or 15.
void db_set_wait(Db *db, double seconds);
double db_usual_wait(void);
// Whether SQLite's last failure was such a lock, so that the same call may work later. It is
// forgotten when the next transaction begins.
bool db_met_lock(const Db *db);

// Makes several writes one transaction. db_finish commits if `ok`, otherwise it rolls back, and
// tells whether all went well.
bool db_begin(Db *db, Error *error);
bool db_finish(Db *db, bool ok, Error *error);

// Adds all that `source` holds. Doing so again changes nothing, nor does the order of sources
// matter, except to the numbers of campaigns.
bool db_merge(Db *db, Db *source, Error *error);

// Gives the campaign's number, or 0 on error. `options` is an object: what it was started with.
// If its `from` is true, the campaign's repros are private, as are those stored outside one.
int64_t db_begin_campaign(Db *db, const char *target, const char *seed, const char *versions,
                          const char *device, json_t *options, Error *error);
// A campaign's statistics at one moment, as an object with at least seconds, graphs, cases,
// coverage and findings. `last` marks the campaign as ended.
bool db_add_sample(Db *db, int64_t campaign, json_t *stats, bool last, Error *error);

// Stores a repro under its finding, and counts one hit. `campaign` is 0 outside one. `is_new` is
// set if the finding was not there, or had been marked fixed.
bool db_add_repro(Db *db, int64_t campaign, const Repro *repro, bool *is_new, Error *error);
// `hits` is an object that maps finding ids to counts.
bool db_add_hits(Db *db, int64_t campaign, json_t *hits, Error *error);
// For every repro of a target whose finding is not marked fixed: an array of objects with
// `finding` and `trigger`, oldest first. The caller owns it. NULL on error.
json_t *db_triggers(Db *db, const char *target, Error *error);

// Saved graphs, as text. The corpus holds those that the search builds on, and the backlog holds
// diverging cases that a campaign had no time to reduce. The third shelf holds no graph, but the
// coverage that the corpus has reached.
typedef enum { SAVED_CORPUS, SAVED_BACKLOG, SAVED_COVERAGE } SavedKind;

// `hash` is graph_hash. Adding a graph twice, or removing one that is not there, is no error.
// `graphs` is an object that maps hashes, as 16 hex digits, to texts.
bool db_save_graphs(Db *db, SavedKind kind, const char *target, json_t *graphs, Error *error);
bool db_remove_graph(Db *db, SavedKind kind, const char *target, const char *hash, Error *error);
// The same kind of object, oldest first. The caller owns it. NULL on error.
json_t *db_load_graphs(Db *db, SavedKind kind, const char *target, Error *error);
// Keeps the newest `keep`.
bool db_prune_graphs(Db *db, SavedKind kind, const char *target, int keep, Error *error);
