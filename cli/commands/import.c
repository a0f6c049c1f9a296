// unfuse import: turns a user's script or saved model into graph files.
#include "cli/cli.h"
#include "cli/script_results.h"
#include "exec/frameworks/import/importer.h"
#include "report/quote.h"
#include "report/terminal.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { KEY_OUTPUT = 'o', KEY_CALLS = 0x100, MAX_CALLS = 1000 };

typedef struct {
    ImportOptions import;
    const char *folder;
    bool force;
} Options;

static const struct argp_option OPTIONS[] = {
    {"output", KEY_OUTPUT, "DIR", 0, "Write the graphs and their tensor files here"},
    {"force", KEY_FOR(Options, force), NULL, 0,
     "Replace the graphs that an earlier import of this file left there"},
    {"calls", KEY_CALLS, "N", 0,
     "Keep up to N calls with different inputs of each compiled graph (default: 4, and up to 64 "
     "while they are small)"},
    {"target", KEY_FOR(Options, import.target), "T", 0,
     "The script's framework: torch (the default), jax or tf"},
    {"python", KEY_FOR(Options, import.python), "PATH", 0,
     "The interpreter that has the framework (default: $UNFUSE_PYTHON, or python3)"},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Options *options = state->input;
    switch (key) {
    case KEY_OUTPUT:
        options->folder = text;
        return 0;
    case KEY_CALLS:
        options->import.calls = (int)cli_parse_count("--calls", text, 1, MAX_CALLS, state);
        return 0;
    case ARGP_KEY_ARG:
        if (options->import.path && !state->quoted)
            argp_error(state, "it takes one file; put `--` before the script's own arguments");
        if (options->import.path)
            return ARGP_ERR_UNKNOWN;
        options->import.path = text;
        return 0;
    case ARGP_KEY_ARGS:
        options->import.arguments = state->argv + state->next;
        options->import.argument_count = state->argc - state->next;
        return 0;
    case ARGP_KEY_SUCCESS:
        if (!options->import.path)
            argp_error(state,
                       "name a Python script, a .pt2 file from torch.export.save, or a .onnx file");
        script_check_target(options->import.target, state);
        if (!options->folder || !*options->folder)
            argp_error(state, "name a folder for the graphs with -o DIR");
        return 0;
    default:
        return cli_set_field(key, text, state);
    }
}

static const struct argp ARGP = {
    .args_doc = "FILE -o DIR [-- ARGUMENT...]",
    .doc = "Turn what a script compiles, or a torch.export or ONNX file, into graph files.\v"
           "This RUNS the script, with all that it does, and loading a .pt2 file can run code too: "
           "import only what you would run yourself. What the script prints goes to standard "
           "error. A PyTorch script's compiled calls run eagerly here; `unfuse check` runs the "
           "compiler.\n\n"
           "Examples:\n"
           "  unfuse import bug.py -o bug\n"
           "  unfuse import train.py -o step -- --batch-size 2\n"
           "  unfuse import model.pt2 -o model",
    .options = OPTIONS,
    .parser = parse_option};

// The graphs of bug.py are bug.graph, or else bug-1.graph, bug-2.graph and so on.
static const char *stem_of(const char *path, Arena *arena) {
    const char *name = basename(path);
    name += strspn(name, ".");
    const char *dot = strrchr(name, '.');
    return arena_format(arena, "%.*s", dot ? (int)(dot - name) : (int)strlen(name), name);
}

static bool is_named_after(const char *name, const char *stem) {
    if (strncmp(name, stem, strlen(stem)) != 0)
        return false;
    name += strlen(stem);
    size_t digits = name[0] == '-' ? strspn(name + 1, "0123456789") : 0;
    return strcmp(digits ? name + 1 + digits : name, ".graph") == 0;
}

typedef struct {
    const char *folder; // ends in a slash
    const char *script, *stem;
    int old_count;
    const char **old; // the graphs of an earlier import of this script
} Destination;

