#include "ir/graph_build.h"

#include "ir/lower/emit.h"
#include "ir/ops/route.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void narrow_domain(Domain *domain, const Domain *required) {
    if (required->bounded) {
        const Domain *holder = domain->has_sentinel ? domain : required;
        domain->has_sentinel = holder->has_sentinel && domain_holds(domain, holder->sentinel) &&
                               domain_holds(required, holder->sentinel);
        domain->sentinel = holder->sentinel;
        domain->low = domain->bounded ? fmax(domain->low, required->low) : required->low;
        domain->high = domain->bounded ? fmin(domain->high, required->high) : required->high;
        domain->bounded = true;
    }
    domain->nonzero |= required->nonzero;
    domain->sorted |= required->sorted;
}

static void apply_requirements(Graph *graph, Ref first) {
    for (Ref ref = first; ref < graph->step_count; ref++) {
        if (graph->steps[ref].kind != STEP_REQUIRE)
            continue;
        const Step *source = step_source(graph, ref);
        if (source->kind == STEP_INPUT)
            narrow_domain(&graph->nodes[source->node].domain, &graph->steps[ref].domain);
    }
}

// Undoes all that the nodes from graph->node_count on did to the steps and to earlier nodes.
static void drop_steps(Graph *graph, Ref first) {
    bool had_requirement = false;
    while (graph->step_count > first) {
        const Step *step = &graph->steps[--graph->step_count];
        graph->work -= step_work(graph, step);
        had_requirement |= step->kind == STEP_REQUIRE;
    }
    for (int i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].unsure_since >= graph->node_count)
            graph->nodes[i].unsure_since = NO_NODE;
        if (had_requirement)
            graph->nodes[i].domain = (Domain){0};
    }
    if (had_requirement)
        apply_requirements(graph, 0);
}

void graph_truncate(Graph *graph, int node_count) {
    if (node_count >= graph->node_count)
        return;
    while (graph->node_count > node_count) {
        const Node *node = &graph->nodes[--graph->node_count];
        if (node->call.in_place)
            graph->nodes[node->storage].last_write = node->previous_write;
        if (node_owns_buffer(node)) {
            graph->set_size = node->set_offset;
            graph->input_elements -= layout_extent(&node->layout);
        }
    }
    drop_steps(graph, graph->nodes[node_count].first_step);
}

static Node blank_node(const Graph *graph) {
    return (Node){
        .storage = graph->node_count,
        .layout_known = true,
        .step = NO_REF,
        .first_step = graph->step_count,
        .buffer = NO_REF,
        .last_write = graph->node_count,
        .unsure_since = NO_NODE,
    };
}

static bool check_room(const Graph *graph, Error *error) {
    return graph->node_count < graph->limits.nodes ||
           error_set(error, "the graph has more than the limit of %d nodes", graph->limits.nodes);
}

static int keep_node(Graph *graph, const char *name, Node *node) {
    node->name = name ? arena_string(graph->arena, name)
                      : arena_format(graph->arena, "%c%d", node_is_input(node) ? 'x' : 't',
                                     graph->node_count);
    *ARENA_PUSH(graph->arena, graph->nodes, graph->node_count) = *node;
    apply_requirements(graph, node->first_step);
    return graph->node_count - 1;
}

static bool check_layout(const Graph *graph, const Layout *layout, Error *error) {
    if (layout->shape.rank > MAX_RANK)
        return error_set(error, "a tensor has at most %d dimensions", MAX_RANK);
    int64_t limit = graph->limits.elements;
    Shape occupied = layout->shape;
    bool in_range = layout->offset >= 0, strides_fit = layout->offset <= limit;
    for (int d = 0; d < layout->shape.rank; d++) {
        in_range &= layout->shape.dims[d] >= 0 && layout->strides[d] >= 0;
        strides_fit &= layout->strides[d] <= limit;
        occupied.dims[d] += occupied.dims[d] == 0;
    }
    if (!in_range)
        return error_set(error, "sizes, strides and the offset may not be negative");
    if (shape_elements(&occupied) > limit || !strides_fit || layout_extent(layout) > limit)
        return error_set(error, "the tensor is past the limit of %" PRId64 " elements", limit);
    return true;
}

static bool check_base(const Graph *graph, const Input *input, Error *error) {
    if (input->base < 0 || input->base >= graph->node_count ||
        !node_owns_buffer(&graph->nodes[input->base]))
        return error_set(error, "an input can only lie in an input that has a buffer of its own");
    const Node *base = &graph->nodes[input->base];
    if (base->dtype != input->dtype)
        return error_set(error, "`%s` is %s, so an input in its buffer must be too", base->name,
                         DTYPES[base->dtype].name);
    if (layout_extent(&input->layout) > layout_extent(&base->layout))
        return error_set(error, "the tensor needs %" PRId64 " elements, and `%s` has %" PRId64,
                         layout_extent(&input->layout), base->name, layout_extent(&base->layout));
    return true;
}

