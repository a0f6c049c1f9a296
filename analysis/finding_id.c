#include "analysis/finding_id.h"

#include "analysis/failure.h"
#include "ir/kin.h"
#include "ir/ops/route.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static const char *hash_text(const char *text, Arena *arena) {
    return arena_format(arena, "%016" PRIx64, (uint64_t)XXH3_64bits(text, strlen(text)));
}

static const char *spell_pattern(const Graph *graph, const bool *wild, Arena *arena) {
    const char *pattern = "";
    for (int i = 0; i < graph->node_count; i++) {
        const Call *call = &graph->nodes[i].call;
        if (call->op)
            pattern =
                arena_format(arena, "%s%s%s%s", pattern, *pattern ? " " : "",
                             wild[i] ? "*" : call->op->name, call->in_place && !wild[i] ? "_" : "");
    }
    return pattern;
}

// The reducer moves toward f32, i64 and bool, so any other dtype that is left is part of the fault.
// Not so f64, which stays whenever a value is beyond the range of f32.
static int telling_size(DType dtype) {
    bool is_plain =
        dtype == DTYPE_F32 || dtype == DTYPE_F64 || dtype == DTYPE_I64 || dtype == DTYPE_BOOL;
    return is_plain ? 0 : DTYPES[dtype].size;
}

// Kin are taken for one op, unless their dtypes tell two faults apart.
static const char *site_in_ops(const Graph *graph, const bool *wild, Arena *arena) {
    const char *group = "";
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        // One lowering serves all the ops that take a route.
        if (node->call.route)
            return arena_format(arena, "%s%s", ROUTE_NAMES[node->call.route],
                                node->call.in_place ? "_" : "");
        if (node_is_input(node) || wild[i])
            continue;
        const Op *kin = op_kin(node->call.op);
        group = arena_format(arena, "%s %s%s %d", group, (kin ? kin : node->call.op)->name,
                             node->call.in_place ? "_" : "",
                             kin ? telling_size(node_first_operand(graph, node)->dtype) : 0);
    }
    return group;
}

// Any pointwise op rounds, so where a later op amplifies that, it does not matter which one did.
static const char *site_of_instability(const Repro *repro, const Diagnosis *diagnosis,
                                       Arena *arena) {
    const Explanation *explanation = &diagnosis->explanation;
    if (diagnosis->trial->judgement.symptom == SYMPTOM_ZERO_SIGN &&
        graph_op_count(diagnosis->trial->graph) > 1)
        return repro->symptom;
    // Triton flushes in nearly every op.
    if (strcmp(repro->cause, "flush_to_zero") == 0 &&
        device_runs_gpu_code(device_of_target(repro->target)))
        return "";
    const Op *origin = explanation->origin == NO_NODE
                           ? NULL
                           : diagnosis->trial->graph->nodes[explanation->origin].call.op;
    bool is_amplified = explanation->origin != explanation->amplifier;
    bool only_rounds = origin && origin->family == FAMILY_POINTWISE && is_amplified;
    return arena_format(arena, "%s %s%s", !origin || only_rounds ? "*" : origin->name,
                        is_amplified ? "amplified " : "", repro->mechanism);
}

// A write out of bounds kills the process, spoils a value now and then, or does nothing, as the
// heap happens to lie. Any other op or setting changes that, so neither the swaps nor the search
// for a cause can be trusted.
static bool is_overrun(const Diagnosis *diagnosis) {
    const Trial *trial = diagnosis->trial;
    if (trial->judgement.verdict == VERDICT_MISCOMPILE)
        return diagnosis->is_flaky;
    const char *message = case_message(&trial->test);
    return trial->judgement.verdict == VERDICT_CRASH &&
           trial->judgement.symptom == SYMPTOM_SIGNAL &&
           (strstr(message, "SIGABRT") || strstr(message, "SIGSEGV"));
}

int finding_overrunning_reduction(const Diagnosis *diagnosis) {
    const Graph *graph = diagnosis->trial->graph;
    bool is_caught = diagnosis->trial->judgement.symptom == SYMPTOM_OUT_OF_BOUNDS &&
                     diagnosis->on_the_cpu == CPU_NOT_ASKED;
    if (!(is_overrun(diagnosis) || is_caught) || graph_op_count(graph) < 2)
        return NO_NODE;
    for (int i = graph->node_count - 1; i >= 0; i--)
        if (graph->nodes[i].call.op && graph->nodes[i].call.op->family == FAMILY_REDUCTION)
            return i;
    return NO_NODE;
}

static const char *site_of(const Repro *repro, const Diagnosis *diagnosis, const Failure *failure,
                           const bool *wild, Arena *arena) {
    const Graph *graph = diagnosis->trial->graph;
    if (failure->verdict == VERDICT_UNSTABLE)
        return site_of_instability(repro, diagnosis, arena);
    if (failure->digest[0])
        return failure->digest;
    if (failure->symptom == SYMPTOM_ALIAS || diagnosis->cause_is_one_fault)
        return "";
    if (stale_guard(graph))
        return TRAIT_NAMES[__builtin_ctz(stale_guard(graph))];
    if (finding_overrunning_reduction(diagnosis) != NO_NODE)
        return FAMILY_NAMES[FAMILY_REDUCTION];
    // Any of a dozen ops turns a wrong zero into a wrong value, and as many constants fold to one.
    if (failure->verdict == VERDICT_MISCOMPILE && diagnosis->is_wrong_zero)
        return SYMPTOM_NAMES[SYMPTOM_ZERO_SIGN];
    return site_in_ops(graph, wild, arena);
}

void finding_id_assign(Repro *repro, const Diagnosis *diagnosis, const bool *wild, Arena *arena) {
    const Trial *trial = diagnosis->trial;
    Failure failure = failure_of(&trial->test, &trial->judgement);
    repro->graph = graph_to_text(trial->graph, arena);
    repro->pattern = spell_pattern(trial->graph, wild, arena);
    repro->id = hash_text(
        arena_format(arena, "%s %016" PRIx64, repro->target, graph_hash(trial->graph)), arena);
    Symptom kind = symptom_has_element(failure.symptom) ? SYMPTOM_VALUE : failure.symptom;
    repro->finding = hash_text(
        arena_format(arena, "%s|%s|%s|%s|%s", target_on_hardware(repro->target).text,
                     repro->verdict, SYMPTOM_NAMES[kind], is_overrun(diagnosis) ? "" : repro->cause,
                     site_of(repro, diagnosis, &failure, wild, arena)),
        arena);
}

void finding_id_assign_by_site(Repro *repro, const char *site, Arena *arena) {
    repro->finding = hash_text(
        arena_format(arena, "%s|%s|%s|%s", repro->target, repro->verdict, repro->cause, site),
        arena);
    repro->id = hash_text(arena_format(arena, "%s %s", repro->finding, repro->kernel), arena);
}
