// What the commands that work on stored findings share: their options, and choosing findings.
#pragma once

#include "cli/cli.h"
#include "db/query.h"

enum { SHORT_ID = 8 }; // the digits of an id that tables show

// Starts zeroed, and is the input of each argp child below.
typedef struct {
    const char *path;
    json_t *known_paths;
    bool json;
    const char *output; // of a command that writes findings out
    bool force, with_private;
    Filter filter;
    bool filtered; // some filter was given
    int argument_count;
    char **arguments; // ids, or the files of `merge`

    // Set by findings_open.
    Db *db;
    json_t *known;
} Findings;

extern const struct argp DATABASE_ARGP;      // --db, --json, and the arguments
extern const struct argp KNOWN_ARGP;         // --known
extern const struct argp FILTER_ARGP;        // --verdict, --status, ..., --found-on
extern const struct argp FILTER_TARGET_ARGP; // --target, for --found-on, where nothing is run

// All four, for a command that selects findings and runs nothing.
enum { SELECTION_CHILD_COUNT = 4 };
extern const struct argp_child SELECTION_CHILDREN[SELECTION_CHILD_COUNT + 1];
// Such a command's parser ends with this, which also takes -o and the options that only set a
// field. The parser's input is a Findings, or starts with one.
error_t findings_parse_selection(int key, char *text, struct argp_state *state);

// For a command's parser at ARGP_KEY_INIT: gives `findings` to its first `count` children.
void findings_share(Findings *findings, int count, struct argp_state *state);

bool findings_open(Findings *findings, DbMode mode, Error *error);
// Releases everything, and gives the command's exit status: it prints `error` unless `ok`.
int findings_close(Findings *findings, bool ok, const Error *error);
// The findings that the arguments name, or without any, the first `limit` (0 for all) that pass
// the filter. The caller owns the array. NULL on error.
json_t *findings_select(const Findings *findings, size_t limit, Error *error);

// " --db PATH", quoted for a shell, or "" for the default: for a command that is suggested.
const char *findings_db_option(const Findings *findings, Arena *arena);
