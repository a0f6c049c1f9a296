// unfuse show: all that is known about one finding.
#include "cli/findings.h"
#include "report/advice.h"
#include "report/quote.h"
#include "report/terminal.h"
#include "report/versions.h"

#include <inttypes.h>

typedef struct {
    Findings findings;
    bool kernel, original;
} Options;

static const struct argp_option OPTIONS[] = {
    {"kernel", KEY_FOR(Options, kernel), NULL, 0, "Also show the generated code"},
    {"original", KEY_FOR(Options, original), NULL, 0,
     "Also show the case as it was before reduction"},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        findings_share(&options->findings, 2, state);
        return 0;
    case ARGP_KEY_END:
        if (options->findings.argument_count != 1)
            argp_error(state, "give one id, as `unfuse list` shows them");
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp ARGP = {
    .args_doc = "ID",
    .doc = "Show a finding, and say whether it is worth filing. ID is any unique prefix of the id "
           "of a finding, or of one of its variants.\v"
           "Examples:\n"
           "  unfuse show 3fa9\n"
           "  unfuse show 3fa9 --kernel\n"
           "  unfuse show 3fa9 --json",
    .options = OPTIONS,
    .parser = parse_option,
    .children = (const struct argp_child[]){{&DATABASE_ARGP}, {&KNOWN_ARGP}, {0}}};

static void print_facts(const json_t *finding, const Repro *repro, Arena *arena) {
    int64_t hits = field_integer(finding, "hits");
    const char *original = field_text(finding, "duplicate_of");
    terminal_print_field("symptom", repro->symptom, stdout);
    terminal_print_field("pattern", repro->pattern, stdout);
    terminal_print_field(
        "status",
        arena_format(
            arena, "%s%s%s%s", field_text(finding, "status"), *original ? " of " : "", original,
            field_flag(finding, "reopened") ? " (seen again after it was marked fixed)" : ""),
        stdout);
    terminal_print_field("link", field_text(finding, "link"), stdout);
    terminal_print_field("known as", field_text(finding, "known"), stdout);
    terminal_print_field("seen",
                         arena_format(arena, "%" PRId64 " time%s, first %s, last %s", hits,
                                      plural(hits), field_text(finding, "first_seen"),
                                      field_text(finding, "last_seen")),
                         stdout);
    terminal_print_field("target", repro->target, stdout);
    terminal_print_field("device", repro->device, stdout);
    terminal_print_field("versions", repro->versions, stdout);
    terminal_print_field("first bad", field_text(finding, "first_bad"), stdout);
    terminal_print_field("last good", field_text(finding, "last_good"), stdout);
    terminal_print_field("seed", repro->seed, stdout);
}

static void print_section(const char *heading, const json_t *rows, const Column *columns,
                          int count) {
    if (json_array_size(rows) == 0)
        return;
    printf("\n  %s:\n", heading);
    terminal_print_table(rows, columns, count, "    ", stdout);
}

static void print_details(const json_t *finding, const Repro *repro, Arena *arena) {
    static const Column VARIANTS[] = {
        {"id", "id"}, {"ops", "ops"}, {"elements", "elements", true}, {"title", "title"}};
    static const Column DUPLICATES[] = {{"id", "id"}, {"hits", "hits", true}, {"title", "title"}};
    static const Column RECHECKS[] = {{"time", "time"},         {"outcome", "outcome"},
                                      {"verdict", "verdict"},   {"target", "target"},
                                      {"versions", "versions"}, {"message", "reason"}};
    static const Column HISTORY[] = {{"time", "time"},     {"command", "by"},
                                     {"status", "status"}, {"duplicate_of", "of"},
                                     {"link", "link"},     {"note", "note"}};
    const json_t *variants = json_object_get(finding, "variants");
    int64_t count = field_integer(finding, "repros");
    if (count > 1)
        print_section(arena_format(arena, "variants (%zu of %" PRId64 "; the one above is %.8s)",
                                   json_array_size(variants), count,
                                   comment_quote(repro->id, arena)),
                      variants, VARIANTS, COUNT_OF(VARIANTS));
    print_section("duplicates", json_object_get(finding, "duplicates"), DUPLICATES,
                  COUNT_OF(DUPLICATES));
    print_section("rechecks", json_object_get(finding, "rechecks"), RECHECKS, COUNT_OF(RECHECKS));
    print_section("history", json_object_get(finding, "history"), HISTORY, COUNT_OF(HISTORY));
}

static void print_source(const char *heading, const char *text) {
    printf("\n  %s:\n", heading);
    terminal_print_block(*text ? text : "(none was recorded)", "    ", stdout);
}

static void print_finding(const Options *options, const json_t *finding, const Repro *repro) {
    Arena *arena = arena_new();
    terminal_print_text(repro->finding, stdout);
    fputs("  ", stdout);
    terminal_print_word(repro->verdict, stdout);
    fputs("  ", stdout);
    terminal_print_text(repro->title, stdout);
    putchar('\n');
    terminal_print_repro(repro, stdout);
    print_facts(finding, repro, arena);
    print_details(finding, repro, arena);
    if (options->original)
        print_source("before reduction", repro->original);
    if (options->kernel)
        print_source("generated code", repro->kernel);
    putchar('\n');
    terminal_print_text(field_text(finding, "advice"), stdout);
    putchar('\n');
    arena_free(arena);
}

static bool show(const Options *options, Error *error) {
    const Findings *findings = &options->findings;
    json_auto_t *selected = findings_select(findings, 0, error);
    json_t *finding = json_array_get(selected, 0);
    Repro repro;
    if (!finding || !db_load_repro(findings->db, finding, &repro, error) ||
        !db_add_details(findings->db, finding, error))
        return false;
    json_object_set_new(finding, "advice", advice_on(finding, &repro));
    Arena *arena = arena_new();
    Regression regression = versions_regression(finding, &repro, arena);
    if (regression.first_bad)
        json_object_update_new(finding, json_pack("{ss ss}", "first_bad", regression.first_bad,
                                                  "last_good", regression.last_good));
    arena_free(arena);
    if (findings->json)
        print_json(finding);
    else
        print_finding(options, finding, &repro);
    return true;
}

int command_show(int argc, char **argv) {
    Options options = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    Error error;
    bool ok = findings_open(&options.findings, DB_READ, &error) && show(&options, &error);
    return findings_close(&options.findings, ok, &error);
}
