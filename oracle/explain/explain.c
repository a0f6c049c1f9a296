#include "oracle/explain.h"

#include "oracle/explain/internal.h"
#include "oracle/explain/long_double.h"

#include <string.h>

// Runs that failed.

static void explain_failure(const Case *test, Arena *arena, Explanation *explanation) {
    static const char *const ENDINGS[] = {[RUN_RAISED] = "raises",
                                          [RUN_DIED] = "dies",
                                          [RUN_TIMED_OUT] = "times out",
                                          [RUN_OUT_OF_BOUNDS] = "is unsafe",
                                          [RUN_READ_UNWRITTEN] = "is unsafe",
                                          [RUN_RACED] = "is unsafe",
                                          [RUN_UNCHECKED] = "was not run"};
    enum { LONGEST_LINE = 200 };
    bool is_eager = test->eager->status != RUN_OK;
    const Result *failed = is_eager ? test->eager : test->fused;
    const char *message = failed->message ? failed->message : "no message";
    size_t length = strcspn(message, "\n");
    length = length < LONGEST_LINE ? length : LONGEST_LINE;
    while (length > 0 && (message[length] & 0xc0) == 0x80) // not within a UTF-8 character
        length--;
    const char *ending = ENDINGS[failed->status];
    explanation->headline =
        arena_format(arena, "%s%s: %.*s", is_eager ? "eager " : "", ending, (int)length, message);
    explanation->summary = arena_format(
        arena, "%s %s: %.*s", is_eager ? "Eager" : "Eager runs this graph, but the fused side",
        ending, (int)length, message);
}

// Shapes, dtypes, strides and aliasing.

static const char *storage_text(const Subject *subject, const Observed *observed) {
    const Graph *graph = subject->judge->graph;
    int storage = observed->storage;
    if (storage == subject->judgement->observation || storage < 0 ||
        storage >= graph->observation_count)
        return "its own storage";
    const Observation *other = &graph->observations[storage];
    return arena_format(subject->arena, "the storage of %s %s",
                        other->is_input ? "input" : "output", graph->nodes[other->node].name);
}

static const char *property_text(const Subject *subject, const Observed *observed) {
    const Layout *layout = &observed->layout;
    switch (subject->judgement->symptom) {
    case SYMPTOM_SHAPE:
        return arena_format(subject->arena, "shape %s", shape_text(&layout->shape).text);
    case SYMPTOM_DTYPE:
        return arena_format(subject->arena, "dtype %s", DTYPES[observed->dtype].name);
    case SYMPTOM_STRIDE:
        return arena_format(subject->arena, "strides %s",
                            explain_list(subject->arena, layout->strides, layout->shape.rank));
    default:
        return storage_text(subject, observed);
    }
}

static void explain_property(const Subject *subject, Explanation *explanation) {
    Symptom symptom = subject->judgement->symptom;
    const char *eager = property_text(subject, subject->eager);
    const char *fused = property_text(subject, subject->fused);
    const char *consequence =
        symptom == SYMPTOM_ALIAS    ? " A later write to it would have another effect."
        : symptom == SYMPTOM_STRIDE ? " A later view of it may fail, or see other elements."
                                    : "";
    if (!node_is_input(&subject->judge->graph->nodes[subject->observation->node]))
        explanation->origin = explanation->amplifier = subject->observation->node;
    explanation->headline = arena_format(subject->arena, "%s, eager gives %s", fused, eager);
    explanation->summary =
        arena_format(subject->arena, "On the fused side %s has %s, and in eager it has %s.%s",
                     subject->name, fused, eager, consequence);
}

// Values.

static void explain_values(Subject *subject, const Probe *probes, Explanation *explanation) {
    Judge *judge = subject->judge;
    Ref step = subject->observation->step;
    Arena *scratch = arena_new();
    long double **reference = NULL;
    propagation_bind(judge->propagation, subject->test->set);
    if (!judge->samples && judge_is_modelled(judge, step, subject->eager)) {
        reference = long_double_evaluate(judge->graph, judge->propagation, step, scratch);
        subject->reference = reference[step];
        subject->envelopes = propagate(judge->propagation, step);
    }
    Origin origin = origin_find(judge, subject->judgement, probes, reference, scratch);
    // Before a fault the sides may differ by rounding, which is not where it starts.
    bool is_fault =
        subject->judgement->verdict < VERDICT_UNSTABLE && origin.first_outside != NO_NODE;
    explanation->origin = is_fault ? origin.first_outside : origin.node;
    explanation->amplifier = is_fault ? origin.first_outside : origin.amplifier;
    if (subject->judgement->verdict == VERDICT_UNSTABLE)
        explanation->mechanism = MECHANISM_WORDS[origin.mechanism].name;
    explain_elements(subject, explanation);
    explanation->headline =
        arena_format(subject->arena, "%s, eager gives %s", explanation->elements[0].fused,
                     explanation->elements[0].eager);
    explanation->summary = explain_summary(subject, &origin, explanation);
    arena_free(scratch);
}

static void explain_whole_run(const Case *test, const Judgement *judgement,
                              Explanation *explanation) {
    if (judgement->verdict == VERDICT_REJECTED) {
        explanation->headline = "inputs outside an op's domain";
        explanation->summary =
            "An op does not accept these inputs, so neither side promises a result.";
    } else if (test->eager->count != test->fused->count) {
        explanation->headline = "another number of results";
        explanation->summary = "The fused side returns another number of results than eager.";
    } else {
        explanation->headline = "no difference";
        explanation->summary = "Both sides give the same results.";
    }
}

Explanation explain_case(Judge *judge, const Case *test, const Judgement *judgement,
                         const Probe *probes, Arena *arena) {
    Explanation explanation = {
        .origin = NO_NODE, .amplifier = NO_NODE, .nearer = "neither", .mechanism = ""};
    int index = judgement->observation;
    // The envelope to show is the one that the side at fault has left.
    Judge as_eager = *judge;
    if (judgement->verdict == VERDICT_EAGER_FAULT) {
        as_eager.propagation = judge_eager_propagation(judge);
        as_eager.profiles.fused = judge->profiles.eager;
        judge = &as_eager;
    }
    if (test->eager->status != RUN_OK ||
        (judgement->verdict != VERDICT_REJECTED && test->fused->status != RUN_OK)) {
        explain_failure(test, arena, &explanation);
    } else if (index < 0) {
        explain_whole_run(test, judgement, &explanation);
    } else {
        const Observation *observation = &judge->graph->observations[index];
        Subject subject = {
            .judge = judge,
            .test = test,
            .judgement = judgement,
            .arena = arena,
            .observation = observation,
            .name = arena_string(arena, judge->graph->nodes[observation->node].name),
            .eager = &test->eager->observed[index],
            .fused = &test->fused->observed[index],
        };
        if (judgement->element < 0)
            explain_property(&subject, &explanation);
        else
            explain_values(&subject, probes, &explanation);
    }
    return explanation;
}
