#include "fuzz/job/compile_queue.h"

#include "fuzz/job/aim.h"
#include "fuzz/job/finish.h"
#include "fuzz/job/reduce_queue.h"
#include "fuzz/job/small_graphs.h"
#include "ir/edit.h"

enum { COUNTER_COUNT = 1 << 19, GROUP_SIZE = 8 };

// Proposals for each compile, on a quick compiler and on a slow one.
static const int WINDOWS[2] = {2, 4};

// Of the graphs, when there is a change to aim at. The others may find another way to it.
static const double AIMED_SHARE = 0.9;

// Where graphs of one uncommon kind wait until there are enough to be worth a compile.
typedef struct {
    Arena *arena;
    int count;
    const Graph *graphs[GROUP_SIZE];
} Group;

struct CompileQueue {
    Job *job;
    SmallGraphs small;
    Aim *aim;                        // or NULL
    uint8_t compiled[COUNTER_COUNT]; // how often each feature has been, up to 255

    int proposals;
    Arena *best_arena;
    const Graph *best;
    double best_score;

    Group groups[7]; // for each mix of gradients, dynamic shapes and autocast
    Arena *pack_arena;
    const Graph **pack;
    Feedback *feedback;
    int count;
    int done, handed_out; // of the last pack that ran
};

CompileQueue *compile_queue_new(Job *job, Arena *arena) {
    CompileQueue *queue = ARENA_ARRAY(arena, CompileQueue, 1);
    queue->job = job;
    JobPlace place = {job->options->seed, job->index, job->options->jobs, job->generation > 0};
    queue->small = small_graphs_start(&job->gen, place, &job->random, arena);
    queue->aim = aim_new(job, arena);
    queue->best_arena = arena_new();
    queue->pack_arena = arena_new();
    for (int i = 0; i < COUNT_OF(queue->groups); i++)
        queue->groups[i].arena = arena_new();
    int capacity = job->target->pack_size + GROUP_SIZE;
    queue->pack = arena_alloc(arena, sizeof(Graph *) * (size_t)capacity);
    queue->feedback = ARENA_ARRAY(arena, Feedback, capacity);
    return queue;
}

static void flush_pack(CompileQueue *queue) {
    Job *job = queue->job;
    run_pack(job, queue->pack, queue->count, queue->feedback);
    for (int i = 0; queue->aim && i < queue->count; i++)
        aim_learn(queue->aim, queue->pack[i], &queue->feedback[i]);
    queue->done = queue->count;
    queue->count = queue->handed_out = 0;
    job_exchange(job);
    bool is_closing = clock_seconds() > job->shared->closing_time;
    if (job_cases_left(job) <= 0 || (is_closing && job->options->whole_packs))
        job_finish(job);
    reduce_queue_run(job, is_closing ? BUDGET_SPARES_SERIOUS : BUDGET_FOR_ALL);
    if (clock_seconds() > job->shared->ending_time)
        job_finish(job);
    stats_enter(job->stats, PHASE_GENERATE);
}

static void add_to_pack(CompileQueue *queue, const Graph *graph) {
    if (queue->count == 0) {
        arena_reset(queue->pack_arena);
        queue->done = 0;
    }
    queue->pack[queue->count++] = graph_clone(graph, queue->pack_arena);
}

// A framework compiles graphs together only if they agree in these. NULL for an ordinary graph,
// and for one that is compiled alone in any case.
static Group *group_for(CompileQueue *queue, const Graph *graph) {
    Traits traits = graph_traits(graph);
    int kind = !!(traits & TRAIT_BIT(TRAIT_GRADIENT)) + 2 * !!(traits & TRAIT_BIT(TRAIT_DYNAMIC)) +
               4 * !!(traits & TRAIT_BIT(TRAIT_AUTOCAST));
    return kind == 0 || graph->earlier_call_count > 0 ? NULL : &queue->groups[kind - 1];
}

static void take(CompileQueue *queue, const Graph *graph) {
    Trigger *crash = known_crash(&queue->job->known, graph);
    if (crash)
        crash->admissions++;
    Group *group = queue->job->target->pack_size > GROUP_SIZE ? group_for(queue, graph) : NULL;
    if (!group) {
        add_to_pack(queue, graph);
        return;
    }
    group->graphs[group->count++] = graph_clone(graph, group->arena);
    if (group->count < GROUP_SIZE)
        return;
    for (int i = 0; i < GROUP_SIZE; i++)
        add_to_pack(queue, group->graphs[i]);
    group->count = 0;
    arena_reset(group->arena);
}

static bool is_full(const CompileQueue *queue) {
    return queue->count >= queue->job->target->pack_size;
}

void compile_queue_require(CompileQueue *queue, const Graph *graph) {
    add_to_pack(queue, graph);
    if (is_full(queue))
        flush_pack(queue);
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

static void add_small_graphs(CompileQueue *queue) {
    Job *job = queue->job;
    if (job->options->no_small_graphs || job->options->from)
        return;
    double share = queue->aim ? AIMED_SHARE
                              : small_graphs_share(&queue->small, job->target->has_shallow_faults);
    while (!is_full(queue) && random_chance(&job->random, share)) {
        arena_reset(queue->best_arena);
        const Graph *graph =
            queue->aim ? aim_draw(queue->aim, queue->best_arena)
                       : small_graphs_next(&queue->small, &job->random, queue->best_arena);
        if (graph && !would_crash(job, graph))
            take(queue, graph);
    }
}

static double rarity(const CompileQueue *queue, const uint32_t *hashes, int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += 1.0 / (1 + queue->compiled[hashes[i] % COUNTER_COUNT]);
    return total;
}

void compile_queue_propose(CompileQueue *queue, const Graph *graph, const Features *features) {
    Job *job = queue->job;
    // For what the graph costs, so that size alone does not win. Among the common ops most pairs
    // are soon known, so pairs weigh little, or only the rare ops would be compiled.
    double score = (rarity(queue, features->hashes, features->count) +
                    0.25 * rarity(queue, features->pairs, features->pair_count)) /
                   (graph_op_count(graph) + 3);
    if ((!queue->best || score > queue->best_score) && !would_crash(job, graph)) {
        arena_reset(queue->best_arena);
        queue->best = graph_clone(graph, queue->best_arena);
        queue->best_score = score;
    }
    if (--queue->proposals > 0 || !queue->best)
        return;
    // Half the windows hold one proposal, which keeps the generator's own weights in play.
    bool is_single = job->options->no_guidance || random_chance(&job->random, 0.5);
    queue->proposals = is_single ? 1 : WINDOWS[job->target->compiles_slowly];
    take(queue, queue->best);
    queue->best = NULL;
    add_small_graphs(queue);
    if (is_full(queue))
        flush_pack(queue);
}

CompiledGraph compile_queue_next_done(CompileQueue *queue) {
    if (queue->handed_out >= queue->done)
        return (CompiledGraph){0};
    int index = queue->handed_out++;
    return (CompiledGraph){queue->pack[index], &queue->feedback[index]};
}

static bool count_compile(CompileQueue *queue, const uint32_t *hashes, int count) {
    bool is_new = false;
    for (int i = 0; i < count; i++) {
        uint8_t *counter = &queue->compiled[hashes[i] % COUNTER_COUNT];
        is_new |= *counter == 0;
        *counter += *counter < UINT8_MAX;
    }
    return is_new;
}

bool compile_queue_learn(CompileQueue *queue, const Features *features) {
    count_compile(queue, features->pairs, features->pair_count);
    return count_compile(queue, features->hashes, features->count);
}
