// The one interface to everything that runs graphs: compile a pack, run input sets, release.
//
// A graph that fails to compile, or kills its process, is a Result and costs the rest of its pack
// nothing. `false` with an Error means that the executor itself is unusable, or a setting is wrong.
#pragma once

#include "ir/result.h"

// Each executor has its own kind. Several packs may be alive at once.
typedef struct Pack Pack;

typedef struct Executor Executor;
struct Executor {
    // The graphs must outlive the pack. Each is compiled with its own settings. Their input values
    // serve as examples only.
    Pack *(*compile)(Executor *self, const Graph *const *graphs, int count, Error *error);
    // Runs graph `index` on `count` input sets that lie one after another. Results go in `arena`.
    bool (*run)(Executor *self, Pack *pack, int index, const void *sets, int count, Arena *arena,
                Result *results, Error *error);
    void (*release)(Executor *self, Pack *pack);

    // The rest may be NULL.

    // Runs every graph on `count` input sets of its own: sets[i] and results[i] are graph i's.
    // One with no sets is left out. Where graphs share compiled code, this costs as much as one
    // call of `run`.
    bool (*run_pack)(Executor *self, Pack *pack, const void *const *sets, int count, Arena *arena,
                     Result *const *results, Error *error);
    // Hashes of what the compiler did to a graph (fusions, rewrites, kinds of kernel), as feedback
    // for the search. Gives how many it wrote.
    int (*features)(Executor *self, Pack *pack, int index, uint32_t *features, int capacity);
    // The generated kernels, for people to read.
    const char *(*source)(Executor *self, Pack *pack, int index, Arena *arena);
};
