// Judges results that were computed elsewhere, by callables that a graph only describes. These are
// the answers to the Python package's questions about a finished graph. The caller owns each
// header, which is NULL for a malformed question, and any bytes are in `arena`.
#pragma once

#include "exec/frameworks/worker/process.h"
#include "ir/graph.h"

// {size, inputs: [[node, offset, size]], opaque: [node], sharp_sets, ops}: where each input lies
// in a set, and what can be judged.
json_t *outside_describe_graph(const Graph *graph);
// {index, seed} gives {text} and a sharp input set.
Message outside_draw_set(const Graph *graph, const Message *question, Arena *arena);
// {target, outputs: [index], samples} comes with an input set, unless it is the graph's own, and
// then with eager's and the other side's bytes for each listed output. Gives the fields of a repro,
// with `output`, `element`, `unchecked` and `is_unbounded`.
Message outside_judge(const Graph *graph, Profiles profiles, const Message *question, Arena *arena);
// {db, repro, site} stores a repro that has no graph, under a finding for that site. Gives
// {finding}.
Message outside_store(const Message *question, Arena *arena);
