// The sentences that explain a difference in values.
#include "oracle/explain/internal.h"
#include "oracle/judge/float64_band.h"

#include <string.h>

// Where a graph has the op several times, the node's name says which is meant.
static const char *op_name(const Subject *subject, int node) {
    const Graph *graph = subject->judge->graph;
    const Op *op = graph->nodes[node].call.op;
    for (int other = 0; other < graph->node_count; other++)
        if (other != node && graph->nodes[other].call.op == op)
            return arena_format(subject->arena, "%s (`%s`)", op->name, graph->nodes[node].name);
    return op->name;
}

// "clamp and log": the ops after `from` up to the amplifier, or that alone if they are many.
static const char *amplifiers_text(const Subject *subject, const Origin *origin, int from) {
    const char *text = op_name(subject, origin->amplifier);
    int between[2];
    int count = 0;
    for (int node = from + 1; node < origin->amplifier; node++) {
        if (origin->on_path[node]) {
            if (count == COUNT_OF(between))
                return text;
            between[count++] = node;
        }
    }
    for (int i = count - 1; i >= 0; i--) {
        text = arena_format(subject->arena, "%s%s%s", op_name(subject, between[i]),
                            i == count - 1 ? " and " : ", ", text);
    }
    return text;
}

static const char *origin_sentence(const Subject *subject, const Origin *origin) {
    Arena *arena = subject->arena;
    if (origin->node == NO_NODE)
        return "";
    const char *start = op_name(subject, origin->node);
    const char *where =
        arena_format(arena, ", where %s", MECHANISM_WORDS[origin->mechanism].clause);
    if (subject->judgement->from_band && origin->mechanism == MECHANISM_ROUNDING)
        where = "";
    int site = origin->mechanism_node;
    if (!origin->observed) {
        return arena_format(arena, "Correct results can first differ grossly in %s%s. ", start,
                            where);
    }
    if (site < origin->node) {
        return arena_format(arena, "The difference starts in %s%s, and first shows in %s. ",
                            op_name(subject, site), where, start);
    }
    const char *text = arena_format(arena, "The difference starts in %s", start);
    if (site != origin->node)
        text = arena_format(arena, "%s and is amplified by %s", text, op_name(subject, site));
    if (site >= origin->amplifier)
        return arena_format(arena, "%s%s. ", text, where);
    return arena_format(arena, "%s%s, and %s by %s. ", text, where,
                        site == origin->node ? "is amplified" : "then",
                        amplifiers_text(subject, origin, site));
}

static const char *nearer_sentence(Arena *arena, const Explanation *explanation) {
    const char *reference = explanation->elements[0].reference;
    if (strcmp(explanation->nearer, "neither") == 0)
        return "";
    return arena_format(arena, " %s the further side from the high-precision result, %s.",
                        strcmp(explanation->nearer, "eager") == 0 ? "Fused is" : "Eager is",
                        reference);
}

static const char *place_text(const Subject *subject, const ElementReport *worst) {
    const char *index = subject->eager->layout.shape.rank > 0 ? worst->index : "";
    return arena_format(
        subject->arena,
        subject->observation->is_input ? "%s%s (of the input's buffer, after the call)" : "%s%s",
        worst->tensor, index);
}

static const char *fault_summary(const Subject *subject, const Origin *origin,
                                 const ElementReport *worst) {
    Arena *arena = subject->arena;
    bool is_fused = subject->judgement->verdict == VERDICT_MISCOMPILE;
    const char *facts = arena_format(
        arena, "%s gives %s for %s, and %s gives %s", is_fused ? "The fused side" : "Eager",
        is_fused ? worst->fused : worst->eager, place_text(subject, worst),
        is_fused ? "eager" : "the fused side", is_fused ? worst->eager : worst->fused);
    if (subject->judgement->from_band) {
        return arena_format(arena,
                            "%s. The framework's float64 run gives %s, and stays near that when "
                            "its values are perturbed. This is weaker evidence than an envelope, "
                            "since the result depends on an op that unfuse does not model.",
                            facts, worst->reference);
    }
    if (subject->observation->is_input && !subject->observation->written) {
        return arena_format(arena, "%s. No op writes to that input, so it must keep its bits.",
                            facts);
    }
    const char *first = origin->first_outside == NO_NODE
                            ? ""
                            : arena_format(arena, " The first wrong result is that of %s.",
                                           op_name(subject, origin->first_outside));
    return arena_format(
        arena, "%s. Whatever the rounding and order, correct arithmetic gives %s%s.%s", facts,
        worst->envelope[0] == '[' ? "a value in " : "", worst->envelope, first);
}

static const char *unexplained_summary(const Subject *subject, const ElementReport *worst) {
    bool has_added_nan = strcmp(worst->fused, "nan") == 0 &&
                         band_may_add_nan(subject->judge->graph, subject->judgement->observation);
    const char *reason =
        has_added_nan ? "The graph differentiates several outputs, and a compiled backward pass "
                        "feeds zeros into the others, which may give NaN. Check one at a time."
        : subject->judgement->is_unbounded ? "The graph is too deep for an envelope."
        : *worst->envelope
            ? arena_format(subject->arena,
                           "Both are outside the envelope, %s: either both are wrong, or unfuse's "
                           "model of an op is.",
                           worst->envelope)
        : subject->judge->graph->steps[subject->observation->step].opaque
            ? "The result depends on an op that unfuse does not model, and float64 runs do not "
              "show which side is right."
            : "Both have another shape or dtype than unfuse expects, so it has no envelope.";
    return arena_format(subject->arena, "The fused side gives %s for %s, and eager gives %s. %s",
                        worst->fused, place_text(subject, worst), worst->eager, reason);
}

const char *explain_summary(const Subject *subject, const Origin *origin,
                            const Explanation *explanation) {
    Arena *arena = subject->arena;
    switch (subject->judgement->verdict) {
    case VERDICT_UNSTABLE:
        return arena_format(arena, "%s%s%s", origin_sentence(subject, origin),
                            subject->judgement->from_band
                                ? "The framework's float64 run moves about as much when its values "
                                  "are perturbed, which is weaker evidence than an envelope."
                            : subject->judgement->is_unbounded
                                ? "The graph is too deep for an envelope, but no op gives a wrong "
                                  "result for the operands that it gets."
                                : "Correct arithmetic can give either result.",
                            nearer_sentence(arena, explanation));
    case VERDICT_UNEXPLAINED:
        return unexplained_summary(subject, &explanation->elements[0]);
    case VERDICT_NOISE:
        return "The sides differ only slightly, and nothing shows either to be at fault.";
    default:
        return fault_summary(subject, origin, &explanation->elements[0]);
    }
}
