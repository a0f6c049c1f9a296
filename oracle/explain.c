#include "oracle/explain.h"

#include "ir/text.h"
#include "oracle/band.h"
#include "oracle/course.h"
#include "oracle/reference.h"

#include <string.h>

// The observation that a judgement names, and what is known of it.
typedef struct {
    Judge *judge;
    const Case *test;
    const Judgement *judgement;
    Arena *arena;
    const Observation *observation;
    const char *name;
    const Observed *eager, *fused;
    const Envelope *envelopes;    // or NULL
    const long double *reference; // or NULL
} Subject;

static const char *list_text(Arena *arena, const int64_t *items, int count) {
    Shape list = {.rank = count};
    memcpy(list.dims, items, sizeof *items * (size_t)count);
    return arena_string(arena, shape_text(&list).text);
}

static const char *index_text(Arena *arena, const Shape *shape, int64_t element) {
    int64_t index[SHAPE_CAPACITY];
    for (int dim = shape->rank - 1; dim >= 0; dim--) {
        index[dim] = element % shape->dims[dim];
        element /= shape->dims[dim];
    }
    return list_text(arena, index, shape->rank);
}

static const char *value_text(Arena *arena, DType dtype, Cell value) {
    bool is_nan = dtype_is_float(dtype) && isnan(value.f);
    return is_nan ? "nan" : arena_string(arena, number_text(dtype, value).text);
}

// Runs that failed.

static void explain_failure(const Case *test, Arena *arena, Explanation *explanation) {
    static const char *const ENDINGS[] = {
        [RUN_RAISED] = "raises", [RUN_DIED] = "dies", [RUN_TIMED_OUT] = "times out"};
    enum { LONGEST_LINE = 200 };
    bool is_eager = test->eager->status != RUN_OK;
    const Result *failed = is_eager ? test->eager : test->fused;
    const char *message = failed->message ? failed->message : "no message";
    size_t length = strcspn(message, "\n");
    length = length < LONGEST_LINE ? length : LONGEST_LINE;
    while (length > 0 && (message[length] & 0xc0) == 0x80) { // not within a UTF-8 character
        length--;
    }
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
        storage >= graph->observation_count) {
        return "its own storage";
    }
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
                            list_text(subject->arena, layout->strides, layout->shape.rank));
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
    if (!node_is_input(&subject->judge->graph->nodes[subject->observation->node])) {
        explanation->origin = explanation->amplifier = subject->observation->node;
    }
    explanation->headline = arena_format(subject->arena, "%s, eager gives %s", fused, eager);
    explanation->summary =
        arena_format(subject->arena, "On the fused side %s has %s, and in eager it has %s.%s",
                     subject->name, fused, eager, consequence);
}

// Values.

static bool find_reference(const Subject *subject, int64_t element, long double *value) {
    const Case *test = subject->test;
    int index = subject->judgement->observation;
    if (subject->reference) {
        *value = subject->reference[element];
        return true;
    }
    if (!band_covers(test->band, test->band_count, index, subject->eager)) {
        return false;
    }
    const Observed *run = &test->band[0].observed[index];
    Cell cell = dtype_load(run->dtype, run->data, element);
    *value = dtype_is_float(run->dtype) ? (long double)cell.f : (long double)cell.i;
    return true;
}

// With the digits of an f32, unless it takes more to tell the sides apart or the range is wider.
static const char *reference_text(Arena *arena, DType dtype, long double value) {
    if (!dtype_is_float(dtype)) {
        return value_text(arena, dtype, (Cell){.i = (int64_t)value});
    }
    if (dtype != DTYPE_F64 && isnormal((float)value)) {
        return value_text(arena, DTYPE_F32, (Cell){.f = (double)(float)value});
    }
    if (value == 0 || !isfinite(value) || (dtype == DTYPE_F64 && isnormal((double)value))) {
        return value_text(arena, DTYPE_F64, (Cell){.f = (double)value});
    }
    return arena_format(arena, "%.8Lg", value);
}

static ElementReport report_element(const Subject *subject, int64_t element) {
    Arena *arena = subject->arena;
    DType dtype = subject->eager->dtype;
    long double reference;
    return (ElementReport){
        .tensor = subject->name,
        .index = index_text(arena, &subject->eager->layout.shape, element),
        .eager = value_text(arena, dtype, dtype_load(dtype, subject->eager->data, element)),
        .fused = value_text(arena, dtype, dtype_load(dtype, subject->fused->data, element)),
        .reference = find_reference(subject, element, &reference)
                         ? reference_text(arena, dtype, reference)
                         : "",
        .envelope =
            subject->envelopes
                ? arena_string(arena, envelope_text(dtype, &subject->envelopes[element]).text)
                : "",
    };
}

