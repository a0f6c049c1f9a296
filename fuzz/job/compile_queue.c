#include "fuzz/job/compile_queue.h"

#include "fuzz/job/finish.h"
#include "fuzz/job/reduce_queue.h"
#include "fuzz/job/sources/aim.h"
#include "fuzz/job/sources/screen.h"
#include "fuzz/job/sources/seeds.h"
#include "fuzz/job/sources/small_graphs.h"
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
    Provenance provenances[GROUP_SIZE];
} Group;

struct CompileQueue {
    Job *job;
    SmallGraphs small;
    Seeds *seeds;                    // or NULL
    Screen *screen;                  // or NULL
    Aim *aim;                        // or NULL
    uint8_t compiled[COUNTER_COUNT]; // how often each feature has been, up to 255

    int proposals;
    Arena *best_arena;
    const Graph *best;
    Source best_source;
    double best_score;

    // For each mix of gradients, dynamic shapes and autocast. The first is for other settings.
    Group groups[8];
    Arena *pack_arena;
    const Graph **pack;
    Provenance *provenances;
    Feedback *feedback;
    int count;
    int done, handed_out; // of the last pack that ran
};

CompileQueue *compile_queue_new(Job *job, Arena *arena) {
    CompileQueue *queue = ARENA_ARRAY(arena, CompileQueue, 1);
    queue->job = job;
    queue->seeds = seeds_new(job, arena);
    job->yields.is_off[SOURCE_SEEDS] = !queue->seeds;
    queue->screen = screen_new(job, arena);
    job->yields.is_off[SOURCE_SCREENED] = !queue->screen;
    job->yields.is_off[SOURCE_DRILLS] = job->options->no_small_graphs || job->options->from;
    job->yields.is_off[SOURCE_MUTANTS] = job->options->no_guidance;
    JobPlace place = {job->options->seed, job->index, job->options->jobs,
                      job->generation > 0 || job->shared->is_resumed || queue->seeds};
    queue->small = small_graphs_start(&job->gen, place, &job->random, arena);
    queue->aim = aim_new(job, arena);
    queue->best_arena = arena_new();
    queue->pack_arena = arena_new();
    for (int i = 0; i < COUNT_OF(queue->groups); i++)
        queue->groups[i].arena = arena_new();
    int capacity = job->target->pack_size + GROUP_SIZE;
    queue->pack = arena_alloc(arena, sizeof(Graph *) * (size_t)capacity);
    queue->provenances = ARENA_ARRAY(arena, Provenance, capacity);
    queue->feedback = ARENA_ARRAY(arena, Feedback, capacity);
    return queue;
}

