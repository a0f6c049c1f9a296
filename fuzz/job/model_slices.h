// Small graphs taken from a model, for a campaign that is to search around one (fuzz --from).
//
// A model is too slow to compile and to mutate whole, and a fault needs only a few of its ops. A
// piece is a few connected ones, fed with what eager really computed there, and sliced down.
#pragma once

#include "analysis/snapshots.h"

typedef struct Pieces Pieces;

// Whether a campaign has to take the graph in pieces.
bool graph_needs_pieces(const Graph *graph);
// Runs the model once on the eager side. It must outlive the result. NULL if that fails.
Pieces *pieces_new(Target *target, const Graph *model, Arena *arena, Error *error);
// It lasts as long as `pieces`. NULL now and then, where a piece cannot be made small.
const Graph *pieces_draw(Pieces *pieces, Random *random);
