// Reads a template (gen/templates.h) and adds its statements to a draft.
#include "gen/templates.h"

#include "ir/op_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAMES = 26, MAX_ITEMS = 4, STATEMENT_ATTEMPTS = 6, DEMAND_ATTEMPTS = 24 };

typedef struct {
    const char *keyword; // or NULL
    bool anywhere;
    bool open; // left to the generator
    Arg value;
} Argument;

typedef struct {
    Draft *draft;
    const char *at;
    Arg names[MAX_NAMES]; // one for each letter
} Reader;

typedef struct {
    int count;
    Argument items[MAX_PARAMS];
} Arguments;

static bool accept(Reader *reader, char expected) {
    reader->at += strspn(reader->at, " ");
    if (*reader->at != expected)
        return false;
    reader->at++;
    return true;
}

static const char *read_word(Reader *reader) {
    reader->at += strspn(reader->at, " ");
    size_t length = strcspn(reader->at, " ,;=|!?()[]");
    reader->at += length;
    return arena_format(reader->draft->arena, "%.*s", (int)length, reader->at - length);
}

// The `name =` in front of a statement or an argument, or NULL.
static const char *read_label(Reader *reader) {
    const char *start = reader->at, *word = read_word(reader);
    if (accept(reader, '='))
        return word;
    reader->at = start;
    return NULL;
}

static Arg word_value(const Reader *reader, const char *word) {
    if (islower((unsigned char)word[0]))
        return reader->names[word[0] - 'a'];
    if (strcmp(word, "None") == 0)
        return NONE_ARG;
    if (strcmp(word, "True") == 0 || strcmp(word, "False") == 0)
        return BOOL_ARG(word[0] == 'T');
    return strpbrk(word, ".eIN") ? FLOAT_ARG(strtod(word, NULL)) : INT_ARG(strtoll(word, NULL, 10));
}

static Arg read_list(Reader *reader) {
    int64_t items[MAX_ITEMS];
    int count = 0;
    do
        items[count++] = word_value(reader, read_word(reader)).node;
    while (accept(reader, ',') && count < MAX_ITEMS);
    accept(reader, ']');
    return arg_list(reader->draft->arena, ARG_TENSORS, items, count);
}

static Argument read_argument(Reader *reader) {
    Argument argument = {.keyword = read_label(reader)};
    argument.anywhere = accept(reader, '~');
    int seen = 0;
    do {
        bool open = accept(reader, '_');
        Arg value = open                  ? NONE_ARG
                    : accept(reader, '[') ? read_list(reader)
                                          : word_value(reader, read_word(reader));
        if (random_below(reader->draft->random, ++seen) == 0) {
            argument.open = open;
            argument.value = value;
        }
    } while (accept(reader, '|'));
    return argument;
}

static Arguments read_arguments(Reader *reader) {
    Arguments arguments = {0};
    accept(reader, '(');
    while (!accept(reader, ')') && arguments.count < MAX_PARAMS) {
        arguments.items[arguments.count++] = read_argument(reader);
        accept(reader, ',');
    }
    return arguments;
}

static Arg node_arg(int node) { return node == NO_NODE ? NONE_ARG : TENSOR_ARG(node); }

static Node node_of(const Draft *draft, const Argument *argument) {
    return draft->graph->nodes[argument->value.node];
}

static int rank_asked(const Argument *argument) {
    return argument->value.kind == ARG_INT ? (int)argument->value.integer : -1;
}

static Arg make_input(Draft *draft, const Argument *arguments) {
    Shape shape = draft_draw_shape(draft, rank_asked(arguments));
    return node_arg(draft_add_input(draft, draft->style.dtype, &shape, RANGE_ANY));
}

static Arg make_tensor(Draft *draft, const Argument *arguments) {
    int node = draft_pick_node(draft, NULL), rank = rank_asked(arguments);
    if (node != NO_NODE && (rank < 0 || draft->graph->nodes[node].layout.shape.rank == rank))
        return TENSOR_ARG(node);
    return make_input(draft, arguments);
}

static Arg make_like(Draft *draft, const Argument *arguments) {
    Node model = node_of(draft, arguments);
    DType dtype;
    if (!draft_draw_dtype(draft, DTYPE_BIT(model.dtype), false, &dtype))
        return NONE_ARG;
    return node_arg(draft_add_input(draft, dtype, &model.layout.shape, RANGE_ANY));
}

static Arg make_strided(Draft *draft, const Argument *arguments, Striding striding) {
    Style usual = draft->style;
    draft->style.strided = 1;
    draft->style.striding = striding;
    Arg input = make_like(draft, arguments);
    draft->style = usual;
    return input;
}

static Arg make_turned(Draft *draft, const Argument *arguments) {
    return make_strided(draft, arguments, STRIDING_TURNED);
}

static Arg make_gapped(Draft *draft, const Argument *arguments) {
    return make_strided(draft, arguments, STRIDING_GAPPED);
}

