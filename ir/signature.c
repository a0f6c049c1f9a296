#include "ir/signature.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    const char *description;
} KINDS[] = {
    [PARAM_TENSOR] = {"Tensor", "a tensor"},
    [PARAM_MASK] = {"Mask", "a tensor of bool"},
    [PARAM_INDEX] = {"Index", "a tensor of i64"},
    [PARAM_OPERAND] = {"Operand", "a tensor or a number"},
    [PARAM_TENSORS] = {"Tensors", "a list of tensors"},
    [PARAM_NUMBER] = {"Number", "a number"},
    [PARAM_INT] = {"Int", "an integer within +-2^31"},
    [PARAM_BOOL] = {"Bool", "True or False"},
    [PARAM_DTYPE] = {"DType", "a dtype"},
    [PARAM_DIM] = {"Dim", "a dimension"},
    [PARAM_DIMS] = {"Dims", "a dimension or a list of them"},
    [PARAM_INTS] = {"Ints", "a list of integers within +-2^31"},
    [PARAM_WORD] = {"Word", "one of"},
};

typedef struct {
    const Op *op;
    const char *at;
    Arena *arena;
} Reader;

static void expect(const Reader *reader, bool condition) {
    if (!condition) {
        fprintf(stderr, "unfuse: the signature of %s is malformed at \"%s\"\n", reader->op->name,
                reader->at);
        abort();
    }
}

static bool accept(Reader *reader, char character) {
    reader->at += strspn(reader->at, " ");
    bool found = *reader->at == character;
    reader->at += found;
    return found;
}

static char *read_until(Reader *reader, const char *stops) {
    reader->at += strspn(reader->at, " ");
    int length = (int)strcspn(reader->at, stops);
    reader->at += length;
    return arena_format(reader->arena, "%.*s", length, reader->at - length);
}

static Arg read_list(Reader *reader, char closer) {
    int64_t items[SHAPE_CAPACITY];
    int count = 0;
    while (!accept(reader, closer)) {
        expect(reader, count < SHAPE_CAPACITY && *reader->at);
        items[count++] = strtoll(read_until(reader, ",])"), NULL, 10);
        accept(reader, ',');
    }
    return arg_list(reader->arena, ARG_INTS, items, count);
}

static Arg read_value(Reader *reader, ParamKind kind) {
    if (accept(reader, '[') || accept(reader, '('))
        return read_list(reader, reader->at[-1] == '[' ? ']' : ')');
    accept(reader, '\'');
    const char *text = read_until(reader, "',} ");
    accept(reader, '\'');
    if (strcmp(text, "None") == 0)
        return NONE_ARG;
    if (strcmp(text, "True") == 0 || strcmp(text, "False") == 0)
        return BOOL_ARG(text[0] == 'T');
    Arg dtype = {.kind = ARG_DTYPE};
    if (kind == PARAM_DTYPE && dtype_find(text, &dtype.dtype))
        return dtype;
    char *end;
    int64_t integer = strtoll(text, &end, 10);
    if (kind != PARAM_WORD && !*end)
        return INT_ARG(integer);
    double real = strtod(text, &end);
    return kind != PARAM_WORD && !*end ? FLOAT_ARG(real) : (Arg){.kind = ARG_WORD, .word = text};
}

// One integer stands for a whole list, and the one form lets equal calls compare equal.
static Arg widen_to_list(const Param *param, Arg arg, Arena *arena) {
    bool takes_list = param->kind == PARAM_INTS || param->kind == PARAM_DIMS;
    bool is_single = arg.kind == ARG_INT || (arg.kind == ARG_INTS && arg.count == 1);
    if (!takes_list || !is_single || arg.from_input)
        return arg;
    int64_t items[SHAPE_CAPACITY];
    int count = param->length ? param->length : 1;
    for (int i = 0; i < count; i++)
        items[i] = arg.kind == ARG_INT ? arg.integer : arg.items[0];
    return arg_list(arena, ARG_INTS, items, count);
}

static void read_kind(Reader *reader, Param *param) {
    const char *name = read_until(reader, "[{? 123456789");
    int kind = 0;
    while (kind < COUNT_OF(KINDS) && strcmp(name, KINDS[kind].name) != 0)
        kind++;
    expect(reader, kind < COUNT_OF(KINDS));
    param->kind = (ParamKind)kind;
    if (isdigit((unsigned char)*reader->at))
        param->length = *reader->at++ - '0';
}

static void read_param(Reader *reader, Param *param) {
    read_kind(reader, param);
    if (accept(reader, '[')) {
        param->pattern = read_until(reader, "]");
        expect(reader, accept(reader, ']'));
    }
    for (bool more = accept(reader, '{'); more; more = !accept(reader, '}')) {
        expect(reader, *reader->at);
        Arg choice = read_value(reader, param->kind);
        *ARENA_PUSH(reader->arena, param->choices, param->choice_count) = choice;
        accept(reader, ',');
    }
    param->optional = accept(reader, '?');
    param->name = read_until(reader, "=, ");
    expect(reader, isalpha((unsigned char)param->name[0]));
    param->has_default = accept(reader, '=');
    if (param->has_default) {
        param->default_value = widen_to_list(param, read_value(reader, param->kind), reader->arena);
        param->optional |= param->default_value.kind == ARG_NONE;
    }
}