// Which elements are worth showing: those with a side outside the envelope, then the gross ones.
typedef struct {
    int64_t element;
    int grade;
    double size;
} Candidate;

static Candidate grade_element(const Subject *subject, Yardstick *yardstick, int64_t element) {
    DType dtype = subject->eager->dtype;
    Cell eager = dtype_load(dtype, subject->eager->data, element);
    Cell fused = dtype_load(dtype, subject->fused->data, element);
    if (difference_symptom(dtype, eager, fused) == SYMPTOM_NONE) {
        return (Candidate){0};
    }
    const Envelope *envelope = subject->envelopes ? &subject->envelopes[element] : NULL;
    bool one_outside = envelope && envelope_contains(dtype, envelope, eager) !=
                                       envelope_contains(dtype, envelope, fused);
    int grade = 1 + difference_is_gross(yardstick, eager, fused) + 2 * one_outside;
    return (Candidate){element, grade, difference_size(dtype, eager, fused)};
}

static void report_elements(const Subject *subject, Explanation *explanation) {
    enum { OTHERS = MAX_REPORTED_ELEMENTS - 1 };
    const Judgement *judgement = subject->judgement;
    const Case *test = subject->test;
    const uint8_t *excused = test->excused ? test->excused[judgement->observation] : NULL;
    Yardstick yardstick =
        judge_yardstick(subject->judge, subject->observation->step, subject->eager);
    Candidate best[OTHERS] = {0};
    for (int64_t i = 0; i < yardstick.count; i++) {
        if (i == judgement->element || (excused && excused[i])) {
            continue;
        }
        Candidate candidate = grade_element(subject, &yardstick, i);
        for (int k = 0; k < OTHERS; k++) {
            if (candidate.grade > best[k].grade ||
                (candidate.grade == best[k].grade && candidate.size > best[k].size)) {
                Candidate displaced = best[k];
                best[k] = candidate;
                candidate = displaced;
            }
        }
    }
    explanation->elements[explanation->element_count++] =
        report_element(subject, judgement->element);
    for (int k = 0; k < OTHERS && best[k].grade > 0; k++) {
        explanation->elements[explanation->element_count++] =
            report_element(subject, best[k].element);
    }
}

static long double distance_to(DType dtype, Cell cell, long double reference) {
    if (!dtype_is_float(dtype)) {
        return fabsl((long double)cell.i - reference);
    }
    // Inf is the right answer for a reference beyond the dtype's range.
    Cell rounded = {.f = dtype_round(dtype, (double)reference)};
    if (!isfinite(cell.f) || !isfinite(reference)) {
        return difference_symptom(dtype, cell, rounded) == SYMPTOM_NONE ? 0 : HUGE_VALL;
    }
    return fabsl((long double)cell.f - reference);
}

static const char *nearer_side(const Subject *subject) {
    int64_t element = subject->judgement->element;
    DType dtype = subject->eager->dtype;
    long double reference;
    if (!find_reference(subject, element, &reference)) {
        return "neither";
    }
    long double eager =
        distance_to(dtype, dtype_load(dtype, subject->eager->data, element), reference);
    long double fused =
        distance_to(dtype, dtype_load(dtype, subject->fused->data, element), reference);
    return eager < fused ? "eager" : fused < eager ? "fused" : "neither";
}

static const char *op_name(const Subject *subject, int node) {
    return subject->judge->graph->nodes[node].call.op->name;
}

// "clamp and log": the ops after `from` up to the amplifier, or that alone if they are many.
static const char *amplifiers_text(const Subject *subject, const Course *course, int from) {
    const char *text = op_name(subject, course->amplifier);
    int between[2];
    int count = 0;
    for (int node = from + 1; node < course->amplifier; node++) {
        if (course->on_path[node]) {
            if (count == COUNT_OF(between)) {
                return text;
            }
            between[count++] = node;
        }
    }
    for (int i = count - 1; i >= 0; i--) {
        text = arena_format(subject->arena, "%s%s%s", op_name(subject, between[i]),
                            i == count - 1 ? " and " : ", ", text);
    }
    return text;
}

