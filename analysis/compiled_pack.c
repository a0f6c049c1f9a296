#include "analysis/compiled_pack.h"

#include <string.h>

bool compiled_open(Compiled *compiled, Target *target, const Graph *const *graphs, int count,
                   Error *error) {
    return compiled_open_with(compiled, target, target->fused, graphs, count, error);
}

bool compiled_open_with(Compiled *compiled, Target *target, Executor *compiler,
                        const Graph *const *graphs, int count, Error *error) {
    *compiled = (Compiled){target, compiler, graphs, count};
    compiled->eager = target->eager->compile(target->eager, graphs, count, error);
    if (compiled->eager)
        compiled->fused = compiler->compile(compiler, graphs, count, error);
    if (!compiled->fused)
        compiled_close(compiled);
    return compiled->fused != NULL;
}

void compiled_close(Compiled *compiled) {
    if (compiled->fused)
        compiled->compiler->release(compiled->compiler, compiled->fused);
    if (compiled->eager)
        compiled->target->eager->release(compiled->target->eager, compiled->eager);
    *compiled = (Compiled){0};
}

static bool is_rejected(const Result *eager) {
    return eager->status == RUN_RAISED || eager->status == RUN_TIMED_OUT;
}

// Nothing is compared where eager rejects a set, and its hang, or its assertion on a GPU, would end
// the compiled side's process too. So that side gets an accepted set instead. NULL if there is
// none.
static const void *accepted_sets(const Graph *graph, const char *sets, const Result *eager,
                                 int count, Arena *arena) {
    int accepted = 0;
    while (accepted < count && is_rejected(&eager[accepted]))
        accepted++;
    size_t size = graph->set_size;
    char *copy = NULL;
    for (int i = 0; accepted < count && i < count; i++) {
        if (!is_rejected(&eager[i]))
            continue;
        copy = copy ? copy : arena_copy(arena, sets, size * (size_t)count);
        memcpy(copy + size * (size_t)i, sets + size * (size_t)accepted, size);
    }
    return copy ? copy : accepted < count ? sets : NULL;
}

bool compiled_run(const Compiled *compiled, int index, const void *sets, int count, Arena *arena,
                  Result **eager, Result **fused, Error *error) {
    Executor *first = compiled->target->eager, *second = compiled->compiler;
    *eager = *fused = ARENA_ARRAY(arena, Result, count);
    if (!first->run(first, compiled->eager, index, sets, count, arena, *eager, error))
        return false;
    sets = accepted_sets(compiled->graphs[index], sets, *eager, count, arena);
    if (!sets)
        return true;
    *fused = ARENA_ARRAY(arena, Result, count);
    return second->run(second, compiled->fused, index, sets, count, arena, *fused, error);
}

bool compiled_runs_together(const Compiled *compiled) {
    return compiled->compiler->run_pack != NULL;
}

static bool run_side(const Compiled *compiled, Executor *executor, Pack *pack,
                     const void *const *sets, int count, Arena *arena, Result **results,
                     Error *error) {
    for (int i = 0; i < compiled->count; i++)
        if (sets[i])
            results[i] = ARENA_ARRAY(arena, Result, count);
    if (executor->run_pack)
        return executor->run_pack(executor, pack, sets, count, arena, results, error);
    for (int i = 0; i < compiled->count; i++)
        if (sets[i] && !executor->run(executor, pack, i, sets[i], count, arena, results[i], error))
            return false;
    return true;
}

bool compiled_run_all(const Compiled *compiled, const void *const *sets, int count, Arena *arena,
                      Result **eager, Result **fused, Error *error) {
    const Target *target = compiled->target;
    if (!run_side(compiled, target->eager, compiled->eager, sets, count, arena, eager, error))
        return false;
    const void **accepted = ARENA_ARRAY(arena, const void *, compiled->count);
    for (int i = 0; i < compiled->count; i++) {
        accepted[i] = accepted_sets(compiled->graphs[i], sets[i], eager[i], count, arena);
        fused[i] = eager[i];
    }
    return run_side(compiled, compiled->compiler, compiled->fused, accepted, count, arena, fused,
                    error);
}
