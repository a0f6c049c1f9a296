// What only frameworks take: settings, gradients, and earlier calls to the compiled function.
#include "gen/draft.h"
#include "ir/op_table.h"

#include <math.h>

enum { EARLIER_CALL_ATTEMPTS = 12 };

void draft_open_theme(Draft *draft) {
    Error error;
    if (draft->style.theme == THEME_AUTOCAST)
        graph_set(draft->graph, "autocast", random_chance(draft->random, 0.7) ? "bf16" : "f16",
                  &error);
    else if (draft->style.theme == THEME_DYNAMIC)
        graph_set(draft->graph, DYNAMIC_SHAPES_KEY, "True", &error);
}

Theme theme_of_graph(const Graph *graph) {
    Traits traits = graph_traits(graph);
    const Trait signs[THEME_COUNT] = {
        [THEME_GRADIENT] = TRAIT_GRADIENT,   [THEME_AUTOCAST] = TRAIT_AUTOCAST,
        [THEME_DYNAMIC] = TRAIT_DYNAMIC,     [THEME_SCALARS] = TRAIT_SCALAR_INPUT,
        [THEME_SIZES] = TRAIT_EARLIER_SIZES, [THEME_ALIASING] = TRAIT_EARLIER_ALIASING,
    };
    // Other themes may come with gradients, so those count last.
    for (int theme = THEME_GRADIENT + 1; theme < THEME_COUNT; theme++)
        if (traits & TRAIT_BIT(signs[theme]))
            return (Theme)theme;
    return traits & TRAIT_BIT(signs[THEME_GRADIENT]) ? THEME_GRADIENT : THEME_PLAIN;
}

static const Op *find_gradient_op(const Draft *draft) {
    for (int i = 0; i < op_count(); i++)
        if (op_at(i)->outside && (!draft->options.ops || draft->options.ops[i]))
            return op_at(i);
    return NULL;
}

// Marks the nodes that a gradient of `output` flows back to.
static bool *find_differentiable(const Draft *draft, int output) {
    const Graph *graph = draft->graph;
    bool *reached = ARENA_ARRAY(draft->arena, bool, graph->node_count);
    reached[output] = dtype_is_float(graph->nodes[output].dtype);
    for (int i = output; i >= 0; i--) {
        const Node *node = &graph->nodes[i];
        if (!reached[i] || node_is_input(node) || node->call.op->no_gradient)
            continue;
        for (int j = 0; j < node_operand_count(node); j++)
            reached[node_operand(node, j)] |=
                dtype_is_float(graph->nodes[node_operand(node, j)].dtype);
    }
    return reached;
}

static int add_gradients_of(Draft *draft, const Op *op, int output, int *added, int room) {
    const Graph *graph = draft->graph;
    const bool *reached = find_differentiable(draft, output);
    int count = 0, cotangent = NO_NODE;
    for (int i = 0; i < output && count < room; i++) {
        if (!reached[i] || !node_owns_buffer(&graph->nodes[i]) ||
            (count > 0 && random_chance(draft->random, 0.3)))
            continue;
        if (cotangent == NO_NODE) {
            Shape shape = graph->nodes[output].layout.shape;
            cotangent = draft_add_input(draft, graph->nodes[output].dtype, &shape, RANGE_ANY);
        }
        if (cotangent == NO_NODE)
            break;
        Call call = {.op = op};
        op_default_args(op, call.args);
        call.args[0] = TENSOR_ARG(output);
        call.args[1] = TENSOR_ARG(i);
        call.args[2] = TENSOR_ARG(cotangent);
        added[count] = draft_try_call(draft, &call, false);
        count += added[count] != NO_NODE;
    }
    return count;
}

int draft_add_gradients(Draft *draft, int *outputs, int output_count) {
    const Op *op = find_gradient_op(draft);
    int added = 0;
    // Of one output only: a compiled backward pass feeds zeros into the others, by design, and
    // those turn into NaN where eager computes nothing.
    for (int i = output_count - 1; op && i >= 0 && added == 0; i--)
        if (draft->options.dtypes & DTYPE_BIT(draft->graph->nodes[outputs[i]].dtype))
            added += add_gradients_of(draft, op, outputs[i], outputs + output_count + added,
                                      MAX_GRADIENTS - added);
    return output_count + added;
}

static bool is_tensor_input(const Node *node) {
    return node_is_input(node) && !node->input.is_scalar;
}

