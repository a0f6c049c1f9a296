#include "fuzz/job/sources/yield.h"

#include <math.h>

const char *const SOURCE_NAMES[SOURCE_COUNT] = {"drills", "seeds", "screened", "fresh", "mutants"};

// About one graph in thirty that runs new code also shows a new fault, and one in five that is
// the first to fire a rewrite. Of the suspects that are the first of their op, two in five do.
static const double FAULT_GAIN = 30, REWRITE_GAIN = 6, SUSPECT_GAIN = 12;
// A result counts for half once its source has spent this much more: some two minutes of Inductor's
// time. So a source that has most of the time, and runs dry, soon loses it.
static const double HALF_LIFE = 1400;
// Every source starts as if it had given this, and keeps enough time to show that it has recovered.
static const double PRIOR_GAIN = 30, PRIOR_COST = 300, LEAST_SHARE = 0.08;

static double rate_of(const Yields *yields, int source) {
    return (yields->gain[source] + PRIOR_GAIN) / (yields->cost[source] + PRIOR_COST);
}

double yields_share(const Yields *yields, Source source) {
    double total = 0, free = 1;
    for (int i = 0; i < SOURCE_COUNT; i++) {
        total += yields->is_off[i] ? 0 : pow(rate_of(yields, i), 2);
        free -= yields->is_off[i] ? 0 : LEAST_SHARE;
    }
    return yields->is_off[source] ? 0
                                  : LEAST_SHARE + free * pow(rate_of(yields, source), 2) / total;
}

void yields_spend(Yields *yields, Source source, double cost) {
    for (int i = 0; i < SOURCE_COUNT; i++)
        yields->debt[i] += cost * ((i == (int)source) - yields_share(yields, (Source)i));
    double kept = exp2(-cost / HALF_LIFE);
    yields->gain[source] *= kept;
    yields->cost[source] = yields->cost[source] * kept + cost;
}

void yields_note_coverage(Yields *yields, Source source) { yields->gain[source] += 1; }

void yields_note_rewrite(Yields *yields, Source source) { yields->gain[source] += REWRITE_GAIN; }

void yields_note_suspect(Yields *yields, Source source) { yields->gain[source] += SUSPECT_GAIN; }

void yields_note_fault(Yields *yields, Source source) { yields->gain[source] += FAULT_GAIN; }

Source yields_next(const Yields *yields) {
    Source next = SOURCE_FRESH;
    for (int i = 0; i < SOURCE_COUNT; i++)
        if (!yields->is_off[i] && yields->debt[i] < yields->debt[next])
            next = (Source)i;
    return next;
}
