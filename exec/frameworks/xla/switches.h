// What is known about the compilers of JAX and TensorFlow: which of their switches name a cause.
#pragma once

#include "exec/frameworks/framework.h"

int xla_suspects(const Framework *self, const json_t *info, const Graph *graph, Suspect *suspects,
                 const char **fallback);
int tf_draw_settings(const json_t *info, Random *random, Setting *settings, int capacity);
