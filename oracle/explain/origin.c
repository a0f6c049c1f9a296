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
} NodeDifference;

static NodeDifference measure_node(Judge *judge, const Trace *trace, int node, const Probe *probe) {
    NodeDifference difference = {0};
    Ref ref = judge->graph->nodes[node].step;
    const Observed *eager = probe->eager;
    const Observed *fused = probe->fused;
    if (!eager || !fused || eager->dtype != fused->dtype ||
        !shape_equal(&eager->layout.shape, &fused->layout.shape))
        return difference;
    DType dtype = eager->dtype;
    // Later ops may read a view through its buffer. Then the view's own step is not reached, and a
    // cone does not have it.
    bool has_step = ref != NO_REF;
    Scale scale = judge_scale(judge, has_step ? ref : judge->graph->nodes[node].first_step, eager);
    bool modelled = has_step && judge_is_modelled(judge, ref, eager);
    const Envelope *envelopes = modelled ? propagate(judge->propagation, ref) : NULL;
    const uint8_t *reached =
        has_step && scale.count == judge->graph->steps[ref].elements ? trace->reached[ref] : NULL;
    for (int64_t i = 0; i < scale.count; i++) {
        Cell a = dtype_load(dtype, eager->data, i);
        Cell b = dtype_load(dtype, fused->data, i);
        if ((reached && !reached[i]) || difference_symptom(dtype, a, b) == SYMPTOM_NONE)
            continue;
        difference.differs = true;
        difference.gross |= difference_is_gross(&scale, a, b);
        difference.size = greater(difference.size, difference_size(dtype, a, b));
        difference.eager_outside |= envelopes && !envelope_contains(dtype, &envelopes[i], a);
        difference.fused_outside |= envelopes && !envelope_contains(dtype, &envelopes[i], b);
    }
    return difference;
}

static bool *find_path(const Graph *graph, const Trace *trace, Arena *arena) {
    bool *on_path = ARENA_ARRAY(arena, bool, graph->node_count);
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        const Step *step = &graph->steps[ref];
        if (trace->reached[ref] && memchr(trace->reached[ref], 1, (size_t)step->elements))
            on_path[step->node] = !node_is_input(&graph->nodes[step->node]);
    }
    return on_path;
}

// A residue is a gross difference from the start, since the exact value is zero. What makes it
// matter is the op that multiplies its size the most.
static int find_magnifier(const Graph *graph, const NodeDifference *differences, int from) {
    int magnifier = from;
    double best = NOTABLE_GROWTH;
    double size = differences[from].size;
    for (int node = from + 1; node < graph->node_count && size > 0 && isfinite(size); node++) {
        if (differences[node].size / size > best) {
            best = differences[node].size / size;
            magnifier = node;
        }
        size = greater(size, differences[node].size);
    }
    return magnifier;
}

static void follow_probes(Origin *origin, const Graph *graph, const NodeDifference *differences,
                          Verdict verdict) {
    for (int node = graph->node_count - 1; node >= 0; node--) {
        const NodeDifference *difference = &differences[node];
        origin->node = difference->differs ? node : origin->node;
        origin->amplifier = difference->gross ? node : origin->amplifier;
        if (verdict == VERDICT_EAGER_FAULT ? difference->eager_outside : difference->fused_outside)
            origin->first_outside = node;
    }
    origin->observed = origin->node != NO_NODE;
    if (origin->amplifier == NO_NODE)
        origin->amplifier = origin->node;
}

// An op may show a difference that an earlier one made: a value that was kept wide in a fused
// kernel is rounded when the graph is cut there, and then looks the same on both sides.
static void find_mechanism(Origin *origin, Judge *judge, const Trace *trace, int first_loose,
                           long double *const *reference) {
    if (origin->amplifier != NO_NODE) {
        origin->mechanism = mechanism_of(judge, trace, origin->amplifier, reference);
        origin->mechanism_node = origin->amplifier;
    }
    if (first_loose == NO_NODE || first_loose >= origin->amplifier)
        return;
    Mechanism earlier = mechanism_of(judge, trace, first_loose, reference);
    if (origin->mechanism == MECHANISM_ROUNDING || earlier == MECHANISM_OVERFLOW ||
        earlier == MECHANISM_UNDERFLOW) {
        origin->mechanism = earlier;
        origin->mechanism_node = first_loose;
    }
}

// Inf or NaN on one side is the news, whatever smaller differences come before it.
static bool find_overflow(Origin *origin, Judge *judge, const Trace *trace,
                          const NodeDifference *differences, long double *const *reference) {
    int node = 0;
    while (node < judge->graph->node_count && !isinf(differences[node].size))
        node++;
    if (node == judge->graph->node_count ||
        mechanism_of(judge, trace, node, reference) != MECHANISM_OVERFLOW)
        return false;
    origin->mechanism = MECHANISM_OVERFLOW;
    origin->mechanism_node = origin->amplifier = node;
    return true;
}

