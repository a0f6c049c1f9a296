// Takes one diverging case to a stored form: reduce it, confirm it alone in a fresh process, find
// its cause, and describe it.
#pragma once

#include "analysis/diagnose.h"
#include "analysis/trigger.h"
#include "db/repro.h"

// What a campaign wants to hear during a reduction.
typedef struct {
    void *context;
    // A candidate failed, but in another way: that may be another fault.
    void (*other_failure)(void *context, const Graph *graph, const Failure *failure);
    // A candidate failed in the same way. True gives the reduction up, as a repeat.
    bool (*is_repeat)(void *context, const Graph *graph, const Failure *failure);
    Verdict least; // a case that now has a lesser verdict counts as gone
} Watcher;

typedef enum {
    MINIMIZED_DONE,
    MINIMIZED_GONE,   // the case does not diverge on its own
    MINIMIZED_REPEAT, // the watcher gave it up
} MinimizedState;

typedef struct {
    MinimizedState state;
    Verdict verdict;     // of the case as it was given
    const char *context; // which op of a long graph was found at fault, as a sentence; or NULL
    // The rest is set when it is done.
    const Graph *graph;
    Repro repro; // without a seed. Free its JSON with repro_release
    Trigger trigger;
    int compiles; // from the first run to the smallest case; confirming and explaining take more
} Minimized;

// False only if the target is unusable. `watcher` may be NULL.
bool minimize_case(Runner *runner, const Graph *graph, const Watcher *watcher, Arena *arena,
                   Minimized *result, Error *error);
// The same without the reduction, for a case that is to stay as it is.
bool record_case(Runner *runner, const Graph *graph, Arena *arena, Minimized *result, Error *error);

// Whether it is small enough to be stored as text, and to be judged whole when it is exported.
bool graph_fits_database(const Graph *graph);
