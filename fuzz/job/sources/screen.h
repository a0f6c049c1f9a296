// Surveys many more graphs of single ops than there is time to compile, and passes on those that
// look wrong.
#pragma once

#include "fuzz/job/job.h"

typedef struct Screen Screen;

// NULL if the target has no interpreter, or the options leave no use for it.
Screen *screen_new(Job *job, Arena *arena);
// Surveys one graph, and books the cost. Gives it if it deserves a compile, and mostly NULL.
const Graph *screen_next(Screen *screen, Arena *arena);
