// The settings that a graph may carry. Graphs and databases come from others, and some options of
// Inductor and XLA name a program to run or a file to write. The keys under `torch.`, `jax.`, `tf.`
// and `grappler.` are few, and the workers refuse those that they do not know.
#pragma once

#include "exec/target.h"

bool allowlist_has(const Setting *setting);
// Refuses a graph with any other setting, naming it, unless the command line gave it to the target.
bool allowlist_check(const Target *target, const Graph *graph, Error *error);
