#include "fuzz/job/sources/aim.h"

#include "fuzz/job/sources/catalog.h"
#include "fuzz/job/sources/survey.h"
#include "ir/edit.h"

#include <math.h>
#include <string.h>

enum {
    KEPT_GRAPHS = 64,
    KEPT_ELEMENTS = 1 << 14,
    SURVEYS_OF_A_LEAD = 2,
    // Graphs that are surveyed for each that is compiled, and how many if a survey runs the change.
    CANDIDATES = 3,
    CANDIDATES_AT_THE_CHANGE = 10,
};

// What a graph is worth that runs a changed line, that only enters a changed function, and that a
// survey finds on the way to one; and what is expected of a lead of which nothing is known.
static const double REACHED = 1, ENTERED = 0.4, NEAR = 0.3, UNKNOWN = 0.02;
// Thousands of drills lead nowhere, and together they must not outweigh the few that do.
static const double SHARPNESS = 3;
// A wrong line most often needs other arguments than those that first got there.
static const double MUTANT_SHARE = 0.4, ARGUMENT_SHARE = 0.5;
// Beside drills that are as promising, which try an op in more ways.
static const double SEED_SHARE = 0.5;

typedef struct {
    double rewards, tries;
    double least; // what a graph of it counts for, even if it misses the change
    int suspects;
} Lead;

typedef struct {
    Arena *arena;
    const Graph *graph;
    bool *ran; // by Target.watched
} Kept;

struct Aim {
    Job *job;
    Catalog catalog;
    Lead *leads;
    int *runs; // by Target.watched: the graphs that were compiled and ran that block
    int kept_count;
    Kept kept[KEPT_GRAPHS];
    int mutant_suspects;
    Feedback surveyed;
};

static Lead *lead_of(const Aim *aim, int entry) {
    return &aim->leads[catalog_lead(&aim->catalog, entry)];
}

static bool *find_blocks(const Aim *aim, const Feedback *feedback, Arena *arena) {
    const Target *target = aim->job->target;
    bool *ran = ARENA_ARRAY(arena, bool, target->watched_count);
    for (int i = 0; i < target->watched_count; i++)
        ran[i] = feedback_has(feedback, target->watched[i].name);
    return ran;
}

static double reward_of(const Aim *aim, const Feedback *feedback) {
    const Target *target = aim->job->target;
    double reward = NEAR * feedback_has(feedback, "near-the-change");
    for (int i = 0; i < target->watched_count; i++)
        if (feedback_has(feedback, target->watched[i].name))
            reward = fmax(reward, target->watched[i].is_near ? REACHED : ENTERED);
    return reward;
}

// A fault hides in the branch that few graphs take, and most likely in one of the change itself.
static double rarity_of(const Aim *aim, const bool *ran) {
    const Target *target = aim->job->target;
    double rarity = 0;
    for (int i = 0; i < target->watched_count; i++)
        rarity += ran[i] * (target->watched[i].is_near ? 1 : 0.2) / (1 + aim->runs[i]);
    return rarity;
}

// From 0 to 1, by how few graphs ran its rarest block. Where nearly all run the change, this alone
// tells the leads apart.
static double novelty_of(const Aim *aim, const Feedback *feedback) {
    const Target *target = aim->job->target;
    double most = 1, fewest = HUGE_VAL;
    for (int i = 0; i < target->watched_count; i++) {
        most = fmax(most, aim->runs[i]);
        if (feedback_has(feedback, target->watched[i].name))
            fewest = fmin(fewest, aim->runs[i]);
    }
    return 1 - sqrt(fmin(fewest / most, 1));
}

static double surveyed_reward(Aim *aim, const Graph *graph) {
    survey_features(aim->job, graph, &aim->surveyed);
    return reward_of(aim, &aim->surveyed);
}

