#include "analysis/op_by_op.h"

#include "analysis/failure.h"
#include "ir/eval/evaluate.h"
#include "ir/op_table.h"
#include "oracle/judge/tensor_difference.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_CHECKED_OPS = 9,
    FEWEST_REPEATS = 4, // of each kind of op, on average, for one of each to be tried first
    MOST_SUSPECTED_OPS = 4,
    DEEPEST_CUT = 8,
    SLIGHT_EPSILONS = 64, // of a typical element: no model's user would call less a fault
};

// An op whose fused result is not what eager makes of the same operands.
typedef struct {
    int node;
    TensorDifference difference;
} Mismatch;

typedef struct {
    Runner *runner;
    const Trial *whole;
    Arena *arena;
    Error *error;
    int count;
    Mismatch *mismatches;   // the worst of each kind of op
    bool is_partial;        // some op could not be repeated alone
    int unaccounted;        // an op with a gross mismatch that no cut shows again, or NO_NODE
    const Snapshots *eager; // taken only of a case that diverges
    Trial *fault;
} Checker;

bool graph_is_model(const Graph *graph) {
    int count = graph_op_count(graph);
    return count > MOST_PROBED_OPS || (count > 1 && graph_is_large(graph));
}

static void note_mismatch(Checker *checker, Mismatch mismatch) {
    const Node *nodes = checker->whole->graph->nodes;
    for (Mismatch *at = checker->mismatches; at < checker->mismatches + checker->count; at++) {
        if (nodes[at->node].call.op == nodes[mismatch.node].call.op) {
            *at = mismatch.difference.size > at->difference.size ? mismatch : *at;
            return;
        }
    }
    *ARENA_PUSH(checker->arena, checker->mismatches, checker->count) = mismatch;
}

// Whether the op's own envelope holds both results. A framework-only op has none.
static bool is_own_rounding(const Checker *checker, const Graph *alone, const Probe *results,
                            Arena *arena) {
    Observed *sides[2];
    for (int side = 0; side < COUNT_OF(sides); side++) {
        sides[side] = ARENA_ARRAY(arena, Observed, alone->observation_count);
        sides[side][0] = side ? *results->fused : *results->eager;
        for (int i = 1; i < alone->observation_count; i++)
            sides[side][i].layout.shape = SHAPE(0); // the inputs are not compared
    }
    Result eager = {RUN_OK, NULL, alone->observation_count, sides[0]};
    Result fused = {RUN_OK, NULL, alone->observation_count, sides[1]};
    Judge *judge = judge_new(alone, runner_target(checker->runner)->profiles, arena);
    judge_take_samples(judge);
    Judgement judgement = judge_case(judge, &(Case){NULL, &eager, &fused, .values_only = true});
    return verdict_clears(judgement.verdict) || judgement.verdict == VERDICT_REJECTED;
}

static bool is_slight(DType dtype, const TensorDifference *difference) {
    return !difference->gross &&
           difference->size <= ldexp(SLIGHT_EPSILONS, 1 - DTYPES[dtype].precision);
}

static bool screen_op(Checker *checker, const Snapshots *fused, int node) {
    Arena *scratch = arena_new();
    Probe results = {.fused = snapshots_result(fused, node)};
    const Graph *alone = results.fused ? snapshots_cut(fused, node, 0, scratch) : NULL;
    Result eager = {RUN_RAISED};
    bool ok = !alone || run_one_side(runner_target(checker->runner)->eager, alone, scratch, &eager,
                                     checker->error);
    if (ok && eager.status == RUN_OK) {
        results.eager = eager.observed;
        TensorDifference difference = tensor_difference_at(checker->whole->judge, node, &results);
        if (difference.differs && !is_slight(results.eager->dtype, &difference) &&
            !is_own_rounding(checker, alone, &results, scratch))
            note_mismatch(checker, (Mismatch){node, difference});
    } else if (!checker->whole->graph->nodes[node].call.op->outside) { // bands judge gradients
        checker->is_partial = true;
    }
    arena_free(scratch);
    return ok;
}

static const char *place_text(const Graph *graph, int node, Arena *arena) {
    int place = 0;
    for (int i = 0; i <= node; i++)
        place += !node_is_input(&graph->nodes[i]);
    return arena_format(arena, "Op %d of %d, %s (`%s`),", place, graph_op_count(graph),
                        graph->nodes[node].call.op->name, graph->nodes[node].name);
}

static const char *cut_text(const Graph *whole, int node, const Graph *cut, Arena *arena) {
    return arena_format(arena, "%s is shown cut out with %s real operands.",
                        place_text(whole, node, arena),
                        graph_op_count(cut) > 1 ? "the ops that feed it, and their" : "its");
}

static void convict(Checker *checker, int node, Trial *cut) {
    cut->context = cut_text(checker->whole->graph, node, cut->graph, checker->arena);
    checker->fault = cut;
}

