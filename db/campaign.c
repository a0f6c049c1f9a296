// What a campaign writes: itself, its statistics, repros and hits.
#include "db/sql.h"

extern const char EMBEDDED_REFRESH_SQL[];

// A hit outside any campaign gets an id of its own, so that merging adds such hits up.
#define CAMPAIGN_ID                                                                                \
    "coalesce((SELECT id FROM campaigns WHERE number = :campaign), " SQL_RANDOM_ID ")"

bool db_refresh(Db *db, const char *finding, Error *error) {
    return sql_run(db, "DELETE FROM findings WHERE id = :finding",
                   json_pack("{ss}", "finding", finding), error) &&
           sql_run(db, EMBEDDED_REFRESH_SQL, json_pack("{ss}", "finding", finding), error);
}

bool db_refresh_duplicates(Db *db, Error *error) {
    json_auto_t *marked =
        sql_rows(db, "SELECT DISTINCT finding FROM history WHERE duplicate_of <> ''", NULL, error);
    for (size_t i = 0; i < json_array_size(marked); i++)
        if (!db_refresh(db, field_text(json_array_get(marked, i), "finding"), error))
            return false;
    return marked != NULL;
}

int64_t db_begin_campaign(Db *db, const char *target, const char *seed, const char *versions,
                          const char *device, json_t *options, Error *error) {
    if (!db_begin(db, error))
        return 0;
    bool ok = sql_run(db,
                      "INSERT INTO campaigns (id, target, seed, versions, device, options, started)"
                      " VALUES (" SQL_RANDOM_ID ", :target, :seed, :versions, :device,"
                      " coalesce(:options, '{}'), :now)",
                      json_pack("{so so so so sO? sI}", "target", json_text(target), "seed",
                                json_text(seed), "versions", json_text(versions), "device",
                                json_text(device), "options", options, "now", db_now()),
                      error);
    return db_finish(db, ok, error) ? sqlite3_last_insert_rowid(db->connection) : 0;
}

bool db_add_sample(Db *db, int64_t campaign, json_t *stats, bool last, Error *error) {
    if (!db_begin(db, error))
        return false;
    json_auto_t *parameters =
        json_pack("{sI sf sI sO}", "campaign", (json_int_t)campaign, "seconds",
                  field_number(stats, "seconds"), "now", db_now(), "figures", stats);
    bool ok = sql_run(db,
                      "INSERT OR REPLACE INTO samples SELECT id, :seconds, :now, :figures"
                      " FROM campaigns WHERE number = :campaign",
                      json_incref(parameters), error);
    if (ok && last)
        ok = sql_run(db, "UPDATE campaigns SET ended = :now WHERE number = :campaign",
                     json_incref(parameters), error);
    return db_finish(db, ok, error);
}

static bool count_hits(Db *db, int64_t campaign, const char *finding, json_int_t count,
                       Error *error) {
    // A mark may come from a machine whose clock is ahead; this hit is still the later of the two.
    return sql_run(db,
                   "INSERT INTO hits VALUES (:finding, " CAMPAIGN_ID ", :count, :now, max(:now,"
                   " (SELECT coalesce(max(time), 0) + 1 FROM history WHERE finding = :finding)))"
                   " ON CONFLICT (finding, campaign) DO UPDATE SET count = count + :count,"
                   " last_seen = max(last_seen, excluded.last_seen)",
                   json_pack("{ss sI sI sI}", "finding", finding, "campaign", (json_int_t)campaign,
                             "count", count, "now", db_now()),
                   error) &&
           db_refresh(db, finding, error);
}

// Outside a campaign, and in one with --from, the graph is the user's.
#define IS_PRIVATE                                                                                 \
    "coalesce((SELECT json_extract(options, '$.from') IS 1 FROM campaigns"                         \
    " WHERE number = :campaign), 1)"

static bool insert_repro(Db *db, int64_t campaign, const Repro *repro, Error *error) {
    json_t *fields = repro_to_json(repro);
    json_object_set_new(fields, "campaign", json_integer(campaign));
    json_object_set_new(fields, "now", json_integer(db_now()));
    json_object_set_new(fields, "trigger_is_text", json_boolean(json_is_string(repro->trigger)));
    return sql_run(db,
                   "INSERT INTO repros VALUES (:id, :finding, :finding, " CAMPAIGN_ID ", :now,"
                   " :target, :verdict, :symptom, :cause, :pattern, :title, :ops,"
                   " json_array_length(:ops), :dtypes, :elements, :ordinary, :from_band, :runs,"
                   " :failures, :origin, :amplifier, :mechanism, :nearer, :seed, :versions,"
                   " :device, iif(:trigger_is_text, json_quote(:trigger), coalesce(:trigger,"
                   " 'null')), :summary, :message, :worst, :graph, :results, :original, :kernel,"
                   " " IS_PRIVATE ", :layers, :environment)"
                   " ON CONFLICT (id, grouping) DO NOTHING",
                   fields, error);
}

static bool store_repro(Db *db, int64_t campaign, const Repro *repro, bool *is_new, Error *error) {
    if (!insert_repro(db, campaign, repro, error))
        return false;
    // Triage may have split this repro off the finding that it names.
    json_auto_t *home =
        sql_row(db,
                "SELECT finding, coalesce((SELECT status FROM findings WHERE id = finding),"
                " 'absent') AS status FROM repros WHERE id = :id AND grouping = :grouping",
                json_pack("{ss ss}", "id", repro->id, "grouping", repro->finding), error);
    if (!home)
        return false;
    if (is_new)
        *is_new = field_is(home, "status", "absent") || field_is(home, "status", "fixed");
    return count_hits(db, campaign, field_text(home, "finding"), 1, error);
}

bool db_add_repro(Db *db, int64_t campaign, const Repro *repro, bool *is_new, Error *error) {
    return db_begin(db, error) &&
           db_finish(db, store_repro(db, campaign, repro, is_new, error), error);
}

bool db_add_hits(Db *db, int64_t campaign, json_t *hits, Error *error) {
    if (json_object_size(hits) == 0)
        return true;
    if (!db_begin(db, error))
        return false;
    bool ok = true;
    const char *finding;
    json_t *count;
    json_object_foreach (hits, finding, count)
        if (json_integer_value(count) > 0)
            ok = ok && count_hits(db, campaign, finding, json_integer_value(count), error);
    return db_finish(db, ok, error);
}

// What was found under emulation is known on the hardware too, and the other way round.
json_t *db_triggers(Db *db, const char *target, Error *error) {
    return sql_rows(
        db,
        "SELECT finding, \"trigger\" FROM findings JOIN repros ON finding = findings.id"
        " WHERE replace(findings.target, ':ptx', ':cuda') = replace(:target, ':ptx', ':cuda')"
        " AND status <> 'fixed'"
        " ORDER BY time, repros.id",
        json_pack("{ss}", "target", target), error);
}
