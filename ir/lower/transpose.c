#include "ir/lower/transpose.h"

#include "ir/lower/emit.h"
#include "ir/ops/body.h"
#include "ir/ops/movement/movement.h"

static Ref zeros_like(Builder *builder, Ref value) {
    return build_expand(builder, build_constant(builder, build_dtype(builder, value), 0),
                        build_shape(builder, value));
}

// Rounded as the op's own tensors are.
static Ref stored_like(Builder *builder, Ref value, Ref like) {
    return build_cast(builder, build_cast(builder, value, builder->dtype),
                      build_dtype(builder, like));
}

// Kernels that add at an index round each sum to the tensor's dtype, or only the last.
static Ref add_at(Builder *builder, Ref like, Ref positions, Ref values) {
    Ref zeros = zeros_like(builder, like);
    Ref sums = build_scatter(builder, move_widen(builder, zeros), positions, values, FOLD_SUM);
    sums = stored_like(builder, sums, like);
    if (!dtype_is_half(builder->dtype))
        return sums;
    Ref stepwise = build_scatter(builder, build_cast(builder, zeros, builder->dtype), positions,
                                 values, FOLD_SUM);
    return build_either(builder, REWRITE_FRAMEWORK, sums, stored_like(builder, stepwise, like));
}

// The same at indices within each row.
static Ref add_in_rows(Builder *builder, Ref like, Ref indices, Ref values) {
    Shape shape = build_shape(builder, like);
    return add_at(builder, like, move_positions(builder, shape, shape.rank - 1, indices), values);
}

static Ref transpose_view(Builder *builder, const Step *step, Ref g) {
    Ref source = step->operands[0];
    Shape shape = build_shape(builder, source);
    Layout layout = *step->view;
    unsigned flipped = 0;
    for (int d = 0; d < layout.shape.rank; d++) {
        layout.shape.dims[d] = layout.strides[d] == 0 ? 1 : layout.shape.dims[d];
        if (layout.strides[d] < 0) {
            flipped |= 1U << d;
            layout.offset += layout.strides[d] * (layout.shape.dims[d] - 1);
            layout.strides[d] = -layout.strides[d];
        }
    }
    if (!shape_equal(&layout.shape, &step->shape))
        g = stored_like(builder, build_sum_to(builder, move_widen(builder, g), layout.shape), g);
    g = flipped ? move_flip(builder, g, flipped) : g;
    if (!layout_may_overlap(&layout) && shape_elements(&layout.shape) == shape_elements(&shape)) {
        int order[SHAPE_CAPACITY];
        layout_order(&layout, order);
        return build_reshape(builder, build_permute(builder, g, order), shape);
    }
    Ref positions = build_view(builder, build_iota(builder, shape), &layout);
    return layout_may_overlap(&layout)
               ? add_at(builder, source, positions, g)
               : build_scatter(builder, zeros_like(builder, source), positions, g, FOLD_REPLACE);
}

static Ref transpose_map(Builder *builder, Ref ref, const Step *step, int operand, Ref g) {
    const char *text = step->formula->gradients[operand];
    if (!text || strcmp(text, "g") == 0)
        return text ? g : NO_REF;
    build_let(builder, "a", step->operands[0]);
    build_let(builder, "b", step->operands[1]);
    build_let(builder, "y", stored_like(builder, ref, ref));
    build_let(builder, "g", g);
    Ref passed = build_expression(builder, arena_format(builder->scratch, STEPWISE "%s", text));
    return build_expand(builder, passed, step->shape);
}

static Ref transpose_reduce(Builder *builder, const Step *step, Ref g) {
    // The pools' choice among several NaNs is their own.
#define AT_INDEX(fold)                                                                             \
    "where(isnan(x), " OR_ELSE("0", "g") ", where(position(x) == " fold "(x), g, 0))"
    static const char *const GRADIENTS[FOLD_REPLACE] = {
        [FOLD_SUM] = "g",
        [FOLD_MAX] = AT_INDEX("argmax"),
        [FOLD_MIN] = AT_INDEX("argmin"),
        [FOLD_MEAN] = STEPWISE "g / count(x)",
    };
    if (!GRADIENTS[step->fold])
        build_give_up(builder);
    build_let(builder, "x", step->operands[0]);
    build_let(builder, "g", g);
    return build_expand(builder, build_expression(builder, GRADIENTS[step->fold]),
                        build_shape(builder, step->operands[0]));
}

