// What `export` has to know of a framework. Each file beside this one that is named after a
// framework defines one, and list.c lists them.
#pragma once

#include "db/repro.h"
#include "report/exporters/script.h"

typedef struct {
    const char *framework; // its dialect's name
    // All of a script that follows its title.
    void (*print_script)(const Script *script);

    // For the draft of an issue.
    const char *needs, *shows; // what the script imports, and which results it prints
    const char *environment;   // the command whose output the tracker asks for
    // Says how to read the table of the worst elements.
    void (*write_table_note)(const Repro *repro, const Graph *graph, FILE *file);
    // Writes the section on the compiler's stages. If it is NULL or gives false, the draft only
    // names the cause.
    bool (*write_ablation)(const Repro *repro, const Graph *graph, Arena *arena, FILE *file);
} Exporter;

// That of the target's framework, or else that of REFERENCE_FRAMEWORK.
const Exporter *exporter_for(const char *target);
