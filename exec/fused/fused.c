#include "exec/fused/fused.h"

#include "exec/fused/frames.h"
#include "exec/fused/host_compiler.h"
#include "exec/fused/passes.h"
#include "exec/fused/render.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    Executor executor;
    Device *device;
    SourceFilter filter;
    Target *target;
} Fused;

typedef struct {
    const Plan *plan;
    const char *source;
    Module *module;      // NULL if it has no kernel, or did not compile
    const char *failure; // what the compiler said, if it did not compile
    bool was_killed;
} Compiled;

struct Pack {
    Arena *arena;
    Compiled *graphs;
    int module_count;
    Module **modules;
};

static bool check_device(const Fused *fused, Error *error) {
    return !fused->device->lost ||
           error_set(error, "a kernel faulted on the GPU, which this process cannot use again");
}

// Halves a group that fails, until each graph at fault stands alone.
static bool compile_group(Fused *fused, Pack *pack, Compiled *graphs, int count, Error *error) {
    ArenaStream *sources = arena_stream_open(pack->arena);
    for (int i = 0; i < count; i++)
        fputs(graphs[i].source, sources->file);
    const char *source = arena_stream_close(sources);
    if (!*source)
        return true;
    Error failure;
    Module *module = fused->device->compile(fused->device, source, &failure);
    fused->target->compiles++;
    if (module) {
        *ARENA_PUSH(pack->arena, pack->modules, pack->module_count) = module;
        for (int i = 0; i < count; i++)
            graphs[i].module = module;
        return true;
    }
    if (count > 1)
        return compile_group(fused, pack, graphs, count / 2, error) &&
               compile_group(fused, pack, graphs + count / 2, count - count / 2, error);
    graphs->failure = arena_string(pack->arena, failure.message);
    graphs->was_killed = host_compiler_was_killed(&failure);
    // A full disk is no fault of this graph.
    return device_can_compile(fused->device, error) ||
           error_prefix(error, "the kernel compiler has stopped working: ");
}

static bool prepare(Fused *fused, Pack *pack, int index, const Graph *graph, Error *error) {
    Rewrites passes = 0;
    if (!target_accepts(fused->target, graph, error) || !passes_of_graph(graph, &passes, error))
        return false;
    Arena *arena = pack->arena;
    Compiled *compiled = &pack->graphs[index];
    compiled->plan = plan_graph(graph, passes, arena_format(arena, "graph%d", index), arena);
    compiled->source = render_kernels(compiled->plan, arena);
    if (fused->filter.apply)
        compiled->source =
            fused->filter.apply(compiled->source, graph, arena, fused->filter.context);
    return true;
}

static void fused_release(Executor *self, Pack *pack) {
    Device *device = ((Fused *)self)->device;
    for (int i = 0; i < pack->module_count; i++)
        device->unload(device, pack->modules[i]);
    arena_free(pack->arena);
}

static Pack *fused_compile(Executor *self, const Graph *const *graphs, int count, Error *error) {
    Fused *fused = (Fused *)self;
    Arena *arena = arena_new();
    Pack *pack = ARENA_ARRAY(arena, Pack, 1);
    *pack = (Pack){arena, ARENA_ARRAY(arena, Compiled, count)};
    bool ok = check_device(fused, error);
    for (int i = 0; ok && i < count; i++)
        ok = prepare(fused, pack, i, graphs[i], error);
    if (ok && compile_group(fused, pack, pack->graphs, count, error))
        return pack;
    fused_release(self, pack);
    return NULL;
}

static void fail_all(Result *results, int count, RunStatus status, const char *message,
                     Arena *arena) {
    Result failed = {status, arena_string(arena, message)};
    for (int i = 0; i < count; i++)
        results[i] = failed;
}

static int sets_in_chunk(const Device *device, const Plan *plan, int count) {
    size_t fitting = device->chunk_size / plan->frame_size;
    int most = count < device->max_sets ? count : device->max_sets;
    return fitting < 1 ? 1 : fitting < (size_t)most ? (int)fitting : most;
}

// Gives how many sets are done. After a fault they run one by one, to blame only those that cause
// it. A hang takes long to see, so the sets after it share its result. Any other failure stops it.
static int run_chunks(Device *device, const Compiled *compiled, const char *sets, int count,
                      Arena *arena, Result *results, Error *error) {
    const Plan *plan = compiled->plan;
    int chunk = sets_in_chunk(device, plan, count);
    char *frames = malloc(plan->frame_size * (size_t)chunk);
    if (!frames) {
        error_set(error, "cannot allocate %zu bytes for the graph's tensors", plan->frame_size);
        return 0;
    }
    int done = 0;
    while (done < count) {
        chunk = count - done < chunk ? count - done : chunk;
        frames_fill(plan, sets + plan->graph->set_size * (size_t)done, chunk, frames);
        if (device->run(device, compiled->module, plan, frames, chunk, error)) {
            frames_collect(plan, frames, chunk, arena, results + done);
            done += chunk;
        } else if (device->fault == RUN_OK) {
            break;
        } else if (chunk > 1) {
            chunk = 1;
        } else {
            int failed = device->fault == RUN_TIMED_OUT ? count - done : 1;
            fail_all(results + done, failed, device->fault, error->message, arena);
            done += failed;
        }
    }
    free(frames);
    return done;
}

static bool fused_run(Executor *self, Pack *pack, int index, const void *sets, int count,
                      Arena *arena, Result *results, Error *error) {
    Fused *fused = (Fused *)self;
    const Compiled *compiled = &pack->graphs[index];
    if (!check_device(fused, error))
        return false;
    if (compiled->failure) {
        fail_all(results, count, compiled->was_killed ? RUN_UNCHECKED : RUN_RAISED,
                 compiled->failure, arena);
        return true;
    }
    int done =
        count > 0 ? run_chunks(fused->device, compiled, sets, count, arena, results, error) : 0;
    if (fused->device->lost) {
        fused->target->poisoned = true;
        fail_all(results + done, count - done, RUN_DIED, error->message, arena);
        return true;
    }
    return done == count;
}

static int fused_features(Executor *self, Pack *pack, int index, uint32_t *features, int capacity) {
    (void)self;
    return plan_features(pack->graphs[index].plan, features, capacity);
}

static const char *fused_source(Executor *self, Pack *pack, int index, Arena *arena) {
    (void)self;
    return arena_string(arena, pack->graphs[index].source);
}

Executor *fused_executor(Device *device, SourceFilter filter, Target *target, Arena *arena) {
    Fused *fused = ARENA_ARRAY(arena, Fused, 1);
    *fused = (Fused){{.compile = fused_compile,
                      .run = fused_run,
                      .release = fused_release,
                      .features = fused_features,
                      .source = fused_source},
                     device,
                     filter,
                     target};
    return &fused->executor;
}
