// Which passes of the fuser are on. A graph says so with settings `native.NAME = on` or `off`, on
// top of DEFAULT_PASSES.
#pragma once

#include "ir/graph.h"

// Refuses an unknown `native.` key, or another value.
bool passes_of_graph(const Graph *graph, Rewrites *passes, Error *error);
// Turns "+algebra,-fma" (or NULL) into at most PASS_COUNT settings. The last mention wins.
bool passes_parse(const char *text, Setting *settings, int *count, Error *error);
// Its strings last for ever.
Setting pass_setting(Rewrite pass, bool on);