// A lead is as good as the best of its first graphs, which are drawn from all its drills alike.
// Gives the best of all.
static double survey_drills(Aim *aim) {
    double best = 0;
    Arena *arena = arena_new();
    const Drill *drills = aim->catalog.drills;
    for (int first = 0, end; first < aim->catalog.drill_count; first = end) {
        const Op *op = drills[first].op;
        for (end = first + 1; op && end < aim->catalog.drill_count && drills[end].op == op;)
            end++;
        for (int turn = 0; turn < 2 * SURVEYS_OF_A_LEAD; turn++) {
            int entry = first;
            for (int i = first, seen = 0; i < end; i++)
                if (drill_has_gradient(&drills[i]) == turn % 2 &&
                    random_below(&aim->job->random, ++seen) == 0)
                    entry = i;
            const Graph *graph = catalog_graph(&aim->catalog, entry, arena);
            Lead *lead = lead_of(aim, entry);
            lead->rewards = fmax(lead->rewards, graph ? surveyed_reward(aim, graph) : 0);
            best = fmax(best, lead->rewards);
            arena_reset(arena);
        }
    }
    arena_free(arena);
    return best;
}

// A change that no single op runs is most likely in a pass or in the scheduler, which is what
// templates are written for. A pattern's own seed is the way to it, however often its guard
// refuses.
static void expect_several_ops(Aim *aim) {
    const Catalog *catalog = &aim->catalog;
    for (int entry = 0; entry < catalog->count; entry++) {
        Lead *lead = lead_of(aim, entry);
        if (entry >= catalog->drill_count)
            lead->least = lead->rewards >= ENTERED ? NEAR : 0;
        else if (!catalog->drills[entry].op)
            lead->rewards += ENTERED;
    }
}

Aim *aim_new(Job *job, Arena *arena) {
    const Target *target = job->target;
    if (!job->baseline || !target->interpreter || target->watched_count == 0 ||
        job->options->no_guidance)
        return NULL;
    Aim *aim = ARENA_ARRAY(arena, Aim, 1);
    aim->job = job;
    Catalog catalog = aim->catalog = catalog_of(job, arena);
    aim->leads = ARENA_ARRAY(arena, Lead, catalog.lead_count);
    for (int i = 0; i < catalog.lead_count; i++)
        aim->leads[i] = (Lead){UNKNOWN, 1};
    for (int i = catalog.drill_count; i < catalog.count; i++)
        if (target->seeds[i - catalog.drill_count].is_near)
            lead_of(aim, i)->rewards = ENTERED;
    aim->runs = ARENA_ARRAY(arena, int, target->watched_count);
    for (int i = 0; i < KEPT_GRAPHS; i++)
        aim->kept[i].arena = arena_new();
    if (survey_drills(aim) < ENTERED)
        expect_several_ops(aim);
    return aim->catalog.drill_count > 0 ? aim : NULL;
}

static double promise_of(const Aim *aim, int entry) {
    const Lead *lead = lead_of(aim, entry);
    return pow(lead->rewards / lead->tries, SHARPNESS);
}

static double best_promise(const Aim *aim, int first, int end) {
    double best = 0;
    for (int entry = first; entry < end; entry++)
        best = fmax(best, promise_of(aim, entry));
    return best;
}

// Drills and seeds each count as their best, or the one seed of a pattern would be lost among the
// many drills of its ops.
static int draw_entry(Aim *aim) {
    Random *random = &aim->job->random;
    int count = aim->catalog.count;
    double of_drills = best_promise(aim, 0, aim->catalog.drill_count);
    double of_seeds = SEED_SHARE * best_promise(aim, aim->catalog.drill_count, count);
    bool is_seed = random_unit(random) * (of_drills + of_seeds) < of_seeds;
    int chosen = 0;
    double total = 0;
    for (int entry = is_seed ? aim->catalog.drill_count : 0;
         entry < (is_seed ? count : aim->catalog.drill_count); entry++) {
        double weight = (is_seed ? 1 : aim->catalog.drills[entry].weight) * promise_of(aim, entry);
        total += weight;
        chosen = random_unit(random) * total < weight ? entry : chosen;
    }
    return chosen;
}