static const char *course_sentence(const Subject *subject, const Course *course) {
    Arena *arena = subject->arena;
    if (course->origin == NO_NODE) {
        return "";
    }
    const char *origin = op_name(subject, course->origin);
    const char *where =
        arena_format(arena, ", where %s", MECHANISM_WORDS[course->mechanism].clause);
    if (subject->judgement->from_band && course->mechanism == MECHANISM_ROUNDING) {
        where = "";
    }
    int site = course->mechanism_node;
    if (!course->observed) {
        return arena_format(arena, "Correct results can first differ grossly in %s%s. ", origin,
                            where);
    }
    if (site < course->origin) {
        return arena_format(arena, "The difference starts in %s%s, and first shows in %s. ",
                            op_name(subject, site), where, origin);
    }
    const char *text = arena_format(arena, "The difference starts in %s", origin);
    if (site != course->origin) {
        text = arena_format(arena, "%s and is amplified by %s", text, op_name(subject, site));
    }
    if (site >= course->amplifier) {
        return arena_format(arena, "%s%s. ", text, where);
    }
    return arena_format(arena, "%s%s, and %s by %s. ", text, where,
                        site == course->origin ? "is amplified" : "then",
                        amplifiers_text(subject, course, site));
}

static const char *nearer_sentence(Arena *arena, const Explanation *explanation) {
    const char *reference = explanation->elements[0].reference;
    if (strcmp(explanation->nearer, "neither") == 0) {
        return "";
    }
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

static const char *fault_summary(const Subject *subject, const Course *course,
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
    const char *first = course->first_outside == NO_NODE
                            ? ""
                            : arena_format(arena, " The first wrong result is that of %s.",
                                           op_name(subject, course->first_outside));
    return arena_format(
        arena, "%s. Whatever the rounding and order, correct arithmetic gives %s%s.%s", facts,
        worst->envelope[0] == '[' ? "a value in " : "", worst->envelope, first);
}

static const char *unexplained_summary(const Subject *subject, const ElementReport *worst) {
    const char *reason =
        subject->envelopes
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

static const char *value_summary(const Subject *subject, const Course *course,
                                 const Explanation *explanation) {
    Arena *arena = subject->arena;
    switch (subject->judgement->verdict) {
    case VERDICT_UNSTABLE:
        return arena_format(arena, "%s%s%s", course_sentence(subject, course),
                            subject->judgement->from_band
                                ? "The framework's float64 run moves about as much when its values "
                                  "are perturbed, which is weaker evidence than an envelope."
                                : "Correct arithmetic can give either result.",
                            nearer_sentence(arena, explanation));
    case VERDICT_UNEXPLAINED:
        return unexplained_summary(subject, &explanation->elements[0]);
    case VERDICT_NOISE:
        return "The sides differ only slightly, and nothing shows either to be at fault.";
    default:
        return fault_summary(subject, course, &explanation->elements[0]);
    }
}

static void explain_values(Subject *subject, const Probe *probes, Explanation *explanation) {
    Judge *judge = subject->judge;
    Ref step = subject->observation->step;
    Arena *scratch = arena_new();
    long double **reference = NULL;
    bounds_bind(judge->bounds, subject->test->set);
    if (judge_is_modelled(judge, step, subject->eager)) {
        reference = reference_evaluate(judge->graph, judge->bounds, step, scratch);
        subject->reference = reference[step];
        subject->envelopes = bounds_of(judge->bounds, step);
    }
    Course course = course_find(judge, subject->judgement, probes, reference, scratch);
    // Before a fault the sides may differ by rounding, which is not where it starts.
    bool is_fault =
        subject->judgement->verdict < VERDICT_UNSTABLE && course.first_outside != NO_NODE;
    explanation->origin = is_fault ? course.first_outside : course.origin;
    explanation->amplifier = is_fault ? course.first_outside : course.amplifier;
    if (subject->judgement->verdict == VERDICT_UNSTABLE) {
        explanation->mechanism = MECHANISM_WORDS[course.mechanism].name;
    }
    explanation->nearer = nearer_side(subject);
    report_elements(subject, explanation);
    explanation->headline =
        arena_format(subject->arena, "%s, eager gives %s", explanation->elements[0].fused,
                     explanation->elements[0].eager);
    explanation->summary = value_summary(subject, &course, explanation);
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
        if (judgement->element < 0) {
            explain_property(&subject, &explanation);
        } else {
            explain_values(&subject, probes, &explanation);
        }
    }
    return explanation;
}
