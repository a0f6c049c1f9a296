// The settings that a graph may carry. Graphs and databases come from others, and some options of
// a compiler name a program to run or a file to write. So each framework lists those that only
// choose among passes and forms of generated code: none that takes a path, a program or a module,
// or turns on a dump. The keys under its other prefixes are few, and its worker refuses the rest.
#pragma once

#include "ir/graph.h"

bool allowlist_has(const Setting *setting);
// Refuses a graph with any other setting, naming it, unless it was typed on the command line.
bool allowlist_check(const Graph *graph, const Setting *typed, int typed_count, Error *error);
