// What is known about torch.compile's settings: which to fuzz with, and which name a cause.
// `info` is the worker's reply to hello, which lists the options that its release has.
#pragma once

#include "exec/target.h"

#include <jansson.h>

int torch_suspects(const json_t *info, const Graph *graph, Suspect *suspects,
                   const char **fallback);
int torch_draw_settings(const json_t *info, Random *random, Setting *settings, int capacity);
