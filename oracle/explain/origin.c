#include "oracle/explain/origin.h"

#include "ir/edit.h"
#include "oracle/explain/long_double.h"
#include "oracle/judge/cone.h"
#include "oracle/judge/tensor_difference.h"

#include <string.h>

enum { NOTABLE_GROWTH = 16 };

// How the two sides compare at one node, in the elements that the diverging one is computed from.
typedef struct {
    bool differs, gross;
    bool eager_outside, fused_outside;
    double size; // of the largest difference
} Gap;

static Gap measure_gap(Judge *judge, const Trace *trace, int node, const Probe *probe) {
    Gap gap = {0};
    Ref ref = judge->graph->nodes[node].step;
    const Observed *eager = probe->eager;
    const Observed *fused = probe->fused;
    if (!eager || !fused || eager->dtype != fused->dtype ||
        !shape_equal(&eager->layout.shape, &fused->layout.shape)) {
        return gap;
    }
    DType dtype = eager->dtype;
    // Later ops may read a view through its buffer. Then the view's own step is not reached, and a
    // cone does not have it.
    bool has_step = ref != NO_REF;
    Yardstick yardstick =
        judge_yardstick(judge, has_step ? ref : judge->graph->nodes[node].first_step, eager);
    bool modelled = has_step && judge_is_modelled(judge, ref, eager);
    const Envelope *envelopes = modelled ? bounds_of(judge->bounds, ref) : NULL;
    const uint8_t *reached = has_step && yardstick.count == judge->graph->steps[ref].elements
                                 ? trace->reached[ref]
                                 : NULL;
    for (int64_t i = 0; i < yardstick.count; i++) {
        Cell a = dtype_load(dtype, eager->data, i);
        Cell b = dtype_load(dtype, fused->data, i);
        if ((reached && !reached[i]) || difference_symptom(dtype, a, b) == SYMPTOM_NONE) {
            continue;
        }
        gap.differs = true;
        gap.gross |= difference_is_gross(&yardstick, a, b);
        gap.size = greater(gap.size, difference_size(dtype, a, b));
        gap.eager_outside |= envelopes && !envelope_contains(dtype, &envelopes[i], a);
        gap.fused_outside |= envelopes && !envelope_contains(dtype, &envelopes[i], b);
    }
    return gap;
}

static bool *find_path(const Graph *graph, const Trace *trace, Arena *arena) {
    bool *on_path = ARENA_ARRAY(arena, bool, graph->node_count);
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        const Step *step = &graph->steps[ref];
        if (trace->reached[ref] && memchr(trace->reached[ref], 1, (size_t)step->elements)) {
            on_path[step->node] = !node_is_input(&graph->nodes[step->node]);
        }
    }
    return on_path;
}

// A residue is a gross difference from the start, since the exact value is zero. What makes it
// matter is the op that multiplies its size the most.
static int find_magnifier(const Graph *graph, const Gap *gaps, int from) {
    int magnifier = from;
    double best = NOTABLE_GROWTH;
    double size = gaps[from].size;
    for (int node = from + 1; node < graph->node_count && size > 0 && isfinite(size); node++) {
        if (gaps[node].size / size > best) {
            best = gaps[node].size / size;
            magnifier = node;
        }
        size = greater(size, gaps[node].size);
    }
    return magnifier;
}

static void follow_probes(Course *course, const Graph *graph, const Gap *gaps, Verdict verdict) {
    for (int node = graph->node_count - 1; node >= 0; node--) {
        const Gap *gap = &gaps[node];
        course->origin = gap->differs ? node : course->origin;
        course->amplifier = gap->gross ? node : course->amplifier;
        if (verdict == VERDICT_EAGER_FAULT ? gap->eager_outside : gap->fused_outside) {
            course->first_outside = node;
        }
    }
    course->observed = course->origin != NO_NODE;
    if (course->amplifier == NO_NODE) {
        course->amplifier = course->origin;
    }
}

// An op may show a difference that an earlier one made: a value that was kept wide in a fused
// kernel is rounded when the graph is cut there, and then looks the same on both sides.
static void find_mechanism(Course *course, Judge *judge, const Trace *trace, int first_loose,
                           long double *const *reference) {
    if (course->amplifier != NO_NODE) {
        course->mechanism = mechanism_of(judge, trace, course->amplifier, reference);
        course->mechanism_node = course->amplifier;
    }
    if (first_loose == NO_NODE || first_loose >= course->amplifier) {
        return;
    }
    Mechanism earlier = mechanism_of(judge, trace, first_loose, reference);
    if (course->mechanism == MECHANISM_ROUNDING || earlier == MECHANISM_OVERFLOW ||
        earlier == MECHANISM_UNDERFLOW) {
        course->mechanism = earlier;
        course->mechanism_node = first_loose;
    }
}

// Inf or NaN on one side is the news, whatever smaller differences come before it.
static bool find_overflow(Course *course, Judge *judge, const Trace *trace, const Gap *gaps,
                          long double *const *reference) {
    int node = 0;
    while (node < judge->graph->node_count && !isinf(gaps[node].size)) {
        node++;
    }
    if (node == judge->graph->node_count ||
        mechanism_of(judge, trace, node, reference) != MECHANISM_OVERFLOW) {
        return false;
    }
    course->mechanism = MECHANISM_OVERFLOW;
    course->mechanism_node = course->amplifier = node;
    return true;
}

