// unfuse merge: joins databases.
#include "cli/findings.h"
#include "report/quote.h"

#include <inttypes.h>

static error_t parse_option(int key, char *text, struct argp_state *state) {
    (void)text;
    Findings *findings = state->input;
    if (key == ARGP_KEY_INIT)
        findings_share(findings, 1, state);
    if (key == ARGP_KEY_END && findings->argument_count == 0)
        argp_error(state, "give the databases to merge");
    return ARGP_ERR_UNKNOWN;
}

static const struct argp ARGP = {
    .parser = parse_option,
    .args_doc = "FILE...",
    .doc = "Add the findings, marks, campaigns and corpus of each FILE to the database, which is "
           "made if it is missing. Merging a file twice changes nothing, and the order does not "
           "matter.\v"
           "Examples:\n"
           "  unfuse merge node-*.db\n"
           "  unfuse merge --db all.db monday.db tuesday.db",
    .children = (const struct argp_child[]){{&DATABASE_ARGP}, {0}}};

// Before anything is written, so that one bad file leaves the destination as it was.
static bool check_sources(const Findings *findings, Error *error) {
    for (int i = 0; i < findings->argument_count; i++) {
        Db *source = db_open(findings->arguments[i], DB_READ, error);
        bool ok = source && db_verify(source, error);
        db_close(source);
        if (!ok)
            return false;
    }
    return true;
}

static bool merge_source(const Findings *findings, const char *path, Error *error) {
    // `merge *.db` may well name the destination.
    if (is_same_file(path, findings->path))
        return true;
    Db *source = db_open(path, DB_READ, error);
    bool ok = source && db_merge(findings->db, source, error);
    db_close(source);
    return ok;
}

static void print_totals(const Findings *findings, const json_t *totals) {
    Arena *arena = arena_new();
    int64_t count = field_integer(totals, "findings"),
            campaigns = field_integer(totals, "campaigns");
    printf("%s holds %" PRId64 " finding%s (%" PRId64 " added) from %" PRId64 " campaign%s.\n",
           comment_quote(findings->path, arena), count, plural(count),
           field_integer(totals, "added"), campaigns, plural(campaigns));
    printf("Next: unfuse list%s\n", findings_db_option(findings, arena));
    arena_free(arena);
}

static bool merge(const Findings *findings, Error *error) {
    json_auto_t *before = db_totals(findings->db, error);
    bool ok = before != NULL;
    for (int i = 0; ok && i < findings->argument_count; i++)
        ok = merge_source(findings, findings->arguments[i], error);
    json_auto_t *after = ok ? db_totals(findings->db, error) : NULL;
    if (!after)
        return false;
    int64_t added = field_integer(after, "findings") - field_integer(before, "findings");
    json_object_set_new(after, "added", json_integer(added));
    if (findings->json)
        print_json(after);
    else
        print_totals(findings, after);
    return true;
}

int command_merge(int argc, char **argv) {
    Findings findings = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &findings);
    Error error;
    bool ok = check_sources(&findings, &error) && findings_open(&findings, DB_CREATE, &error) &&
              merge(&findings, &error);
    return findings_close(&findings, ok, &error);
}
