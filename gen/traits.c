// Tells what a graph exercises besides its ops and dtypes.
#include "gen/gen.h"

#include <string.h>

// From about here on, compilers split reductions and run loops in parallel.
enum { LARGE_ELEMENTS = 8192 };

const char *const TRAIT_NAMES[] = {
    [TRAIT_ZERO_DIM] = "0-d tensor",
    [TRAIT_EMPTY] = "empty tensor",
    [TRAIT_LARGE] = "large tensor",
    [TRAIT_TRANSPOSED_INPUT] = "transposed input",
    [TRAIT_CHANNELS_LAST_INPUT] = "channels-last input",
    [TRAIT_SLICED_INPUT] = "sliced input",
    [TRAIT_OFFSET_INPUT] = "offset input",
    [TRAIT_EXPANDED_INPUT] = "expanded input",
    [TRAIT_SHARED_INPUTS] = "inputs that share a buffer",
    [TRAIT_BROADCAST] = "broadcasting",
    [TRAIT_MIXED_DTYPES] = "mixed dtypes",
    [TRAIT_NUMBER_OPERAND] = "number as an operand",
    [TRAIT_REPEATED_OPERAND] = "same operand twice",
    [TRAIT_MADE_OPERAND] = "operand made in the graph",
    [TRAIT_VIEW] = "view",
    [TRAIT_DTYPE_VIEW] = "dtype view",
    [TRAIT_WRITE_TO_INPUT] = "write to an input",
    [TRAIT_WRITE_TO_INTERMEDIATE] = "write to an intermediate",
    [TRAIT_WRITE_THROUGH_VIEW] = "write through a view",
    [TRAIT_READ_BEFORE_WRITE] = "read before a write",
    [TRAIT_READ_AFTER_WRITE] = "read after a write",
    [TRAIT_SEVERAL_OUTPUTS] = "several outputs",
    [TRAIT_OUTPUT_ALIASES_INPUT] = "output that aliases an input",
    [TRAIT_OUTPUTS_ALIAS] = "outputs that alias each other",
    [TRAIT_FRAMEWORK_OP] = "framework-only op",
    [TRAIT_GRADIENT] = "gradient",
    [TRAIT_AUTOCAST] = "autocast",
    [TRAIT_DYNAMIC] = "dynamic shapes",
    [TRAIT_SCALAR_INPUT] = "scalar input",
    [TRAIT_EARLIER_SIZES] = "earlier call with other sizes",
    [TRAIT_EARLIER_SCALARS] = "earlier call with other scalars",
    [TRAIT_EARLIER_ALIASING] = "earlier call with other aliasing",
};
const int TRAIT_COUNT = COUNT_OF(TRAIT_NAMES);
_Static_assert(COUNT_OF(TRAIT_NAMES) <= 8 * sizeof(Traits), "Traits needs a bit for each trait");

static Traits when(bool condition, Trait trait) { return condition ? TRAIT_BIT(trait) : 0; }

static Traits layout_traits(const Layout *layout) {
    if (shape_elements(&layout->shape) == 0)
        return 0;
    Traits traits = when(layout->offset > 0, TRAIT_OFFSET_INPUT);
    if (layout_is_contiguous(layout))
        return traits;
    Layout from_start = *layout;
    from_start.offset = 0;
    int64_t extent = layout_extent(&from_start), elements = shape_elements(&layout->shape);
    if (extent != elements)
        return traits | TRAIT_BIT(extent < elements ? TRAIT_EXPANDED_INPUT : TRAIT_SLICED_INPUT);
    Layout last = layout->shape.rank >= 4 ? layout_channels_last(&layout->shape) : (Layout){0};
    bool channels_last = layout->shape.rank >= 4 && layout_equal(&from_start, &last);
    return traits | TRAIT_BIT(channels_last ? TRAIT_CHANNELS_LAST_INPUT : TRAIT_TRANSPOSED_INPUT);
}

static Traits operand_traits(const Graph *graph, const Call *call) {
    Traits traits = 0;
    const Node *first = NULL;
    for (int i = 0; i < call->op->param_count; i++) {
        const Arg *arg = &call->args[i];
        ParamKind kind = call->op->params[i].kind;
        traits |= when(kind == PARAM_OPERAND && arg_is_number(arg), TRAIT_NUMBER_OPERAND);
        if (arg_is_number(arg) || kind == PARAM_MASK || kind == PARAM_INDEX)
            continue;
        for (int j = 0; j < arg_node_count(arg); j++) {
            const Node *node = &graph->nodes[arg_node(arg, j)];
            traits |= when(node == first, TRAIT_REPEATED_OPERAND);
            traits |= when(graph->steps[node->step].fixed, TRAIT_MADE_OPERAND);
            first = first ? first : node;
            traits |= when(node->dtype != first->dtype, TRAIT_MIXED_DTYPES);
            traits |= when(call->op->family == FAMILY_POINTWISE &&
                               !shape_equal(&node->layout.shape, &first->layout.shape),
                           TRAIT_BROADCAST);
        }
    }
    return traits;
}

