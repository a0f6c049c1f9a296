#include "analysis/trigger.h"

#include "db/json.h"
#include "ir/aten.h"
#include "ir/kin.h"
#include "ir/ops/route.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { TRIGGER_VERSION = 1 };

static const unsigned EXTREME_CLASSES = ~(1U << CLASS_ORDINARY);

static unsigned class_bit(DType dtype, Cell value) { return 1U << dtype_classify(dtype, value); }

static unsigned number_class(const Arg *arg) {
    return class_bit(DTYPE_F32, (Cell){.f = dtype_round(DTYPE_F32, arg_as_double(arg))});
}

// The classes in an argument: at one element of the node's result if it is pointwise and `element`
// is not negative, and else anywhere. Every class, where the values are not known here.
static unsigned arg_classes(const Graph *graph, const Node *node, const Arg *arg, int64_t element,
                            Evaluation *evaluation) {
    if (arg->kind != ARG_TENSOR)
        return arg_is_number(arg) ? number_class(arg) : 0;
    const Node *operand = &graph->nodes[arg->node];
    const Step *step = &graph->steps[operand->step];
    if (step->opaque)
        return ~0U;
    const Cell *values = evaluate(evaluation, operand->step);
    Layout dense = layout_contiguous(&step->shape), spread;
    if (element >= 0 && layout_expand(&dense, &node->layout.shape, &spread)) {
        int64_t position = 0;
        for (int d = spread.shape.rank - 1; d >= 0; element /= spread.shape.dims[d--])
            position += element % spread.shape.dims[d] * spread.strides[d];
        return class_bit(step->dtype, values[position]);
    }
    unsigned classes = 0;
    for (int64_t i = 0; i < step->elements; i++)
        classes |= class_bit(step->dtype, values[i]);
    return classes;
}

static unsigned given_params(const Call *call) {
    unsigned given = 0;
    for (int i = 0; i < call->op->param_count; i++) {
        const Param *param = &call->op->params[i];
        if (param->has_default && !arg_equal(&call->args[i], &param->default_value))
            given |= 1U << i;
    }
    return given;
}

// The reducer moves toward f32 and i64, so those stand for their whole kind.
static DTypeSet dtypes_like(DType dtype) {
    if (dtype == DTYPE_F32 || dtype == DTYPE_I64)
        return dtype == DTYPE_F32 ? FLOATS : INTEGERS | BOOLS;
    return dtype_is_half(dtype) ? HALVES : DTYPE_BIT(dtype);
}

static bool has_write(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].call.in_place)
            return true;
    return false;
}

static bool has_strided(const Graph *graph, int end) {
    for (int i = 0; i < end; i++)
        if (!layout_is_contiguous(&graph->nodes[i].layout))
            return true;
    return false;
}

static bool works_by_element(const Node *node) { return node->call.op->family == FAMILY_POINTWISE; }

static void read_classes(Trigger *trigger, const Graph *graph, int anchor, const Failure *failure) {
    const Node *node = &graph->nodes[anchor];
    bool at_element = works_by_element(node) && failure->observation >= 0 &&
                      failure->element < shape_elements(&node->layout.shape) &&
                      graph->observations[failure->observation].node == anchor;
    Arena *arena = arena_new();
    Evaluation *evaluation = evaluation_new(graph, arena);
    for (int i = 0; i < node->call.op->param_count; i++) {
        const Arg *arg = &node->call.args[i];
        unsigned classes =
            arg_classes(graph, node, arg, at_element ? failure->element : -1, evaluation);
        bool is_value = node->call.op->params[i].kind <= PARAM_NUMBER &&
                        node->call.op->params[i].kind != PARAM_INDEX &&
                        node->call.op->params[i].kind != PARAM_MASK;
        trigger->classes[i] = is_value && classes != ~0U ? classes & EXTREME_CLASSES : 0;
    }
    arena_free(arena);
}

Trigger trigger_from_repro(const Graph *graph, const Failure *failure, const bool *wild) {
    Trigger trigger = {.failure = *failure, .dtypes = ALL_DTYPES};
    snprintf(trigger.backend, sizeof trigger.backend, "%s", graph_backend(graph));
    int anchor = NO_NODE;
    for (int i = graph->node_count - 1; i >= 0 && trigger.op_count < MAX_TRIGGER_OPS; i--) {
        if (node_is_input(&graph->nodes[i]) || (wild && wild[i]))
            continue;
        anchor = anchor == NO_NODE ? i : anchor;
        trigger.ops[trigger.op_count++] = graph->nodes[i].call.op;
    }
    if (anchor == NO_NODE)
        return trigger;
    trigger.dtypes = dtypes_like(node_first_operand(graph, &graph->nodes[anchor])->dtype);
    trigger.given = given_params(&graph->nodes[anchor].call);
    trigger.in_place = has_write(graph);
    trigger.route = graph_route(graph);
    trigger.strided = has_strided(graph, anchor);
    trigger.realiased = stale_guard(graph) & TRAIT_BIT(TRAIT_EARLIER_ALIASING);
    trigger.again = graph->earlier_call_count > 0;
    if (graph->setting_count > 0)
        snprintf(trigger.setting, sizeof trigger.setting, "%s", graph->settings[0].key);
    if (symptom_has_element(failure->symptom) && !trigger.realiased)
        read_classes(&trigger, graph, anchor, failure);
    return trigger;
}

