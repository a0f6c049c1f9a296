#include "reducer/order.h"

#include "ir/ops/route.h"
#include "ir/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPS,
    INPUT_ELEMENTS,
    RANKS,
    ODD_DTYPES,
    FEATURES,
    COMPUTED_ELEMENTS,
    ARGUMENTS,
    VARIED_TENSORS,
    VALUES,
    MEASURE_COUNT
};

enum { MOST_ELEMENTS_FOR_DIGITS = 256 };

int64_t order_value_cost(DType dtype, Cell value, bool count_digits) {
    enum { SCALE_COST = 2, DIGIT_COST = 1 << 12, CLASS_COST = 1 << 17 };
    static const int CLASS_RANKS[CLASS_COUNT] = {
        [CLASS_SMALL] = 1, [CLASS_LARGE] = 1,     [CLASS_NEGATIVE_ZERO] = 2, [CLASS_TINY] = 3,
        [CLASS_HUGE] = 3,  [CLASS_SUBNORMAL] = 4, [CLASS_INF] = 5,           [CLASS_NAN] = 6,
    };
    double real = dtype_as_double(dtype, value);
    int64_t cost = CLASS_RANKS[dtype_classify(dtype, value)] * CLASS_COST + (signbit(real) != 0);
    if (real == 0 || !isfinite(real))
        return cost + 1;
    int exponent = ilogb(real);
    cost += SCALE_COST * (exponent < 0 ? -exponent : exponent) + (real != trunc(real)) * DIGIT_COST;
    if (!count_digits)
        return cost;
    NumberText number = number_text(dtype, value);
    const char *first = number.text + strspn(number.text, "-0.");
    const char *end = first + strcspn(first, "e");
    while (end > first + 1 && (end[-1] == '0' || end[-1] == '.'))
        end--;
    return cost + (end - first - 1) * DIGIT_COST;
}

static bool is_odd(DType dtype) {
    return dtype != DTYPE_F32 && dtype != DTYPE_I64 && dtype != DTYPE_BOOL;
}

static int64_t integer_cost(int64_t value) { return (int64_t)fmin(fabs((double)value), 1e9); }

static void measure_input(const Input *input, int64_t *measures) {
    if (input->is_scalar) {
        measures[FEATURES]++;
        return;
    }
    // A 0-d tensor has its own rules of promotion, so it is no simpler than one of rank 1.
    int rank = input->layout.shape.rank;
    measures[RANKS] += rank > 0 ? rank : 1;
    measures[ODD_DTYPES] += is_odd(input->dtype);
    measures[FEATURES] += !layout_is_contiguous(&input->layout) + (input->layout.offset != 0) +
                          input->shares + input->requires_grad;
    // One that shares a buffer counts too, or it could never get a buffer of its own.
    measures[INPUT_ELEMENTS] += layout_extent(&input->layout);
}

static void measure_call(const Call *call, int64_t *measures) {
    measures[OPS]++;
    // More than the output that it takes to see the result otherwise.
    measures[FEATURES] += 2 * call->in_place;
    measures[FEATURES] += call->route != ROUTE_NONE;
    for (int i = 0; i < call->op->param_count; i++) {
        const Param *param = &call->op->params[i];
        const Arg *arg = &call->args[i];
        if (param->has_default && arg_equal(arg, &param->default_value))
            continue;
        measures[FEATURES] += param->has_default + arg_node_count(arg);
        if (arg->kind == ARG_DTYPE)
            measures[ODD_DTYPES] += is_odd(arg->dtype);
        else if (arg->kind == ARG_FLOAT)
            measures[ARGUMENTS] += order_value_cost(DTYPE_F64, (Cell){.f = arg->real}, true);
        else if (arg->kind == ARG_INT)
            measures[ARGUMENTS] += integer_cost(arg->integer);
        for (int item = 0; arg->kind == ARG_INTS && item < arg->count; item++)
            measures[ARGUMENTS] += integer_cost(arg->items[item]);
    }
}

static void measure_structure(const Graph *graph, int64_t *measures) {
    measures[FEATURES] = graph->setting_count + graph->earlier_call_count + graph->output_count;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_is_input(node)) {
            measure_input(&node->input, measures);
        } else {
            measure_call(&node->call, measures);
            measures[COMPUTED_ELEMENTS] += shape_elements(&node->layout.shape);
        }
    }
}

static void measure_values(const Graph *graph, int64_t *measures) {
    bool count_digits = measures[INPUT_ELEMENTS] <= MOST_ELEMENTS_FOR_DIGITS;
    for (int i = 0; i < graph->node_count; i++) {
        if (!node_owns_buffer(&graph->nodes[i]))
            continue;
        const Input *input = &graph->nodes[i].input;
        int64_t count = layout_extent(&input->layout), cost = 0, changes = 0;
        Cell previous = {0};
        for (int64_t index = 0; index < count; index++) {
            Cell value = dtype_load(input->dtype, input->data, index);
            if (index == 0 || value.i != previous.i) {
                cost = order_value_cost(input->dtype, value, count_digits);
                changes++;
            }
            previous = value;
            measures[VALUES] += cost;
        }
        measures[VARIED_TENSORS] += changes > 1;
    }
}

static int compare_measures(const int64_t *a, const int64_t *b) {
    for (int i = 0; i < MEASURE_COUNT; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

int order_compare(const Graph *a, const Graph *b) {
    int64_t of_a[MEASURE_COUNT] = {0}, of_b[MEASURE_COUNT] = {0};
    measure_structure(a, of_a);
    measure_structure(b, of_b);
    // Other values are no reason to compile another structure.
    if (compare_measures(of_a, of_b) == 0 && graph_structure_hash(a) == graph_structure_hash(b)) {
        measure_values(a, of_a);
        measure_values(b, of_b);
    }
    return compare_measures(of_a, of_b);
}

double round_to_digits(double value, int digits) {
    char text[40];
    snprintf(text, sizeof text, "%.*e", digits - 1, value);
    double rounded = strtod(text, NULL);
    return isfinite(rounded) ? rounded : value;
}
