// What it takes to show a planted fault in a graph that has it, and to reduce that graph.
#include "analysis/compiled_pack.h"
#include "analysis/describe.h"
#include "analysis/minimize.h"
#include "bench/bench.h"
#include "exec/native.h"
#include "ir/edit.h"
#include "tests/planted.h"

#include <stdlib.h>

enum {
    MOST_DRAWS = 3000, // of graphs, for one that has a place for the fault
    MOST_SET_SIZE = 16 << 10,
    MOST_SETS = 4096,
    FRAMEWORK_OPS = 5,
    REDUCED_OPS = 25,
    SETS_BEFORE_REDUCING = 64,
};

typedef struct {
    Target *target;
    GenOptions gen;
    Random random;
    int fault;
    bool is_looking, fits; // while it looks for a graph, nothing is built
} Planter;

static const char *plant(const char *source, const Graph *graph, Arena *arena, void *context) {
    (void)graph;
    Planter *planter = context;
    planter->fits = planted_fits(planter->fault, source);
    return planter->is_looking ? "" : planted_apply(planter->fault, source, arena);
}

static void planter_open(Planter *planter, uint64_t seed, int ops) {
    Error error;
    *planter =
        (Planter){native_target_open(&(NativeOptions){DEVICE_CPU, NULL, {plant, planter}}, &error),
                  {.dtypes = ALL_DTYPES, .op_count = ops},
                  {seed}};
    if (!planter->target)
        bench_fail(&error);
}

static void compile(const Planter *planter, const Graph *const *graph, Compiled *compiled) {
    Error error;
    if (!compiled_open(compiled, planter->target, graph, 1, &error))
        bench_fail(&error);
}

// One of about the wanted size that has a place for the fault, or NULL.
static const Graph *draw_graph(Planter *planter, Arena *arena) {
    for (int draw = 0; draw < MOST_DRAWS; draw++) {
        arena_reset(arena);
        const Graph *graph = gen_graph(&planter->gen, &planter->random, arena);
        if (!graph || graph->set_size > MOST_SET_SIZE ||
            abs(graph_op_count(graph) - planter->gen.op_count) > 3)
            continue;
        Compiled compiled;
        planter->is_looking = true;
        compile(planter, &graph, &compiled);
        compiled_close(&compiled);
        planter->is_looking = false;
        if (planter->fits)
            return graph;
    }
    return NULL;
}

// Gives the index of the first input set that shows the fault and puts it into the graph, or gives
// `count`.
static int first_showing(Planter *planter, const Graph **graph, int count, Arena *arena) {
    size_t size = (*graph)->set_size;
    char *sets = arena_alloc_raw(arena, size * (size_t)count);
    gen_input_sets(*graph, &planter->random, count, sets);
    Compiled compiled;
    compile(planter, graph, &compiled);
    Judge *judge = judge_new(*graph, planter->target->profiles, arena);
    int index = 0;
    for (; index < count; index++) {
        Result *eager, *fused;
        Error error;
        const char *set = sets + size * (size_t)index;
        if (!compiled_run(&compiled, 0, set, 1, arena, &eager, &fused, &error))
            bench_fail(&error);
        if (judge_case(judge, &(Case){set, eager, fused}).verdict == VERDICT_MISCOMPILE)
            break;
    }
    compiled_close(&compiled);
    if (index < count)
        *graph = graph_with_inputs(*graph, sets + size * (size_t)index, arena);
    return index;
}

void planted_measure_sets(uint64_t seed, int graphs_for_a_fault) {
    static const int LIMITS[] = {1, 4, 16, 64, 128, 384, 1024, MOST_SETS};
    Planter planter;
    planter_open(&planter, seed, FRAMEWORK_OPS);
    Arena *arena = arena_new();
    int graphs = 0, shown[COUNT_OF(LIMITS)] = {0};
    for (planter.fault = 0; planter.fault < PLANTED_COUNT; planter.fault++) {
        const Graph *graph;
        for (int i = 0; i < graphs_for_a_fault && (graph = draw_graph(&planter, arena)); i++) {
            int first = first_showing(&planter, &graph, MOST_SETS, arena);
            graphs++;
            for (int k = 0; k < COUNT_OF(LIMITS); k++)
                shown[k] += first < LIMITS[k];
        }
    }
    printf("Of %d graphs with a planted fault, those that show it within so many input sets:\n",
           graphs);
    for (int k = 0; k < COUNT_OF(LIMITS); k++)
        printf("sets %5d %5d\n", LIMITS[k], shown[k]);
    arena_free(arena);
    planter.target->close(planter.target);
}

static void ignore_failure(void *context, const Graph *graph, const Failure *failure) {
    (void)context, (void)graph, (void)failure;
}

static bool is_never_a_repeat(void *context, const Graph *graph, const Failure *failure) {
    (void)context, (void)graph, (void)failure;
    return false;
}

// As a campaign reduces it. Gives the compiles.
static int reduce_and_print(const Planter *planter, const Graph *graph, Arena *arena) {
    Runner *runner = runner_new(planter->target);
    Watcher watcher = {NULL, ignore_failure, is_never_a_repeat, VERDICT_UNEXPLAINED};
    Minimized result;
    Error error = {"a case that showed its fault does not show it again"};
    if (!minimize_case(runner, graph, &watcher, arena, &result, &error) ||
        result.state != MINIMIZED_DONE)
        bench_fail(&error);
    printf("%-26s %4d %8d %9d\n", planted_name(planter->fault), graph_op_count(graph),
           graph_op_count(result.graph), result.compiles);
    repro_release(&result.repro);
    runner_free(runner);
    return result.compiles;
}

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

void planted_measure_reductions(uint64_t seed, int graphs_for_a_fault) {
    Planter planter;
    planter_open(&planter, seed, REDUCED_OPS);
    Arena *lasting = arena_new(), *arena = arena_new();
    int count = 0, *compiles = NULL;
    puts("fault                       ops ops left  compiles");
    for (planter.fault = 0; planter.fault < PLANTED_COUNT; planter.fault++) {
        const Graph *graph;
        for (int i = 0; i < graphs_for_a_fault && (graph = draw_graph(&planter, arena)); i++) {
            if (first_showing(&planter, &graph, SETS_BEFORE_REDUCING, arena) ==
                SETS_BEFORE_REDUCING)
                continue;
            int taken = reduce_and_print(&planter, graph, arena);
            *ARENA_PUSH(lasting, compiles, count) = taken;
        }
    }
    if (count > 0) {
        qsort(compiles, (size_t)count, sizeof *compiles, compare_ints);
        printf("median %d compiles, the first run among them\n", compiles[count / 2]);
    }
    arena_free(arena);
    arena_free(lasting);
    planter.target->close(planter.target);
}
