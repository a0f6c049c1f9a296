#include "exec/fused/plan.h"

#include <string.h>
#include <xxhash.h>

enum {
    // A step is written out once for each site that uses it, so these bound the size of the code.
    MAX_SITES = 4,
    MAX_ARITHMETIC_SITES = 2,
    MAX_DEPTH = 128,
    // Below this, computing values again is cheaper than another kernel.
    MAX_EXTRA_EVALUATIONS = 512,
    MIN_SPLIT_ROW = 8,
    MIN_SPLIT_DOT = 64,
    // Each takes up to 6 KB of shared memory, of which a block has 48 KB.
    MAX_SPLITS_IN_KERNEL = 4,
    MAX_BLOCKS = 4096,
};

// A place in a kernel where a step is evaluated at one index expression.
typedef struct {
    int id;
    Ref root;
    int depth;
    bool in_loop; // of a fold, scan or scatter
    double evaluations;
} Site;

typedef struct {
    int count; // may pass MAX_SITES, and then the step is stored
    Site sites[MAX_SITES];
    bool needs_memory;
    bool observed;
    int splits; // for a root: the split folds of its kernel
} Uses;

typedef struct {
    Plan *plan;
    Arena *arena;
    Uses *uses;
    int site_count;
} Planner;

static bool view_is_identity(const Step *view, const Step *operand) {
    const Layout *layout = view->view;
    int64_t stride = 1;
    for (int dim = layout->shape.rank - 1; dim >= 0; dim--) {
        if (layout->shape.dims[dim] != 1 && layout->strides[dim] != stride)
            return false;
        stride *= layout->shape.dims[dim];
    }
    return layout->offset == 0 && stride == operand->elements;
}

static Ref find_source(const Plan *plan, Ref ref) {
    const Step *steps = plan->graph->steps;
    const Step *step = &steps[ref];
    Ref first = step->operands[0];
    if (step->kind == STEP_EITHER)
        return plan->steps[step->operands[plan_has(plan, step->rewrite)]].source;
    bool changes_nothing =
        step->kind == STEP_REQUIRE ||
        (step->kind == STEP_CAST && steps[first].dtype == step->dtype) ||
        (step->kind == STEP_VIEW && step->elements > 0 && view_is_identity(step, &steps[first]));
    return changes_nothing ? plan->steps[first].source : ref;
}

static bool is_fold(const Step *step) {
    return step->kind == STEP_REDUCE || step->kind == STEP_DOT;
}

static bool is_leaf(const Step *step) {
    return step->kind == STEP_CONSTANT || step->kind == STEP_IOTA;
}

int64_t plan_fold_length(const Plan *plan, Ref step) {
    const Step *steps = plan->graph->steps;
    return step_row_length(&steps[steps[step].operands[0]]);
}

static bool can_inline(const Step *step, const Uses *uses) {
    if (uses->needs_memory || step->kind == STEP_INPUT || step->kind == STEP_SCAN ||
        step->kind == STEP_SORT || step->kind == STEP_SCATTER)
        return false;
    if (is_leaf(step) || step->kind == STEP_BITCAST)
        return true;
    if (uses->count > MAX_SITES)
        return false;
    double evaluations = 0;
    for (int i = 0; i < uses->count; i++) {
        if (uses->sites[i].depth > MAX_DEPTH)
            return false;
        evaluations += uses->sites[i].evaluations;
    }
    double elements = (double)step->elements;
    if (is_fold(step))
        return uses->count == 1 && !uses->sites[0].in_loop && evaluations <= elements;
    if (step->kind == STEP_VIEW || (step->fixed && step->elements == 1))
        return true;
    if (step->kind != STEP_CAST && uses->count > MAX_ARITHMETIC_SITES)
        return false;
    return evaluations <= MAX_ARITHMETIC_SITES * elements + MAX_EXTRA_EVALUATIONS;
}

// Records that `consumer` evaluates one of its operands at `site`.
static void use(Planner *planner, const Step *consumer, int operand, Site site) {
    Plan *plan = planner->plan;
    if (consumer->operands[operand] == NO_REF || site.evaluations == 0)
        return;
    Ref ref = plan->steps[consumer->operands[operand]].source;
    const Step *step = &plan->graph->steps[ref];
    Uses *uses = &planner->uses[ref];
    plan->steps[ref].live = true;
    bool between_ops = step->node != consumer->node && !is_leaf(step);
    if (consumer->kind == STEP_BITCAST || consumer->kind == STEP_SORT ||
        (between_ops && !plan_has(plan, REWRITE_FUSION)))
        uses->needs_memory = true;
    site.depth++;
    for (int i = 0; i < uses->count && i < MAX_SITES; i++)
        if (uses->sites[i].id == site.id)
            return;
    if (uses->count < MAX_SITES)
        uses->sites[uses->count] = site;
    uses->count++;
}

