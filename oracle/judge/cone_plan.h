// Finds the elements of each step that a cone needs. Only oracle/judge/cone.c includes this.
#pragma once

#include "oracle/judge/cone.h"

// What the cone holds of one step of the original.
struct ConePart {
    uint64_t *marks; // a bit for each element that a later step reads; NULL if none does
    int64_t count;
    int32_t *elements;            // in ascending order
    const Probe *probe;           // if it lies on the frontier
    bool only_moves;              // each element is one of its first operand's
    bool is_whole;                // it cannot be computed in part
    int64_t row_length;           // of the operands that it folds, else 0
    int32_t *reads[MAX_OPERANDS]; // the operand's elements, in the order that the step takes them
    int64_t read_counts[MAX_OPERANDS];
    Ref step; // in the cone's graph
};

typedef struct {
    Judge *judge;
    const Frontier *frontier;
    Arena *arena;
    Cone *cone;
    int part_count;   // the steps that it reaches
    int source_count; // of the inputs that the cone's graph will need
    Graph *graph;
    int32_t **positions; // for each view among its steps
} ConeBuilder;

static inline const Step *original(const ConeBuilder *builder, Ref ref) {
    return &builder->judge->graph->steps[ref];
}

// Sweeps back from the cone's start, filling in its parts. False if there can be no cone.
bool plan_cone(ConeBuilder *builder, const int64_t *elements, int count);
// A view with more elements than any cone, such as the windows of a convolution, is looked through
// rather than marked. Gives the step behind it, and moves `element`, unless NULL, to its place
// there.
Ref look_through(const ConeBuilder *builder, Ref ref, int64_t *element);