static Arg make_number(Draft *draft, const Argument *arguments) {
    (void)arguments;
    Arg number = draft_draw_number(draft, draft->style.dtype);
    return draft->style.theme == THEME_SCALARS ? draft_scalar_input(draft, number) : number;
}

static Arg make_dim(Draft *draft, const Argument *arguments) {
    return INT_ARG(random_below(draft->random, node_of(draft, arguments).layout.shape.rank));
}

// An optional statement that was left out stands for an input, and repeating it does nothing.
static Arg make_again(Draft *draft, const Argument *arguments) {
    Call call = node_of(draft, arguments).call;
    if (!call.op || call.args[0].kind != ARG_TENSOR)
        return arguments[1].value;
    call.args[0] = arguments[1].value;
    return node_arg(draft_try_call(draft, &call, true));
}

static Arg make_next(Draft *draft, const Argument *arguments) {
    Call call = node_of(draft, arguments).call;
    if (!call.op || call.op->results == 0)
        return NONE_ARG;
    call.pick++;
    int node = draft_try_call(draft, &call, false);
    call.pick = 0;
    return node_arg(node != NO_NODE ? node : draft_try_call(draft, &call, false));
}

static Arg make_operand(Draft *draft, const Argument *arguments) {
    Node reader = node_of(draft, arguments);
    int64_t index = arguments[1].value.integer;
    return index < node_operand_count(&reader) ? TENSOR_ARG(node_operand(&reader, (int)index))
                                               : NONE_ARG;
}

static Arg make_kept(Draft *draft, const Argument *arguments) {
    draft_keep(draft, arguments->value.node);
    return arguments->value;
}

typedef struct {
    const char *name;
    Arg (*make)(Draft *draft, const Argument *arguments);
} Builtin;

static const Builtin BUILTINS[] = {
    {"tensor", make_tensor}, {"input", make_input},   {"like", make_like},
    {"turned", make_turned}, {"number", make_number}, {"dim", make_dim},
    {"again", make_again},   {"next", make_next},     {"operand", make_operand},
    {"keep", make_kept},     {"gapped", make_gapped},
};

static const Builtin *find_builtin(const char *name) {
    for (int i = 0; i < COUNT_OF(BUILTINS); i++)
        if (strcmp(BUILTINS[i].name, name) == 0)
            return &BUILTINS[i];
    return NULL;
}

static const Op *resolve_op(Draft *draft, const char *word) {
    if (word[0] != '@')
        return op_find(word);
    int family = 0;
    while (family < FAMILY_COUNT && strcmp(FAMILY_NAMES[family], word + 1) != 0)
        family++;
    return draft_draw_op(draft, (Family)family);
}

// A named op counts by its weight, and a family as much as several common ops.
static const Op *read_ops(Reader *reader) {
    Draft *draft = reader->draft;
    const Op *chosen = NULL;
    double total = 0;
    do {
        const char *word = read_word(reader);
        const Op *op = resolve_op(draft, word);
        if (!op || draft->style.weights[op->index] == 0)
            continue;
        double weight = word[0] == '@' ? 20 : 2 + op->weight;
        total += weight;
        if (random_chance(draft->random, weight / total))
            chosen = op;
    } while (accept(reader, '|'));
    return chosen;
}

static void pin(Draft *draft, Wish *wish, int index, Arg value) {
    const Param *param = &wish->call.op->params[index];
    if (param->kind == PARAM_DIMS && value.kind == ARG_INT)
        value = arg_list(draft->arena, ARG_INTS, &value.integer, 1);
    wish->call.args[index] = value;
    wish->pinned[index] = true;
}

static Wish make_wish(Draft *draft, const Op *op, const Arguments *arguments) {
    Wish wish = wish_for(op);
    int position = 0;
    for (int i = 0; i < arguments->count; i++) {
        const Argument *argument = &arguments->items[i];
        if (argument->anywhere) {
            wish.feed = argument->value;
            continue;
        }
        while (position < op->param_count && !param_takes_tensors(&op->params[position]))
            position++;
        int index = argument->keyword ? op_param(op, argument->keyword) : position++;
        if (index >= 0 && index < op->param_count && !argument->open)
            pin(draft, &wish, index, argument->value);
    }
    return wish;
}

typedef enum { DEMAND_NONE, DEMAND_SHAPED, DEMAND_SAME } Demand;

static Demand read_demand(Reader *reader) {
    const char *start = reader->at, *word = read_word(reader);
    if (strcmp(word, "same") == 0)
        return DEMAND_SAME;
    if (strcmp(word, "shaped") == 0)
        return DEMAND_SHAPED;
    reader->at = start;
    return DEMAND_NONE;
}

