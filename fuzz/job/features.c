#include "fuzz/job/features.h"

#include "ir/eval/evaluate.h"

#include <string.h>
#include <xxhash.h>

enum { SAMPLED_ELEMENTS = 16 };

typedef enum {
    FEATURE_DTYPE,
    FEATURE_VALUES,
    FEATURE_PRODUCER,
    FEATURE_CONSUMER,
    FEATURE_PAIR,
    FEATURE_SIZE,
    FEATURE_STRIDES,
    FEATURE_ARGUMENT,
} FeatureKind;

static uint32_t hash_feature(FeatureKind kind, const Op *op, int first, int second) {
    const int words[] = {kind, op->index, first, second};
    return (uint32_t)XXH3_64bits(words, sizeof words);
}

static void add(Features *features, FeatureKind kind, const Op *op, int first, int second) {
    if (features->count < MAX_FEATURES)
        features->hashes[features->count++] = hash_feature(kind, op, first, second);
}

// Empty, single, below a vector, whole vectors, vectors with a tail, and long.
static int size_class(const Shape *shape) {
    int64_t elements = shape_elements(shape), row = shape->rank ? shape->dims[shape->rank - 1] : 1;
    if (elements <= 1)
        return (int)elements;
    return row < 8 ? 2 : row > 128 ? 5 : row % 8 == 0 ? 3 : 4;
}

static int stride_class(const Layout *layout) {
    return layout_is_contiguous(layout) ? layout->offset > 0 : 2 + layout_may_overlap(layout);
}

static int argument_class(const Arg *arg) {
    if (arg->kind == ARG_WORD)
        return (int)(XXH3_64bits(arg->word, strlen(arg->word)) >> 33);
    if (!arg_is_number(arg))
        return -1 - (int)arg->kind;
    double value = arg_as_double(arg);
    return value == 0 ? 0 : value == 1 ? 1 : value < 0 ? 2 : 3;
}

// Zeros, tiny, ordinary, huge, Inf and NaN: finer classes would only multiply the corpus.
static int coarse_class(DType dtype, Cell value) {
    static const int COARSE[CLASS_COUNT] = {
        [CLASS_ZERO] = 1, [CLASS_NEGATIVE_ZERO] = 1, [CLASS_SUBNORMAL] = 2, [CLASS_TINY] = 2,
        [CLASS_HUGE] = 3, [CLASS_INF] = 4,           [CLASS_NAN] = 5,
    };
    return COARSE[dtype_classify(dtype, value)];
}

static void add_values(Features *features, const Graph *graph, const Node *node,
                       const Node *operand, Evaluation *evaluation) {
    const Step *in = &graph->steps[operand->step], *out = &graph->steps[node->step];
    if (out->opaque || in->elements == 0 || out->elements == 0)
        return;
    const Cell *from = evaluate(evaluation, operand->step), *to = evaluate(evaluation, node->step);
    uint64_t seen = 0;
    for (int i = 0; i < SAMPLED_ELEMENTS; i++) {
        int pair = 8 * coarse_class(in->dtype, from[in->elements * i / SAMPLED_ELEMENTS]) +
                   coarse_class(out->dtype, to[out->elements * i / SAMPLED_ELEMENTS]);
        if (!(seen >> pair & 1))
            add(features, FEATURE_VALUES, node->call.op,
                dtype_category(in->dtype) + dtype_is_half(in->dtype), pair);
        seen |= (uint64_t)1 << pair;
    }
}

static void add_operand(Features *features, const Op *op, const Node *operand) {
    add(features, FEATURE_STRIDES, op, stride_class(&operand->layout), 0);
    const Op *producer = operand->call.op;
    if (!producer)
        return;
    add(features, FEATURE_PRODUCER, op, producer->family, operand->call.in_place);
    add(features, FEATURE_CONSUMER, producer, op->family, 0);
    if (features->pair_count < MAX_FEATURES)
        features->pairs[features->pair_count++] =
            hash_feature(FEATURE_PAIR, op, producer->index, 0);
}

static void add_node(Features *features, const Graph *graph, const Node *node,
                     Evaluation *evaluation) {
    const Op *op = node->call.op;
    const Node *first = node_first_operand(graph, node);
    add(features, FEATURE_DTYPE, op, first->dtype, node->call.in_place);
    add(features, FEATURE_SIZE, op, size_class(&first->layout.shape), 0);
    if (!first->input.is_scalar)
        add_values(features, graph, node, first, evaluation);
    for (int i = 0; i < node_operand_count(node); i++)
        add_operand(features, op, &graph->nodes[node_operand(node, i)]);
    for (int i = 0; i < op->param_count; i++)
        add(features, FEATURE_ARGUMENT, op, i, argument_class(&node->call.args[i]));
}

void features_collect(const Graph *graph, Arena *arena, Features *features) {
    features->count = features->pair_count = 0;
    Evaluation *evaluation = evaluation_new(graph, arena);
    for (int i = 0; i < graph->node_count; i++)
        if (!node_is_input(&graph->nodes[i]))
            add_node(features, graph, &graph->nodes[i], evaluation);
}
