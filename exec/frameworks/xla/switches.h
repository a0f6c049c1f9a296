// What is known about the compilers of JAX and TensorFlow: which of their switches name a cause.
#pragma once

#include "exec/target.h"

// "xla", "grappler" or "eager".
const char *xla_backend(Dialect dialect, const Graph *graph);
int xla_suspects(Dialect dialect, bool on_cuda, const Graph *graph, Suspect *suspects,
                 const char **fallback);
// For a campaign on TensorFlow with XLA.
int xla_draw_settings(bool on_cuda, Random *random, Setting *settings, int capacity);
