#include "fuzz/job/small_graphs.h"

// A framework compiles few graphs, and its shallow faults get in the way of all else. After a few
// rounds those are known, and larger graphs deserve more of the time.
enum { EAGER_ROUNDS = 2 };

Sweep sweep_start(const GenOptions *options, SweepPlace place, Random *random, Arena *arena) {
    Sweep sweep = {*options, arena_alloc(arena, sizeof(Op *) * (size_t)op_count()),
                   .next = place.job, .stride = place.jobs};
    Random shared = {place.seed};
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        if ((options->ops && !options->ops[i]) || !gen_can_use(options, op))
            continue;
        int position = random_below(&shared, sweep.count + 1);
        sweep.ops[sweep.count++] = sweep.ops[position];
        sweep.ops[position] = op;
    }
    if (place.is_restart)
        sweep.next += sweep.count;
    sweep.drills = drills_list(options, arena, &sweep.drill_count);
    sweep.due = ARENA_ARRAY(arena, double, sweep.drill_count);
    for (int i = 0; i < sweep.drill_count; i++)
        sweep.due[i] = random_unit(random) / sweep.drills[i].weight;
    return sweep;
}

double sweep_share(const Sweep *sweep) {
    // JAX compiles an op that runs alone too, so its faults mostly take several.
    if (!sweep->options.for_framework || sweep->options.dialect == DIALECT_JAX)
        return 0.25;
    return sweep->next < sweep->count ? 0.95 : sweep->round < EAGER_ROUNDS ? 0.88 : 0.6;
}

// Each family is as likely as any other, however many rows it has.
static const Op *draw_by_family(const Sweep *sweep, Random *random) {
    Family family = (Family)random_below(random, FAMILY_COUNT);
    const Op *chosen = sweep->ops[random_below(random, sweep->count)];
    for (int i = 0, total = 0; i < sweep->count; i++) {
        const Op *op = sweep->ops[i];
        if (op->family == family && random_below(random, total += op->weight) < op->weight)
            chosen = op;
    }
    return chosen;
}

// Drills come at even intervals: drawing them would repeat some, and miss a third of the others.
static const Drill *take_turn(Sweep *sweep) {
    int first = 0;
    for (int i = 1; i < sweep->drill_count; i++)
        if (sweep->due[i] < sweep->due[first])
            first = i;
    sweep->round = sweep->due[first];
    sweep->due[first] += 1 / sweep->drills[first].weight;
    return &sweep->drills[first];
}

Graph *sweep_next(Sweep *sweep, Random *random, Arena *arena) {
    if (sweep->count == 0)
        return NULL;
    if (sweep->next < sweep->count && random_chance(random, 0.7)) {
        const Op *op = sweep->ops[sweep->next];
        sweep->next += sweep->stride;
        Drill plain = drill_plain(op);
        return op->outside ? gen_small_graph(&sweep->options, op, NULL, random, arena)
                           : drill_graph(&sweep->options, &plain, random, arena);
    }
    if (sweep->drill_count > 0 && random_chance(random, sweep->options.for_framework ? 0.92 : 0.7))
        return drill_graph(&sweep->options, take_turn(sweep), random, arena);
    const Op *first = draw_by_family(sweep, random), *second = draw_by_family(sweep, random);
    return gen_small_graph(&sweep->options, first, second, random, arena);
}