// A name does not say whose a graph is: bug-2.graph may be from bug.py, from bug-2.py, or from the
// bug.py of another folder. So its heading starts with this. The hash is of the way from the folder
// to the script, which gives no path away, and holds when both are moved together.
static const char *mark_of(const Destination *destination, Arena *arena) {
    char script[PATH_MAX] = "", folder[PATH_MAX] = "";
    size_t shared = 0;
    if (realpath(destination->script, script) && realpath(destination->folder, folder))
        for (size_t i = 0; script[i] && (i == 0 || script[i - 1] == folder[i - 1]); i++)
            if (script[i] == '/' && (folder[i] == '/' || !folder[i]))
                shared = i;
    const char *way = arena_format(arena, "%s\n%s", folder + shared, script + shared);
    return arena_format(arena, "import %016" PRIx64, XXH3_64bits(way, strlen(way)));
}

static bool has_mark(const char *path, const char *mark, Arena *arena) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    char start[128] = "";
    start[fread(start, 1, sizeof start - 1, file)] = '\0';
    fclose(file);
    return strstr(start, arena_format(arena, "\n# %s", mark)) != NULL;
}

// The folder itself if it exists, or else the nearest one above it.
static bool check_writable(const char *folder, Arena *arena, Error *error) {
    char *path = arena_string(arena, folder);
    while (access(*path ? path : ".", W_OK | X_OK) != 0) {
        if (errno != ENOENT || !*path)
            return error_set(error, "cannot write to %s: %s", folder, strerror(errno));
        *strrchr(path, '/') = '\0';
        char *slash = strrchr(path, '/');
        *(slash ? slash + 1 : path) = '\0';
    }
    return true;
}

// All that can be refused is refused before the script runs.
static bool plan_destination(const Options *options, Destination *destination, Arena *arena,
                             Error *error) {
    bool has_slash = options->folder[strlen(options->folder) - 1] == '/';
    *destination = (Destination){arena_format(arena, "%s%s", options->folder, has_slash ? "" : "/"),
                                 options->import.path, stem_of(options->import.path, arena)};
    const char *mark = mark_of(destination, arena);
    DIR *listing = opendir(destination->folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *path = arena_format(arena, "%s%s", destination->folder, entry->d_name);
        if (is_named_after(entry->d_name, destination->stem) && has_mark(path, mark, arena))
            *ARENA_PUSH(arena, destination->old, destination->old_count) = path;
    }
    if (listing)
        closedir(listing);
    if (destination->old_count > 0 && !options->force)
        return error_set(error, "%s already exists; choose another folder, or pass --force",
                         destination->old[0]);
    return check_writable(destination->folder, arena, error);
}

static GraphFile *name_files(Import *import, const Destination *destination, Arena *arena) {
    GraphFile *files = ARENA_ARRAY(arena, GraphFile, import->count);
    const char *mark = mark_of(destination, arena);
    int width = snprintf(NULL, 0, "%d", import->count);
    for (int i = 0; i < import->count; i++) {
        ImportedGraph *imported = &import->graphs[i];
        const char *number = import->count > 1 ? arena_format(arena, "-%0*d", width, i + 1) : "";
        imported->file.path =
            arena_format(arena, "%s%s%s.graph", destination->folder, destination->stem, number);
        imported->file.heading = arena_format(arena, "%s\n%s%s%s", mark, imported->origin,
                                              *imported->notes ? "\n" : "", imported->notes);
        files[i] = imported->file;
        Graph *graph = arena_copy(arena, imported->file.graph, sizeof *graph);
        graph->target = imported->target;
        files[i].graph = graph;
    }
    return files;
}