static Ref transpose_scan(Builder *builder, const Step *step, Ref g) {
    Ref x = step->operands[0];
    if (step->fold == FOLD_MAX || step->fold == FOLD_MIN)
        return add_in_rows(
            builder, x, build_scan(builder, x, step->fold == FOLD_MAX ? FOLD_ARGMAX : FOLD_ARGMIN),
            g);
    if (step->fold != FOLD_SUM)
        build_give_up(builder);
    unsigned last = 1U << (step->shape.rank - 1);
    Ref backwards = move_flip(builder, g, last);
    // CUDA's scans keep the running total in the tensor's dtype.
    Ref stepwise = build_scan(builder, build_cast(builder, backwards, builder->dtype), FOLD_SUM);
    Ref sums = build_either(builder, REWRITE_APPROXIMATE, build_scan(builder, backwards, FOLD_SUM),
                            stored_like(builder, stepwise, g));
    return move_flip(builder, stored_like(builder, sums, g), last);
}

static Ref transpose_scatter(Builder *builder, const Step *step, int operand, Ref g) {
    Ref positions = step->operands[1];
    if (step->fold != FOLD_SUM && step->fold != FOLD_REPLACE)
        build_give_up(builder);
    if (operand == 2)
        return build_gather(builder, g, positions);
    return step->fold == FOLD_SUM
               ? g
               : build_scatter(builder, g, positions, build_constant(builder, step->dtype, 0),
                               FOLD_REPLACE);
}

static bool is_attention(const Graph *graph, const Node *product) {
    const Node *node = node_first_operand(graph, product);
    while (!node_is_input(node) && node_operand_count(node) == 1 &&
           (node->call.op->family == FAMILY_MOVEMENT ||
            node->dtype != node_first_operand(graph, node)->dtype) &&
           !node->call.op->sums_to_one)
        node = node_first_operand(graph, node);
    return !node_is_input(node) && node->call.op->sums_to_one;
}

// Flash attention takes the weighted mean of these gradients from its stored result. Each differs
// from that mean by the result's rounding then, however far the sum itself cancels.
static Ref admit_flash_attention(Builder *builder, Ref product, Ref weights) {
    build_let(builder, "weights", weights);
    build_let(builder, "result", product);
    return body_evaluate(builder,
                         OR_ELSE("weights", "near(weights, sum(abs(g * result)) * roundoff * 2)"));
}

static Ref transpose_dot(Builder *builder, Ref ref, const Step *step, int operand, Ref g) {
    if (operand == 2)
        return g;
    if (operand == 1 && step->dot.padded && step->dot.scale == 1) {
        Ref a = build_transpose(builder, step->operands[0]);
        return build_transpose(
            builder, build_dot(builder, a, build_transpose(builder, g), NO_REF, 1, true, false));
    }
    build_let(builder, "g", operand == 0 ? g : build_transpose(builder, g));
    build_let(builder, "other", step->operands[1 - operand]);
    build_let(builder, "scale", build_constant(builder, step->dtype, step->dot.scale));
    Ref term =
        build_expression(builder, step->dot.scale == 1 ? STEPWISE "dot(g, t(other))"
                                                       : STEPWISE "dot(g, t(other)) * scale");
    bool is_of_weights =
        operand == 0 && is_attention(builder->graph, &builder->graph->nodes[step->node]);
    return is_of_weights ? admit_flash_attention(builder, ref, term) : term;
}

Ref transpose_step(Builder *builder, Ref ref, int operand, Ref g) {
    const Step step = *emit_lookup(builder, ref);
    Ref source = step.operands[operand];
    if (step.elements == 0 || emit_lookup(builder, source)->elements == 0)
        return zeros_like(builder, source);
    builder->local_count = 0;
    switch (step.kind) {
    case STEP_CAST:
        return build_cast(builder, g, build_dtype(builder, source));
    case STEP_MAP:
        return transpose_map(builder, ref, &step, operand, g);
    case STEP_SELECT: {
        Ref zero = build_constant(builder, step.dtype, 0);
        return build_select(builder, step.operands[0], operand == 1 ? g : zero,
                            operand == 1 ? zero : g);
    }
    case STEP_VIEW:
        return transpose_view(builder, &step, g);
    case STEP_GATHER:
        return add_at(builder, source, step.operands[1], g);
    case STEP_SCATTER:
        return transpose_scatter(builder, &step, operand, g);
    case STEP_REDUCE:
        return transpose_reduce(builder, &step, g);
    case STEP_SCAN:
        return transpose_scan(builder, &step, g);
    case STEP_SORT:
        return add_in_rows(
            builder, source,
            build_sort(builder, source, step.sort.descending, step.sort.stable, true), g);
    case STEP_DOT:
        return transpose_dot(builder, ref, &step, operand, g);
    case STEP_EITHER:
    case STEP_REQUIRE:
        return g;
    default:
        build_give_up(builder);
    }
}
