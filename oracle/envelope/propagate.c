#include "oracle/envelope/propagate.h"

#include "oracle/envelope/fold.h"
#include "oracle/envelope/sum.h"

typedef struct {
    const Envelope *envelopes; // `buffer`, or an operand's if the step changes nothing
    Envelope *buffer;
    uint64_t generation; // of the input set that `envelopes` belongs to; 0 if there are none
    bool needed;
    bool feeds_sum;
    bool prepared; // of `plan` or `positions`
    MapPlan *plan;
    int32_t *positions;
} StepState;

struct Propagation {
    const Graph *graph;
    Profile profile;
    Arena *arena;
    const void *set;
    uint64_t generation;
    StepState *states;
    Propagation *narrowed;
};

bool step_adds(const Step *step) {
    switch (step->kind) {
    case STEP_MAP:
        return step_is_map(step, "add") || step_is_map(step, "sub");
    case STEP_REDUCE:
    case STEP_SCAN:
    case STEP_SCATTER:
        return step->fold == FOLD_SUM || step->fold == FOLD_MEAN || step->fold == FOLD_M2;
    default:
        return step->kind == STEP_DOT;
    }
}

Propagation *propagation_new(const Graph *graph, Profile profile, Arena *arena) {
    Propagation *propagation = ARENA_ARRAY(arena, Propagation, 1);
    *propagation =
        (Propagation){.graph = graph, .profile = profile, .arena = arena, .generation = 1};
    propagation->states = ARENA_ARRAY(arena, StepState, graph->step_count);
    for (Ref ref = graph->step_count - 1; ref >= 0; ref--) {
        const Step *step = &graph->steps[ref];
        bool feeds_sum = propagation->states[ref].feeds_sum || step_adds(step);
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (step->operands[i] != NO_REF)
                propagation->states[step->operands[i]].feeds_sum |= feeds_sum;
    }
    return propagation;
}

void propagation_bind(Propagation *propagation, const void *set) {
    propagation->set = set;
    propagation->generation++;
}

Propagation *propagation_narrowed(Propagation *propagation, Rewrites rewrites) {
    if (rewrites == propagation->profile.rewrites)
        return propagation;
    if (!propagation->narrowed) {
        propagation->narrowed =
            propagation_new(propagation->graph, propagation->profile, propagation->arena);
        propagation->narrowed->profile.rewrites = rewrites;
        for (Ref ref = 0; ref < propagation->graph->step_count; ref++) {
            if (propagation->graph->steps[ref].kind == STEP_VIEW &&
                propagation->states[ref].prepared) {
                propagation_set_view_positions(propagation->narrowed, ref,
                                               propagation->states[ref].positions);
            }
        }
    }
    propagation->narrowed->set = propagation->set;
    propagation->narrowed->generation = propagation->generation;
    return propagation->narrowed;
}

Ref propagation_operand(const Propagation *propagation, Ref ref, int index) {
    const Step *step = &propagation->graph->steps[ref];
    if (step->kind == STEP_EITHER && index == 1 &&
        !(propagation->profile.rewrites & REWRITE_BIT(step->rewrite)))
        return NO_REF;
    return step->operands[index];
}

const void *propagation_input(const Propagation *propagation, int node) {
    const Node *input = &propagation->graph->nodes[node];
    return propagation->set ? (const char *)propagation->set + input->set_offset
                            : input->input.data;
}

const int32_t *propagation_view_positions(Propagation *propagation, Ref ref) {
    const Step *step = &propagation->graph->steps[ref];
    StepState *state = &propagation->states[ref];
    if (!state->prepared && !layout_is_plain(step->view)) {
        state->positions =
            arena_alloc_raw(propagation->arena, sizeof(int32_t) * (size_t)step->elements);
        layout_positions(step->view, state->positions);
    }
    state->prepared = true;
    return state->positions;
}

void propagation_set_view_positions(Propagation *propagation, Ref ref, int32_t *positions) {
    propagation->states[ref].positions = positions;
    propagation->states[ref].prepared = true;
}

