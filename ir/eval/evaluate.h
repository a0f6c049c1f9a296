// Computes steps one at a time, rounding each to its dtype, with sums taken left to right and no
// rewrite applied. This is the meaning of a graph: the eager executor, the generator and the
// reducer all get their values here. It shares no indexing with the fuser.
//
// Steps are computed on demand and kept. Buffers and fixed steps are reused from one input set to
// the next, so make one evaluation for each graph. The graph may still be growing.
#pragma once

#include "ir/graph.h"

typedef struct Evaluation Evaluation;

// Starts with the graph's own input values.
Evaluation *evaluation_new(const Graph *graph, Arena *arena);
// Switches to an input set (NULL: the graph's own values), which must outlive its use here.
void evaluation_bind(Evaluation *evaluation, const void *set);
// Call after graph_truncate.
void evaluation_truncate(Evaluation *evaluation);

// Valid until the next bind. An opaque step counts as all ones, so what depends on one is a guess.
const Cell *evaluate(Evaluation *evaluation, Ref step);
// Whether every STEP_REQUIRE holds. If not, PyTorch would raise, or leaves the result open.
bool evaluation_accepts(Evaluation *evaluation);
// Names the op and the value for which they do not. NULL if they all hold.
const char *evaluation_refusal(Evaluation *evaluation, Arena *arena);
// For a STEP_VIEW, the position in its operand of each element; NULL if each stays where it is.
const int32_t *evaluation_view_positions(Evaluation *evaluation, Ref ref);

// Marks what `step` depends on, itself included, following the `rewrites` alternatives of each
// STEP_EITHER besides the plain one. `needed` has step_count entries and is added to.
void steps_mark_needed(const Graph *graph, Ref step, Rewrites rewrites, bool *needed);

// Whether keeping a value and an envelope for every element of every step takes more than about
// 100 MB or a second. What works on a whole graph that way needs another plan for such a one.
bool graph_is_large(const Graph *graph);
// The buffer position of one element, by its row-major index.
int64_t layout_position(const Layout *layout, int64_t element);