static Origin origin_new(bool *on_path) {
    return (Origin){.node = NO_NODE,
                    .amplifier = NO_NODE,
                    .first_outside = NO_NODE,
                    .mechanism = MECHANISM_ROUNDING,
                    .mechanism_node = NO_NODE,
                    .on_path = on_path};
}

static Origin origin_of(Judge *judge, Ref step, int64_t element, const Judgement *judgement,
                        const Probe *probes, long double *const *reference, Arena *arena) {
    const Graph *graph = judge->graph;
    bool is_unstable = judgement->verdict == VERDICT_UNSTABLE;
    Trace trace = trace_element(judge, step, element, is_unstable, arena);
    Origin origin = origin_new(find_path(graph, &trace, arena));
    NodeDifference *differences = ARENA_ARRAY(arena, NodeDifference, graph->node_count);
    for (int node = 0; probes && node < graph->node_count; node++)
        if (origin.on_path[node])
            differences[node] = measure_node(judge, &trace, node, &probes[node]);
    follow_probes(&origin, graph, differences, judgement->verdict);
    if (!is_unstable || find_overflow(&origin, judge, &trace, differences, reference))
        return origin;
    int first_loose = trace_first_loose_op(judge, &trace);
    if (!origin.observed)
        origin.node = origin.amplifier = first_loose;
    find_mechanism(&origin, judge, &trace, first_loose, reference);
    // An op that only hands a difference on, as a ReLU does, may be the first where it is gross.
    if (origin.observed && origin.mechanism_node >= origin.node &&
        differences[origin.amplifier].size <= differences[origin.mechanism_node].size)
        origin.amplifier = origin.mechanism_node;
    if (origin.mechanism == MECHANISM_ROUNDING && judgement->symptom == SYMPTOM_ZERO_SIGN)
        origin.mechanism = MECHANISM_ZERO_SIGN;
    if (origin.observed &&
        (origin.mechanism == MECHANISM_RESIDUE || origin.mechanism == MECHANISM_CANCELLATION)) {
        origin.amplifier = find_magnifier(graph, differences, origin.amplifier);
        // Some cancellation brings every divisor near zero, so the division is the news.
        if (origin.mechanism == MECHANISM_CANCELLATION &&
            mechanism_of(judge, &trace, origin.amplifier, reference) == MECHANISM_DIVISION) {
            origin.mechanism = MECHANISM_DIVISION;
            origin.mechanism_node = origin.amplifier;
        }
    }
    return origin;
}

// The op is taken alone, on operands that span what the two sides gave it.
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
static Origin origin_from_probes(Judge *judge, const Judgement *judgement, const Probe *probes,
                                 Arena *arena) {
    const Graph *graph = judge->graph;
    Origin origin = origin_new(ARENA_ARRAY(arena, bool, graph->node_count));
    int *needed = ARENA_ARRAY(arena, int, graph->node_count);
    graph_prune(graph, &graph->observations[judgement->observation].node, 1, arena, needed);
    TensorDifference difference = {0};
    double earlier = 0;
    for (int node = 0; probes && node < graph->node_count && !difference.gross; node++) {
        earlier = greater(earlier, difference.size);
        difference = needed[node] == NO_NODE ? (TensorDifference){0}
                                             : tensor_difference_at(judge, node, &probes[node]);
        origin.node = difference.differs && origin.node == NO_NODE ? node : origin.node;
        origin.amplifier = difference.gross ? node : origin.node;
    }
    origin.observed = origin.node != NO_NODE;
    // A difference that creeps up from layer to layer has no one op to thank.
    if (difference.gross && difference.element >= 0 && difference.size > NOTABLE_GROWTH * earlier)
        origin.mechanism = mechanism_at(judge, probes, origin.amplifier, difference.element, arena);
    origin.mechanism_node = origin.amplifier;
    return origin;
}

Origin origin_find(Judge *judge, const Judgement *judgement, const Probe *probes,
                   long double *const *reference, Arena *arena) {
    Ref step = judge->graph->observations[judgement->observation].step;
    if (!judge->samples)
        return origin_of(judge, step, judgement->element, judgement, probes, reference, arena);
    const Cone *cone = cone_around(judge, step, judgement->element, NULL, arena);
    if (!cone)
        return origin_from_probes(judge, judgement, probes, arena);
    return origin_of(
        cone->judge, cone->step, cone_place(cone, judgement->element), judgement,
        cone_probes(cone, judge->graph, probes, arena),
        long_double_evaluate(cone->judge->graph, cone->judge->propagation, cone->step, arena),
        arena);
}
