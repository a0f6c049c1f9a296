#include "analysis/op_by_op.h"

#include "analysis/failure.h"
#include "analysis/sharp_runs.h"
#include "gen/values/sharp.h"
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
    int value;     // NO_NODE, or the operand whose gradient differs
    bool is_legal; // on these operands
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

static int compare_worst_first(const void *left, const void *right) {
    const Mismatch *a = left, *b = right;
    if (a->is_legal != b->is_legal)
        return a->is_legal - b->is_legal;
    int order =
        (a->difference.size < b->difference.size) - (a->difference.size > b->difference.size);
    return order ? order : a->node - b->node;
}

static void note_mismatch(Checker *checker, Mismatch mismatch) {
    const Node *nodes = checker->whole->graph->nodes;
    for (Mismatch *at = checker->mismatches; at < checker->mismatches + checker->count; at++) {
        if (nodes[at->node].call.op == nodes[mismatch.node].call.op &&
            (at->value == NO_NODE) == (mismatch.value == NO_NODE)) {
            *at = compare_worst_first(&mismatch, at) < 0 ? mismatch : *at;
            return;
        }
    }
    *ARENA_PUSH(checker->arena, checker->mismatches, checker->count) = mismatch;
}

// Whether the op's own envelope holds both results. A framework-only op has none.
static bool is_own_rounding(const Checker *checker, const Graph *alone, int output,
                            const Probe *results, Arena *arena) {
    Observed *sides[2];
    for (int side = 0; side < COUNT_OF(sides); side++) {
        sides[side] = ARENA_ARRAY(arena, Observed, alone->observation_count);
        for (int i = 0; i < alone->observation_count; i++)
            sides[side][i].layout.shape = SHAPE(0); // nothing else is compared
        sides[side][output] = side ? *results->fused : *results->eager;
    }
    Result eager = {RUN_OK, NULL, alone->observation_count, sides[0]};
    Result fused = {RUN_OK, NULL, alone->observation_count, sides[1]};
    Judge *judge = judge_new(alone, target_profiles(runner_target(checker->runner), alone), arena);
    judge_take_samples(judge);
    Judgement judgement = judge_case(judge, &(Case){NULL, &eager, &fused, .values_only = true});
    return verdict_clears(judgement.verdict) || judgement.verdict == VERDICT_REJECTED;
}

static bool is_slight(DType dtype, const TensorDifference *difference) {
    return !difference->gross &&
           difference->size <= ldexp(SLIGHT_EPSILONS, 1 - DTYPES[dtype].precision);
}

// The envelope of a long sum is too wide to excuse anything: that takes a run on sharp inputs.
static void screen_result(Checker *checker, const Graph *alone, int output, Probe results,
                          Mismatch mismatch) {
    Arena *scratch = arena_new();
    int node = mismatch.value == NO_NODE ? mismatch.node : mismatch.value;
    mismatch.difference = tensor_difference_at(checker->whole->judge, node, &results);
    if (mismatch.difference.differs && !is_slight(results.eager->dtype, &mismatch.difference)) {
        bool is_legal = is_own_rounding(checker, alone, output, &results, scratch);
        mismatch.difference.gross &= !is_legal;
        mismatch.is_legal = is_legal;
        if (!is_legal || graph_has_long_sums(alone))
            note_mismatch(checker, mismatch);
    }
    arena_free(scratch);
}

static bool run_eagerly(Checker *checker, const Graph *alone, Arena *arena, Result *eager) {
    *eager = (Result){RUN_RAISED};
    bool ok = !alone || run_one_side(runner_target(checker->runner)->eager, alone, arena, eager,
                                     checker->error);
    checker->is_partial |= eager->status != RUN_OK;
    return ok;
}

static bool screen_op(Checker *checker, const Snapshots *fused, int node) {
    if (checker->whole->graph->nodes[node].call.op->outside)
        return true;
    Arena *scratch = arena_new();
    const Observed *result = snapshots_result(fused, node);
    const Graph *alone = result ? snapshots_cut(fused, node, 0, scratch) : NULL;
    Result eager;
    bool ok = run_eagerly(checker, alone, scratch, &eager);
    if (ok && eager.status == RUN_OK)
        screen_result(checker, alone, 0, (Probe){eager.observed, result},
                      (Mismatch){node, .value = NO_NODE});
    arena_free(scratch);
    return ok;
}