static Site moved(Planner *planner, Site site) {
    site.id = planner->site_count++;
    return site;
}

static Site looped(Planner *planner, Site site, double evaluations) {
    site.in_loop = true;
    site.evaluations = evaluations;
    return moved(planner, site);
}

static void use_operands(Planner *planner, Ref ref, Site site) {
    const Step *steps = planner->plan->graph->steps;
    const Step *step = &steps[ref];
    Site sites[MAX_OPERANDS] = {site, site, site};
    if (step->kind == STEP_VIEW || step->kind == STEP_GATHER) {
        sites[0] = moved(planner, site);
    } else if (is_fold(step)) {
        double terms = site.evaluations * (double)plan_fold_length(planner->plan, ref);
        sites[0] = looped(planner, site, terms);
        sites[1] = looped(planner, site, terms);
    } else if (step->kind == STEP_SCAN) {
        sites[0] = looped(planner, site, site.evaluations);
    } else if (step->kind == STEP_SCATTER) {
        sites[0] = looped(planner, site, site.evaluations);
        sites[1] = sites[2] = looped(planner, site, (double)steps[step->operands[1]].elements);
    }
    for (int i = 0; i < MAX_OPERANDS; i++)
        use(planner, step, i, sites[i]);
}

// A power of two, with at least two terms for each lane.
static int choose_lanes(const Plan *plan, Ref ref) {
    const Step *step = &plan->graph->steps[ref];
    if (!is_fold(step) || !plan_has(plan, REWRITE_SPLIT_REDUCTIONS))
        return 0;
    int64_t length = plan_fold_length(plan, ref);
    if (length < (step->kind == STEP_DOT ? MIN_SPLIT_DOT : MIN_SPLIT_ROW))
        return 0;
    int64_t most = length / (step->kind == STEP_DOT ? 16 : 2);
    int lanes = 2;
    while (lanes * 2 <= most && lanes < MAX_BLOCK_THREADS)
        lanes *= 2;
    return lanes;
}

// Consumers are placed before their operands, so all of a step's sites are known by now.
static void place(Planner *planner, Ref ref) {
    Plan *plan = planner->plan;
    const Step *step = &plan->graph->steps[ref];
    Placement *placement = &plan->steps[ref];
    Uses *uses = &planner->uses[ref];
    placement->lanes = choose_lanes(plan, ref);
    bool is_crowded =
        placement->lanes > 0 && planner->uses[uses->sites[0].root].splits == MAX_SPLITS_IN_KERNEL;
    placement->stored = step->elements == 0 || is_crowded || !can_inline(step, uses);
    if (placement->stored) {
        placement->once = step->fixed && !uses->observed;
        uses->count = 1;
        uses->sites[0] = moved(planner, (Site){.root = ref, .evaluations = (double)step->elements});
    }
    planner->uses[uses->sites[0].root].splits += placement->lanes > 0;
    Placement *root = &plan->steps[uses->sites[0].root];
    if (placement->lanes > root->threads)
        root->threads = placement->lanes;
    for (int i = 0; i < uses->count && i < MAX_SITES; i++)
        use_operands(planner, ref, uses->sites[i]);
}

static size_t add_buffer(Planner *planner, size_t size) {
    Plan *plan = planner->plan;
    size_t offset = plan->frame_size;
    *ARENA_PUSH(planner->arena, plan->buffers, plan->buffer_count) = (Buffer){offset, size};
    plan->frame_size += (size + 15) / 16 * 16 + GUARD_SIZE;
    return offset;
}

