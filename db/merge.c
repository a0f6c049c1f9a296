// Joins databases. Every table has keys that are the same on all machines, and a rule for two rows
// with one key that is a maximum or a minimum: hence merging is idempotent and commutative.
#include "db/sql.h"

typedef struct {
    const char *select;
    const char *insert; // takes the selected columns, by position
} Copy;

static const Copy COPIES[] = {
    {"SELECT id, target, seed, versions, device, options, started, ended FROM campaigns"
     " ORDER BY started, id",
     "INSERT INTO campaigns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
     " ON CONFLICT (id) DO UPDATE SET ended = excluded.ended"
     " WHERE excluded.ended > coalesce(ended, 0)"},
    {"SELECT * FROM samples",
     "INSERT OR REPLACE INTO samples SELECT ?1, ?2, ?3, ?4 WHERE NOT EXISTS"
     " (SELECT 1 FROM samples WHERE campaign = ?1 AND seconds = ?2 AND time >= ?3)"},
    // The repro that was met first is kept, and stays split off if either side had split it.
    {"SELECT * FROM repros",
     "INSERT OR REPLACE INTO repros SELECT ?1, ?2, coalesce((SELECT finding FROM repros"
     " WHERE id = ?1 AND grouping = ?2 AND finding <> grouping), ?3), ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
     " ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24, ?25, ?26, ?27, ?28,"
     " ?29, ?30, ?31, ?32, ?33, ?34, ?35, ?36, ?37 WHERE NOT EXISTS (SELECT 1 FROM repros"
     " WHERE id = ?1 AND grouping = ?2 AND (time, campaign) <= (?5, ?4))"},
    {"SELECT id, grouping FROM repros WHERE finding <> grouping",
     "UPDATE repros SET finding = id WHERE id = ? AND grouping = ? AND finding <> id"},
    {"SELECT * FROM hits",
     "INSERT INTO hits VALUES (?, ?, ?, ?, ?) ON CONFLICT (finding, campaign) DO UPDATE SET"
     " count = max(count, excluded.count), first_seen = min(first_seen, excluded.first_seen),"
     " last_seen = max(last_seen, excluded.last_seen)"},
    {"SELECT * FROM history", "INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?)"},
    {"SELECT * FROM rechecks",
     "INSERT OR REPLACE INTO rechecks SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 WHERE NOT EXISTS"
     " (SELECT 1 FROM rechecks WHERE finding = ?1 AND target = ?2 AND versions = ?3"
     " AND (time, outcome) >= (?4, ?5))"},
    {"SELECT * FROM graphs",
     "INSERT OR REPLACE INTO graphs SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS"
     " (SELECT 1 FROM graphs WHERE shelf = ?1 AND target = ?2 AND hash = ?3"
     " AND (time, text) <= (?4, ?5))"},
};

static bool copy_rows(Db *db, Db *source, const Copy *copy, Error *error) {
    sqlite3_stmt *select = sql_prepare(source, copy->select, error);
    sqlite3_stmt *insert = select ? sql_prepare(db, copy->insert, error) : NULL;
    if (!insert)
        return false;
    bool ok = true;
    int status = SQLITE_DONE;
    while (ok && (status = sqlite3_step(select)) == SQLITE_ROW) {
        for (int i = 0; i < sqlite3_column_count(select); i++)
            sqlite3_bind_value(insert, i + 1, sqlite3_column_value(select, i));
        ok = sqlite3_step(insert) == SQLITE_DONE || sql_fail(db, error);
        sqlite3_reset(insert);
    }
    ok = ok && (status == SQLITE_DONE || sql_fail(source, error));
    sqlite3_reset(select);
    return ok;
}

static bool copy_all(Db *db, Db *source, Error *error) {
    for (int i = 0; i < COUNT_OF(COPIES); i++)
        if (!copy_rows(db, source, &COPIES[i], error))
            return false;
    json_auto_t *touched = sql_rows(source,
                                    "SELECT finding FROM repros UNION SELECT grouping FROM repros"
                                    " UNION SELECT finding FROM hits",
                                    NULL, error);
    size_t i;
    json_t *row;
    json_array_foreach (touched, i, row)
        if (!db_refresh(db, field_text(row, "finding"), error))
            return false;
    return touched && db_refresh_duplicates(db, error);
}

bool db_merge(Db *db, Db *source, Error *error) {
    if (!db_begin(db, error))
        return false;
    // One read transaction, in case a campaign is still writing to the source.
    bool ok = sql_script(source, "BEGIN", error) && copy_all(db, source, error);
    sqlite3_exec(source->connection, "ROLLBACK", NULL, NULL, NULL);
    return db_finish(db, ok, error);
}