static bool differs_in_value(const Judgement *judgement) {
    return verdict_is_divergence(judgement->verdict) && symptom_has_element(judgement->symptom) &&
           judgement->symptom != SYMPTOM_ZERO_SIGN;
}

// Compiles ever longer cuts that end at the node, until one diverges. `found` is NULL if none does.
static bool find_diverging_cut(Runner *runner, const Snapshots *values, int node, int deepest,
                               Arena *arena, Trial **found, Error *error) {
    *found = NULL;
    for (int depth = 0, ops = 0; depth <= deepest; depth += depth ? depth : 1) {
        const Graph *cut = snapshots_cut(values, node, depth, arena);
        if (!cut || graph_op_count(cut) == ops)
            break;
        ops = graph_op_count(cut);
        Trial *trial = runner_run(runner, &cut, 1, arena, error);
        if (!trial)
            return false;
        // A stride or a zero's sign that differs as well must not stand in front of the values.
        if (!symptom_has_element(trial->judgement.symptom)) {
            trial->test.values_only = true;
            trial->judgement = judge_worst_result(trial->judge, &trial->test);
        }
        if (differs_in_value(&trial->judgement)) {
            *found = trial;
            break;
        }
    }
    return true;
}

static int compare_worst_first(const void *left, const void *right) {
    const Mismatch *a = left, *b = right;
    int order =
        (a->difference.size < b->difference.size) - (a->difference.size > b->difference.size);
    return order ? order : a->node - b->node;
}

static bool try_mismatches(Checker *checker, const Snapshots *values) {
    if (checker->count > 1)
        qsort(checker->mismatches, (size_t)checker->count, sizeof(Mismatch), compare_worst_first);
    for (int i = 0; i < checker->count && i < MOST_SUSPECTED_OPS && !checker->fault; i++) {
        const Mismatch *mismatch = &checker->mismatches[i];
        Trial *cut;
        if (!find_diverging_cut(checker->runner, values, mismatch->node,
                                mismatch->difference.gross ? DEEPEST_CUT : 1, checker->arena, &cut,
                                checker->error))
            return false;
        if (cut && verdict_is_fault(cut->judgement.verdict))
            convict(checker, mismatch->node, cut);
        else if (mismatch->difference.gross && (!cut || cut->judgement.verdict != VERDICT_UNSTABLE))
            checker->unaccounted = mismatch->node;
    }
    checker->count = 0;
    return true;
}

// A model repeats a few kinds of op many times. Where it is grossly wrong, one of each kind is
// likely to show why, and they compile much sooner than the model does.
static bool try_first_of_each_kind(Checker *checker) {
    const Graph *graph = checker->whole->graph;
    Arena *scratch = arena_new();
    bool *is_taken = ARENA_ARRAY(scratch, bool, op_count());
    int *nodes = ARENA_ARRAY(scratch, int, graph->node_count), count = 0;
    const Graph **cuts = ARENA_ARRAY(scratch, const Graph *, graph->node_count);
    for (int node = 0; node < graph->node_count; node++) {
        const Op *op = graph->nodes[node].call.op;
        if (!op || is_taken[op->index])
            continue;
        is_taken[op->index] = true;
        cuts[count] = snapshots_cut(checker->eager, node, 0, scratch);
        nodes[count] = node;
        count += cuts[count] != NULL;
    }
    count = count * FEWEST_REPEATS <= graph_op_count(graph) ? count : 0;
    const Trial *trials = runner_run_only(checker->runner, cuts, count, scratch, checker->error);
    for (int i = 0; trials && i < count; i++) {
        if (trials[i].eager.status != RUN_OK || trials[i].fused.status != RUN_OK)
            continue;
        Probe results = {trials[i].eager.observed, trials[i].fused.observed};
        TensorDifference difference =
            tensor_difference_at(checker->whole->judge, nodes[i], &results);
        if (difference.gross)
            note_mismatch(checker, (Mismatch){nodes[i], difference});
    }
    arena_free(scratch);
    return trials && try_mismatches(checker, checker->eager);
}

// The probes of every op, or NULL if the divergence went away once every value was returned.
static const Probe *pair_snapshots(const Trial *whole, const Snapshots *eager,
                                   const Snapshots *fused, Arena *arena) {
    const Graph *graph = whole->graph;
    Probe *probes = ARENA_ARRAY(arena, Probe, graph->node_count);
    int seen = graph->observations[whole->judgement.observation].node;
    for (int node = 0; node < graph->node_count; node++) {
        probes[node] = (Probe){snapshots_result(eager, node), snapshots_result(fused, node)};
        if (graph->nodes[node].call.in_place &&
            graph->nodes[node].storage == graph->nodes[seen].storage)
            seen = node > seen ? node : seen;
    }
    bool is_kept = whole->judgement.symptom == SYMPTOM_ZERO_SIGN ||
                   tensor_difference_at(whole->judge, seen, &probes[seen]).gross;
    return is_kept ? probes : NULL;
}