void signature_read(Op *op, Arena *arena) {
    Reader reader = {op, op->signature, arena};
    op->params = ARENA_ARRAY(arena, Param, MAX_PARAMS);
    do {
        expect(&reader, op->param_count < MAX_PARAMS);
        read_param(&reader, &op->params[op->param_count++]);
    } while (accept(&reader, ','));
    expect(&reader, !*reader.at);
}

static bool is_small(int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; }

static bool is_tensor(const Graph *graph, int64_t node, DTypeSet dtypes) {
    return node >= 0 && node < graph->node_count && !graph->nodes[node].input.is_scalar &&
           (DTYPE_BIT(graph->nodes[node].dtype) & dtypes);
}

static bool list_fits(const Graph *graph, const Param *param, const Arg *arg) {
    bool of_tensors = param->kind == PARAM_TENSORS;
    if (arg->kind != (of_tensors ? ARG_TENSORS : ARG_INTS) || arg->count > MAX_LIST_ITEMS)
        return false;
    if ((of_tensors && arg->count == 0) || (param->length && arg->count != param->length))
        return false;
    for (int i = 0; i < arg->count; i++)
        if (!(of_tensors ? is_tensor(graph, arg->items[i], ALL_DTYPES) : is_small(arg->items[i])))
            return false;
    return true;
}

// Takes the table's own string, so that no text of the user's is kept in a call.
static bool bind_word(const Param *param, Arg *arg) {
    for (int i = 0; i < param->choice_count; i++) {
        if (arg_equal(arg, &param->choices[i])) {
            *arg = param->choices[i];
            return true;
        }
    }
    return false;
}

static bool bind_arg(const Graph *graph, const Param *param, Arg *arg) {
    if (arg->kind == ARG_NONE)
        return param->optional;
    bool tensor = arg->kind == ARG_TENSOR;
    switch (param->kind) {
    case PARAM_TENSOR:
        return tensor && is_tensor(graph, arg->node, ALL_DTYPES);
    case PARAM_MASK:
        return tensor && is_tensor(graph, arg->node, BOOLS);
    case PARAM_INDEX:
        return tensor && is_tensor(graph, arg->node, DTYPE_BIT(DTYPE_I64));
    case PARAM_OPERAND:
        return tensor ? is_tensor(graph, arg->node, ALL_DTYPES) : arg_is_number(arg);
    case PARAM_NUMBER:
        return arg_is_number(arg);
    case PARAM_INT:
    case PARAM_DIM:
        return arg->kind == ARG_INT && is_small(arg->integer);
    case PARAM_BOOL:
        return arg->kind == ARG_BOOL;
    case PARAM_DTYPE:
        return arg->kind == ARG_DTYPE;
    case PARAM_WORD:
        return bind_word(param, arg);
    default:
        if (!list_fits(graph, param, arg))
            return false;
        *arg = arg_list(graph->arena, arg->kind, arg->items, arg->count);
        return true;
    }
}

// A scalar input's value is looked up here, so a copied call follows the input that it names.
static Arg resolve_scalar(const Graph *graph, Arg arg) {
    bool names_node = arg.kind == ARG_TENSOR || arg.from_input;
    if (!names_node || arg.node < 0 || arg.node >= graph->node_count)
        return arg.from_input ? NONE_ARG : arg;
    const Input *input = &graph->nodes[arg.node].input;
    if (!input->is_scalar)
        return TENSOR_ARG(arg.node);
    Arg number = input->scalar;
    number.from_input = true;
    number.node = arg.node;
    return number;
}

static bool refuse_arg(const Graph *graph, const Param *param, const Arg *arg, Error *error) {
    if (arg->kind == ARG_NONE)
        return error_set(error, "`%s` is missing", param->name);
    if (param->length)
        return error_set(error, "`%s` must be one integer or %d, within +-2^31", param->name,
                         param->length);
    const char *wanted = KINDS[param->kind].description;
    for (int i = 0; param->kind == PARAM_WORD && i < param->choice_count; i++)
        if (param->choices[i].kind == ARG_WORD)
            wanted = arena_format(graph->arena, "%s '%s'", wanted, param->choices[i].word);
    return error_set(error, "`%s` must be %s", param->name, wanted);
}

bool signature_bind(const Graph *graph, Call *call, Error *error) {
    for (int i = 0; i < call->op->param_count; i++) {
        const Param *param = &call->op->params[i];
        Arg *arg = &call->args[i];
        *arg = widen_to_list(param, resolve_scalar(graph, *arg), graph->arena);
        if (!bind_arg(graph, param, arg))
            return refuse_arg(graph, param, arg, error);
    }
    for (int i = call->op->param_count; i < MAX_PARAMS; i++)
        call->args[i] = NONE_ARG;
    return true;
}
