// unfuse report: the findings as one HTML page.
#include "cli/findings.h"
#include "report/html.h"
#include "report/quote.h"

#include <stdlib.h>
#include <string.h>

enum { KEY_OUTPUT = 'o' };

typedef struct {
    Findings findings;
    const char *output;
    bool force;
} Options;

static const struct argp_option OPTIONS[] = {
    {"output", KEY_OUTPUT, "FILE", 0, "The page to write"},
    {"force", KEY_FOR(Options, force), NULL, 0, "Replace it if it exists"},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        findings_share(&options->findings, SELECTION_CHILD_COUNT, state);
        return 0;
    case KEY_OUTPUT:
        options->output = text;
        return 0;
    case ARGP_KEY_END:
        if (!options->output)
            argp_error(state, "name the page with -o FILE, or -o - for standard output");
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp ARGP = {
    .args_doc = "-o FILE [ID...]",
    .doc = "Write one HTML page, which needs no server or network, with each finding's graph, "
           "results and script, and the campaigns' progress.\v"
           "Examples:\n"
           "  unfuse report -o report.html\n"
           "  unfuse report -o new.html --status new --since 12h",
    .options = OPTIONS,
    .parser = parse_option,
    .children = SELECTION_CHILDREN};

static void print_result(const Options *options, json_int_t count) {
    json_auto_t *result =
        json_pack("{so sI}", "path", json_text(options->output), "findings", count);
    Arena *arena = arena_new();
    if (options->findings.json)
        print_json(result);
    else
        printf("Wrote %s, with %lld finding%s.\n", comment_quote(options->output, arena), count,
               plural(count));
    arena_free(arena);
}

static bool write_report(const Options *options, Error *error) {
    const Findings *findings = &options->findings;
    json_auto_t *selected = findings_select(findings, 0, error);
    if (!selected)
        return false;
    char *page;
    size_t size;
    FILE *file = open_memstream(&page, &size);
    bool ok = html_write(findings->db, selected, basename(findings->path), file, error);
    fclose(file);
    ok = ok && cli_write_output(options->output, page, options->force, error);
    free(page);
    if (ok && strcmp(options->output, "-") != 0)
        print_result(options, (json_int_t)json_array_size(selected));
    return ok;
}

int command_report(int argc, char **argv) {
    Options options = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    Error error;
    bool ok = findings_open(&options.findings, DB_READ, &error) &&
              cli_check_output(options.output, options.force, &error) &&
              write_report(&options, &error);
    return findings_close(&options.findings, ok, &error);
}
