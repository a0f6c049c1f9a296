// Small graphs taken from a model, for a campaign that is to search around one (fuzz --from).
//
// A model is too slow to compile and to mutate whole, and a fault needs only a few of its ops. A
// slice is a few connected ones, fed with what eager really computed there, and made smaller.
#pragma once

#include "analysis/snapshots.h"

typedef struct ModelSlices ModelSlices;

// Whether a campaign has to take the graph in slices.
bool graph_needs_slicing(const Graph *graph);
// Runs the model once on the eager side. It must outlive the result. NULL if that fails.
ModelSlices *model_slices_new(Target *target, const Graph *model, Arena *arena, Error *error);
// It lasts as long as `slices`. NULL now and then, where a slice cannot be made small.
const Graph *model_slices_draw(ModelSlices *slices, Random *random);
