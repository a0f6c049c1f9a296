// Makes the values of inputs plainer, and leaves the structure as it is.
#include "reducer/passes.h"

#include "reducer/order.h"
#include "reducer/revision.h"

#include <math.h>
#include <xxhash.h>

enum { MOST_PARTS = 256 };

typedef struct {
    double (*function)(double value, int64_t index, double parameter);
    double parameter;
} Rule;

static double constant(double value, int64_t index, double parameter) {
    (void)value, (void)index;
    return parameter;
}

// Distinct small values, for a fault that takes the wrong element.
static double counting(double value, int64_t index, double period) {
    (void)value;
    return (double)(1 + index % (int64_t)period);
}

static double whole(double value, int64_t index, double unused) {
    (void)index, (void)unused;
    return round(value) + 0.0;
}

static double few_digits(double value, int64_t index, double digits) {
    (void)index;
    return round_to_digits(value, (int)digits);
}

// A power of ten, with the exponent scaled down.
static double milder(double value, int64_t index, double scale) {
    (void)index;
    if (value == 0 || !isfinite(value))
        return value;
    return copysign(round_to_digits(pow(10, trunc(log10(fabs(value)) * scale)), 1), value);
}

static const Rule RULES[] = {
    {constant, 1},   {constant, 0},   {constant, -1},  {constant, 2}, {counting, 2},
    {counting, 9},   {whole, 0},      {milder, 0.5},   {milder, 0.8}, {milder, 1},
    {few_digits, 1}, {few_digits, 2}, {few_digits, 4},
};

typedef struct {
    const Rule *rule; // NULL fills with `fill`
    Cell fill;
    int64_t begin, end;
} Rewriting;

static Cell rule_apply(const Rule *rule, const Input *input, int64_t index) {
    double old = dtype_as_double(input->dtype, dtype_load(input->dtype, input->data, index));
    return dtype_convert(DTYPE_F64, input->dtype,
                         (Cell){.f = rule->function(old, index, rule->parameter)});
}

static void rewrite(Input *input, const Rewriting *rewriting, Arena *arena) {
    DType dtype = input->dtype;
    const Rule *rule = rewriting->rule;
    void *data = arena_copy(arena, input->data, input_buffer_size(input));
    for (int64_t i = rewriting->begin; i < rewriting->end; i++)
        dtype_store(dtype, data, i, rule ? rule_apply(rule, input, i) : rewriting->fill);
    input->data = data;
    input->recipe = NULL;
}

// Steps name the inputs and hold none of their data, so nothing has to be lowered again.
static Graph *same_structure(const Graph *graph, Arena *arena) {
    return &revision_new(graph, arena)->graph;
}

static Graph *apply_rewriting(Subject *subject, const Change *change, Arena *arena) {
    Graph *graph = same_structure(subject->graph, arena);
    rewrite(&graph->nodes[node_named(graph, change->name)].input, change->data, arena);
    return graph;
}

static bool has_elements(const Node *node) {
    return node_owns_buffer(node) && shape_elements(&node->layout.shape) > 0;
}

static Rewriting fill_with_focus(Subject *subject, int index) {
    const Node *node = &subject->graph->nodes[index];
    int64_t focus = subject_focus(subject, index);
    return (Rewriting){.fill = subject_evaluate(subject, node->step)[focus],
                       .end = layout_extent(&node->layout)};
}

static Graph *apply_fill_all(Subject *subject, const Change *change, Arena *arena) {
    (void)change;
    Graph *graph = same_structure(subject->graph, arena);
    for (int i = 0; i < graph->node_count; i++) {
        if (has_elements(&graph->nodes[i])) {
            Rewriting fill = fill_with_focus(subject, i);
            rewrite(&graph->nodes[i].input, &fill, arena);
        }
    }
    return graph;
}

void pass_fill_with_focus(Gate *gate, Subject *subject) {
    gate_offer(gate, (Change){.apply = apply_fill_all,
                              .fingerprint = graph_structure_hash(subject->graph),
                              .stands_alone = true});
}

// Whether a rule would make a part simpler. The gate would tell too, but by copying the tensor.
static bool is_worth_trying(const Input *input, const Rewriting *rewriting) {
    DType dtype = input->dtype;
    const Rule *rule = rewriting->rule;
    if (!rule || rewriting->end - rewriting->begin > 1)
        return true;
    Cell old = dtype_load(dtype, input->data, rewriting->begin);
    return order_value_cost(dtype, rule_apply(rule, input, rewriting->begin), true) <
           order_value_cost(dtype, old, true);
}

static bool is_all_ones(const Input *input, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++)
        if (dtype_as_double(input->dtype, dtype_load(input->dtype, input->data, i)) != 1)
            return false;
    return true;
}

static void offer_rewriting(Gate *gate, Subject *subject, const Node *node, Rewriting rewriting) {
    if (gate_room(gate) == 0 || !is_worth_trying(&node->input, &rewriting))
        return;
    const char *part = (const char *)node->input.data + dtype_bytes(node->dtype, rewriting.begin);
    gate_offer(gate, (Change){
                         .apply = apply_rewriting,
                         .name = node->name,
                         .index = rewriting.rule ? (int)(rewriting.rule - RULES) : -1,
                         .value = rewriting.begin,
                         .data = arena_copy(subject->arena, &rewriting, sizeof rewriting),
                         .fingerprint = XXH3_64bits(
                             part, dtype_bytes(node->dtype, rewriting.end - rewriting.begin)),
                     });
}

// Splits each input into `parts`, and offers the rules from `first` to `last` for each part.
static void offer_parts(Gate *gate, Subject *subject, int64_t parts, int first, int last) {
    for (int i = 0; i < subject->graph->node_count; i++) {
        const Node *node = &subject->graph->nodes[i];
        int64_t count = node_owns_buffer(node) ? layout_extent(&node->layout) : 0;
        for (int64_t part = 0; part < parts && parts < 2 * count && gate_room(gate) > 0; part++) {
            int64_t begin = part * count / parts, end = (part + 1) * count / parts;
            for (int rule = first; rule <= last && !is_all_ones(&node->input, begin, end); rule++)
                offer_rewriting(gate, subject, node, (Rewriting){&RULES[rule], {0}, begin, end});
        }
    }
}

void pass_simplify_values(Gate *gate, Subject *subject) {
    const Graph *graph = subject->graph;
    int last = COUNT_OF(RULES) - 1;
    offer_parts(gate, subject, 1, 0, last);
    for (int i = 0; i < graph->node_count; i++)
        if (has_elements(&graph->nodes[i]))
            offer_rewriting(gate, subject, &graph->nodes[i], fill_with_focus(subject, i));
    // Coarse wins make most of the fine changes needless, so each level is a batch of its own.
    for (int64_t parts = 2; parts <= MOST_PARTS && gate_count(gate) < 8; parts *= 2)
        offer_parts(gate, subject, parts, 0, 1);
    for (int i = 0; i < graph->node_count && graph->input_elements <= MOST_PARTS; i++) {
        const Node *node = &graph->nodes[i];
        int64_t count =
            node_owns_buffer(node) && gate_count(gate) < 8 ? layout_extent(&node->layout) : 0;
        for (int64_t element = 0; element < count; element++)
            for (int rule = 2; rule <= last && !is_all_ones(&node->input, element, element + 1);
                 rule++)
                offer_rewriting(gate, subject, node,
                                (Rewriting){&RULES[rule], {0}, element, element + 1});
    }
}