static Traits write_traits(const Graph *graph, int index) {
    const Node *write = &graph->nodes[index], *base = &graph->nodes[write->storage];
    Traits traits =
        TRAIT_BIT(node_is_input(base) ? TRAIT_WRITE_TO_INPUT : TRAIT_WRITE_TO_INTERMEDIATE);
    traits |= when(write->dtype != base->dtype || !layout_equal(&write->layout, &base->layout),
                   TRAIT_WRITE_THROUGH_VIEW);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *reader = &graph->nodes[i];
        for (int j = 0; reader->storage != write->storage && j < node_operand_count(reader); j++) {
            int operand = node_operand(reader, j);
            if (operand < index && graph->nodes[operand].storage == write->storage)
                traits |= TRAIT_BIT(i < index ? TRAIT_READ_BEFORE_WRITE : TRAIT_READ_AFTER_WRITE);
        }
    }
    return traits;
}

static Traits node_traits(const Graph *graph, int index) {
    const Node *node = &graph->nodes[index];
    if (node_is_input(node) && node->input.is_scalar)
        return TRAIT_BIT(TRAIT_SCALAR_INPUT);
    int64_t elements = shape_elements(&node->layout.shape);
    Traits traits = when(node->layout.shape.rank == 0, TRAIT_ZERO_DIM) |
                    when(elements == 0, TRAIT_EMPTY) |
                    when(elements >= LARGE_ELEMENTS, TRAIT_LARGE);
    if (node_is_input(node))
        return traits | layout_traits(&node->input.layout) |
               when(node->input.shares, TRAIT_SHARED_INPUTS);
    const Op *op = node->call.op;
    if (op->outside)
        return traits | TRAIT_BIT(TRAIT_GRADIENT);
    traits |= operand_traits(graph, &node->call) | when(op->framework_only, TRAIT_FRAMEWORK_OP);
    if (node->call.in_place)
        return traits | write_traits(graph, index);
    return traits | when(node->storage != index, TRAIT_VIEW) |
           when(node->dtype != graph->nodes[node->storage].dtype, TRAIT_DTYPE_VIEW);
}

static Traits output_traits(const Graph *graph) {
    Traits traits = when(graph->output_count > 1, TRAIT_SEVERAL_OUTPUTS);
    for (int i = 0; i < graph->output_count; i++) {
        int storage = graph->nodes[graph->observations[i].node].storage;
        traits |= when(node_is_input(&graph->nodes[storage]), TRAIT_OUTPUT_ALIASES_INPUT);
        for (int j = 0; j < i; j++)
            traits |= when(graph->nodes[graph->observations[j].node].storage == storage,
                           TRAIT_OUTPUTS_ALIAS);
    }
    return traits;
}

static Traits override_traits(const Graph *graph, const Override *override) {
    const Input *now = &graph->nodes[override->node].input, *before = &override->input;
    if (now->is_scalar)
        return TRAIT_BIT(TRAIT_EARLIER_SCALARS);
    if (!shape_equal(&now->layout.shape, &before->layout.shape))
        return TRAIT_BIT(TRAIT_EARLIER_SIZES);
    return when(now->shares != before->shares, TRAIT_EARLIER_ALIASING);
}

Traits graph_traits(const Graph *graph) {
    const char *dynamic = graph_setting(graph, DYNAMIC_SHAPES_KEY);
    Traits traits = output_traits(graph) |
                    when(graph_setting(graph, "autocast") != NULL, TRAIT_AUTOCAST) |
                    when(dynamic && strcmp(dynamic, "True") == 0, TRAIT_DYNAMIC);
    for (int i = 0; i < graph->node_count; i++)
        traits |= node_traits(graph, i);
    for (int i = 0; i < graph->earlier_call_count; i++)
        for (int j = 0; j < graph->earlier_calls[i].count; j++)
            traits |= override_traits(graph, &graph->earlier_calls[i].overrides[j]);
    return traits;
}
