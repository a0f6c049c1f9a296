#include "fuzz/job/company.h"

#include "ir/edit.h"
#include "ir/graph_build.h"

// Side by side, with the settings of the case.
static const Graph *join(const Graph *own, const Graph *const *others, int count, Arena *arena) {
    Edit edit = edit_start(own, arena);
    int *outputs = NULL, output_count = 0;
    Error error;
    bool valid = true;
    for (int i = -1; valid && i < count; i++) {
        edit.source = i < 0 ? own : others[i];
        edit.map = ARENA_ARRAY(arena, int, edit.source->node_count);
        for (int node = 0; valid && node < edit.source->node_count; node++)
            valid = edit_copy(&edit, node, &error);
        for (int o = 0; valid && o < edit.source->output_count; o++)
            *ARENA_PUSH(arena, outputs, output_count) = edit.map[edit.source->observations[o].node];
    }
    return valid && graph_finish(edit.graph, outputs, output_count, &error) ? edit.graph : NULL;
}

// Another graph's own fault does not count: the failure must be in a result of the case.
static bool shows_failure(Job *job, const PendingCase *pending, const Graph *joined) {
    Arena *arena = arena_new();
    Error error;
    const Trial *trial = runner_run(job->runner, &joined, 1, arena, &error);
    if (!trial)
        job_fail(job, &error);
    Failure failure = failure_of(&trial->test, &trial->judgement);
    arena_free(arena);
    bool is_of_another = failure.observation >= pending->graph->output_count &&
                         failure.observation < joined->output_count;
    return failure_alike(&failure, &pending->failure) && !is_of_another;
}

static const Graph *try_with(Job *job, const PendingCase *pending, int first, int count,
                             Arena *arena) {
    const Graph *joined = join(pending->graph, pending->company + first, count, arena);
    return joined && shows_failure(job, pending, joined) ? joined : NULL;
}

// The halves go first, since one of them is nearly always enough, and a compile goes by the op.
const Graph *company_that_matters(Job *job, const PendingCase *pending, Arena *arena) {
    const Graph *best = NULL;
    int first = 0, count = pending->company_count;
    while (count > 1) {
        int half = count / 2;
        const Graph *front = try_with(job, pending, first, half, arena);
        const Graph *back =
            front ? NULL : try_with(job, pending, first + half, count - half, arena);
        if (!front && !back)
            break;
        best = front ? front : back;
        first += front ? 0 : half;
        count = front ? half : count - half;
    }
    return best || count == 0 ? best : try_with(job, pending, first, count, arena);
}
