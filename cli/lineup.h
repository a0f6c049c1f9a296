// The targets of `check --target a,b,c`, and their results for one graph side by side.
#pragma once

#include "analysis/trial.h"
#include "cli/cli.h"
#include "db/repro.h"

enum { MAX_LINEUP = 8 };

// A zeroed one is closed.
typedef struct {
    int count;
    Runner *runners[MAX_LINEUP];
    char *names; // as they were asked for
} Lineup;

// Opens every target or none. Each gets the options that concern it. If the same targets are
// open already they stay, and others are closed.
bool lineup_open(Lineup *lineup, const TargetOptions *options, Error *error);
void lineup_close(Lineup *lineup);

// What one target made of a graph.
typedef struct {
    const Trial *trial; // of the whole graph; NULL if it could not be run
    bool diverges;
    Repro repro;
} Showing;

// A row for each target, with what it gave for the element that went most wrong on any of them.
void lineup_print(const Lineup *lineup, const Showing *showings, FILE *file);
