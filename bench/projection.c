// The most that a host can feed a GPU on native:cuda: its own work, with the device's left out.
#include "bench/bench.h"
#include "db/json.h"
#include "exec/fused/cuda_api.h"
#include "exec/fused/render.h"
#include "fuzz/supervisor/status.h"

#include <stdio.h>
#include <stdlib.h>

enum { H100 = 90, CORES = 16, PACK_SIZE = 32, PACKS = 3 };

static const char *draw_pack(const GenOptions *gen, Random *random, Arena *arena) {
    ArenaStream *sources = arena_stream_open(arena);
    for (int count = 0; count < PACK_SIZE;) {
        const Graph *graph = gen_graph(gen, random, arena);
        if (!graph)
            continue;
        const char *name = arena_format(arena, "graph%d", count++);
        fputs(render_kernels(plan_graph(graph, DEFAULT_PASSES, name, arena), arena), sources->file);
    }
    return arena_stream_close(sources);
}

// NVRTC makes machine code for a GPU without one.
static double compile_seconds_for_a_graph(const CampaignOptions *options) {
    Nvrtc nvrtc;
    Error error;
    if (!nvrtc_open(&nvrtc, 0, &error))
        bench_fail(&error);
    Random random = {options->seed};
    Arena *arena = arena_new();
    double start = bench_cpu_seconds();
    for (int pack = 0; pack < PACKS; pack++, arena_reset(arena)) {
        char *image = nvrtc_compile(&nvrtc, draw_pack(&options->gen, &random, arena), H100, &error);
        if (!image)
            bench_fail(&error);
        free(image);
    }
    arena_free(arena);
    return (bench_cpu_seconds() - start) / (PACKS * PACK_SIZE);
}

void projection_measure(CampaignOptions options) {
    json_auto_t *figures = bench_campaign(options);
    double graphs = field_number(figures, "graphs");
    // The host's own kernels stay in, as they stand for the copies to and from the device.
    double cases = field_number(figures, "cpu_seconds") / graphs *
                   (1 - bench_phase_share(figures, PHASE_COMPILE));
    double compiling = compile_seconds_for_a_graph(&options);
    printf("a graph %.0f ms of NVRTC, %.0f ms for its %.0f cases\n", 1e3 * compiling, 1e3 * cases,
           field_number(figures, "cases") / graphs);
    double rate = CORES / (compiling + cases);
    printf("projected %.0f cases and %.0f new graphs a second on %d such cores. No GPU ran.\n",
           rate * field_number(figures, "cases") / graphs, rate, CORES);
}
