#include "db/query.h"

#include "db/sql.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { ID_LENGTH = 16, MAX_VARIANTS = 10, MAX_CANDIDATES = 5 };

// clang-format off
#define SELECT_FINDINGS \
    "SELECT id, status, verdict, symptom, cause, title, target, pattern, ops, dtypes, elements," \
    " ordinary, versions, hits, repros, repro, " SQL_TIME("first_seen") " AS first_seen, " \
    SQL_TIME("last_seen") " AS last_seen, reopened, note, link, duplicate_of FROM findings"

#define WANTED(list, test) \
    " AND (" list " IS NULL OR EXISTS (SELECT 1 FROM json_each(" list ") wanted WHERE " test "))"

static const char MATCHING[] =
    SELECT_FINDINGS " WHERE findings.first_seen >= :after"
    WANTED(":verdicts", "wanted.value = verdict")
    WANTED(":symptoms", "wanted.value = symptom")
    WANTED(":statuses", "wanted.value = status")
    // An emulated finding that has shown on a GPU is one of that target too.
    WANTED(":targets", "instr(target || ':', wanted.value || ':') = 1 OR EXISTS (SELECT 1 FROM"
        " (SELECT target AS seen FROM repros WHERE finding = findings.id UNION ALL SELECT target"
        " FROM rechecks WHERE finding = findings.id AND outcome = 'shows') WHERE seen = wanted.value"
        " AND replace(seen, ':ptx', ':cuda') = replace(findings.target, ':ptx', ':cuda'))")
    WANTED(":dtypes", "wanted.value IN (SELECT value FROM json_each(dtypes))")
    WANTED(":ops", "wanted.value IN (SELECT value FROM json_each(ops))")
    WANTED(":campaigns", "EXISTS"
        " (SELECT 1 FROM hits WHERE finding = findings.id AND campaign = wanted.value)")
    " ORDER BY rank, hits DESC, id";

static const struct {
    const char *key, *sql;
} DETAILS[] = {
    {"variants", "SELECT id, title, ops, dtypes, elements, private FROM repros"
                 " WHERE finding = :id"
                 " ORDER BY failures < runs, symptom = 'zero-sign', ordinary DESC, op_count,"
                 " elements, id LIMIT :variants"},
    {"duplicates", "SELECT id, title, hits FROM findings WHERE duplicate_of = :id ORDER BY id"},
    {"history", "SELECT " SQL_TIME("time") " AS time, command, status, note, link, duplicate_of"
                " FROM history WHERE finding = :id ORDER BY history.time, id"},
    {"rechecks", "SELECT " SQL_TIME("time") " AS time, target, versions, outcome, verdict, symptom,"
                 " message FROM rechecks WHERE finding = :id ORDER BY target, versions"},
};
// clang-format on

static json_t *find_campaign(Db *db, int64_t number, Error *error) {
    json_t *row = sql_row(db,
                          "SELECT id FROM campaigns WHERE number = :number OR :number < 0"
                          " ORDER BY started DESC, id LIMIT 1",
                          json_pack("{sI}", "number", (json_int_t)number), error);
    if (!json_is_null(row))
        return row;
    error_set(error, "%s has no such campaign; `unfuse list --campaigns` shows those it has",
              db->path);
    return NULL;
}

bool db_each_finding(Db *db, const Filter *filter, bool (*visit)(json_t *finding, void *data),
                     void *data, Error *error) {
    json_auto_t *campaigns = filter->campaigns ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(filter->campaigns); i++) {
        json_auto_t *campaign =
            find_campaign(db, json_integer_value(json_array_get(filter->campaigns, i)), error);
        if (!campaign)
            return false;
        json_array_append(campaigns, json_object_get(campaign, "id"));
    }
    double after = filter->since > 0 ? fmax(0, (double)db_now() - filter->since * 1e6) : 0;
    json_t *parameters = json_pack("{sO? sO? sO? sO? sO? sO? sO? sf}", "verdicts", filter->verdicts,
                                   "symptoms", filter->symptoms, "statuses", filter->statuses,
                                   "ops", filter->ops, "dtypes", filter->dtypes, "targets",
                                   filter->targets, "campaigns", campaigns, "after", after);
    return sql_each(db, MATCHING, parameters, visit, data, error);
}

static void refuse_ambiguous(const char *prefix, const json_t *candidates, Error *error) {
    error_set(error, "the id '%s' is ambiguous; it could be", prefix);
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        size_t used = strlen(error->message);
        const char *id = field_text(json_array_get(candidates, i), "id");
        snprintf(error->message + used, sizeof error->message - used, "%s %s", i ? "," : "",
                 i < MAX_CANDIDATES ? id : "...");
    }
}

