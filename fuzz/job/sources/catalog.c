#include "fuzz/job/sources/catalog.h"

#include "fuzz/job/sources/seeds.h"
#include "ir/op_table.h"

Catalog catalog_of(Job *job, Arena *arena) {
    Catalog catalog = {job};
    catalog.drills = drills_list(&job->gen, arena, &catalog.drill_count);
    catalog.count = catalog.drill_count + (job->options->gen.ops ? 0 : job->target->seed_count);
    catalog.lead_count = 2 * op_count() + catalog.count;
    return catalog;
}

int catalog_lead(const Catalog *catalog, int entry) {
    const Drill *drill = entry < catalog->drill_count ? &catalog->drills[entry] : NULL;
    return drill && drill->op ? 2 * drill->op->index + drill_has_gradient(drill)
                              : 2 * op_count() + entry;
}

const Graph *catalog_graph(const Catalog *catalog, int entry, Arena *arena) {
    Job *job = catalog->job;
    return entry < catalog->drill_count
               ? drill_graph(&job->gen, &catalog->drills[entry], &job->random, arena)
               : seed_graph(job, entry - catalog->drill_count, arena);
}