static const MapPlan *plan_of(Propagation *propagation, Ref ref) {
    const Step *step = &propagation->graph->steps[ref];
    StepState *state = &propagation->states[ref];
    if (!state->prepared) {
        state->plan = ARENA_ARRAY(propagation->arena, MapPlan, 1);
        DType dtype = propagation->graph->steps[step->operands[0]].dtype;
        Budget extra =
            propagation->profile.extra_budget(step->formula, dtype, propagation->profile.rewrites);
        *state->plan = map_plan(step->formula, dtype, extra, state->feeds_sum);
        state->prepared = true;
    }
    return state->plan;
}

static void load_input(const Propagation *propagation, const Step *step, Envelope *result) {
    enum { CHUNK = 256 };
    const char *data = propagation_input(propagation, step->node);
    for (int64_t start = 0; start < step->elements; start += CHUNK) {
        Cell cells[CHUNK];
        int64_t count = step->elements - start < CHUNK ? step->elements - start : CHUNK;
        dtype_load_all(step->dtype, data + dtype_bytes(step->dtype, start), count, cells);
        if (dtype_is_float(step->dtype))
            vector_of_reals(cells, count, result + start);
        else
            for (int64_t i = 0; i < count; i++)
                result[start + i] = envelope_integers(cells[i].i, cells[i].i);
    }
}

static void fill(const Step *step, Envelope value, Envelope *result) {
    for (int64_t i = 0; i < step->elements; i++)
        result[i] = value;
}

static Envelope constant_envelope(const Step *step) {
    Envelope written = envelope_of(step->dtype, step->constant);
    Envelope result = written;
    if (dtype_is_float(step->dtype))
        cast_envelopes(DTYPE_F64, step->dtype, &written, 1, &result);
    return result;
}

static void select_envelopes(const Step *step, const Envelope *const *operands, Envelope *result) {
    for (int64_t i = 0; i < step->elements; i++) {
        const Envelope *condition = &operands[0][i];
        result[i] = operands[condition->min != 0 ? 1 : 2][i];
        if (condition->min != condition->max)
            envelope_join(step->dtype, &result[i], &operands[1][i]);
    }
}

static void compute_source(const Propagation *propagation, const Step *step, Envelope *result) {
    if (step->kind == STEP_INPUT) {
        load_input(propagation, step, result);
    } else if (step->kind == STEP_IOTA) {
        for (int64_t i = 0; i < step->elements; i++)
            result[i] = envelope_integers(i, i);
    } else {
        fill(step,
             step->kind == STEP_CONSTANT ? constant_envelope(step) : envelope_anything(step->dtype),
             result);
    }
}

static void compute_derived(const StepWork *work) {
    const Step *step = work->step, *first = &work->graph->steps[step->operands[0]];
    const Envelope *const *operands = work->operands;
    const Envelope *x = operands[0];
    Envelope *result = work->result;
    switch (step->kind) {
    case STEP_CAST:
        cast_envelopes(first->dtype, step->dtype, x, step->elements, result);
        break;
    case STEP_BITCAST:
        bitcast_envelopes(first->dtype, step->dtype, x, step->elements, result);
        break;
    case STEP_MAP:
        map_envelopes(plan_of(work->propagation, work->ref), x, operands[1], step->elements,
                      result);
        break;
    case STEP_SELECT:
        select_envelopes(step, operands, result);
        break;
    case STEP_VIEW: {
        const int32_t *positions = propagation_view_positions(work->propagation, work->ref);
        for (int64_t i = 0; i < step->elements; i++)
            result[i] = x[positions[i]];
        break;
    }
    case STEP_GATHER:
        gather_envelopes(step, x, first->elements, operands[1], result);
        break;
    case STEP_SCATTER:
        scatter_envelopes(step, x, operands[1], operands[2], work->counts[1], work->flushes,
                          work->scratch, result);
        break;
    case STEP_REDUCE:
    case STEP_SCAN:
        fold_envelopes(step, first, x, work->flushes, result);
        break;
    case STEP_SORT:
        for (int64_t start = 0; start < step->elements; start += step_row_length(step)) {
            sort_envelopes(step, first->dtype, x + start, step_row_length(step), work->scratch,
                           result + start);
        }
        break;
    case STEP_DOT:
        dot_envelopes(step, x, operands[1], operands[2], step_row_length(first), work->flushes,
                      work->scratch, result);
        break;
    default: // STEP_EITHER
        for (int64_t i = 0; i < step->elements; i++) {
            result[i] = x[i];
            envelope_join(step->dtype, &result[i], &operands[1][i]);
        }
    }
}

