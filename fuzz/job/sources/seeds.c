#include "fuzz/job/sources/seeds.h"

#include <string.h>

// A pattern's guard refuses most of what is drawn for it, so it gets this many tries for one.
static const double UNFIRED_HASTE = 5;

typedef struct {
    double due;  // the round in which it comes next
    int barren;  // tries in a row that gave nothing new
    int rewrite; // the pattern that it is made of, or -1
} Entry;

struct Seeds {
    Job *job;
    Entry *entries;
};

static int find_rewrite(const Target *target, const char *name) {
    int index = target->rewrite_count - 1;
    while (index >= 0 && strcmp(target->rewrite_names[index], name) != 0)
        index--;
    return index;
}

bool seed_is_pattern(const Target *target, int entry) {
    return find_rewrite(target, target->seeds[entry].name) >= 0;
}

Seeds *seeds_new(Job *job, Arena *arena) {
    const CampaignOptions *options = job->options;
    const Target *target = job->target;
    if (!target->seed_count || options->gen.ops || options->from || options->no_small_graphs ||
        options->no_guidance)
        return NULL;
    Seeds *seeds = ARENA_ARRAY(arena, Seeds, 1);
    *seeds = (Seeds){job, ARENA_ARRAY(arena, Entry, target->seed_count)};
    // The jobs start at even distances along one order, so that they share the first round. One
    // that is restarted takes another order, or it would repeat what it began with.
    Random shared = {options->seed + (uint64_t)job->generation};
    for (int i = 0; i < target->seed_count; i++) {
        double place = random_unit(&shared) + (double)job->index / options->jobs;
        int rewrite = find_rewrite(target, target->seeds[i].name);
        double due = (place - (place >= 1)) / (rewrite >= 0 ? UNFIRED_HASTE : 1);
        seeds->entries[i] = (Entry){due, .rewrite = rewrite};
    }
    return seeds;
}

const Graph *seed_graph(Job *job, int entry, Arena *arena) {
    Target *target = job->target;
    const Graph *graph;
    Error error;
    if (!target->seed(target, target->seeds[entry].name, (uint32_t)random_bits(&job->random), arena,
                      &graph, &error))
        job_fail(job, &error);
    // The emulator would compile it in vain.
    bool is_frozen = graph && target->freezing.key && graph_setting(graph, target->freezing.key);
    if (is_frozen && target->for_the_cpu.key)
        return NULL;
    return graph && job_allows(job, graph) ? graph : NULL;
}

static bool is_unfired(const Job *job, const Entry *entry) {
    for (int i = 0; entry->rewrite >= 0 && i < job->options->jobs; i++)
        if (job->shared->stats[i].fired[entry->rewrite])
            return false;
    return entry->rewrite >= 0;
}

// Its place in the order is known only now, as its pattern may have fired since its last turn.
static double turn_of(const Job *job, const Entry *entry) {
    return entry->due + entry->barren / (is_unfired(job, entry) ? UNFIRED_HASTE : 1);
}

const Graph *seeds_next(Seeds *seeds, Arena *arena, int *entry) {
    Job *job = seeds->job;
    Entry *next = seeds->entries;
    for (Entry *at = seeds->entries; at < seeds->entries + job->target->seed_count; at++)
        next = turn_of(job, at) < turn_of(job, next) ? at : next;
    next->due = turn_of(job, next);
    next->barren++;
    *entry = (int)(next - seeds->entries);
    const Graph *graph = seed_graph(job, *entry, arena);
    next->barren += graph ? 0 : next->barren;
    return graph;
}

void seeds_learn(Seeds *seeds, int entry) { seeds->entries[entry].barren = 1; }