// The op stays while its arguments are drawn again, or those that meet a demand with any arguments
// would crowd out the others.
static int add_demanded(Draft *draft, const Wish *wish, Demand demand, int first) {
    int count = draft->graph->node_count;
    for (int attempt = 0; attempt < DEMAND_ATTEMPTS; attempt++) {
        int node = draft_add_call(draft, wish);
        if (node == NO_NODE || demand == DEMAND_NONE ||
            (demand == DEMAND_SAME ? draft_same_values(draft, node, first)
                                   : draft_same_form(draft, node, first)))
            return node;
        draft_truncate(draft, count);
    }
    return NO_NODE;
}

// Reads one call and tries to add it. `first` gets its first argument.
static Arg read_call(Reader *reader, Arg *first) {
    Draft *draft = reader->draft;
    Demand demand = read_demand(reader);
    const char *start = reader->at;
    const Builtin *builtin = find_builtin(read_word(reader));
    if (!builtin)
        reader->at = start;
    const Op *op = builtin ? NULL : read_ops(reader);
    bool writes = accept(reader, '!');
    Arguments arguments = read_arguments(reader);
    *first = arguments.items[0].value;
    if (first->kind == ARG_TENSORS)
        *first = TENSOR_ARG((int)first->items[0]);
    if (builtin)
        return builtin->make(draft, arguments.items);
    if (!op || (writes && !op->has_in_place && !op->only_in_place))
        return NONE_ARG;
    Wish wish = make_wish(draft, op, &arguments);
    wish.writing = writes ? WRITE_ALWAYS : WRITE_NEVER;
    if (!writes && !draft->nested && random_chance(draft->random, 0.3))
        wish.writing = WRITE_MAYBE;
    return node_arg(add_demanded(draft, &wish, demand, first->node));
}

// Indices and values come from one loop, which may get either wrong.
static void return_result(Draft *draft, int index) {
    const Call *call = &draft->graph->nodes[index].call;
    if (!call->op || call->in_place || !random_chance(draft->random, 0.9))
        return;
    draft_keep(draft, index);
    if (call->op->results == 2)
        draft_add_sibling(draft, index);
}

static bool read_statement(Reader *reader) {
    Draft *draft = reader->draft;
    const char *name = read_label(reader), *start = reader->at;
    int count = draft->graph->node_count;
    Arg value = NONE_ARG, first = NONE_ARG;
    for (int attempt = 0; attempt < STATEMENT_ATTEMPTS && value.kind == ARG_NONE; attempt++) {
        reader->at = start;
        value = read_call(reader, &first);
    }
    draft->saw_nan = false;
    if (accept(reader, '?') && (value.kind == ARG_NONE || random_chance(draft->random, 0.5))) {
        draft_truncate(draft, count);
        value = first;
    }
    if (name)
        reader->names[name[0] - 'a'] = value;
    else if (value.kind == ARG_TENSOR && draft->graph->node_count > count)
        return_result(draft, value.node);
    return value.kind != ARG_NONE;
}

static double template_weight(const Draft *draft, const Template *template) {
    Theme theme = draft->style.theme;
    if (theme == THEME_GRADIENT && strchr(template->text, '!'))
        return 0;
    return template->weight * (theme != THEME_PLAIN && theme == template->focus.theme ? 30 : 1);
}

static bool read_statements(Reader *reader) {
    do {
        if (!read_statement(reader))
            return false;
    } while (accept(reader, ';'));
    return *reader->at == '\0';
}

int draft_apply_template(Draft *draft, const char *text, int node) {
    Reader reader = {.draft = draft, .at = text};
    Arg *x = &reader.names['x' - 'a'];
    *x = TENSOR_ARG(node);
    return read_statements(&reader) ? x->node : NO_NODE;
}

bool draft_read_template(Draft *draft, const Template *template) {
    // A compiler's patterns mostly want default arguments; their faults are in forgetting to check.
    double keeps_default = draft->style.keeps_default;
    if (random_chance(draft->random, 0.6))
        draft->style.keeps_default = 0.85;
    draft->near_outputs = random_chance(draft->random, 0.3);
    bool is_complete = read_statements(&(Reader){.draft = draft, .at = template->text});
    draft->style.keeps_default = keeps_default;
    return is_complete;
}

int dialect_template_count(const Dialect *dialect) {
    int count = 0;
    while (dialect && dialect->templates && dialect->templates[count])
        count++;
    return count;
}

void draft_add_template(Draft *draft) {
    const Dialect *dialect = draft->options.dialect;
    int own_count = dialect_template_count(dialect);
    if (own_count > 0 && random_chance(draft->random, 0.5)) {
        const char *text = dialect->templates[random_below(draft->random, own_count)];
        draft_read_template(draft, &(Template){.text = text});
        return;
    }
    double *weights = ARENA_ARRAY(draft->arena, double, TEMPLATE_COUNT);
    for (int i = 0; i < TEMPLATE_COUNT; i++)
        weights[i] = template_weight(draft, &TEMPLATES[i]);
    draft_read_template(draft, &TEMPLATES[random_weighted(draft->random, weights, TEMPLATE_COUNT)]);
}