// The values have the same readers, of which this is the first.
static bool screen_gradients(Checker *checker, const Snapshots *fused, int reader,
                             const int *values, int count) {
    Arena *scratch = arena_new();
    const Graph *alone = snapshots_cut_backward(fused, values, count, scratch);
    Result eager;
    bool ok = run_eagerly(checker, alone, scratch, &eager);
    for (int i = 0; ok && eager.status == RUN_OK && i < count; i++) {
        Probe results = {&eager.observed[i], snapshots_gradient(fused, values[i])};
        checker->is_partial |= !results.fused;
        if (results.fused)
            screen_result(checker, alone, i, results, (Mismatch){reader, .value = values[i]});
    }
    arena_free(scratch);
    return ok;
}

// The operands that only one op reads are checked together, so that it runs once.
static bool screen_backward(Checker *checker, const Snapshots *fused, const GradientFlow *flow) {
    int *readers = ARENA_ARRAY(checker->arena, int, flow->output + 1);
    int *values = ARENA_ARRAY(checker->arena, int, flow->output + 1);
    for (int reader = 0; reader <= flow->output; reader++)
        for (int value = 0; value < reader; value++)
            readers[value] += gradient_flow_passes(flow, reader, value);
    bool ok = true;
    for (int reader = 0; ok && reader <= flow->output; reader++) {
        int count = 0;
        for (int value = 0; ok && value < reader; value++) {
            if (!readers[value] || !gradient_flow_passes(flow, reader, value))
                continue;
            if (readers[value] == 1)
                values[count++] = value;
            else
                ok = screen_gradients(checker, fused, reader, &value, 1);
            readers[value] = 0;
        }
        ok = ok && (count == 0 || screen_gradients(checker, fused, reader, values, count));
    }
    return ok;
}

static const char *place_text(const Graph *graph, int node, Arena *arena) {
    int place = 0;
    for (int i = 0; i <= node; i++)
        place += !node_is_input(&graph->nodes[i]);
    return arena_format(arena, "Op %d of %d, %s (`%s`),", place, graph_op_count(graph),
                        graph->nodes[node].call.op->name, graph->nodes[node].name);
}

static void convict(Checker *checker, const Mismatch *mismatch, Trial *cut) {
    const char *company =
        mismatch->value != NO_NODE       ? "its real operands, and the gradient that reaches it"
        : graph_op_count(cut->graph) > 1 ? "the ops that feed it, and their real operands"
                                         : "its real operands";
    const char *place = place_text(checker->whole->graph, mismatch->node, checker->arena);
    cut->context =
        cut->context ? arena_format(checker->arena, "%s is shown cut out. %s", place, cut->context)
                     : arena_format(checker->arena, "%s is shown cut out with %s.", place, company);
    checker->fault = cut;
}

static bool differs_in_value(const Judgement *judgement) {
    return verdict_is_divergence(judgement->verdict) && symptom_has_element(judgement->symptom) &&
           judgement->symptom != SYMPTOM_ZERO_SIGN;
}

static Trial *run_cut(Runner *runner, const Graph *cut, Arena *arena, Error *error) {
    Trial *trial = runner_run(runner, &cut, 1, arena, error);
    // A stride or a zero's sign that differs as well must not stand in front of the values.
    if (trial && !symptom_has_element(trial->judgement.symptom)) {
        trial->test.values_only = true;
        trial->judgement = judge_worst_result(trial->judge, &trial->test);
    }
    return trial;
}

// Compiles ever longer cuts that end at the node, until one diverges. `last` is NULL if there is no
// cut.
static bool run_longer_cuts(Runner *runner, const Snapshots *values, int node, int deepest,
                            Arena *arena, Trial **last, Error *error) {
    *last = NULL;
    for (int depth = 0; depth <= deepest && !(*last && differs_in_value(&(*last)->judgement));
         depth += depth ? depth : 1) {
        const Graph *cut = snapshots_cut(values, node, depth, arena);
        if (!cut || (*last && graph_op_count(cut) == graph_op_count((*last)->graph)))
            break;
        if (!(*last = run_cut(runner, cut, arena, error)))
            return false;
    }
    return true;
}

