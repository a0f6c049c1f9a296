// unfuse recheck: replays stored findings, on their own target or on another.
#include "analysis/recheck.h"
#include "cli/findings.h"
#include "oracle/verdict.h"
#include "report/terminal.h"

typedef struct {
    Findings findings;
    TargetOptions target;
    bool table_only;
} Options;

static const struct argp_option OPTIONS[] = {
    {"table", KEY_FOR(Options, table_only), NULL, 0,
     "Run nothing; show the results of earlier rechecks"},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    if (key != ARGP_KEY_INIT)
        return cli_set_field(key, text, state);
    Options *options = state->input;
    findings_share(&options->findings, 2, state);
    state->child_inputs[2] = &options->target;
    return 0;
}

static const struct argp ARGP = {
    .args_doc = "[ID...]",
    .doc =
        "Replay stored findings, and show a table of findings against versions. Without "
        "--target, each runs on the target that found it. A finding that is gone there, under the "
        "same conditions, in a newer release or a build with the same --label, is marked fixed. "
        "A fixed one that shows is reopened.\v"
        "Examples:\n"
        "  unfuse recheck --python ~/nightly/bin/python\n"
        "  unfuse recheck --target torch --found-on native\n"
        "  unfuse recheck --python ~/pytorch/venv/bin/python --label mine\n"
        "  unfuse recheck --python ~/2.9/bin/python --python ~/2.10/bin/python\n"
        "  unfuse recheck --table",
    .options = OPTIONS,
    .parser = parse_option,
    .children = (const struct argp_child[]){{&DATABASE_ARGP}, {&FILTER_ARGP}, {&TARGET_ARGP}, {0}}};

static void print_progress(size_t done, size_t count) {
    fprintf(stderr, "replayed %zu of %zu\n", done, count);
}

static Target *open_target(const TargetOptions *given, const char *name, Error *error) {
    if (given->target || given->worker)
        return cli_open_target(given, error);
    Arena *arena = arena_new();
    TargetOptions chosen = target_options_for(given, name, arena);
    Target *target = cli_open_target(&chosen, error);
    arena_free(arena);
    return target;
}

static bool replay_on(const Options *options, const char *name, json_t *group, Error *error) {
    Target *target = open_target(&options->target, name, error);
    if (!target)
        return *name ? error_prefix(error,
                                    "for the findings of %s (--found-on leaves them out): ", name)
                     : false;
    fprintf(stderr, "%s: %s\n", target->name, target->versions);
    bool ok = recheck_findings(options->findings.db, target, group, print_progress, error);
    target->close(target);
    return ok;
}

static bool replay(const Options *options, json_t *selected, Error *error) {
    json_auto_t *groups = json_object();
    size_t i;
    json_t *finding, *group;
    json_array_foreach (selected, i, finding) {
        const char *name =
            options->target.target || options->target.worker ? "" : field_text(finding, "target");
        if (!json_object_get(groups, name))
            json_object_set_new(groups, name, json_array());
        json_array_append(json_object_get(groups, name), finding);
    }
    const char *name;
    Options each = *options;
    for (int k = 0; k == 0 || k < options->target.python_count; k++) {
        each.target.python = options->target.python ? options->target.pythons[k] : NULL;
        json_object_foreach (groups, name, group)
            if (!replay_on(&each, name, group, error))
                return false;
    }
    return true;
}

// Puts a finding's results in cells keyed by target and versions, and those keys in `columns`.
static void fill_cells(json_t *finding, json_t *columns, Arena *arena) {
    size_t i;
    json_t *result;
    json_array_foreach (json_object_get(finding, "rechecks"), i, result) {
        const char *key = arena_format(arena, "%s, %s", field_text(result, "target"),
                                       field_text(result, "versions"));
        json_object_set(finding, key,
                        json_object_get(result, field_is(result, "outcome", "changed")
                                                    ? "verdict"
                                                    : "outcome"));
        if (!json_array_has(columns, key))
            json_array_append_new(columns, json_string(key));
    }
}

static void print_table(json_t *selected) {
    Arena *arena = arena_new();
    json_auto_t *keys = json_array();
    for (size_t i = 0; i < json_array_size(selected); i++)
        fill_cells(json_array_get(selected, i), keys, arena);
    Column *columns = ARENA_ARRAY(arena, Column, json_array_size(keys) + 4);
    int count = 0;
    columns[count++] = (Column){"id", "ID"};
    columns[count++] = (Column){"verdict", "VERDICT"};
    columns[count++] = (Column){"status", "STATUS"};
    for (size_t i = 0; i < json_array_size(keys); i++) {
        Column column = {json_string_value(json_array_get(keys, i)),
                         arena_format(arena, "[%zu]", i + 1)};
        terminal_print_block(arena_format(arena, "%s %s", column.heading, column.key), "", stdout);
        columns[count++] = column;
    }
    columns[count++] = (Column){"title", "TITLE"};
    fputs(json_array_size(keys) ? "\n" : "", stdout);
    terminal_print_table(selected, columns, count, "", stdout);
    arena_free(arena);
}

static void print_changes(const json_t *selected) {
    int fixed = 0, reopened = 0;
    for (size_t i = 0; i < json_array_size(selected); i++) {
        fixed += field_is(json_array_get(selected, i), "marked", "fixed");
        reopened += field_is(json_array_get(selected, i), "marked", "new");
    }
    printf("\n%d marked fixed, %d reopened.\n", fixed, reopened);
    for (size_t i = 0; i < json_array_size(selected); i++) {
        const json_t *finding = json_array_get(selected, i);
        if (!field_is(finding, "outcome", "gone") || !*field_text(finding, "reason"))
            continue;
        json_auto_t *line = json_sprintf("%.*s is gone, but %s.", SHORT_ID,
                                         field_text(finding, "id"), field_text(finding, "reason"));
        terminal_print_block(json_string_value(line), "", stdout);
    }
}

static bool recheck(const Options *options, bool *is_incomplete, Error *error) {
    const Findings *findings = &options->findings;
    json_auto_t *selected = findings_select(findings, 0, error);
    if (!selected || (!options->table_only && !replay(options, selected, error)))
        return false;
    for (size_t i = 0; i < json_array_size(selected); i++) {
        json_t *finding = json_array_get(selected, i);
        *is_incomplete |= field_is(finding, "verdict_now", VERDICT_NAMES[VERDICT_INCOMPLETE]);
        if (!db_add_details(findings->db, finding, error))
            return false;
    }
    if (findings->json) {
        print_json(selected);
    } else if (json_array_size(selected) == 0) {
        fputs("No finding to recheck.\n", stderr);
    } else {
        print_table(selected);
        if (!options->table_only)
            print_changes(selected);
    }
    return true;
}

int command_recheck(int argc, char **argv) {
    Options options = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    Error error;
    bool is_incomplete = false;
    bool ok = findings_open(&options.findings, options.table_only ? DB_READ : DB_WRITE, &error) &&
              recheck(&options, &is_incomplete, &error);
    return status_worse(findings_close(&options.findings, ok, &error),
                        is_incomplete ? STATUS_INCOMPLETE : STATUS_DONE);
}
