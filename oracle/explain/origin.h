// Where in a graph a difference starts, where it grows, and how.
#pragma once

#include "oracle/explain/mechanism.h"

typedef struct {
    // The origin and the amplifier of an Explanation. Without probes, both are the first op whose
    // envelope is loose.
    int node, amplifier;
    bool observed;     // they come from probes
    int first_outside; // the first op at which the side at fault leaves its envelope, or NO_NODE
    Mechanism mechanism;
    int mechanism_node; // where that happens, or NO_NODE
    bool *on_path;      // for each node: the diverging element is computed from it
} Origin;

// For a judgement that names an element. `reference` is from long_double_evaluate, or NULL. A judge
// that takes samples needs none.
Origin origin_find(Judge *judge, const Judgement *judgement, const Probe *probes,
                   long double *const *reference, Arena *arena);
