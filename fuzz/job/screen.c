#include "fuzz/job/screen.h"

#include "fuzz/job/survey.h"
#include "gen/drills.h"
#include "ir/op_table.h"

#include <math.h>

enum { COUNTER_COUNT = 1 << 16 };

// An op that has run nothing of its own so far may still do so with other arguments.
static const double LEAST_PROMISE = 0.01;

// The drills of one op, with gradients or without.
typedef struct {
    double promise; // how seldom the blocks of its last few graphs had been run, for their cost
    int suspects;
} Lead;

struct Screen {
    Job *job;
    int drill_count;
    Drill *drills;
    double *weights; // by drill
    Lead *leads;
    uint32_t runs[COUNTER_COUNT]; // by block
    Feedback feedback;
};

static Lead *lead_of(const Screen *screen, const Drill *drill) {
    return &screen->leads[2 * drill->op->index + drill_has_gradient(drill)];
}

Screen *screen_new(Job *job, Arena *arena) {
    const CampaignOptions *options = job->options;
    if (!job->target->interpreter || options->from || options->no_small_graphs ||
        options->no_guidance)
        return NULL;
    Screen *screen = ARENA_ARRAY(arena, Screen, 1);
    screen->job = job;
    int count;
    screen->drills = drills_list(&job->gen, arena, &count);
    // The interpreter takes one op at a time, so a template would show it nothing more.
    for (int i = 0; i < count; i++)
        if (screen->drills[i].op)
            screen->drills[screen->drill_count++] = screen->drills[i];
    screen->weights = ARENA_ARRAY(arena, double, screen->drill_count);
    screen->leads = ARENA_ARRAY(arena, Lead, 2 * op_count());
    for (int i = 0; i < 2 * op_count(); i++)
        screen->leads[i].promise = 1 / survey_cost(&screen->feedback);
    return screen->drill_count > 0 ? screen : NULL;
}

static const Drill *draw_drill(Screen *screen) {
    const Drill *drills = screen->drills;
    for (int i = 0; i < screen->drill_count; i++)
        screen->weights[i] = drills[i].weight * lead_of(screen, &drills[i])->promise;
    return &drills[random_weighted(&screen->job->random, screen->weights, screen->drill_count)];
}

// So the time goes to each op by how much code is its own.
static void note_blocks(Screen *screen, Lead *lead) {
    double rarity = LEAST_PROMISE;
    for (int i = 0; i < screen->feedback.count; i++)
        rarity += 1.0 / ++screen->runs[screen->feedback.features[i] % COUNTER_COUNT];
    lead->promise = (lead->promise + fmin(rarity, 1) / survey_cost(&screen->feedback)) / 2;
}

const Graph *screen_next(Screen *screen, Arena *arena) {
    Job *job = screen->job;
    const Drill *drill = draw_drill(screen);
    Lead *lead = lead_of(screen, drill);
    const Graph *graph = drill_graph(&job->gen, drill, &job->random, arena), *suspect = NULL;
    screen->feedback.count = 0;
    if (graph && !known_crash(&job->known, graph))
        suspect = survey_for_fault(job, graph, &screen->feedback, arena);
    yields_spend(&job->yields, SOURCE_SCREENED, survey_cost(&screen->feedback));
    note_blocks(screen, lead);
    if (suspect && lead->suspects == 0)
        yields_note_suspect(&job->yields, SOURCE_SCREENED);
    return suspect && survey_admits(&lead->suspects, &job->random) ? suspect : NULL;
}