static Input declared_apart(const Node *node, const Shape *shape) {
    return (Input){.dtype = node->dtype, .layout = layout_ordered_like(&node->input.layout, shape)};
}

// One size changes wherever the inputs have it. Sizes 0 and 1 are specialised, not made symbolic.
static int vary_sizes(Draft *draft, const Graph *graph, Override *overrides) {
    Random *random = draft->random;
    const Node *chosen = &graph->nodes[random_below(random, graph->node_count)];
    const Shape *model = &chosen->layout.shape;
    int64_t from = model->rank > 0 ? model->dims[random_below(random, model->rank)] : 0;
    int64_t to = random_chance(random, 0.7) ? from + random_between(random, -3, 3)
                                            : draft_draw_size(draft, 2 * (double)from);
    if (from < 1 || to < 2 || to == from)
        return 0;
    int count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        Shape shape = node->layout.shape;
        for (int dim = 0; dim < shape.rank; dim++)
            shape.dims[dim] = shape.dims[dim] == from ? to : shape.dims[dim];
        if (is_tensor_input(node) && !shape_equal(&shape, &node->layout.shape))
            overrides[count++] = (Override){i, declared_apart(node, &shape)};
    }
    return count;
}

static int vary_scalars(Draft *draft, const Graph *graph, Override *overrides) {
    int count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        Input input = graph->nodes[i].input;
        if (!node_is_input(&graph->nodes[i]) || !input.is_scalar)
            continue;
        int64_t step = random_between(draft->random, 1, 9);
        if (input.scalar.kind == ARG_FLOAT && fabs(input.scalar.real) < 100)
            input.scalar.real += (double)step * (random_chance(draft->random, 0.5) ? 0.25 : -0.125);
        else if (input.scalar.kind == ARG_FLOAT)
            input.scalar.real = 0.5 * (double)step;
        else if (input.scalar.kind == ARG_INT)
            input.scalar.integer = input.scalar.integer == step ? step + 1 : step;
        else
            input.scalar.integer = !input.scalar.integer;
        overrides[count++] = (Override){i, input};
    }
    return count;
}

// Inputs that share a buffer were apart before; if none does, two were together.
static int vary_aliasing(Draft *draft, const Graph *graph, Override *overrides) {
    int count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (is_tensor_input(node) && node->input.shares) {
            Input input = {.dtype = node->dtype, .layout = node->input.layout};
            input.layout.offset = 0;
            overrides[count++] = (Override){i, input};
        }
    }
    for (int i = 0; i < graph->node_count && count == 0; i++) {
        const Node *node = &graph->nodes[i];
        for (int base = 0; base < i && count == 0 && node_owns_buffer(node); base++) {
            const Node *owner = &graph->nodes[base];
            Input input = {
                .dtype = node->dtype, .layout = node->input.layout, .shares = true, .base = base};
            if (node_owns_buffer(owner) && owner->dtype == node->dtype &&
                layout_extent(&input.layout) <= layout_extent(&owner->input.layout) &&
                random_chance(draft->random, 0.5))
                overrides[count++] = (Override){i, input};
        }
    }
    return count;
}

void draft_add_earlier_calls(Draft *draft, Graph *graph) {
    int (*vary)(Draft *, const Graph *, Override *) = vary_sizes;
    int wanted = 0;
    if (draft->style.theme == THEME_SCALARS) {
        // A number turns symbolic on its second value, and that code is first reused on its third.
        vary = vary_scalars;
        wanted = random_chance(draft->random, 0.15) ? 1 : (int)random_between(draft->random, 2, 3);
    } else if (draft->style.theme == THEME_ALIASING) {
        vary = vary_aliasing;
        wanted = 1;
    } else if (draft->style.theme == THEME_SIZES) {
        wanted = (int)random_between(draft->random, 1, 3);
    } else if (draft->style.theme == THEME_DYNAMIC && !draft->style.focused) {
        wanted = random_chance(draft->random, 0.3);
    }
    for (int i = 0; i < EARLIER_CALL_ATTEMPTS && graph->earlier_call_count < wanted; i++) {
        Override *overrides = ARENA_ARRAY(draft->arena, Override, graph->node_count);
        int count = vary(draft, graph, overrides);
        Error error;
        if (count > 0)
            graph_add_earlier_call(graph, overrides, count, &error);
    }
}
