// Runs a user's script, or reads a saved model, and gives the graphs that it
// compiles.
//
// The work is done by a Python process (unfuse_worker/importer/), which builds each graph by trying
// lines on this side, so that the op table alone decides what is valid. What the script prints
// goes to our stderr. Nothing is written to disk here.
#pragma once

#include "ir/text.h"

#include <jansson.h>

typedef struct {
    const char *path;
    char *const *arguments; // for the script
    int argument_count;
    const char *target; // a framework's, or NULL
    const char *python; // or NULL
    // How many calls with different inputs to keep of each compiled graph. With 0 their size
    // decides.
    int calls;
} ImportOptions;

typedef struct {
    GraphFile file;     // with no path yet. Its gaps include those of the run as a whole
    const char *origin; // "call 2 of Block (model.py:14)"
    const char *target; // with the device that the script ran it on
    bool verified;      // run eagerly, it gives what the original gives
    const char *notes;  // lines on harmless departures from the original, or ""
    int own_gap_count;  // the first of the file's gaps, which concern this graph alone
    Arena *arena;
} ImportedGraph;

typedef struct {
    Arena *arena;
    int count;
    ImportedGraph *graphs; // in the order of their calls
    Gaps gaps;             // of the run as a whole
} Import;

// Succeeds only with at least one graph. Release the result either way.
bool import_run(const ImportOptions *options, Import *import, Error *error);
void import_release(Import *import);
