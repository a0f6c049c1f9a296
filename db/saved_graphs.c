// The saved graphs: the corpus and the backlog.
#include "db/sql.h"

static const char *const KIND_NAMES[] = {
    [SAVED_CORPUS] = "corpus", [SAVED_BACKLOG] = "backlog", [SAVED_COVERAGE] = "coverage"};

#define OF_KIND "shelf = :shelf AND target = :target"

// Takes `more`, and adds the parameters of OF_KIND to it.
static json_t *of_kind(SavedKind kind, const char *target, json_t *more) {
    json_object_set_new(more, "shelf", json_string(KIND_NAMES[kind]));
    json_object_set_new(more, "target", json_text(target));
    return more;
}

bool db_save_graphs(Db *db, SavedKind kind, const char *target, json_t *graphs, Error *error) {
    if (!db_begin(db, error))
        return false;
    bool ok = true;
    const char *hash;
    json_t *text;
    json_object_foreach (graphs, hash, text) {
        // Times strictly increase, so that graphs load in the order in which they were saved.
        ok = ok &&
             sql_run(db,
                     "INSERT INTO graphs VALUES (:shelf, :target, :hash, max(:now,"
                     " coalesce((SELECT max(time) FROM graphs WHERE " OF_KIND "), 0) + 1),"
                     " :text) ON CONFLICT (shelf, target, hash) DO NOTHING",
                     of_kind(kind, target,
                             json_pack("{ss sO sI}", "hash", hash, "text", text, "now", db_now())),
                     error);
    }
    return db_finish(db, ok, error);
}

static bool write_one(Db *db, const char *sql, json_t *parameters, Error *error) {
    json_auto_t *owned = parameters;
    return db_begin(db, error) && db_finish(db, sql_run(db, sql, json_incref(owned), error), error);
}

bool db_remove_graph(Db *db, SavedKind kind, const char *target, const char *hash, Error *error) {
    return write_one(db, "DELETE FROM graphs WHERE " OF_KIND " AND hash = :hash",
                     of_kind(kind, target, json_pack("{ss}", "hash", hash)), error);
}

static bool add_graph(json_t *row, void *graphs) {
    json_object_set_new(graphs, field_text(row, "hash"), json_string(field_text(row, "text")));
    return true;
}

json_t *db_load_graphs(Db *db, SavedKind kind, const char *target, Error *error) {
    json_auto_t *graphs = json_object();
    bool ok = sql_each(db, "SELECT hash, text FROM graphs WHERE " OF_KIND " ORDER BY time, hash",
                       of_kind(kind, target, json_object()), add_graph, graphs, error);
    return ok ? json_incref(graphs) : NULL;
}

bool db_prune_graphs(Db *db, SavedKind kind, const char *target, int keep, Error *error) {
    return write_one(db,
                     "DELETE FROM graphs WHERE rowid IN (SELECT rowid FROM graphs WHERE " OF_KIND
                     " ORDER BY time DESC, hash DESC LIMIT -1 OFFSET :keep)",
                     of_kind(kind, target, json_pack("{si}", "keep", keep)), error);
}
