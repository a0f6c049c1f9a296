#include "cli/findings.h"

#include "report/quote.h"
#include "report/ranking.h"
#include "report/upstream.h"
#include "report/vocabulary.h"

#include <string.h>

static error_t parse_option(int key, char *text, struct argp_state *state) {
    if (key != ARGP_KEY_ARGS)
        return cli_set_field(key, text, state);
    Findings *findings = state->input;
    findings->arguments = state->argv + state->next;
    findings->argument_count = state->argc - state->next;
    return 0;
}

static const struct argp_option DATABASE_OPTIONS[] = {
    {"db", KEY_FOR(Findings, path), "FILE", 0, "The database (default: " DEFAULT_DATABASE ")"},
    {"json", KEY_FOR(Findings, json), NULL, 0, "Print JSON"},
    {0},
};
const struct argp DATABASE_ARGP = {DATABASE_OPTIONS, parse_option};

enum { KEY_KNOWN = 0x7100 };

static error_t parse_known(int key, char *text, struct argp_state *state) {
    Findings *findings = state->input;
    if (key != KEY_KNOWN)
        return ARGP_ERR_UNKNOWN;
    findings->known_paths = findings->known_paths ? findings->known_paths : json_array();
    json_array_append_new(findings->known_paths, json_string_nocheck(text));
    return 0;
}

static const struct argp_option KNOWN_OPTIONS[] = {
    {"known", KEY_KNOWN, "FILE", 0, "Add to the list of faults known upstream (or $UNFUSE_KNOWN)"},
    {0},
};
const struct argp KNOWN_ARGP = {KNOWN_OPTIONS, parse_known};

const struct argp_child SELECTION_CHILDREN[SELECTION_CHILD_COUNT + 1] = {
    {&DATABASE_ARGP}, {&KNOWN_ARGP}, {&FILTER_ARGP}, {&FILTER_TARGET_ARGP}};

void findings_share(Findings *findings, int count, struct argp_state *state) {
    for (int i = 0; i < count; i++)
        state->child_inputs[i] = findings;
}

error_t findings_parse_selection(int key, char *text, struct argp_state *state) {
    Findings *findings = state->input;
    if (key == ARGP_KEY_INIT)
        findings_share(findings, SELECTION_CHILD_COUNT, state);
    else if (key == 'o')
        findings->output = text;
    else
        return cli_set_field(key, text, state);
    return 0;
}

// Replaces the lists as they were given by the targets that they name.
static bool read_targets(Filter *filter, const json_t *stored, Error *error) {
    json_auto_t *lists = filter->targets;
    filter->targets = lists ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(lists); i++)
        if (!vocabulary_read(WORD_TARGET, json_string_value(json_array_get(lists, i)), stored,
                             filter->targets, error))
            return false;
    return true;
}

bool findings_open(Findings *findings, DbMode mode, Error *error) {
    if (!findings->path)
        findings->path = DEFAULT_DATABASE;
    findings->db = db_open(findings->path, mode, error);
    json_auto_t *targets = findings->db ? db_targets(findings->db, error) : NULL;
    if (!targets || !read_targets(&findings->filter, targets, error))
        return false;
    findings->known = upstream_load(findings->known_paths, targets, error);
    return findings->known != NULL;
}

int findings_close(Findings *findings, bool ok, const Error *error) {
    const Filter *filter = &findings->filter;
    json_t *owned[] = {findings->known,  filter->verdicts,  filter->symptoms,
                       filter->statuses, filter->ops,       filter->dtypes,
                       filter->targets,  filter->campaigns, findings->known_paths};
    for (int i = 0; i < COUNT_OF(owned); i++)
        json_decref(owned[i]);
    db_close(findings->db);
    return ok ? STATUS_DONE : cli_fail(error);
}

json_t *findings_select(const Findings *findings, size_t limit, Error *error) {
    if (findings->argument_count == 0)
        return ranking_select(findings->db, &findings->filter, findings->known, limit, error);
    if (findings->filtered) {
        error_set(error, "give either ids ('%s') or filters, not both", findings->arguments[0]);
        return NULL;
    }
    json_auto_t *selected = json_array(), *seen = json_object();
    for (int i = 0; i < findings->argument_count; i++) {
        json_auto_t *finding = db_find(findings->db, findings->arguments[i], error);
        if (!finding)
            return NULL;
        json_auto_t *key =
            json_sprintf("%s %s", field_text(finding, "id"), field_text(finding, "repro"));
        if (json_object_get(seen, json_string_value(key)))
            continue;
        json_object_set_new(seen, json_string_value(key), json_true());
        upstream_annotate(findings->known, finding);
        json_array_append(selected, finding);
    }
    return json_incref(selected);
}

const char *findings_db_option(const Findings *findings, Arena *arena) {
    if (strcmp(findings->path, DEFAULT_DATABASE) == 0)
        return "";
    return arena_format(arena, " --db %s", shell_quote(findings->path, arena));
}
