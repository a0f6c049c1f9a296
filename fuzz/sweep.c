#include "fuzz/sweep.h"

Sweep sweep_start(const Job *job, Arena *arena) {
    Sweep sweep = {arena_alloc(arena, sizeof(Op *) * (size_t)op_count()), .next = job->index};
    Random random = {job->options->seed};
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        if ((job->gen.ops && !job->gen.ops[i]) || !gen_can_use(&job->gen, op))
            continue;
        int place = random_below(&random, sweep.count + 1);
        sweep.ops[sweep.count++] = sweep.ops[place];
        sweep.ops[place] = op;
    }
    if (job->generation > 0)
        sweep.next += sweep.count;
    return sweep;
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

Graph *sweep_next(Sweep *sweep, Job *job, Arena *arena) {
    Random *random = &job->random;
    if (sweep->count == 0)
        return NULL;
    if (sweep_is_first_lap(sweep) || random_chance(random, 0.5)) {
        // The first lap is in f32 where the op has it, since that is what most users run.
        GenOptions options = job->gen;
        const Op *op = sweep->ops[sweep->next % sweep->count];
        if (sweep_is_first_lap(sweep) && (options.dtypes & op->dtypes & DTYPE_BIT(DTYPE_F32)))
            options.dtypes = DTYPE_BIT(DTYPE_F32);
        sweep->next += job->options->jobs;
        return gen_small_graph(&options, op, NULL, random, arena);
    }
    const Op *first = draw_by_family(sweep, random), *second = draw_by_family(sweep, random);
    return gen_small_graph(&job->gen, first, second, random, arena);
}
