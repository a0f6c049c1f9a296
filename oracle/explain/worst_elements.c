// Picks the elements that an explanation shows, and spells out what is known of each.
#include "ir/text.h"
#include "oracle/explain/internal.h"
#include "oracle/explain/long_double.h"
#include "oracle/judge/cone.h"
#include "oracle/judge/float64_band.h"

#include <string.h>

const char *explain_list(Arena *arena, const int64_t *items, int count) {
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
    return explain_list(arena, index, shape->rank);
}

static const char *value_text(Arena *arena, DType dtype, Cell value) {
    bool is_nan = dtype_is_float(dtype) && isnan(value.f);
    return is_nan ? "nan" : arena_string(arena, number_text(dtype, value).text);
}

typedef struct {
    bool has_envelope, has_reference;
    Envelope envelope;
    long double reference;
} Facts;

static Facts facts_from_cone(const Subject *subject, int64_t element) {
    Facts facts = {0};
    Arena *scratch = arena_new();
    const Cone *cone =
        cone_new(subject->judge, subject->observation->step, &element, 1, NULL, scratch);
    if (cone) {
        long double **values =
            long_double_evaluate(cone->judge->graph, cone->judge->propagation, cone->step, scratch);
        facts = (Facts){true, true, *cone_envelope(cone, element),
                        values[cone->step][cone_place(cone, element)]};
    }
    arena_free(scratch);
    return facts;
}

static Facts facts_of(const Subject *subject, int64_t element) {
    if (subject->envelopes)
        return (Facts){true, true, subject->envelopes[element], subject->reference[element]};
    Facts facts = {0};
    if (judge_is_modelled(subject->judge, subject->observation->step, subject->eager))
        facts = facts_from_cone(subject, element);
    const Case *test = subject->test;
    int index = subject->judgement->observation;
    if (!facts.has_reference && band_covers(test->band, test->band_count, index, subject->eager)) {
        const Observed *run = &test->band[0].observed[index];
        Cell cell = dtype_load(run->dtype, run->data, element);
        facts.reference = dtype_is_float(run->dtype) ? (long double)cell.f : (long double)cell.i;
        facts.has_reference = true;
    }
    return facts;
}

// With the digits of an f32, unless it takes more to tell the sides apart or the range is wider.
static const char *reference_text(Arena *arena, DType dtype, long double value) {
    if (!dtype_is_float(dtype))
        return value_text(arena, dtype, (Cell){.i = (int64_t)value});
    if (dtype != DTYPE_F64 && isnormal((float)value))
        return value_text(arena, DTYPE_F32, (Cell){.f = (double)(float)value});
    if (value == 0 || !isfinite(value) || (dtype == DTYPE_F64 && isnormal((double)value)))
        return value_text(arena, DTYPE_F64, (Cell){.f = (double)value});
    return arena_format(arena, "%.8Lg", value);
}

static ElementReport report_element(const Subject *subject, int64_t element) {
    Arena *arena = subject->arena;
    DType dtype = subject->eager->dtype;
    Facts facts = facts_of(subject, element);
    return (ElementReport){
        .tensor = subject->name,
        .index = index_text(arena, &subject->eager->layout.shape, element),
        .eager = value_text(arena, dtype, dtype_load(dtype, subject->eager->data, element)),
        .fused = value_text(arena, dtype, dtype_load(dtype, subject->fused->data, element)),
        .reference = facts.has_reference ? reference_text(arena, dtype, facts.reference) : "",
        .envelope = facts.has_envelope
                        ? arena_string(arena, envelope_text(dtype, &facts.envelope).text)
                        : "",
    };
}

// Which elements are worth showing: those with a side outside the envelope, then the gross ones.
typedef struct {
    int64_t element;
    int grade;
    double size;
} Candidate;

static Candidate grade_element(const Subject *subject, Scale *scale, int64_t element) {
    DType dtype = subject->eager->dtype;
    Cell eager = dtype_load(dtype, subject->eager->data, element);
    Cell fused = dtype_load(dtype, subject->fused->data, element);
    if (difference_symptom(dtype, eager, fused) == SYMPTOM_NONE)
        return (Candidate){0};
    const Envelope *envelope = subject->envelopes ? &subject->envelopes[element] : NULL;
    bool one_outside = envelope && envelope_contains(dtype, envelope, eager) !=
                                       envelope_contains(dtype, envelope, fused);
    int grade = 1 + difference_is_gross(scale, eager, fused) + 2 * one_outside;
    return (Candidate){element, grade, difference_size(dtype, eager, fused)};
}

static long double distance_to(DType dtype, Cell cell, long double reference) {
    if (!dtype_is_float(dtype))
        return fabsl((long double)cell.i - reference);
    // Inf is the right answer for a reference beyond the dtype's range.
    Cell rounded = {.f = dtype_round(dtype, (double)reference)};
    if (!isfinite(cell.f) || !isfinite(reference))
        return difference_symptom(dtype, cell, rounded) == SYMPTOM_NONE ? 0 : HUGE_VALL;
    return fabsl((long double)cell.f - reference);
}

static const char *nearer_side(const Subject *subject) {
    int64_t element = subject->judgement->element;
    DType dtype = subject->eager->dtype;
    Facts facts = facts_of(subject, element);
    if (!facts.has_reference)
        return "neither";
    long double reference = facts.reference;
    long double eager =
        distance_to(dtype, dtype_load(dtype, subject->eager->data, element), reference);
    long double fused =
        distance_to(dtype, dtype_load(dtype, subject->fused->data, element), reference);
    return eager < fused ? "eager" : fused < eager ? "fused" : "neither";
}

void explain_elements(const Subject *subject, Explanation *explanation) {
    enum { OTHERS = MAX_REPORTED_ELEMENTS - 1 };
    const Judgement *judgement = subject->judgement;
    const Case *test = subject->test;
    const uint8_t *excused = test->excused ? test->excused[judgement->observation] : NULL;
    Scale scale = judge_scale(subject->judge, subject->observation->step, subject->eager);
    Candidate best[OTHERS] = {0};
    for (int64_t i = 0; i < scale.count; i++) {
        if (i == judgement->element || (excused && excused[i]))
            continue;
        Candidate candidate = grade_element(subject, &scale, i);
        for (int k = 0; k < OTHERS; k++) {
            if (candidate.grade > best[k].grade ||
                (candidate.grade == best[k].grade && candidate.size > best[k].size)) {
                Candidate displaced = best[k];
                best[k] = candidate;
                candidate = displaced;
            }
        }
    }
    explanation->nearer = nearer_side(subject);
    explanation->elements[explanation->element_count++] =
        report_element(subject, judgement->element);
    for (int k = 0; k < OTHERS && best[k].grade > 0; k++) {
        explanation->elements[explanation->element_count++] =
            report_element(subject, best[k].element);
    }
}
