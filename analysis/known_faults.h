// The faults that a job knows, and which of them accounts for a diverging case.
#pragma once

#include "analysis/trigger.h"

typedef struct {
    Arena *arena;
    int count;
    Trigger *triggers;
} Known;

// One case being held against the known faults.
typedef struct {
    const Graph *graph;
    Evaluation *evaluation; // bound to the case's inputs
    Arena *arena;
    // For Case.excused: what the faults recognised so far account for.
    uint8_t **excused;
} Sighting;

void known_add(Known *known, const Trigger *trigger);

// The trigger that accounts for a fault, or NULL. Adds all else that it accounts for in this case
// to `excused`. The pointer lasts until the next known_add.
Trigger *known_fault(Known *known, Sighting *sighting, const Failure *failure);
// The same for a graph on its own values.
Trigger *known_fault_in(Known *known, const Graph *graph, const Failure *failure);
// How many triggers, from number `first` on, fail alike in much the same ops, whatever the values.
// The more there are, the more likely the case is a repeat, even if none accounts for it.
int known_lookalikes(const Known *known, int first, const Graph *graph, const Failure *failure);
// The newest trigger for unstable cases with the same outline, or NULL.
Trigger *known_unstable(Known *known, const Failure *failure);
// A known crash that the graph's ops would set off. Such a graph is not worth a compile, and a
// failed one costs its pack a second.
Trigger *known_crash(Known *known, const Graph *graph);
// How many triggers fail alike and have exactly the ops of this graph. `last` gets the newest.
int known_variants(Known *known, const Graph *graph, const Failure *failure, Trigger **last);
