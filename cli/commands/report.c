// unfuse report: the findings as one HTML page.
#include "cli/findings.h"
#include "report/html.h"
#include "report/quote.h"

#include <stdlib.h>
#include <string.h>

static const struct argp_option OPTIONS[] = {
    {"output", 'o', "FILE", 0, "The page to write"},
    {"force", KEY_FOR(Findings, force), NULL, 0, "Replace it if it exists"},
    {"include-private", KEY_FOR(Findings, with_private), NULL, 0,
     "Keep the names and values of your own graphs, and home paths"},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    const Findings *findings = state->input;
    if (key == ARGP_KEY_END && !findings->output)
        argp_error(state, "name the page with -o FILE, or -o - for standard output");
    return findings_parse_selection(key, text, state);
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

static void print_result(const Findings *findings, json_int_t count) {
    json_auto_t *result =
        json_pack("{so sI}", "path", json_text(findings->output), "findings", count);
    Arena *arena = arena_new();
    if (findings->json)
        print_json(result);
    else
        printf("Wrote %s, with %lld finding%s.\n", comment_quote(findings->output, arena), count,
               plural(count));
    arena_free(arena);
}

static bool write_report(const Findings *findings, Error *error) {
    json_auto_t *selected = findings_select(findings, 0, error);
    if (!selected)
        return false;
    char *page;
    size_t size;
    FILE *file = open_memstream(&page, &size);
    bool ok = html_write(findings->db, selected, basename(findings->path), findings->with_private,
                         file, error);
    fclose(file);
    ok = ok && cli_write_output(findings->output, page, findings->force, error);
    free(page);
    if (ok && strcmp(findings->output, "-") != 0)
        print_result(findings, (json_int_t)json_array_size(selected));
    return ok;
}

int command_report(int argc, char **argv) {
    Findings findings = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &findings);
    Error error;
    bool ok = findings_open(&findings, DB_READ, &error) &&
              cli_check_output(findings.output, findings.force, &error) &&
              write_report(&findings, &error);
    return findings_close(&findings, ok, &error);
}
