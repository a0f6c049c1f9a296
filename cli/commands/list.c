// unfuse list: the stored findings, most deserving first.
#include "cli/findings.h"
#include "report/terminal.h"

#include <stdlib.h>
#include <string.h>

enum { KEY_LIMIT = 'n' };
enum { DEFAULT_ROWS = 100 };

typedef struct {
    Findings findings;
    long limit; // -1 until it is given
    bool campaigns;
} Options;

static const struct argp_option OPTIONS[] = {
    {"limit", KEY_LIMIT, "N", 0,
     "Show the first N, or all for 0 (default: 100, and all with --json)"},
    {"campaigns", KEY_FOR(Options, campaigns), NULL, 0, "List the campaigns instead"},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    if (key == ARGP_KEY_SUCCESS && options->campaigns &&
        (options->findings.filtered || options->findings.argument_count > 0))
        argp_error(state, "--campaigns lists all campaigns, and takes no ids or filters");
    if (key != KEY_LIMIT)
        return findings_parse_selection(key, text, state);
    char *end;
    options->limit = strtol(text, &end, 10);
    if (end == text || *end || options->limit < 0)
        argp_error(state, "--limit takes a number of findings, or 0 for all; not '%s'", text);
    return 0;
}

static const struct argp ARGP = {
    .args_doc = "[ID...]",
    .doc = "List the stored findings: open ones first, by verdict, and those known upstream after "
           "new ones.\v"
           "Examples:\n"
           "  unfuse list --since 12h                 what the night brought\n"
           "  unfuse list --verdict miscompile,crash --status new\n"
           "  unfuse list --op addmm --dtype f32 --json",
    .options = OPTIONS,
    .parser = parse_option,
    .children = SELECTION_CHILDREN};

// Enough digits to name the finding in the whole database, not only on this page.
static json_t *short_id(Db *db, const char *id) {
    Error ambiguous;
    json_auto_t *prefix = json_stringn(id, strnlen(id, SHORT_ID));
    json_auto_t *found = db_find(db, json_string_value(prefix), &ambiguous);
    return found ? json_incref(prefix) : json_string(id);
}

static void print_findings(Db *db, json_t *rows) {
    static const Column COLUMNS[] = {
        {"id", "ID"},           {"verdict", "VERDICT"}, {"status", "STATUS"},
        {"hits", "HITS", true}, {"target", "TARGET"},   {"title", "TITLE"},
    };
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        json_object_set_new(row, "id", short_id(db, field_text(row, "id")));
        const char *link = field_text(row, *field_text(row, "link") ? "link" : "known");
        if (field_is(row, "status", "new") && *field_text(row, "known"))
            json_object_set_new(row, "status", json_string("known"));
        if (*link)
            json_object_set_new(row, "title",
                                json_sprintf("%s  %s", field_text(row, "title"), link));
    }
    terminal_print_table(rows, COLUMNS, COUNT_OF(COLUMNS), "", stdout);
}

static bool list_findings(const Options *options, Error *error) {
    const Findings *findings = &options->findings;
    size_t limit = options->limit >= 0 ? (size_t)options->limit : findings->json ? 0 : DEFAULT_ROWS;
    json_auto_t *rows = findings_select(findings, limit ? limit + 1 : 0, error);
    if (!rows)
        return false;
    bool more = limit > 0 && json_array_size(rows) > limit;
    while (more && json_array_size(rows) > limit)
        json_array_remove(rows, limit);
    if (findings->json) {
        print_json(rows);
        return true;
    }
    print_findings(findings->db, rows);
    fflush(stdout);
    if (more)
        fprintf(stderr, "These are the first %zu; --limit 0 shows all.\n", limit);
    if (json_array_size(rows) == 0)
        fputs(findings->filtered ? "No finding matches.\n" : "No findings yet.\n", stderr);
    return true;
}

static bool list_campaigns(const Findings *findings, Error *error) {
    static const Column COLUMNS[] = {
        {"number", "N", true},      {"started", "STARTED"},   {"seconds", "SECONDS", true},
        {"graphs", "GRAPHS", true}, {"cases", "CASES", true}, {"findings", "FINDINGS", true},
        {"target", "TARGET"},       {"seed", "SEED"},         {"versions", "VERSIONS"},
    };
    json_auto_t *campaigns = db_campaigns(findings->db, error);
    size_t i;
    json_t *campaign;
    json_array_foreach (campaigns, i, campaign) {
        json_t *samples = json_object_get(campaign, "samples");
        json_object_update_missing(campaign, json_array_get(samples, json_array_size(samples) - 1));
    }
    if (campaigns && findings->json)
        print_json(campaigns);
    else
        terminal_print_table(campaigns, COLUMNS, COUNT_OF(COLUMNS), "", stdout);
    return campaigns != NULL;
}

int command_list(int argc, char **argv) {
    Options options = {.limit = -1};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    Error error;
    bool ok = findings_open(&options.findings, DB_READ, &error) &&
              (options.campaigns ? list_campaigns(&options.findings, &error)
                                 : list_findings(&options, &error));
    return findings_close(&options.findings, ok, &error);
}
