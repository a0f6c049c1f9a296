#include "fuzz/job/sources/small_graphs.h"

#include "ir/op_table.h"

// A framework compiles few graphs, and its shallow faults get in the way of all else. After a few
// rounds those are known, and larger graphs deserve more of the time.
enum { EAGER_ROUNDS = 2 };

SmallGraphs small_graphs_start(const GenOptions *options, JobPlace place, Random *random,
                               Arena *arena) {
    SmallGraphs small = {*options, arena_alloc(arena, sizeof(Op *) * (size_t)op_count()),
                         .next = place.job, .stride = place.jobs};
    Random shared = {place.seed};
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        if ((options->ops && !options->ops[i]) || !dialect_dtypes(options->dialect, op))
            continue;
        int position = random_below(&shared, small.count + 1);
        small.ops[small.count++] = small.ops[position];
        small.ops[position] = op;
    }
    if (place.skips_first_lap)
        small.next += small.count;
    small.drills = drills_list(options, arena, &small.drill_count);
    small.due = ARENA_ARRAY(arena, double, small.drill_count);
    for (int i = 0; i < small.drill_count; i++)
        small.due[i] = random_unit(random) / small.drills[i].weight;
    return small;
}

double small_graphs_share(const SmallGraphs *small, bool has_shallow_faults) {
    if (!has_shallow_faults)
        return 0.25;
    return small->next < small->count ? 0.95 : small->round < EAGER_ROUNDS ? 0.88 : 0.6;
}

// Each family is as likely as any other, however many rows it has.
static const Op *draw_by_family(const SmallGraphs *small, Random *random) {
    Family family = (Family)random_below(random, FAMILY_COUNT);
    const Op *chosen = small->ops[random_below(random, small->count)];
    for (int i = 0, total = 0; i < small->count; i++) {
        const Op *op = small->ops[i];
        if (op->family == family && random_below(random, total += op->weight) < op->weight)
            chosen = op;
    }
    return chosen;
}

// Drills come at even intervals: drawing them would repeat some, and miss a third of the others.
static const Drill *take_turn(SmallGraphs *small) {
    int first = 0;
    for (int i = 1; i < small->drill_count; i++)
        if (small->due[i] < small->due[first])
            first = i;
    small->round = small->due[first];
    small->due[first] += 1 / small->drills[first].weight;
    return &small->drills[first];
}

Graph *small_graphs_next(SmallGraphs *small, Random *random, Arena *arena) {
    if (small->count == 0)
        return NULL;
    if (small->next < small->count && random_chance(random, 0.7)) {
        const Op *op = small->ops[small->next];
        small->next += small->stride;
        Drill plain = drill_plain(op);
        return op->outside ? gen_small_graph(&small->options, op, NULL, random, arena)
                           : drill_graph(&small->options, &plain, random, arena);
    }
    double drill_share = dialect_can(small->options.dialect, CAN_OPAQUE) ? 0.92 : 0.7;
    if (small->drill_count > 0 && random_chance(random, drill_share))
        return drill_graph(&small->options, take_turn(small), random, arena);
    const Op *first = draw_by_family(small, random), *second = draw_by_family(small, random);
    return gen_small_graph(&small->options, first, second, random, arena);
}