static void flush_pack(CompileQueue *queue) {
    Job *job = queue->job;
    run_pack(job, queue->pack, queue->provenances, queue->count, queue->feedback);
    for (int i = 0; queue->aim && i < queue->count; i++)
        aim_learn(queue->aim, queue->pack[i], queue->provenances[i], &queue->feedback[i]);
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

static void add_to_pack(CompileQueue *queue, const Graph *graph, Provenance provenance) {
    if (queue->count == 0) {
        arena_reset(queue->pack_arena);
        queue->done = 0;
    }
    queue->provenances[queue->count] = provenance;
    queue->pack[queue->count++] = graph_clone(graph, queue->pack_arena);
}

// A framework compiles graphs together only if they agree in these. NULL for an ordinary graph,
// and for one that is compiled alone in any case.
static Group *group_for(CompileQueue *queue, const Graph *graph) {
    Traits traits = graph_traits(graph);
    int kind = !!(traits & TRAIT_BIT(TRAIT_GRADIENT)) + 2 * !!(traits & TRAIT_BIT(TRAIT_DYNAMIC)) +
               4 * !!(traits & TRAIT_BIT(TRAIT_AUTOCAST));
    bool is_ordinary = kind == 0 && graph->setting_count == 0;
    return is_ordinary || graph->earlier_call_count > 0 ? NULL : &queue->groups[kind];
}

static void take(CompileQueue *queue, const Graph *graph, Provenance provenance) {
    yields_spend(&queue->job->yields, provenance.source, graph_cost(graph));
    Trigger *crash = known_crash(&queue->job->known, graph);
    if (crash)
        crash->admissions++;
    bool may_wait =
        queue->job->target->pack_size > GROUP_SIZE && provenance.source != SOURCE_SCREENED;
    Group *group = may_wait ? group_for(queue, graph) : NULL;
    if (!group) {
        add_to_pack(queue, graph, provenance);
        return;
    }
    group->provenances[group->count] = provenance;
    group->graphs[group->count++] = graph_clone(graph, group->arena);
    if (group->count < GROUP_SIZE)
        return;
    for (int i = 0; i < GROUP_SIZE; i++)
        add_to_pack(queue, group->graphs[i], group->provenances[i]);
    group->count = 0;
    arena_reset(group->arena);
}

static bool is_full(const CompileQueue *queue) {
    // An aim learns from each pack, and starts with little to go by.
    bool is_early = queue->aim && queue->job->stats->graphs < queue->job->target->pack_size;
    return queue->count >= queue->job->target->pack_size / (is_early ? 2 : 1);
}

void compile_queue_require(CompileQueue *queue, const Graph *graph) {
    add_to_pack(queue, graph, (Provenance){SOURCE_FRESH, -1});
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

// Without line coverage there is nothing to measure a yield by, and the shares are fixed.
static bool wants_proposal(CompileQueue *queue) {
    Job *job = queue->job;
    if (job->yields.is_off[SOURCE_DRILLS])
        return true;
    if (queue->aim)
        return !random_chance(&job->random, AIMED_SHARE);
    if (job->target->covers_lines)
        return yields_next(&job->yields) >= SOURCE_FRESH;
    return !random_chance(&job->random,
                          small_graphs_share(&queue->small, job->target->has_shallow_faults));
}

static const Graph *draw_own(CompileQueue *queue, Provenance *provenance) {
    Job *job = queue->job;
    arena_reset(queue->best_arena);
    if (queue->aim)
        return aim_draw(queue->aim, queue->best_arena, provenance);
    *provenance = (Provenance){yields_next(&job->yields), -1};
    if (provenance->source == SOURCE_SEEDS)
        return seeds_next(queue->seeds, queue->best_arena, &provenance->entry);
    if (provenance->source == SOURCE_SCREENED)
        return screen_next(queue->screen, queue->best_arena);
    provenance->source = SOURCE_DRILLS;
    return small_graphs_next(&queue->small, &job->random, queue->best_arena);
}

// A draw that gives nothing costs a little too, or a source that has run dry would keep the turn.
// The screen books its own cost.
static void add_own_graphs(CompileQueue *queue) {
    Job *job = queue->job;
    while (!is_full(queue) && !wants_proposal(queue)) {
        job->yields.is_off[SOURCE_SCREENED] |= clock_seconds() > job->shared->ending_time;
        Provenance provenance;
        const Graph *graph = draw_own(queue, &provenance);
        if (graph && !would_crash(job, graph))
            take(queue, graph, provenance);
        else if (provenance.source != SOURCE_SCREENED)
            yields_spend(&job->yields, provenance.source, 1);
    }
}

static double rarity(const CompileQueue *queue, const uint32_t *hashes, int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += 1.0 / (1 + queue->compiled[hashes[i] % COUNTER_COUNT]);
    return total;
}

void compile_queue_propose(CompileQueue *queue, const Graph *graph, Source source,
                           const Features *features) {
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
        queue->best_source = source;
    }
    if (--queue->proposals > 0 || !queue->best)
        return;
    // Half the windows hold one proposal, which keeps the generator's own weights in play.
    bool is_single = job->options->no_guidance || random_chance(&job->random, 0.5);
    queue->proposals = is_single ? 1 : WINDOWS[job->target->compiles_slowly];
    take(queue, queue->best, (Provenance){queue->best_source, -1});
    queue->best = NULL;
    add_own_graphs(queue);
    if (is_full(queue))
        flush_pack(queue);
}

CompiledGraph compile_queue_next_done(CompileQueue *queue) {
    if (queue->handed_out >= queue->done)
        return (CompiledGraph){0};
    int index = queue->handed_out++;
    return (CompiledGraph){queue->pack[index], queue->provenances[index], &queue->feedback[index]};
}

static void count_compile(CompileQueue *queue, const uint32_t *hashes, int count) {
    for (int i = 0; i < count; i++) {
        uint8_t *counter = &queue->compiled[hashes[i] % COUNTER_COUNT];
        *counter += *counter < UINT8_MAX;
    }
}

void compile_queue_learn(CompileQueue *queue, const Features *features) {
    count_compile(queue, features->pairs, features->pair_count);
    count_compile(queue, features->hashes, features->count);
}

void compile_queue_credit(CompileQueue *queue, Provenance provenance) {
    yields_note_coverage(&queue->job->yields, provenance.source);
    if (provenance.source == SOURCE_SEEDS && !queue->aim)
        seeds_learn(queue->seeds, provenance.entry);
}