// Only once the script has run is it known which names it needs.
static bool check_names(const GraphFile *files, int count, const Destination *destination,
                        Arena *arena, Error *error) {
    const char *mark = mark_of(destination, arena);
    struct stat status;
    for (int i = 0; i < count; i++)
        if (lstat(files[i].path, &status) == 0 && !has_mark(files[i].path, mark, arena))
            return error_set(error,
                             "%s already exists, and is not marked as an import of %s; move it "
                             "away, or choose another folder",
                             files[i].path, destination->script);
    return true;
}

static bool write_graphs(Import *import, const Destination *destination, Arena *arena,
                         Error *error) {
    const char *folder = destination->folder;
    const char **made = NULL;
    int made_count = 0;
    for (const char *slash = folder; (slash = strchr(slash, '/')); slash++) {
        const char *path = arena_format(arena, "%.*s", (int)(slash - folder), folder);
        if (mkdir(path, 0777) == 0)
            *ARENA_PUSH(arena, made, made_count) = path;
    }
    const GraphFile *files = name_files(import, destination, arena);
    if (!check_names(files, import->count, destination, arena, error) ||
        !graph_write_files(files, import->count, error)) {
        while (made_count > 0)
            rmdir(made[--made_count]);
        return false;
    }
    for (int i = 0; i < destination->old_count; i++) {
        bool is_replaced = false;
        for (int k = 0; k < import->count; k++)
            is_replaced |= strcmp(files[k].path, destination->old[i]) == 0;
        if (!is_replaced)
            unlink(destination->old[i]);
    }
    return true;
}

static void print_graph(const ImportedGraph *imported, Arena *arena) {
    const Graph *graph = imported->file.graph;
    int ops = graph_op_count(graph);
    terminal_print_text(arena_format(arena, "%s: %s, %d op%s and %" PRId64 " input element%s; %s",
                                     imported->file.path, imported->origin, ops, plural(ops),
                                     graph->input_elements, plural(graph->input_elements),
                                     imported->verified
                                         ? "same eager results as the original"
                                         : "its eager results DIFFER from the original's"),
                        stdout);
    putchar('\n');
    if (*imported->notes)
        terminal_print_block(imported->notes, "  note: ", stdout);
    for (int i = 0; i < imported->own_gap_count; i++)
        terminal_print_block(imported->file.gaps.sentences[i], "  unchecked: ", stdout);
}

static void print_next_step(const Options *options, const Import *import,
                            const Destination *destination, Arena *arena) {
    const char *python = options->import.python;
    const char *start = arena_format(arena, "%s%s%s", destination->folder[0] == '-' ? "./" : "",
                                     destination->folder, destination->stem);
    fputs("Next: ", stdout);
    terminal_print_text(arena_format(arena, "unfuse check --target %s%s%s %s%s.graph",
                                     import->graphs[0].target, python ? " --python " : "",
                                     python ? shell_quote(python, arena) : "",
                                     shell_quote(start, arena), import->count > 1 ? "-*" : ""),
                        stdout);
    putchar('\n');
}

static bool import_into(const Options *options, const Destination *destination, Arena *arena,
                        Error *error) {
    Import import;
    bool ok = (import_run(&options->import, &import, error) ||
               error_prefix(error, "%s: ", options->import.path)) &&
              write_graphs(&import, destination, arena, error);
    for (int i = 0; ok && i < import.count; i++)
        print_graph(&import.graphs[i], arena);
    for (int i = 0; ok && i < import.gaps.count; i++)
        terminal_print_block(import.gaps.sentences[i], "unchecked: ", stdout);
    if (ok)
        print_next_step(options, &import, destination, arena);
    import_release(&import);
    return ok;
}

int command_import(int argc, char **argv) {
    Options options = {0};
    argp_parse(&ARGP, argc, argv, ARGP_IN_ORDER, NULL, &options);
    Arena *arena = arena_new();
    Error error;
    Destination destination;
    bool ok = script_check_file(options.import.path, &error) &&
              plan_destination(&options, &destination, arena, &error) &&
              import_into(&options, &destination, arena, &error);
    arena_free(arena);
    return ok ? STATUS_DONE : cli_fail(&error);
}
