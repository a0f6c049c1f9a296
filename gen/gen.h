// Makes and changes graphs, and draws input sets for them. Every result is valid, finished, free
// of doubtful nodes and dead ones, accepted by eager on its own values, and a function of the
// random state alone.
#pragma once

#include "ir/dialect.h"

typedef struct {
    const bool *ops;        // by Op.index: which may be used. NULL allows all
    DTypeSet dtypes;        // for inputs and casts; masks and indices are brought in any case
    const Dialect *dialect; // of the target; NULL for the built-in compiler
    int op_count;           // typical ops in a graph; 0 means 10
    int64_t elements;       // typical elements in a tensor; 0 means 256
    bool has_routes;        // see ir/ops/route.h
} GenOptions;

// All of these give NULL when the options leave no way to do it; that is rare otherwise.

Graph *gen_graph(const GenOptions *options, Random *random, Arena *arena);
// A graph around one op, or around one that feeds a second (which may be NULL).
Graph *gen_small_graph(const GenOptions *options, const Op *first, const Op *second, Random *random,
                       Arena *arena);
// The result may borrow input data from its parents.
Graph *gen_mutate(const GenOptions *options, const Graph *graph, Random *random, Arena *arena);
// The same, but only an argument that is no tensor is drawn again, or two change places.
Graph *gen_mutate_argument(const GenOptions *options, const Graph *graph, Random *random,
                           Arena *arena);
Graph *gen_crossover(const GenOptions *options, const Graph *first, const Graph *second,
                     Random *random, Arena *arena);

// Fills `count` input sets that lie one after another. The first holds the graph's own values, and
// the others differ from it and from each other, unless the inputs are too small for that. They
// keep to the inputs' domains.
void gen_input_sets(const Graph *graph, Random *random, int count, void *sets);

// What a graph exercises besides its ops and dtypes, for reports of what a campaign reached.
typedef enum {
    TRAIT_ZERO_DIM,
    TRAIT_EMPTY,
    TRAIT_LARGE,
    TRAIT_TRANSPOSED_INPUT,
    TRAIT_CHANNELS_LAST_INPUT,
    TRAIT_SLICED_INPUT,
    TRAIT_OFFSET_INPUT,
    TRAIT_EXPANDED_INPUT,
    TRAIT_SHARED_INPUTS,
    TRAIT_BROADCAST,
    TRAIT_MIXED_DTYPES,
    TRAIT_NUMBER_OPERAND,
    TRAIT_REPEATED_OPERAND,
    TRAIT_MADE_OPERAND,
    TRAIT_VIEW,
    TRAIT_DTYPE_VIEW,
    TRAIT_WRITE_TO_INPUT,
    TRAIT_WRITE_TO_INTERMEDIATE,
    TRAIT_WRITE_THROUGH_VIEW,
    TRAIT_READ_BEFORE_WRITE,
    TRAIT_READ_AFTER_WRITE,
    TRAIT_SEVERAL_OUTPUTS,
    TRAIT_OUTPUT_ALIASES_INPUT,
    TRAIT_OUTPUTS_ALIAS,
    // Only graphs for a framework have the rest.
    TRAIT_FRAMEWORK_OP,
    TRAIT_GRADIENT,
    TRAIT_AUTOCAST,
    TRAIT_DYNAMIC,
    TRAIT_SCALAR_INPUT,
    TRAIT_EARLIER_SIZES,
    TRAIT_EARLIER_SCALARS,
    TRAIT_EARLIER_ALIASING,
} Trait;

typedef uint32_t Traits;
#define TRAIT_BIT(trait) (1U << (trait))
extern const char *const TRAIT_NAMES[]; // "transposed input", "write through a view", ...
extern const int TRAIT_COUNT;
Traits graph_traits(const Graph *graph);
