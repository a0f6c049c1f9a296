#include "db/triage.h"

#include "db/sql.h"

#include <string.h>

const char *const TRIAGE_STATUSES[TRIAGE_STATUS_COUNT] = {"new",      "confirmed", "reported",
                                                          "expected", "duplicate", "fixed"};

// The entry sorts after all that is known of the finding, whatever other machines' clocks said.
static bool add_history(Db *db, const char *finding, const char *command, const Mark *mark,
                        Error *error) {
    return sql_run(db,
                   "INSERT INTO history VALUES (:finding, max(:now,"
                   " (SELECT coalesce(max(time), 0) + 1 FROM history WHERE finding = :finding),"
                   " (SELECT coalesce(max(last_seen), 0) FROM hits WHERE finding = :finding)),"
                   " " SQL_RANDOM_ID ", :command, :status, :note, :link, :duplicate_of)",
                   json_pack("{ss sI ss so so so so}", "finding", finding, "now", db_now(),
                             "command", command, "status", json_text(mark->status), "note",
                             json_text(mark->note), "link", json_text(mark->link), "duplicate_of",
                             json_text(mark->duplicate_of)),
                   error) &&
           db_refresh(db, finding, error);
}

static bool refuse_circle(Db *db, const char *finding, const char *original, Error *error) {
    if (strcmp(finding, original) == 0)
        return error_set(error, "%s cannot be a duplicate of itself", finding);
    json_auto_t *circle =
        sql_row(db,
                "WITH RECURSIVE chain(id) AS (VALUES (:original) UNION SELECT duplicate_of"
                " FROM findings JOIN chain USING (id)) SELECT id FROM chain WHERE id = :finding",
                json_pack("{ss ss}", "finding", finding, "original", original), error);
    if (json_is_object(circle))
        return error_set(error, "%s is itself a duplicate of %s; give it another status first",
                         original, finding);
    return circle != NULL;
}

bool db_mark(Db *db, const json_t *findings, const Mark *mark, Error *error) {
    if (!db_begin(db, error))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(findings); i++) {
        const char *finding = json_string_value(json_array_get(findings, i));
        ok = (!mark->duplicate_of || refuse_circle(db, finding, mark->duplicate_of, error)) &&
             add_history(db, finding, "triage", mark, error);
    }
    return db_finish(db, ok && (!mark->status || db_refresh_duplicates(db, error)), error);
}

static bool move_repro(Db *db, const char *finding, const char *repro, Error *error) {
    if (!sql_run(db,
                 "UPDATE repros SET finding = id WHERE id = :repro AND finding = :finding"
                 " AND EXISTS (SELECT 1 FROM repros WHERE finding = :finding AND id <> :repro)",
                 json_pack("{ss ss}", "finding", finding, "repro", repro), error))
        return false;
    if (sqlite3_changes(db->connection) == 0)
        return error_set(error, "%s is the only repro of finding %s, so there is nothing to split",
                         repro, finding);
    char lost[64], gained[64];
    snprintf(lost, sizeof lost, "split off %s", repro);
    snprintf(gained, sizeof gained, "split from %s", finding);
    return sql_run(db,
                   "INSERT OR IGNORE INTO hits SELECT id, campaign, 1, time, time FROM repros"
                   " WHERE finding = :repro",
                   json_pack("{ss}", "repro", repro), error) &&
           add_history(db, finding, "split", &(Mark){.note = lost}, error) &&
           add_history(db, repro, "split", &(Mark){.note = gained}, error);
}

bool db_split(Db *db, const char *finding, const char *repro, Error *error) {
    return db_begin(db, error) && db_finish(db, move_repro(db, finding, repro, error), error);
}

bool db_add_recheck(Db *db, const Recheck *recheck, Error *error) {
    if (!db_begin(db, error))
        return false;
    bool ok = sql_run(
        db,
        "INSERT OR REPLACE INTO rechecks VALUES (:finding, :target, :versions, :now,"
        " :outcome, :verdict, :symptom, :message)",
        json_pack("{ss so so sI ss so so so}", "finding", recheck->finding, "target",
                  json_text(recheck->target), "versions", json_text(recheck->versions), "now",
                  db_now(), "outcome", recheck->outcome, "verdict", json_text(recheck->verdict),
                  "symptom", json_text(recheck->symptom), "message", json_text(recheck->message)),
        error);
    if (ok && recheck->status) {
        char note[512];
        snprintf(note, sizeof note, "%s on %s with %s", recheck->outcome, recheck->target,
                 recheck->versions);
        Mark mark = {.status = recheck->status, .note = note};
        ok = add_history(db, recheck->finding, "recheck", &mark, error);
    }
    return db_finish(db, ok, error);
}