// Objects with id, finding and repro. Repros count only where no finding fits, so that a prefix
// which is unique in the output of `list` always works.
static json_t *find_candidates(Db *db, const char *prefix, Error *error) {
    json_auto_t *range =
        json_pack("{ss ss+ si}", "low", prefix, "high", prefix, "~", "limit", MAX_CANDIDATES + 1);
    json_t *findings = sql_rows(db,
                                "SELECT id, id AS finding, repro FROM findings"
                                " WHERE id >= :low AND id < :high ORDER BY id LIMIT :limit",
                                json_incref(range), error);
    if (!findings || json_array_size(findings) > 0)
        return findings;
    json_decref(findings);
    return sql_rows(db,
                    "SELECT id, min(finding) AS finding, id AS repro FROM repros"
                    " WHERE id >= :low AND id < :high GROUP BY id ORDER BY id LIMIT :limit",
                    json_incref(range), error);
}

json_t *db_find(Db *db, const char *prefix, Error *error) {
    size_t length = strlen(prefix);
    if (length == 0 || length > ID_LENGTH || strspn(prefix, "0123456789abcdefABCDEF") != length) {
        error_set(error, "'%s' is not an id: give the first hex digits of one from `unfuse list`",
                  prefix);
        return NULL;
    }
    char lower[ID_LENGTH + 1] = {0};
    for (size_t i = 0; i < length; i++)
        lower[i] = (char)tolower((unsigned char)prefix[i]);
    json_auto_t *candidates = find_candidates(db, lower, error);
    if (candidates && json_array_size(candidates) == 0)
        error_set(error, "no finding or repro in %s has the id '%s'; see `unfuse list`", db->path,
                  prefix);
    if (json_array_size(candidates) > 1)
        refuse_ambiguous(prefix, candidates, error);
    if (json_array_size(candidates) != 1)
        return NULL;
    json_t *match = json_array_get(candidates, 0);
    json_t *finding =
        sql_row(db, SELECT_FINDINGS " WHERE id = :finding", json_incref(match), error);
    json_object_set(finding, "repro", json_object_get(match, "repro"));
    return finding;
}

bool db_load_repro(Db *db, json_t *finding, Repro *repro, Error *error) {
    json_auto_t *row = sql_row(db, "SELECT * FROM repros WHERE id = :repro AND +finding = :id",
                               json_incref(finding), error);
    if (!row)
        return false;
    if (json_is_null(row) || !repro_from_json(row, repro, error))
        return error_set(error, "%s: the repro of finding %s is missing or damaged", db->path,
                         field_text(finding, "id"));
    repro->id = field_text(finding, "repro");
    repro->finding = field_text(finding, "id");
    static const char *const LEFT_OUT[] = {"id",       "finding", "grouping",
                                           "campaign", "time",    "op_count"};
    for (int i = 0; i < COUNT_OF(LEFT_OUT); i++)
        json_object_del(row, LEFT_OUT[i]);
    json_object_update(finding, row);
    return true;
}

bool db_add_details(Db *db, json_t *finding, Error *error) {
    for (int i = 0; i < COUNT_OF(DETAILS); i++) {
        json_t *rows = sql_rows(
            db, DETAILS[i].sql,
            json_pack("{ss si}", "id", field_text(finding, "id"), "variants", MAX_VARIANTS), error);
        if (!rows)
            return false;
        json_object_set_new(finding, DETAILS[i].key, rows);
    }
    return true;
}

static bool add_stats(json_t *row, void *samples) {
    return json_array_append(samples, json_object_get(row, "figures")) == 0;
}

json_t *db_campaigns(Db *db, Error *error) {
    // clang-format off
    json_auto_t *campaigns = sql_rows(db,
        "SELECT number, id, target, seed, versions, device, options, " SQL_TIME("started")
        " AS started, " SQL_TIME("ended") " AS ended FROM campaigns ORDER BY campaigns.started, id",
        NULL, error);
    // clang-format on
    size_t i;
    json_t *campaign;
    json_array_foreach (campaigns, i, campaign) {
        json_t *samples = json_array();
        json_object_set_new(campaign, "samples", samples);
        if (!sql_each(db, "SELECT figures FROM samples WHERE campaign = :id ORDER BY seconds",
                      json_incref(campaign), add_stats, samples, error))
            return NULL;
    }
    return json_incref(campaigns);
}

static bool add_target(json_t *row, void *targets) {
    return json_array_append(targets, json_object_get(row, "target")) == 0;
}

json_t *db_targets(Db *db, Error *error) {
    json_auto_t *targets = json_array();
    bool ok = sql_each(db, "SELECT target FROM campaigns UNION SELECT target FROM findings", NULL,
                       add_target, targets, error);
    return ok ? json_incref(targets) : NULL;
}

json_t *db_totals(Db *db, Error *error) {
    return sql_row(db,
                   "SELECT (SELECT count(*) FROM findings) AS findings,"
                   " (SELECT count(*) FROM repros) AS repros,"
                   " (SELECT count(*) FROM campaigns) AS campaigns",
                   NULL, error);
}
