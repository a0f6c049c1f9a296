#include "fuzz/compiled.h"

bool compiled_open(Compiled *compiled, Target *target, const Graph *const *graphs, int count,
                   Error *error) {
    *compiled = (Compiled){target, graphs, count};
    compiled->eager = target->eager->compile(target->eager, graphs, count, error);
    if (compiled->eager)
        compiled->fused = target->fused->compile(target->fused, graphs, count, error);
    if (!compiled->fused)
        compiled_close(compiled);
    return compiled->fused != NULL;
}

void compiled_close(Compiled *compiled) {
    if (compiled->fused)
        compiled->target->fused->release(compiled->target->fused, compiled->fused);
    if (compiled->eager)
        compiled->target->eager->release(compiled->target->eager, compiled->eager);
    *compiled = (Compiled){0};
}

bool compiled_run(const Compiled *compiled, int index, const void *sets, int count, Arena *arena,
                  Result **eager, Result **fused, Error *error) {
    Executor *first = compiled->target->eager, *second = compiled->target->fused;
    *eager = ARENA_ARRAY(arena, Result, count);
    *fused = ARENA_ARRAY(arena, Result, count);
    return first->run(first, compiled->eager, index, sets, count, arena, *eager, error) &&
           second->run(second, compiled->fused, index, sets, count, arena, *fused, error);
}

bool compiled_runs_together(const Compiled *compiled) {
    return compiled->target->fused->run_pack != NULL;
}

static bool run_side(const Compiled *compiled, Executor *executor, Pack *pack,
                     const void *const *sets, int count, Arena *arena, Result **results,
                     Error *error) {
    for (int i = 0; i < compiled->count; i++)
        results[i] = ARENA_ARRAY(arena, Result, count);
    if (executor->run_pack)
        return executor->run_pack(executor, pack, sets, count, arena, results, error);
    for (int i = 0; i < compiled->count; i++)
        if (!executor->run(executor, pack, i, sets[i], count, arena, results[i], error))
            return false;
    return true;
}

bool compiled_run_all(const Compiled *compiled, const void *const *sets, int count, Arena *arena,
                      Result **eager, Result **fused, Error *error) {
    const Target *target = compiled->target;
    return run_side(compiled, target->eager, compiled->eager, sets, count, arena, eager, error) &&
           run_side(compiled, target->fused, compiled->fused, sets, count, arena, fused, error);
}
