#include "fuzz/job/sources/screen.h"

#include "fuzz/job/sources/catalog.h"
#include "fuzz/job/sources/seeds.h"
#include "fuzz/job/sources/survey.h"

#include <math.h>

enum { COUNTER_COUNT = 1 << 16 };

// A lead that has run nothing of its own so far may still do so with other arguments.
static const double LEAST_RARITY = 0.01;
// Of all seeds together, beside all drills.
static const double SEED_WEIGHT = 0.2;
// In the unit of compile_cost.
static const double DRAFTING_COST = 0.2;

typedef struct {
    double promise; // how seldom the blocks of its last few graphs had been run, for their cost
    int suspects;
} Lead;

struct Screen {
    Job *job;
    Catalog catalog;
    double *weights, *chances; // by entry
    Lead *leads;
    uint32_t runs[COUNTER_COUNT]; // by block
    Feedback feedback;
};

// The interpreter takes one op at a time, so a template or a pattern would show it nothing more.
static bool is_one_op(const Catalog *catalog, int entry) {
    return entry < catalog->drill_count
               ? catalog->drills[entry].op != NULL
               : !seed_is_pattern(catalog->job->target, entry - catalog->drill_count);
}

// False if there is nothing to survey.
static bool weigh_entries(Screen *screen) {
    const Catalog *catalog = &screen->catalog;
    double of_drills = 0;
    int seed_count = 0;
    for (int i = 0; i < catalog->count; i++) {
        if (!is_one_op(catalog, i))
            continue;
        bool is_drill = i < catalog->drill_count;
        screen->weights[i] = is_drill ? catalog->drills[i].weight : 1;
        of_drills += is_drill * screen->weights[i];
        seed_count += !is_drill;
    }
    for (int i = catalog->drill_count; seed_count > 0 && i < catalog->count; i++)
        screen->weights[i] *= SEED_WEIGHT * of_drills / seed_count;
    return of_drills > 0;
}

Screen *screen_new(Job *job, Arena *arena) {
    const CampaignOptions *options = job->options;
    if (!job->target->interpreter || options->from || options->no_small_graphs ||
        options->no_guidance)
        return NULL;
    Screen *screen = ARENA_ARRAY(arena, Screen, 1);
    screen->job = job;
    screen->catalog = catalog_of(job, arena);
    screen->weights = ARENA_ARRAY(arena, double, screen->catalog.count);
    screen->chances = ARENA_ARRAY(arena, double, screen->catalog.count);
    screen->leads = ARENA_ARRAY(arena, Lead, screen->catalog.lead_count);
    for (int i = 0; i < screen->catalog.lead_count; i++)
        screen->leads[i].promise = 1 / survey_cost(&screen->feedback);
    return weigh_entries(screen) ? screen : NULL;
}

static Lead *lead_of(const Screen *screen, int entry) {
    return &screen->leads[catalog_lead(&screen->catalog, entry)];
}

static int draw_entry(Screen *screen) {
    for (int i = 0; i < screen->catalog.count; i++)
        screen->chances[i] = screen->weights[i] * lead_of(screen, i)->promise;
    return random_weighted(&screen->job->random, screen->chances, screen->catalog.count);
}

// So the time goes to each lead by how much code is its own.
static void note_features(Screen *screen, Lead *lead, double cost) {
    const Feedback *feedback = &screen->feedback;
    double rarity = LEAST_RARITY;
    bool is_new = false;
    for (int i = 0; i < feedback->count; i++) {
        uint32_t runs = ++screen->runs[feedback->features[i] % COUNTER_COUNT];
        rarity += 1.0 / runs;
        is_new |= runs == 1;
    }
    lead->promise = (lead->promise + fmin(rarity, 1) / cost) / 2;
    if (is_new)
        yields_note_coverage(&screen->job->yields, SOURCE_SCREENED);
}

const Graph *screen_next(Screen *screen, Arena *arena) {
    Job *job = screen->job;
    int entry = draw_entry(screen);
    Lead *lead = lead_of(screen, entry);
    const Graph *graph = catalog_graph(&screen->catalog, entry, arena), *suspect = NULL;
    screen->feedback.count = 0;
    if (graph && !known_crash(&job->known, graph))
        suspect = survey_for_fault(job, graph, &screen->feedback, arena);
    double cost =
        survey_cost(&screen->feedback) + DRAFTING_COST * (entry >= screen->catalog.drill_count);
    yields_spend(&job->yields, SOURCE_SCREENED, cost);
    note_features(screen, lead, cost);
    if (suspect && lead->suspects == 0)
        yields_note_suspect(&job->yields, SOURCE_SCREENED);
    return suspect && survey_admits(&lead->suspects, &job->random) ? suspect : NULL;
}
