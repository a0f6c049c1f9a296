// Where `reduce` and `fuzz --inputs-only` put what they found: a graph file, and a database.
#pragma once

#include "analysis/minimize.h"

#include <stdio.h>

// `output` and `database` may be NULL.
typedef struct {
    const char *output, *database;
    bool force; // `output` may be replaced
} Delivery;

// For before the work starts, so that none is lost to a wrong name. It creates nothing.
bool delivery_check(const Delivery *delivery, Error *error);
// Large tensors go in files beside it.
bool delivery_write(const Delivery *delivery, const Graph *graph, Error *error);
// Counts one hit. `is_new` is as for db_add_repro.
bool delivery_store(const Delivery *delivery, Minimized *result, bool *is_new, Error *error);
// The verdict and title on a line, and then the explanation, without the graph.
void delivery_explain(const Repro *repro, FILE *file);