// Nodes that share a buffer count as connected, since a write reaches them without being read.
static bool has_op_before(const Graph *graph, int node, const Op *op, int depth) {
    const Node *at = &graph->nodes[node];
    for (int i = 0; depth > 0 && i < node_operand_count(at); i++) {
        int operand = node_operand(at, i);
        for (int other = 0; other < graph->node_count; other++) {
            const Node *candidate = &graph->nodes[other];
            bool writes =
                candidate->call.in_place && candidate->storage == graph->nodes[operand].storage;
            if ((other == operand || writes) && candidate->call.op == op)
                return true;
        }
        if (has_op_before(graph, operand, op, depth - 1))
            return true;
    }
    return false;
}

static bool fits_anchor(const Trigger *trigger, const Graph *graph, const Node *node) {
    const Op *op = node->call.op;
    if (trigger->op_count == 0 || !op)
        return false;
    // A fault in the order of writes does not depend on which of its kin makes the value, or how.
    if (trigger->in_place && ops_are_kin(op, trigger->ops[0]))
        return true;
    return op == trigger->ops[0] &&
           DTYPE_BIT(node_first_operand(graph, node)->dtype) & trigger->dtypes &&
           !(trigger->given & ~given_params(&node->call));
}

bool trigger_fits(const Trigger *trigger, const Graph *graph, int index) {
    const Node *node = &graph->nodes[index];
    if (trigger->realiased)
        return node->call.op && has_write(graph) &&
               stale_guard(graph) & TRAIT_BIT(TRAIT_EARLIER_ALIASING);
    if (!fits_anchor(trigger, graph, node))
        return false;
    if ((trigger->in_place && !has_write(graph)) ||
        (trigger->route && !graph_has_route(graph, trigger->route)) ||
        (trigger->strided && !has_strided(graph, index)) ||
        strcmp(trigger->backend, graph_backend(graph)) != 0 ||
        (trigger->again && graph->earlier_call_count == 0) ||
        (trigger->setting[0] && !graph_setting(graph, trigger->setting)))
        return false;
    // Room for two ops that do not matter between each two that do.
    int depth = MIN(3 * (trigger->op_count - 1), MAX_TRIGGER_OPS + 1);
    for (int i = 1; i < trigger->op_count; i++)
        if (!(trigger->in_place ? graph_has_op(graph, trigger->ops[i])
                                : has_op_before(graph, index, trigger->ops[i], depth)))
            return false;
    return true;
}

bool trigger_resembles(const Trigger *trigger, const Graph *graph) {
    Trigger wider = *trigger;
    wider.dtypes |= trigger->dtypes & FLOATS ? FLOATS : WHOLES;
    wider.given = 0;
    for (int i = 0; trigger->op_count > 0 && i < graph->node_count; i++) {
        const Op *op = graph->nodes[i].call.op;
        wider.ops[0] = op && ops_are_kin(op, trigger->ops[0]) ? op : trigger->ops[0];
        if (trigger_fits(&wider, graph, i))
            return true;
    }
    return false;
}

static bool classes_hold(const Trigger *trigger, const Graph *graph, const Node *node,
                         int64_t element, Evaluation *evaluation) {
    for (int i = 0; node->call.op == trigger->ops[0] && i < node->call.op->param_count; i++)
        if (trigger->classes[i] &&
            !(trigger->classes[i] &
              arg_classes(graph, node, &node->call.args[i], element, evaluation)))
            return false;
    return true;
}

