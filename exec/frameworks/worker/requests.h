// What a worker is asked about a unit. Each call here is one request; what to do when it fails is
// for executor.c to decide.
#pragma once

#include "exec/frameworks/worker/unit.h"

Member member_new(const Graph *graph, bool widened, Arena *arena);

bool unit_is_loaded(const Unit *unit);
// Eager's timeout only rejects a case, and a search has others to go on with.
bool unit_is_dispensable(const Unit *unit);
// Leaves the unit loaded, or sets its `failure`.
bool unit_load(Unit *unit, Error *error);
// Members with no job run on their examples. If the worker is lost, sets `loss` and no result.
bool unit_run(Unit *unit, const Batch *batch, Arena *arena, Result *loss, Error *error);
// NULL if the worker has none.
const char *unit_source(Unit *unit, Arena *arena);
void unit_release(Unit *unit);
