// What is known about torch.compile's settings: which to fuzz with, and which name a cause.
// `info` is the worker's reply to hello, which lists the options that its release has.
#pragma once

#include "exec/frameworks/framework.h"

// Each backend runs one more stage of the compiler, which is the cause if the fault starts there.
extern const Suspect TORCH_STAGES[3];

// The setting that takes a cause away. Its key is NULL if there is none.
Setting torch_setting_against(const char *cause);
int torch_suspects(const Framework *self, const json_t *info, const Graph *graph, Suspect *suspects,
                   const char **fallback);
int torch_draw_settings(const json_t *info, Random *random, Setting *settings, int capacity);