bool graph_check_input(const Graph *graph, const Input *input, Error *error) {
    if (!check_room(graph, error))
        return false;
    if (input->is_scalar)
        return arg_is_number(&input->scalar) || error_set(error, "a scalar must be a number");
    if (!check_layout(graph, &input->layout, error))
        return false;
    if (input->shares)
        return check_base(graph, input, error);
    if (graph->input_elements + layout_extent(&input->layout) > graph->limits.input_elements)
        return error_set(error, "the inputs together are past the limit of %" PRId64 " elements",
                         graph->limits.input_elements);
    return true;
}

int graph_add_input(Graph *graph, const char *name, const Input *input, Error *error) {
    if (!graph_check_input(graph, input, error))
        return NO_NODE;
    Node node = blank_node(graph);
    if (input->is_scalar) {
        node.input = (Input){.is_scalar = true, .scalar = input->scalar};
        node.dtype = input->scalar.kind == ARG_FLOAT ? DTYPE_F64 : DTYPE_I64;
        return keep_node(graph, name, &node);
    }
    node.input = *input;
    node.input.recipe = input->recipe ? arena_string(graph->arena, input->recipe) : NULL;
    node.input.requires_grad &= dtype_is_float(input->dtype);
    node.dtype = input->dtype;
    node.layout = input->layout;
    if (!lower_input(graph, &node, error)) {
        drop_steps(graph, node.first_step);
        return NO_NODE;
    }
    if (node_owns_buffer(&node)) {
        node.set_offset = graph->set_size;
        graph->set_size += (node_buffer_size(&node) + 15) / 16 * 16;
        graph->input_elements += layout_extent(&node.layout);
    }
    return keep_node(graph, name, &node);
}

int graph_add_call(Graph *graph, const char *name, const Call *call, Error *error) {
    if (!check_room(graph, error))
        return NO_NODE;
    Node node = blank_node(graph);
    node.call = *call;
    if (!lower_call(graph, &node, error) || !route_fits(graph, &node, call->route, error)) {
        bool has_target = node.storage < graph->node_count;
        if (has_target && graph->nodes[node.storage].last_write == graph->node_count)
            graph->nodes[node.storage].last_write = node.previous_write;
        drop_steps(graph, node.first_step);
        error_prefix(error, "%s%s: ", call->op->name, call->in_place ? "_" : "");
        return NO_NODE;
    }
    return keep_node(graph, name, &node);
}

static int compare_by_name(const void *a, const void *b, void *context) {
    const Node *nodes = context;
    int left = *(const int *)a, right = *(const int *)b;
    int order = strcmp(nodes[left].name, nodes[right].name);
    return order ? order : left - right;
}

// Nodes copied from several graphs may share a name, and the text needs each to have its own.
static void make_names_distinct(Graph *graph) {
    int *order = ARENA_ARRAY(graph->arena, int, graph->node_count);
    for (int i = 0; i < graph->node_count; i++)
        order[i] = i;
    for (bool renamed = true; renamed;) {
        renamed = false;
        qsort_r(order, (size_t)graph->node_count, sizeof *order, compare_by_name, graph->nodes);
        for (int i = graph->node_count - 1; i > 0; i--) {
            Node *node = &graph->nodes[order[i]];
            if (strcmp(node->name, graph->nodes[order[i - 1]].name) == 0) {
                node->name = arena_format(graph->arena, "%s_%d", node->name, order[i]);
                renamed = true;
            }
        }
    }
}

bool graph_finish(Graph *graph, const int *outputs, int output_count, Error *error) {
    if (output_count < 1 || output_count > graph->limits.nodes)
        return error_set(error, "a graph returns from 1 to %d tensors", graph->limits.nodes);
    Observation *observations =
        ARENA_ARRAY(graph->arena, Observation, output_count + graph->node_count);
    int count = 0;
    for (; count < output_count; count++) {
        int node = outputs[count];
        if (node < 0 || node >= graph->node_count || graph->nodes[node].input.is_scalar)
            return error_set(error, "only tensors can be returned");
        observations[count] = (Observation){.node = node, .step = lower_read(graph, node, error)};
        if (observations[count].step == NO_REF)
            return false;
    }
    for (int i = 0; i < graph->node_count; i++)
        if (node_owns_buffer(&graph->nodes[i]))
            observations[count++] = (Observation){.node = i,
                                                  .is_input = true,
                                                  .written = graph->nodes[i].last_write != i,
                                                  .step = memory_buffer(graph, i)};
    make_names_distinct(graph);
    graph->observations = observations;
    graph->output_count = output_count;
    graph->observation_count = count;
    return true;
}