uint8_t *trigger_fires(const Trigger *trigger, const Graph *graph, int index,
                       Evaluation *evaluation, Arena *arena) {
    const Node *node = &graph->nodes[index];
    if (!classes_hold(trigger, graph, node, -1, evaluation))
        return NULL;
    int64_t count = graph->steps[node->step].elements;
    // Only a zero can have the wrong sign of zero.
    bool needs_zero = trigger->failure.symptom == SYMPTOM_ZERO_SIGN &&
                      dtype_is_float(node->dtype) && !graph->steps[node->step].opaque;
    const Cell *zeros = needs_zero ? evaluate(evaluation, node->step) : NULL;
    uint8_t *marks = arena_alloc_raw(arena, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        marks[i] = (!zeros || zeros[i].f == 0) &&
                   (!works_by_element(node) || classes_hold(trigger, graph, node, i, evaluation));
    return marks;
}

static json_t *names_of(unsigned bits, const char *(*name)(int), int count) {
    json_t *names = json_array();
    for (int i = 0; i < count; i++)
        if (bits >> i & 1)
            json_array_append_new(names, json_string(name(i)));
    return names;
}

static unsigned bits_of(const json_t *names, const char *(*name)(int), int count) {
    unsigned bits = 0;
    for (int i = 0; i < count; i++)
        bits |= (unsigned)json_array_has(names, name(i)) << i;
    return bits;
}

static const char *dtype_name(int index) { return DTYPES[index].name; }
static const char *class_name(int index) { return VALUE_CLASS_NAMES[index]; }

json_t *trigger_to_json(const Trigger *trigger) {
    json_t *ops = json_array(), *given = json_array(), *classes = json_object();
    for (int i = 0; i < trigger->op_count; i++)
        json_array_append_new(ops, json_string(trigger->ops[i]->name));
    for (int i = 0; trigger->op_count && i < trigger->ops[0]->param_count; i++) {
        const char *param = trigger->ops[0]->params[i].name;
        if (trigger->given >> i & 1)
            json_array_append_new(given, json_string(param));
        if (trigger->classes[i])
            json_object_set_new(classes, param,
                                names_of(trigger->classes[i], class_name, CLASS_COUNT));
    }
    const Failure *failure = &trigger->failure;
    return json_pack(
        "{si ss ss ss so so so so sb sb sb ss ss sb ss sb ss}", "version", TRIGGER_VERSION,
        "verdict", VERDICT_NAMES[failure->verdict], "symptom", SYMPTOM_NAMES[failure->symptom],
        "digest", failure->digest, "ops", ops, "dtypes", json_dtypes(trigger->dtypes), "given",
        given, "classes", classes, "in_place", trigger->in_place, "strided", trigger->strided,
        "again", trigger->again, "setting", trigger->setting, "loose",
        failure->loose ? failure->loose->name : "", "magnified", failure->is_magnified, "backend",
        trigger->backend, "realiased", trigger->realiased, "route", ROUTE_NAMES[trigger->route]);
}

static int find_name(const char *name, const char *const *names, int count) {
    while (count-- > 0)
        if (strcmp(name, names[count]) == 0)
            break;
    return count;
}

static bool read_ops(json_t *json, Trigger *trigger) {
    json_t *ops = json_object_get(json, "ops");
    for (size_t i = 0; i < json_array_size(ops) && i < MAX_TRIGGER_OPS; i++) {
        const char *name = json_string_value(json_array_get(ops, i));
        trigger->ops[trigger->op_count] = name ? op_find_with_aten(name) : NULL;
        if (!trigger->ops[trigger->op_count++])
            return false;
    }
    for (int i = 0; trigger->op_count && i < trigger->ops[0]->param_count; i++) {
        const char *param = trigger->ops[0]->params[i].name;
        trigger->given |= (unsigned)json_array_has(json_object_get(json, "given"), param) << i;
        json_t *classes = json_object_get(json_object_get(json, "classes"), param);
        trigger->classes[i] = bits_of(classes, class_name, CLASS_COUNT);
    }
    return true;
}

bool trigger_from_json(const char *finding, json_t *json, Trigger *trigger) {
    int verdict = find_name(field_text(json, "verdict"), VERDICT_NAMES, VERDICT_COUNT);
    int symptom = find_name(field_text(json, "symptom"), SYMPTOM_NAMES, SYMPTOM_COUNT);
    if (field_integer(json, "version") != TRIGGER_VERSION || verdict < 0 || symptom < 0)
        return false;
    *trigger = (Trigger){
        .failure = {(Verdict)verdict, (Symptom)symptom,
                    .loose = op_find_with_aten(field_text(json, "loose")),
                    .is_magnified = field_flag(json, "magnified")},
        .dtypes = bits_of(json_object_get(json, "dtypes"), dtype_name, DTYPE_COUNT),
        .in_place = field_flag(json, "in_place"),
        .strided = field_flag(json, "strided"),
        .again = field_flag(json, "again"),
        .realiased = field_flag(json, "realiased"),
        .route = route_find(field_text(json, "route")),
    };
    snprintf(trigger->finding, sizeof trigger->finding, "%s", finding);
    snprintf(trigger->backend, sizeof trigger->backend, "%s", field_text(json, "backend"));
    snprintf(trigger->setting, sizeof trigger->setting, "%s", field_text(json, "setting"));
    snprintf(trigger->failure.digest, DIGEST_CAPACITY, "%s", field_text(json, "digest"));
    return read_ops(json, trigger);
}