static const Graph *draw_mutant(Aim *aim, Arena *arena) {
    Job *job = aim->job;
    const Graph *parent = NULL;
    double total = 0;
    for (const Kept *kept = aim->kept; kept < aim->kept + aim->kept_count; kept++) {
        double weight = pow(rarity_of(aim, kept->ran), 2);
        total += weight;
        parent = random_unit(&job->random) * total <= weight ? kept->graph : parent;
    }
    const Graph *child = random_chance(&job->random, ARGUMENT_SHARE)
                             ? gen_mutate_argument(&job->gen, parent, &job->random, arena)
                             : NULL;
    return child ? child : gen_mutate(&job->gen, parent, &job->random, arena);
}

// Of several graphs of an entry, or of several mutants if that is -1.
static const Graph *draw_best(Aim *aim, int entry, Arena *arena) {
    int *suspects = entry < 0 ? &aim->mutant_suspects : &lead_of(aim, entry)->suspects;
    const Graph *best = NULL;
    double best_score = -1;
    for (int i = 0, count = CANDIDATES; i < count; i++) {
        const Graph *graph =
            entry < 0 ? draw_mutant(aim, arena) : catalog_graph(&aim->catalog, entry, arena);
        if (!graph)
            continue;
        const Graph *suspect = survey_for_fault(aim->job, graph, &aim->surveyed, arena);
        double reward = reward_of(aim, &aim->surveyed);
        if (suspect && reward > 0 && survey_admits(suspects, &aim->job->random))
            return suspect;
        count = reward >= ENTERED && entry < aim->catalog.drill_count ? CANDIDATES_AT_THE_CHANGE
                                                                      : count;
        double score = reward + rarity_of(aim, find_blocks(aim, &aim->surveyed, arena));
        best = score > best_score ? graph : best;
        best_score = fmax(score, best_score);
    }
    return best;
}

const Graph *aim_draw(Aim *aim, Arena *arena, Provenance *provenance) {
    bool mutates = aim->kept_count > 0 && random_chance(&aim->job->random, MUTANT_SHARE);
    int entry = mutates ? -1 : draw_entry(aim);
    bool is_seed = entry >= aim->catalog.drill_count;
    *provenance = (Provenance){mutates   ? SOURCE_MUTANTS
                               : is_seed ? SOURCE_SEEDS
                                         : SOURCE_DRILLS,
                               entry};
    const Graph *best = draw_best(aim, entry, arena);
    if (!best && !mutates)
        lead_of(aim, entry)->tries++;
    return best;
}

static Kept *make_place(Aim *aim) {
    if (aim->kept_count < KEPT_GRAPHS)
        return &aim->kept[aim->kept_count++];
    Kept *a = &aim->kept[random_below(&aim->job->random, KEPT_GRAPHS)];
    Kept *b = &aim->kept[random_below(&aim->job->random, KEPT_GRAPHS)];
    return rarity_of(aim, a->ran) < rarity_of(aim, b->ran) ? a : b;
}

void aim_learn(Aim *aim, const Graph *graph, Provenance provenance, const Feedback *feedback) {
    double reward = reward_of(aim, feedback);
    if (provenance.entry >= 0) {
        Lead *lead = lead_of(aim, provenance.entry);
        lead->rewards += fmax(reward * (1 + novelty_of(aim, feedback)), lead->least);
        lead->tries++;
    }
    if (reward == 0 || graph->input_elements > KEPT_ELEMENTS)
        return;
    Kept *kept = make_place(aim);
    arena_reset(kept->arena);
    kept->graph = graph_clone(graph, kept->arena);
    kept->ran = find_blocks(aim, feedback, kept->arena);
    for (int i = 0; i < aim->job->target->watched_count; i++)
        aim->runs[i] += kept->ran[i];
}
