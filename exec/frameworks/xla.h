// What is known about the compilers of JAX and TensorFlow: which of their switches name a cause.
#pragma once

#include "exec/target.h"

// The setting that names the backend: "jax.backend".
const char *xla_backend_key(Dialect dialect);
// "xla", "grappler" or "eager".
const char *xla_backend(Dialect dialect, const Graph *graph);
int xla_suspects(Dialect dialect, bool on_cuda, const Graph *graph, Suspect *suspects,
                 const char **fallback);