static void apply_allowances(StepWork *work, bool is_computed) {
    const Profile *profile = &work->propagation->profile;
    for (int i = 0; i < profile->allowance_count; i++) {
        const Allowance *allowance = &profile->allowances[i];
        void (*widen)(StepWork *) = is_computed ? allowance->after : allowance->before;
        if (widen && allowance->rewrites & work->rewrites && allowance->applies(work))
            widen(work);
    }
}

void step_work_run(StepWork *work) {
    apply_allowances(work, false);
    if (work->step->operands[0] == NO_REF)
        compute_source(work->propagation, work->step, work->result);
    else
        compute_derived(work);
    apply_allowances(work, true);
}

static bool changes_nothing(Propagation *propagation, Ref ref) {
    const Step *step = &propagation->graph->steps[ref];
    switch (step->kind) {
    case STEP_CAST:
        return cast_is_exact(propagation->graph->steps[step->operands[0]].dtype, step->dtype);
    case STEP_VIEW:
        return propagation_view_positions(propagation, ref) == NULL;
    case STEP_EITHER:
        return propagation_operand(propagation, ref, 1) == NO_REF;
    default:
        return step->kind == STEP_REQUIRE;
    }
}

static void compute(Propagation *propagation, Ref ref, Arena *scratch) {
    const Graph *graph = propagation->graph;
    const Step *step = &graph->steps[ref];
    StepState *state = &propagation->states[ref];
    StepWork work = {propagation, graph, propagation->profile.rewrites,
                     ref,         step,  .scratch = scratch};
    work.feeds_sum = propagation->states[ref].feeds_sum || step_adds(work.step);
    for (int i = 0; i < MAX_OPERANDS && propagation_operand(propagation, ref, i) != NO_REF; i++) {
        work.operands[i] = propagation->states[step->operands[i]].envelopes;
        work.counts[i] = graph->steps[step->operands[i]].elements;
    }
    state->generation = propagation->generation;
    if (step->elements > 0 && changes_nothing(propagation, ref)) {
        state->envelopes = work.operands[0];
        return;
    }
    if (!state->buffer) {
        state->buffer =
            arena_alloc_raw(propagation->arena, sizeof(Envelope) * (size_t)step->elements);
    }
    state->envelopes = work.result = state->buffer;
    if (step->elements > 0)
        step_work_run(&work);
}

static bool is_current(const Propagation *propagation, Ref ref) {
    uint64_t generation = propagation->states[ref].generation;
    return generation == propagation->generation ||
           (generation != 0 && propagation->graph->steps[ref].fixed);
}

// Two sweeps rather than recursion, since a graph may be thousands of steps deep.
const Envelope *propagate(Propagation *propagation, Ref target) {
    StepState *states = propagation->states;
    if (is_current(propagation, target))
        return states[target].envelopes;
    states[target].needed = true;
    Ref first = target;
    for (Ref ref = target; ref >= first; ref--) {
        for (int i = 0; states[ref].needed && i < MAX_OPERANDS; i++) {
            Ref operand = propagation_operand(propagation, ref, i);
            if (operand != NO_REF && !is_current(propagation, operand)) {
                states[operand].needed = true;
                first = operand < first ? operand : first;
            }
        }
    }
    Arena *scratch = arena_new();
    for (Ref ref = first; ref <= target; ref++) {
        if (states[ref].needed) {
            states[ref].needed = false;
            compute(propagation, ref, scratch);
            arena_reset(scratch);
        }
    }
    arena_free(scratch);
    return states[target].envelopes;
}
