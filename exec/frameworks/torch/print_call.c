#include "exec/frameworks/torch/print_call.h"

#include "ir/aten.h"

#include <stdlib.h>
#include <string.h>

static const char *name_of(const Speller *speller, int node) {
    return python_name(speller->graph, node, speller->arena);
}

const char *python_nudged(const Speller *speller, const char *function, const char *value,
                          DType dtype) {
    return arena_format(speller->arena, "%s(%s, torch.%s)", function, value,
                        DTYPES[dtype].long_name);
}

// Elements that share memory are perturbed as one, which leaves every tie between them standing.
static bool hides_ties(const Node *user, const Node *operand) {
    const Op *op = user->call.op;
    return dtype_is_float(operand->dtype) && layout_may_overlap(&operand->layout) &&
           op->family == FAMILY_REDUCTION && !op->outside;
}

// Autocast rounds the operands, which a widened run has to stand in for.
static const char *operand_text(const Speller *speller, const Node *user, int node) {
    DType dtype = speller->graph->nodes[node].dtype;
    bool lowered = speller->style.widened && user->call.op->autocast == AUTOCAST_LOWERS &&
                   dtype_is_half(user->dtype) && dtype_is_float(dtype) && dtype != user->dtype;
    const char *name = name_of(speller, node);
    if (lowered)
        return python_nudged(speller, "nudge", name, user->dtype);
    if (speller->style.widened && hides_ties(user, &speller->graph->nodes[node]))
        return python_nudged(speller, "nudge", name, dtype);
    return name;
}

static const char *value_text(const Speller *speller, const Node *user, const Arg *arg) {
    if (arg == speller->replaced)
        return speller->replacement;
    if (arg->from_input)
        return name_of(speller, arg->node);
    switch (arg->kind) {
    case ARG_TENSOR:
        return operand_text(speller, user, arg->node);
    case ARG_TENSORS: {
        const char *items = "";
        for (int i = 0; i < arg->count; i++)
            items = python_append(items, operand_text(speller, user, (int)arg->items[i]),
                                  speller->arena);
        return arena_format(speller->arena, "[%s]", items);
    }
    case ARG_WORD:
        return arena_format(speller->arena, "\"%s\"", arg->word);
    case ARG_DTYPE: {
        bool widen = speller->style.widened && dtype_is_float(arg->dtype);
        return arena_format(speller->arena, "torch.%s",
                            DTYPES[widen ? DTYPE_F64 : arg->dtype].long_name);
    }
    default:
        return python_literal(arg, speller->arena);
    }
}

const char *python_argument(const Speller *speller, const Node *user, int index) {
    return value_text(speller, user, &user->call.args[index]);
}

static const char *spell_aten_item(const void *context, const AtenItem *item) {
    const Speller *speller = context;
    if (item->kind == ATEN_DEVICE)
        return python_device(speller->style.device, speller->arena);
    if (item->kind == ATEN_FORMAT)
        return arena_format(speller->arena, "torch.%s", item->value.word);
    return item->kind == ATEN_TENSOR ? name_of(speller, item->value.node)
                                     : value_text(speller, NULL, &item->value);
}

static const char *arguments_text(const Speller *speller, const Node *node, int first) {
    const Op *op = node->call.op;
    const char *list = "";
    bool by_keyword = false;
    for (int i = first; i < op->param_count; i++) {
        const Param *param = &op->params[i];
        const Arg *arg = &node->call.args[i];
        by_keyword |= param->has_default;
        if (param->has_default && !arg->from_input && arg_equal(arg, &param->default_value))
            continue;
        const char *text = python_argument(speller, node, i);
        if (by_keyword)
            text = arena_format(speller->arena, "%s=%s", param->name, text);
        list = python_append(list, text, speller->arena);
    }
    return list;
}

static const char *template_text(const Speller *speller, const Node *node, const char *spelling) {
    const char *text = "";
    for (const char *open; (open = strchr(spelling, '{'));) {
        const char *close = strchr(open, '}');
        const char *value = python_argument(speller, node, (int)strtol(open + 1, NULL, 10));
        // After a dot, a word names an attribute, as in torch.{1}.
        if (value[0] == '"' && open > spelling && open[-1] == '.')
            value = arena_format(speller->arena, "%.*s", (int)strlen(value) - 2, value + 1);
        // A minus sign binds less tightly than ** and a method call do.
        bool wrap = value[0] == '-' && !strchr(",)]:", close[1]);
        text = arena_format(speller->arena, wrap ? "%s%.*s(%s)" : "%s%.*s%s", text,
                            (int)(open - spelling), spelling, value);
        spelling = close + 1;
    }
    return arena_format(speller->arena, "%s%s", text, spelling);
}

static bool takes_tensors(const Op *op) {
    for (int i = 0; i < op->param_count; i++)
        if (param_takes_tensors(&op->params[i]))
            return true;
    return false;
}

static const char *spelling_of(const Call *call, Arena *arena) {
    const Op *op = call->op;
    if (op->only_in_place && op->torch)
        return op->torch;
    if (call->in_place) {
        // A row that spells out its own call of the method keeps those arguments.
        const char *method =
            op->torch ? strstr(op->torch, arena_format(arena, "{0}.%s(", op->name)) : NULL;
        return method ? arena_format(arena, "{0}.%s_%s", op->name, strchr(method, '('))
                      : arena_format(arena, ".%s_", op->name);
    }
    return op->torch ? op->torch : arena_format(arena, "torch.%s", op->name);
}

const char *python_call(const Speller *speller, const Node *node) {
    if (node->call.aten)
        return arena_format(
            speller->arena, "torch.ops.%s(%s)", node->call.op->name,
            aten_arguments_text(&node->call, spell_aten_item, speller, speller->arena));
    const char *spelling = spelling_of(&node->call, speller->arena);
    if (strchr(spelling, '{'))
        return template_text(speller, node, spelling);
    if (spelling[0] == '.')
        return arena_format(speller->arena, "%s%s(%s)", python_argument(speller, node, 0), spelling,
                            arguments_text(speller, node, 1));
    const char *arguments = arguments_text(speller, node, 0);
    if (!takes_tensors(node->call.op) && strcmp(speller->style.device, "cpu") != 0)
        arguments =
            python_append(arguments,
                          arena_format(speller->arena, "device=%s",
                                       python_device(speller->style.device, speller->arena)),
                          speller->arena);
    return arena_format(speller->arena, "%s(%s)", spelling, arguments);
}