static bool try_mismatch(Checker *checker, const Snapshots *values, const Mismatch *mismatch) {
    Runner *runner = checker->runner;
    Trial *cut = NULL;
    if (mismatch->value != NO_NODE) {
        const Graph *alone = snapshots_cut_backward(values, &mismatch->value, 1, checker->arena);
        if (alone && !(cut = run_cut(runner, alone, checker->arena, checker->error)))
            return false;
    } else if (!run_longer_cuts(runner, values, mismatch->node,
                                mismatch->difference.gross ? DEEPEST_CUT : !mismatch->is_legal,
                                checker->arena, &cut, checker->error)) {
        return false;
    }
    if (cut && !(cut = sharp_runs_judge(runner, cut, checker->arena, checker->error)))
        return false;
    Verdict verdict = cut ? cut->judgement.verdict : VERDICT_INCOMPLETE;
    if (cut && differs_in_value(&cut->judgement) && verdict_is_fault(verdict))
        convict(checker, mismatch, cut);
    else if (mismatch->difference.gross && verdict != VERDICT_UNSTABLE)
        checker->unaccounted = mismatch->node;
    checker->is_partial |=
        !mismatch->is_legal && (verdict == VERDICT_INCOMPLETE || verdict == VERDICT_UNEXPLAINED);
    return true;
}

static bool try_mismatches(Checker *checker, const Snapshots *values) {
    if (checker->count > 1)
        qsort(checker->mismatches, (size_t)checker->count, sizeof(Mismatch), compare_worst_first);
    for (int i = 0; i < checker->count && !checker->fault; i++) {
        const Mismatch *mismatch = &checker->mismatches[i];
        if (i >= MOST_SUSPECTED_OPS && mismatch->is_legal)
            break;
        if (!try_mismatch(checker, values, mismatch))
            return false;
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
            note_mismatch(checker, (Mismatch){nodes[i], difference, NO_NODE});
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
        checker->eager = snapshots_take(target->eager, graph, NULL, checker->arena, checker->error);
        if (!checker->eager || !try_first_of_each_kind(checker))
            return false;
        if (checker->fault)
            return true;
    }
    const GradientFlow *flow = gradient_flow_find(graph, checker->arena);
    checker->is_partial |= !flow && graph_has_gradients(graph);
    const Snapshots *fused =
        snapshots_take(target->fused, graph, flow, checker->arena, checker->error);
    if (!fused || (flow && !screen_backward(checker, fused, flow)))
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

// One node stands for a whole backward pass, so only a look at each op names the one at fault.
static bool is_wrong_in_backward_pass(const Trial *trial) {
    const Graph *graph = trial->graph;
    if (!verdict_is_fault(trial->judgement.verdict) || trial->judgement.observation < 0)
        return false;
    const Node *node = &graph->nodes[graph->observations[trial->judgement.observation].node];
    if (!node_is_gradient(node))
        return false;
    const Node *last = node_first_operand(graph, node);
    for (int i = 0; i < node_operand_count(last); i++)
        if (!node_is_input(&graph->nodes[node_operand(last, i)]))
            return true;
    return false;
}

const Trial *op_by_op_run(Runner *runner, const Graph *graph, Arena *arena, Error *error) {
    Trial *trial = runner_run_only(runner, &graph, 1, arena, error);
    if (!trial)
        return NULL;
    trial_judge(runner, trial, arena);
    if (graph_op_count(graph) <= MOST_PROBED_OPS &&
        !(trial = sharp_runs_judge(runner, trial, arena, error)))
        return NULL;
    bool is_decided = graph_is_model(graph) ? trial->context != NULL
                                            : verdict_is_fault(trial->judgement.verdict) ||
                                                  graph_op_count(graph) < FEWEST_CHECKED_OPS;
    if (!is_decided || is_wrong_in_backward_pass(trial))
        trial = op_by_op_judge(runner, trial, arena, error);
    // The band comes last: it takes a dozen times a model's memory, and may not be needed.
    return trial && trial_judge_by_band(runner, trial, arena, error) ? trial : NULL;
}

const Trial *op_by_op_narrow(Runner *runner, const Trial *trial, int node, Arena *arena,
                             Error *error) {
    Trial *cut;
    if (!run_longer_cuts(runner, trial->op_by_op->eager, node, graph_op_count(trial->graph), arena,
                         &cut, error))
        return NULL;
    return cut && differs_in_value(&cut->judgement) ? cut : trial;
}