static const OpByOp *look_inside(Checker *checker, const Snapshots *fused) {
    const Trial *whole = checker->whole;
    Arena *arena = checker->arena;
    OpByOp *op_by_op = ARENA_ARRAY(arena, OpByOp, 1);
    op_by_op->eager = checker->eager;
    op_by_op->probes = pair_snapshots(whole, op_by_op->eager, fused, arena);
    if (op_by_op->probes)
        return op_by_op;
    int gross = NO_NODE;
    op_by_op->probes = graph_is_model(whole->graph)
                           ? probe_by_halves(checker->runner, whole, &gross, arena, checker->error)
                           : probe_case(checker->runner, whole, arena, checker->error);
    if (!op_by_op->probes)
        return NULL;
    const Snapshots *probed = probe_snapshots(whole->graph, op_by_op->probes, true, arena);
    for (int node = 0; node < whole->graph->node_count; node++) {
        bool is_probed = op_by_op->probes[node].fused && (gross == NO_NODE || node == gross);
        if (is_probed && !screen_op(checker, probed, node))
            return NULL;
    }
    return try_mismatches(checker, op_by_op->eager) ? op_by_op : NULL;
}

// Where no envelope reaches, the case is cleared only if every op has been seen to do right.
static void settle_verdict(const Checker *checker, Trial *trial) {
    if (!graph_is_large(trial->graph) || verdict_is_fault(trial->judgement.verdict))
        return;
    trial->test.ops_are_checked = !checker->is_partial && checker->unaccounted == NO_NODE;
    trial->judgement = judge_case(trial->judge, &trial->test);
    if (checker->unaccounted != NO_NODE)
        trial->context = arena_format(
            checker->arena,
            "%s does not give what eager makes of the same operands, though it does when cut out.",
            place_text(trial->graph, checker->unaccounted, checker->arena));
}

// Sets the checker's `fault`, or else `op_by_op` if the case diverges.
static bool examine(Checker *checker, const OpByOp **op_by_op) {
    const Graph *graph = checker->whole->graph;
    Target *target = runner_target(checker->runner);
    bool diverges = verdict_is_divergence(checker->whole->judgement.verdict);
    runner_forget_large(checker->runner);
    if (diverges) {
        checker->eager = snapshots_take(target->eager, graph, checker->arena, checker->error);
        if (!checker->eager || !try_first_of_each_kind(checker))
            return false;
        if (checker->fault)
            return true;
    }
    const Snapshots *fused = snapshots_take(target->fused, graph, checker->arena, checker->error);
    if (!fused)
        return false;
    for (int node = 0; node < graph->node_count; node++)
        if (!node_is_input(&graph->nodes[node]) && !screen_op(checker, fused, node))
            return false;
    if (!try_mismatches(checker, fused))
        return false;
    return checker->fault || !diverges || (*op_by_op = look_inside(checker, fused)) != NULL;
}

Trial *op_by_op_judge(Runner *runner, const Trial *trial, Arena *arena, Error *error) {
    Trial *same = arena_copy(arena, trial, sizeof *trial);
    if (!symptom_has_element(trial->judgement.symptom))
        return same;
    Checker checker = {runner, trial, arena, error, .unaccounted = NO_NODE};
    if (!examine(&checker, &same->op_by_op))
        return NULL;
    if (checker.fault && checker.fault->judgement.verdict <= trial->judgement.verdict)
        return checker.fault;
    settle_verdict(&checker, same);
    return same;
}

const Trial *op_by_op_run(Runner *runner, const Graph *graph, Arena *arena, Error *error) {
    if (graph_op_count(graph) < FEWEST_CHECKED_OPS && !graph_is_model(graph))
        return runner_run(runner, &graph, 1, arena, error);
    Trial *trial = runner_run_only(runner, &graph, 1, arena, error);
    if (!trial)
        return NULL;
    // The band comes last: it takes a dozen times a model's memory, and may not be needed.
    trial_judge(runner, trial, arena);
    if (verdict_is_fault(trial->judgement.verdict) && !graph_is_model(graph))
        return trial;
    trial = op_by_op_judge(runner, trial, arena, error);
    return trial && trial_judge_by_band(runner, trial, arena, error) ? trial : NULL;
}

const Trial *op_by_op_narrow(Runner *runner, const Trial *trial, int node, Arena *arena,
                             Error *error) {
    Trial *cut;
    if (!find_diverging_cut(runner, trial->op_by_op->eager, node, graph_op_count(trial->graph),
                            arena, &cut, error))
        return NULL;
    return cut ? cut : trial;
}