static void add_kernel(Planner *planner, Ref ref, const char *prefix) {
    Plan *plan = planner->plan;
    const Step *step = &plan->graph->steps[ref];
    int64_t items = step->elements;
    if (step->kind == STEP_SCAN || step->kind == STEP_SORT)
        items /= plan_fold_length(plan, ref);
    int threads = items < MAX_BLOCK_THREADS ? (int)items : MAX_BLOCK_THREADS;
    int64_t blocks = step->kind == STEP_SCATTER ? 1 : (items + threads - 1) / threads;
    if (plan->steps[ref].threads > 0) {
        threads = plan->steps[ref].threads;
        blocks = items;
    }
    Kernel kernel = {
        .root = ref,
        .name = arena_format(planner->arena, "%s_%d", prefix, plan->kernel_count),
        .blocks = blocks < MAX_BLOCKS ? (int)blocks : MAX_BLOCKS,
        .threads = threads,
        .once = plan->steps[ref].once,
    };
    *ARENA_PUSH(planner->arena, plan->kernels, plan->kernel_count) = kernel;
}

static void lay_out(Planner *planner, const char *prefix) {
    Plan *plan = planner->plan;
    plan->frame_size = GUARD_SIZE;
    for (Ref ref = 0; ref < plan->graph->step_count; ref++) {
        const Step *step = &plan->graph->steps[ref];
        if (!plan->steps[ref].stored)
            continue;
        plan->steps[ref].offset = add_buffer(planner, dtype_bytes(step->dtype, step->elements));
        if (step->kind == STEP_SORT)
            plan->steps[ref].order = add_buffer(planner, dtype_bytes(DTYPE_I32, step->elements));
        if (step->kind != STEP_INPUT && step->elements > 0)
            add_kernel(planner, ref, prefix);
    }
}

Plan *plan_graph(const Graph *graph, Rewrites passes, const char *prefix, Arena *arena) {
    Plan *plan = ARENA_ARRAY(arena, Plan, 1);
    *plan = (Plan){graph, passes, ARENA_ARRAY(arena, Placement, graph->step_count)};
    Planner planner = {plan, arena, ARENA_ARRAY(arena, Uses, graph->step_count)};
    for (Ref ref = 0; ref < graph->step_count; ref++)
        plan->steps[ref].source = find_source(plan, ref);
    for (int i = 0; i < graph->observation_count; i++) {
        Ref ref = plan->steps[graph->observations[i].step].source;
        plan->steps[ref].live = true;
        planner.uses[ref].needs_memory = planner.uses[ref].observed = true;
    }
    for (Ref ref = graph->step_count - 1; ref >= 0; ref--)
        if (plan->steps[ref].live)
            place(&planner, ref);
    lay_out(&planner, prefix);
    return plan;
}

Buffer plan_buffer(const Plan *plan, Ref step) {
    Ref source = plan->steps[step].source;
    const Step *stored = &plan->graph->steps[source];
    return (Buffer){plan->steps[source].offset, dtype_bytes(stored->dtype, stored->elements)};
}

// What happened to the results of an op: fused into which kind of step, split, or rewritten.
static uint32_t hash_decision(const Plan *plan, Ref ref, int kind, int detail) {
    const Graph *graph = plan->graph;
    const Op *op = graph->nodes[graph->steps[ref].node].call.op;
    const char *name = op ? op->name : "";
    return (uint32_t)XXH3_64bits_withSeed(name, strlen(name),
                                          (uint64_t)kind << 32 | (uint32_t)detail);
}

static void add_feature(uint32_t feature, uint32_t *features, int *count, int capacity) {
    for (int i = 0; i < *count; i++)
        if (features[i] == feature)
            return;
    if (*count < capacity)
        features[(*count)++] = feature;
}

int plan_features(const Plan *plan, uint32_t *features, int capacity) {
    enum { REWRITTEN, SPLIT, FUSED, STORED };
    const Step *steps = plan->graph->steps;
    int count = 0;
    for (Ref ref = 0; ref < plan->graph->step_count; ref++) {
        const Step *step = &steps[ref];
        if (step->kind == STEP_EITHER && plan_has(plan, step->rewrite))
            add_feature(hash_decision(plan, ref, REWRITTEN, step->rewrite), features, &count,
                        capacity);
        if (!plan->steps[ref].live)
            continue;
        if (plan->steps[ref].lanes > 0)
            add_feature(hash_decision(plan, ref, SPLIT, plan->steps[ref].lanes), features, &count,
                        capacity);
        for (int i = 0; i < MAX_OPERANDS && step->operands[i] != NO_REF; i++) {
            Ref operand = plan->steps[step->operands[i]].source;
            if (steps[operand].node == step->node || steps[operand].kind == STEP_INPUT)
                continue;
            int kind = plan->steps[operand].stored ? STORED : FUSED;
            add_feature(hash_decision(plan, operand, kind, step->kind), features, &count, capacity);
        }
    }
    return count;
}
