#include "oracle/gap.h"

#include "ir/edit.h"
#include "oracle/cone.h"
#include "oracle/course.h"

#include <string.h>

TensorGap gap_at(const Judge *judge, int node, const Probe *probe) {
    const Observed *eager = probe->eager, *fused = probe->fused;
    TensorGap gap = {0};
    if (!eager || !fused)
        return gap;
    DType dtype = eager->dtype;
    if (dtype != fused->dtype || !shape_equal(&eager->layout.shape, &fused->layout.shape))
        return (TensorGap){.differs = true, .gross = true, .size = HUGE_VAL, .element = -1};
    Yardstick yardstick = judge_yardstick(judge, judge->graph->nodes[node].step, eager);
    if (yardstick.count == 0 ||
        memcmp(eager->data, fused->data, dtype_bytes(dtype, yardstick.count)) == 0)
        return gap;
    for (int64_t i = 0; i < yardstick.count; i++) {
        Cell a = dtype_load(dtype, eager->data, i), b = dtype_load(dtype, fused->data, i);
        double size = difference_relative(&yardstick, a, b);
        if (size > gap.size)
            gap = (TensorGap){true, difference_is_gross(&yardstick, a, b), size, i};
    }
    return gap;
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

Course course_from_probes(Judge *judge, const Judgement *judgement, const Probe *probes,
                          Arena *arena) {
    enum { NOTABLE_GROWTH = 16 };
    const Graph *graph = judge->graph;
    Course course = {NO_NODE,
                     NO_NODE,
                     .first_outside = NO_NODE,
                     .mechanism = MECHANISM_ROUNDING,
                     .mechanism_node = NO_NODE,
                     .on_path = ARENA_ARRAY(arena, bool, graph->node_count)};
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
