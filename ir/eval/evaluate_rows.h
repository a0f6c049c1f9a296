// The evaluator's steps that combine many elements. Private to ir/.
#pragma once

#include "ir/graph.h"

// `in` holds the operands' values, and `out` has room for the step's.
void evaluate_reduce(const Graph *graph, const Step *step, const Cell *const *in, Cell *out);
void evaluate_scan(const Graph *graph, const Step *step, const Cell *const *in, Cell *out);
void evaluate_sort(const Graph *graph, const Step *step, const Cell *const *in, Cell *out);
void evaluate_scatter(const Graph *graph, const Step *step, const Cell *const *in, Cell *out);
void evaluate_dot(const Graph *graph, const Step *step, const Cell *const *in, Cell *out);
