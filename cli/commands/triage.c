// unfuse triage: marks findings, and joins or splits them.
#include "db/triage.h"
#include "cli/findings.h"
#include "report/terminal.h"

#include <string.h>

enum { KEY_STATUS = 0x100 };

typedef struct {
    Findings findings;
    Mark mark;
    bool split;
} Options;

static const struct argp_option OPTIONS[] = {
    {"status", KEY_STATUS, "STATUS", 0, "new, confirmed, reported, expected, duplicate or fixed"},
    {"note", KEY_FOR(Options, mark.note), "TEXT", 0, "Add a note"},
    {"link", KEY_FOR(Options, mark.link), "URL", 0,
     "Where it is reported (the status defaults to reported)"},
    {"of", KEY_FOR(Options, mark.duplicate_of), "ID", 0,
     "The finding that it repeats (the status is then duplicate)"},
    {"split", KEY_FOR(Options, split), NULL, 0,
     "Make each ID, a variant in `show`, a finding of its own"},
    {0},
};

static bool says_something(const Mark *mark) { return mark->status || mark->note || mark->link; }

static void check_options(Options *options, struct argp_state *state) {
    Mark *mark = &options->mark;
    if (!mark->status)
        mark->status = mark->duplicate_of ? "duplicate" : mark->link ? "reported" : NULL;
    bool is_duplicate = mark->status && strcmp(mark->status, "duplicate") == 0;
    if (options->findings.argument_count == 0)
        argp_error(state, "give at least one id, as `unfuse list` shows them");
    if (!says_something(mark) && !options->split)
        argp_error(state, "give --status, --note, --link, --of or --split");
    if (is_duplicate != (mark->duplicate_of != NULL))
        argp_error(state, "--status duplicate goes with --of ID, the finding that it repeats");
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        findings_share(&options->findings, 1, state);
        return 0;
    case KEY_STATUS:
        cli_require_choice("--status", text, TRIAGE_STATUSES, TRIAGE_STATUS_COUNT, state);
        options->mark.status = text;
        return 0;
    case ARGP_KEY_END:
        check_options(options, state);
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp ARGP = {
    .args_doc = "ID...",
    .doc = "Mark findings. Marks are kept as a history, and survive later campaigns and merges.\v"
           "Examples:\n"
           "  unfuse triage 3fa9 --status confirmed --note 'also in the nightly'\n"
           "  unfuse triage 3fa9 --link https://github.com/pytorch/pytorch/issues/1\n"
           "  unfuse triage 77c0 91be --status duplicate --of 3fa9\n"
           "  unfuse triage d41d --split",
    .options = OPTIONS,
    .parser = parse_option,
    .children = (const struct argp_child[]){{&DATABASE_ARGP}, {0}}};

static bool print_result(const Findings *findings, const json_t *ids, Error *error) {
    static const Column COLUMNS[] = {{"id", "ID"}, {"status", "STATUS"}, {"title", "TITLE"}};
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(ids); i++) {
        json_t *row = db_find(findings->db, json_string_value(json_array_get(ids, i)), error);
        if (!row)
            return false;
        json_array_append_new(rows, row);
    }
    if (findings->json)
        print_json(rows);
    else
        terminal_print_table(rows, COLUMNS, COUNT_OF(COLUMNS), "", stdout);
    return true;
}

// Fills `ids` with the findings that it changed.
static bool apply(const Options *options, json_t *ids, Error *error) {
    Db *db = options->findings.db;
    json_auto_t *selected = findings_select(&options->findings, 0, error), *original = NULL;
    if (!selected)
        return false;
    Mark mark = options->mark;
    if (mark.duplicate_of) {
        if (!(original = db_find(db, mark.duplicate_of, error)))
            return false;
        mark.duplicate_of = field_text(original, "id");
    }
    size_t i;
    json_t *finding;
    json_array_foreach (selected, i, finding) {
        const char *id = field_text(finding, "id"), *repro = field_text(finding, "repro");
        if (options->split && !db_split(db, id, repro, error))
            return false;
        if (!json_array_has(ids, options->split ? repro : id))
            json_array_append_new(ids, json_string(options->split ? repro : id));
    }
    return !says_something(&mark) || db_mark(db, ids, &mark, error);
}

int command_triage(int argc, char **argv) {
    Options options = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    Findings *findings = &options.findings;
    json_auto_t *ids = json_array();
    Error error;
    bool ok = findings_open(findings, DB_WRITE, &error) && db_begin(findings->db, &error) &&
              db_finish(findings->db, apply(&options, ids, &error), &error) &&
              print_result(findings, ids, &error);
    return findings_close(findings, ok, &error);
}
