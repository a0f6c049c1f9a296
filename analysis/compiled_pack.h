// A pack of graphs, compiled for both sides of a target.
#pragma once

#include "exec/target.h"

typedef struct {
    Target *target;
    Executor *compiler; // of the fused side
    const Graph *const *graphs;
    int count;
    Pack *eager, *fused;
} Compiled;

// The graphs must outlive it.
bool compiled_open(Compiled *compiled, Target *target, const Graph *const *graphs, int count,
                   Error *error);
// The same, with another executor in the place of the target's fused one.
bool compiled_open_with(Compiled *compiled, Target *target, Executor *compiler,
                        const Graph *const *graphs, int count, Error *error);
void compiled_close(Compiled *compiled);

// Runs one graph on `count` input sets. Each side's results are made in `arena`.
bool compiled_run(const Compiled *compiled, int index, const void *sets, int count, Arena *arena,
                  Result **eager, Result **fused, Error *error);
// Whether running all graphs together costs much less than running each.
bool compiled_runs_together(const Compiled *compiled);
// Runs graph i on sets[i], and fills eager[i] and fused[i] as above.
bool compiled_run_all(const Compiled *compiled, const void *const *sets, int count, Arena *arena,
                      Result **eager, Result **fused, Error *error);
