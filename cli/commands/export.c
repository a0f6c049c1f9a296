// unfuse export: findings as files for other people and programs.
#include "report/export.h"
#include "cli/findings.h"
#include "report/redact.h"
#include "report/terminal.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { KEY_FORMAT = 0x100 };

typedef struct {
    Findings findings;
    const ExportFormat *format;
    bool original;
} Options;

static const struct argp_option OPTIONS[] = {
    {"format", KEY_FORMAT, "FORMAT", 0,
     "graph, py, cu, md or pytest (default: by the extension of -o, or graph)"},
    {"output", 'o', "PATH", 0, "A file, or a folder for several findings"},
    {"force", KEY_FOR(Options, findings.force), NULL, 0, "Replace files that exist"},
    {"original", KEY_FOR(Options, original), NULL, 0, "Export the case as it was before reduction"},
    {"include-private", KEY_FOR(Options, findings.with_private), NULL, 0,
     "In a draft, keep the names and values of your own graphs, and home paths"},
    {0},
};

static const ExportFormat *parse_format(const char *text, struct argp_state *state) {
    const char *names[EXPORT_FORMAT_COUNT];
    for (int i = 0; i < EXPORT_FORMAT_COUNT; i++) {
        names[i] = EXPORT_FORMATS[i].name;
        if (strcmp(names[i], text) == 0)
            return &EXPORT_FORMATS[i];
    }
    cli_require_choice("--format", text, names, EXPORT_FORMAT_COUNT, state);
    return NULL;
}

static const ExportFormat *format_of_file(const char *path) {
    for (int i = 0; path && i < EXPORT_FORMAT_COUNT; i++)
        if (g_str_has_suffix(path, EXPORT_FORMATS[i].extension))
            return &EXPORT_FORMATS[i];
    return &EXPORT_FORMATS[0];
}

static void settle_options(Options *options, struct argp_state *state) {
    Findings *findings = &options->findings;
    if (findings->output && strcmp(findings->output, "-") == 0)
        findings->output = NULL;
    if (!options->format)
        options->format = format_of_file(findings->output);
    if (findings->argument_count != 1 && !findings->output && !options->format->preamble)
        argp_error(state, "give one id, or -o FOLDER for several findings");
    if (options->original && options->format->render == export_draft)
        argp_error(state, "a draft describes the minimized case, so it cannot be --original");
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    if (key == KEY_FORMAT)
        options->format = parse_format(text, state);
    else if (key == ARGP_KEY_END)
        settle_options(options, state);
    else
        return findings_parse_selection(key, text, state);
    return 0;
}

static const struct argp ARGP = {
    .args_doc = "[ID...]",
    .doc = "Write findings as a graph file, a script that needs only its framework (py), a "
           "standalone CUDA program (cu), the draft of an issue (md), or one file of regression "
           "tests (pytest). Without an ID, every finding that passes the filters. Nothing is ever "
           "posted.\v"
           "Examples:\n"
           "  unfuse export 3fa9 -o repro.py\n"
           "  unfuse export 3fa9 --format md\n"
           "  unfuse export --verdict miscompile --format py -o repros\n"
           "  unfuse export --status reported --format pytest -o test_compile.py",
    .options = OPTIONS,
    .parser = parse_option,
    .children = SELECTION_CHILDREN};

static bool wants_folder(const Options *options) {
    const char *output = options->findings.output;
    struct stat status;
    if (!output)
        return false;
    if (g_str_has_suffix(output, "/") || (stat(output, &status) == 0 && S_ISDIR(status.st_mode)))
        return true;
    if (options->findings.argument_count == 1)
        return false;
    return !options->format->preamble || !g_str_has_suffix(output, options->format->extension);
}

// Adds an object with id and text to `files`. A variant that was asked for goes by its own id.
static bool render(const Options *options, json_t *finding, json_t *files, Error *error) {
    Db *db = options->findings.db;
    json_auto_t *whole = json_deep_copy(finding);
    Repro repro;
    if (!db_load_repro(db, whole, &repro, error) || !db_add_details(db, whole, error))
        return false;
    if (options->format->render == export_draft && !options->findings.with_private &&
        !redact_finding(whole, &repro, error))
        return false;
    if (options->original)
        repro.graph = repro.original;
    bool is_best = field_is(json_array_get(json_object_get(whole, "variants"), 0), "id", repro.id);
    Arena *arena = arena_new();
    const char *text = options->format->render(whole, &repro, arena, error);
    if (text)
        json_array_append_new(files,
                              json_pack("{ss so}", "id",
                                        export_name(is_best ? repro.finding : repro.id, arena),
                                        "text", json_text(text)));
    arena_free(arena);
    return text || error_prefix(error, "cannot export %s: ", repro.finding);
}

static void join_files(const char *preamble, json_t *files, Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    fputs(preamble, text->file);
    for (size_t i = 0; i < json_array_size(files); i++)
        fputs(field_text(json_array_get(files, i), "text"), text->file);
    json_array_clear(files);
    json_array_append_new(
        files, json_pack("{ss ss}", "id", "test_unfuse", "text", arena_stream_close(text)));
}

static const char *path_for(const Options *options, const json_t *file, Arena *arena) {
    const char *output = options->findings.output;
    if (!wants_folder(options))
        return output;
    return arena_format(arena, "%s%s%s%s", output, g_str_has_suffix(output, "/") ? "" : "/",
                        field_text(file, "id"), options->format->extension);
}

// Every name is checked first, so that a refusal leaves the folder as it was.
static bool write_files(const Options *options, json_t *files, Arena *arena, Error *error) {
    const char *output = options->findings.output;
    bool force = options->findings.force;
    size_t i;
    json_t *file;
    json_array_foreach (files, i, file)
        if (!cli_check_output(path_for(options, file, arena), force, error))
            return false;
    bool to_folder = wants_folder(options), as_json = options->findings.json;
    if (to_folder && mkdir(output, 0777) != 0 && errno != EEXIST)
        return error_set(error, "cannot make the folder %s: %s", output, strerror(errno));
    json_array_foreach (files, i, file) {
        const char *path = path_for(options, file, arena);
        if ((path || !as_json) && !cli_write_output(path, field_text(file, "text"), force, error))
            return false;
        json_object_set_new(file, "path", json_text(path));
        if (to_folder && !as_json)
            terminal_print_block(path, "", stdout);
    }
    if (as_json)
        print_json(files);
    return true;
}

static bool export_findings(const Options *options, Error *error) {
    json_auto_t *selected = findings_select(&options->findings, 0, error), *files = json_array();
    if (!selected)
        return false;
    size_t count = json_array_size(selected);
    if (count == 0)
        return error_set(error, "no finding matches, so nothing was exported");
    // One finding that has no such form does not cost a set the others.
    for (size_t i = 0; i < count; i++) {
        if (render(options, json_array_get(selected, i), files, error))
            continue;
        if (count == 1)
            return false;
        cli_fail(error);
    }
    size_t failures = count - json_array_size(files);
    Arena *arena = arena_new();
    if (failures < count && options->format->preamble)
        join_files(options->format->preamble, files, arena);
    bool ok = failures == count || write_files(options, files, arena, error);
    arena_free(arena);
    if (ok && failures > 0)
        return error_set(error, "%zu of %zu findings could not be exported", failures, count);
    return ok;
}

int command_export(int argc, char **argv) {
    Options options = {0};
    argp_parse(&ARGP, argc, argv, 0, NULL, &options);
    Error error;
    bool ok =
        findings_open(&options.findings, DB_READ, &error) && export_findings(&options, &error);
    return findings_close(&options.findings, ok, &error);
}
