#include "fuzz/job/compile_queue.h"

#include "fuzz/job/reduce_queue.h"
#include "fuzz/job/small_graphs.h"
#include "ir/edit.h"

enum { COUNTER_COUNT = 1 << 19, QUEUE_SIZE = 8 };

// Proposals for each compile, on the built-in compiler and on a framework.
static const int WINDOWS[2] = {2, 4};

// Where graphs of one uncommon kind wait until there are enough to be worth a compile.
typedef struct {
    Arena *arena;
    int count;
    const Graph *graphs[QUEUE_SIZE];
} Queue;

struct Chooser {
    Job *job;
    Sweep sweep;
    uint8_t compiled[COUNTER_COUNT]; // how often each feature has been, up to 255

    int proposals;
    Arena *best_arena;
    const Graph *best;
    double best_score;

    Queue queues[7]; // for each mix of gradients, dynamic shapes and autocast
    Arena *pack_arena;
    const Graph **pack;
    Feedback *feedback;
    int count;
    int done, handed_out; // of the last pack that ran
};

Chooser *chooser_new(Job *job, Arena *arena) {
    Chooser *chooser = ARENA_ARRAY(arena, Chooser, 1);
    chooser->job = job;
    SweepPlace place = {job->options->seed, job->index, job->options->jobs, job->generation > 0};
    chooser->sweep = sweep_start(&job->gen, place, &job->random, arena);
    chooser->best_arena = arena_new();
    chooser->pack_arena = arena_new();
    for (int i = 0; i < COUNT_OF(chooser->queues); i++)
        chooser->queues[i].arena = arena_new();
    int capacity = job->target->pack_size + QUEUE_SIZE;
    chooser->pack = arena_alloc(arena, sizeof(Graph *) * (size_t)capacity);
    chooser->feedback = ARENA_ARRAY(arena, Feedback, capacity);
    return chooser;
}

static void run_pack(Chooser *chooser) {
    Job *job = chooser->job;
    batch_run(job, chooser->pack, chooser->count, chooser->feedback);
    chooser->done = chooser->count;
    chooser->count = chooser->handed_out = 0;
    job_exchange(job);
    bool is_closing = clock_seconds() > job->shared->closing_time;
    if (job_cases_left(job) <= 0 || (is_closing && job->options->whole_packs))
        job_finish(job);
    leads_follow(job, is_closing ? BUDGET_SPARES_FAULTS : BUDGET_FOR_ALL);
    if (clock_seconds() > job->shared->ending_time)
        job_finish(job);
    figures_enter(job->figures, PHASE_GENERATE);
}

static void add_to_pack(Chooser *chooser, const Graph *graph) {
    if (chooser->count == 0) {
        arena_reset(chooser->pack_arena);
        chooser->done = 0;
    }
    chooser->pack[chooser->count++] = graph_clone(graph, chooser->pack_arena);
}

// A framework compiles graphs together only if they agree in these. NULL for an ordinary graph,
// and for one that is compiled alone in any case.
static Queue *queue_for(Chooser *chooser, const Graph *graph) {
    Traits traits = graph_traits(graph);
    int kind = !!(traits & TRAIT_BIT(TRAIT_GRADIENT)) + 2 * !!(traits & TRAIT_BIT(TRAIT_DYNAMIC)) +
               4 * !!(traits & TRAIT_BIT(TRAIT_AUTOCAST));
    return kind == 0 || graph->earlier_call_count > 0 ? NULL : &chooser->queues[kind - 1];
}

static void take(Chooser *chooser, const Graph *graph) {
    Trigger *crash = known_crash(&chooser->job->known, graph);
    if (crash)
        crash->admissions++;
    Queue *queue = chooser->job->target->pack_size > QUEUE_SIZE ? queue_for(chooser, graph) : NULL;
    if (!queue) {
        add_to_pack(chooser, graph);
        return;
    }
    queue->graphs[queue->count++] = graph_clone(graph, queue->arena);
    if (queue->count < QUEUE_SIZE)
        return;
    for (int i = 0; i < QUEUE_SIZE; i++)
        add_to_pack(chooser, queue->graphs[i]);
    queue->count = 0;
    arena_reset(queue->arena);
}

static bool is_full(const Chooser *chooser) {
    return chooser->count >= chooser->job->target->pack_size;
}

void chooser_insist(Chooser *chooser, const Graph *graph) {
    add_to_pack(chooser, graph);
    if (is_full(chooser))
        run_pack(chooser);
}

// A trigger may be too wide, or its crash may have been fixed. So graphs are let through as often
// as the earlier ones turned out not to crash, and a few in any case.
static bool would_crash(Job *job, const Graph *graph) {
    const Trigger *trigger = known_crash(&job->known, graph);
    if (!trigger)
        return false;
    double spared =
        (double)(trigger->admissions - trigger->sightings + 1) / (double)(trigger->admissions + 4);
    return !random_chance(&job->random, spared > 0.05 ? spared : 0.05);
}

static void add_from_sweep(Chooser *chooser) {
    Job *job = chooser->job;
    if (job->options->no_sweep || job->options->from)
        return;
    while (!is_full(chooser) && random_chance(&job->random, sweep_share(&chooser->sweep))) {
        arena_reset(chooser->best_arena);
        const Graph *graph = sweep_next(&chooser->sweep, &job->random, chooser->best_arena);
        if (graph && !would_crash(job, graph))
            take(chooser, graph);
    }
}

static double rarity(const Chooser *chooser, const uint32_t *hashes, int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += 1.0 / (1 + chooser->compiled[hashes[i] % COUNTER_COUNT]);
    return total;
}

void chooser_propose(Chooser *chooser, const Graph *graph, const Features *features) {
    Job *job = chooser->job;
    // For what the graph costs, so that size alone does not win. Among the common ops most pairs
    // are soon known, so pairs weigh little, or only the rare ops would be compiled.
    double score = (rarity(chooser, features->hashes, features->count) +
                    0.25 * rarity(chooser, features->pairs, features->pair_count)) /
                   (graph_op_count(graph) + 3);
    if ((!chooser->best || score > chooser->best_score) && !would_crash(job, graph)) {
        arena_reset(chooser->best_arena);
        chooser->best = graph_clone(graph, chooser->best_arena);
        chooser->best_score = score;
    }
    if (--chooser->proposals > 0 || !chooser->best)
        return;
    // Half the windows hold one proposal, which keeps the generator's own weights in play.
    bool is_single = job->options->no_guidance || random_chance(&job->random, 0.5);
    chooser->proposals = is_single ? 1 : WINDOWS[job->target->is_framework];
    take(chooser, chooser->best);
    chooser->best = NULL;
    add_from_sweep(chooser);
    if (is_full(chooser))
        run_pack(chooser);
}

CompiledGraph chooser_next_compiled(Chooser *chooser) {
    if (chooser->handed_out >= chooser->done)
        return (CompiledGraph){0};
    int index = chooser->handed_out++;
    return (CompiledGraph){chooser->pack[index], &chooser->feedback[index]};
}

static bool count_compile(Chooser *chooser, const uint32_t *hashes, int count) {
    bool is_new = false;
    for (int i = 0; i < count; i++) {
        uint8_t *counter = &chooser->compiled[hashes[i] % COUNTER_COUNT];
        is_new |= *counter == 0;
        *counter += *counter < UINT8_MAX;
    }
    return is_new;
}

bool chooser_learn(Chooser *chooser, const Features *features) {
    count_compile(chooser, features->pairs, features->pair_count);
    return count_compile(chooser, features->hashes, features->count);
}
