// A stored finding in each of the forms that `export` offers. Text lives in the arena, and NULL
// means an error.
#pragma once

#include "db/repro.h"
#include "ir/graph.h"

typedef struct {
    const char *name;
    const char *extension;
    // `finding` is annotated, and has its details.
    const char *(*render)(const json_t *finding, const Repro *repro, Arena *arena, Error *error);
    // Unless it is NULL, all findings share one file, which starts with this.
    const char *preamble;
} ExportFormat;

enum { EXPORT_FORMAT_COUNT = 5 };
extern const ExportFormat EXPORT_FORMATS[EXPORT_FORMAT_COUNT];

const Graph *export_parse(const Repro *repro, Arena *arena, Error *error);
// The target, safe for a graph file whatever name a worker chose.
const char *export_target(const Repro *repro, Arena *arena);
// The graph's text, with a line that names the target.
const char *export_graph(const Repro *repro, Arena *arena);
// The Python script, which several of the forms hold.
const char *export_script(const Repro *repro, Arena *arena, Error *error);
// The Markdown draft of an issue.
const char *export_draft(const json_t *finding, const Repro *repro, Arena *arena, Error *error);
// The id, safe for the name of a file or a function whatever the database held.
const char *export_name(const char *id, Arena *arena);