static Course course_new(bool *on_path) {
    return (Course){.origin = NO_NODE,
                    .amplifier = NO_NODE,
                    .first_outside = NO_NODE,
                    .mechanism = MECHANISM_ROUNDING,
                    .mechanism_node = NO_NODE,
                    .on_path = on_path};
}

static Course course_of(Judge *judge, Ref step, int64_t element, const Judgement *judgement,
                        const Probe *probes, long double *const *reference, Arena *arena) {
    const Graph *graph = judge->graph;
    bool is_unstable = judgement->verdict == VERDICT_UNSTABLE;
    Trace trace = trace_element(judge, step, element, is_unstable, arena);
    Course course = course_new(find_path(graph, &trace, arena));
    Gap *gaps = ARENA_ARRAY(arena, Gap, graph->node_count);
    for (int node = 0; probes && node < graph->node_count; node++) {
        if (course.on_path[node]) {
            gaps[node] = measure_gap(judge, &trace, node, &probes[node]);
        }
    }
    follow_probes(&course, graph, gaps, judgement->verdict);
    if (!is_unstable || find_overflow(&course, judge, &trace, gaps, reference)) {
        return course;
    }
    int first_loose = trace_first_loose_op(judge, &trace);
    if (!course.observed) {
        course.origin = course.amplifier = first_loose;
    }
    find_mechanism(&course, judge, &trace, first_loose, reference);
    // An op that only hands a difference on, as a ReLU does, may be the first where it is gross.
    if (course.observed && course.mechanism_node >= course.origin &&
        gaps[course.amplifier].size <= gaps[course.mechanism_node].size) {
        course.amplifier = course.mechanism_node;
    }
    if (course.mechanism == MECHANISM_ROUNDING && judgement->symptom == SYMPTOM_ZERO_SIGN) {
        course.mechanism = MECHANISM_ZERO_SIGN;
    }
    if (course.observed &&
        (course.mechanism == MECHANISM_RESIDUE || course.mechanism == MECHANISM_CANCELLATION)) {
        course.amplifier = find_magnifier(graph, gaps, course.amplifier);
        // Some cancellation brings every divisor near zero, so the division is the news.
        if (course.mechanism == MECHANISM_CANCELLATION &&
            mechanism_of(judge, &trace, course.amplifier, reference) == MECHANISM_DIVISION) {
            course.mechanism = MECHANISM_DIVISION;
            course.mechanism_node = course.amplifier;
        }
    }
    return course;
}

// The op is bounded alone, on operands that span what the two sides gave it.
static Mechanism mechanism_at(Judge *judge, const Probe *probes, int node, int64_t element,
                              Arena *arena) {
    const Cone *cone = cone_around(judge, judge->graph->nodes[node].step, element,
                                   &(Frontier){probes, node}, arena);
    if (!cone)
        return MECHANISM_ROUNDING;
    Trace trace = trace_element(cone->judge, cone->step, cone_place(cone, element), true, arena);
    return mechanism_of(cone->judge, &trace, node, NULL);
}

// For an element that has no cone, from the probes of whole tensors.
static Course course_from_probes(Judge *judge, const Judgement *judgement, const Probe *probes,
                                 Arena *arena) {
    const Graph *graph = judge->graph;
    Course course = course_new(ARENA_ARRAY(arena, bool, graph->node_count));
    int *needed = ARENA_ARRAY(arena, int, graph->node_count);
    graph_prune(graph, &graph->observations[judgement->observation].node, 1, arena, needed);
    TensorGap gap = {0};
    double earlier = 0;
    for (int node = 0; probes && node < graph->node_count && !gap.gross; node++) {
        earlier = greater(earlier, gap.size);
        gap = needed[node] == NO_NODE ? (TensorGap){0} : gap_at(judge, node, &probes[node]);
        course.origin = gap.differs && course.origin == NO_NODE ? node : course.origin;
        course.amplifier = gap.gross ? node : course.origin;
    }
    course.observed = course.origin != NO_NODE;
    // A difference that creeps up from layer to layer has no one op to thank.
    if (gap.gross && gap.element >= 0 && gap.size > NOTABLE_GROWTH * earlier)
        course.mechanism = mechanism_at(judge, probes, course.amplifier, gap.element, arena);
    course.mechanism_node = course.amplifier;
    return course;
}

Course course_find(Judge *judge, const Judgement *judgement, const Probe *probes,
                   long double *const *reference, Arena *arena) {
    Ref step = judge->graph->observations[judgement->observation].step;
    if (!judge->samples) {
        return course_of(judge, step, judgement->element, judgement, probes, reference, arena);
    }
    const Cone *cone = cone_around(judge, step, judgement->element, NULL, arena);
    if (!cone) {
        return course_from_probes(judge, judgement, probes, arena);
    }
    return course_of(cone->judge, cone->step, cone_place(cone, judgement->element), judgement,
                     cone_probes(cone, judge->graph, probes, arena),
                     reference_evaluate(cone->judge->graph, cone->judge->bounds, cone->step, arena),
                     arena);
}
