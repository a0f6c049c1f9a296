// The name of an op as a PyTorch user types it. Graphs are printed with the table's names only.
#include "ir/aten.h"
#include "ir/op_table.h"
#include "ir/text/parser.h"

#include <string.h>

static const char *const MODULES[] = {
    "torch.nn.functional.", "torch.special.", "torch.linalg.", "torch.", "nn.functional.", "F.",
};

// What PyTorch documents as aliases, and its overloads that the table has under another name.
static const struct {
    const char *written, *meant;
    int tensors; // unless 0, only for a call with that many tensors and no other argument
} SYNONYMS[] = {
    {"max", "amax", 1},   {"max", "maximum", 2},   {"min", "amin", 1},      {"min", "minimum", 2},
    {"absolute", "abs"},  {"arccos", "acos"},      {"arccosh", "acosh"},    {"arcsin", "asin"},
    {"arcsinh", "asinh"}, {"arctan", "atan"},      {"arctan2", "atan2"},    {"arctanh", "atanh"},
    {"clip", "clamp"},    {"concat", "cat"},       {"concatenate", "cat"},  {"divide", "div"},
    {"expit", "sigmoid"}, {"greater", "gt"},       {"greater_equal", "ge"}, {"less", "lt"},
    {"less_equal", "le"}, {"moveaxis", "movedim"}, {"multiply", "mul"},     {"negative", "neg"},
    {"not_equal", "ne"},  {"subtract", "sub"},     {"true_divide", "div"},
};

static const char *without_module(const char *name) {
    for (int i = 0; i < COUNT_OF(MODULES); i++)
        if (strncmp(name, MODULES[i], strlen(MODULES[i])) == 0)
            return name + strlen(MODULES[i]);
    return name;
}

// How many arguments the call ahead has, if each is the name of a tensor; else 0.
static int count_tensors_ahead(const Parser *parser) {
    Lexer ahead = parser->lexer;
    for (int count = 1;; count++) {
        Token name = lexer_next(&ahead);
        const Binding *binding = name.kind == TOKEN_NAME ? parser_find(parser, name) : NULL;
        if (!binding || parser->graph->nodes[binding->node].input.is_scalar)
            return 0;
        int next = lexer_next(&ahead).kind;
        if (next != ',')
            return next == ')' ? count : 0;
    }
}

static const Op *find_op(const Parser *parser, const char *name) {
    for (int i = 0; i < COUNT_OF(SYNONYMS); i++)
        if (strcmp(name, SYNONYMS[i].written) == 0 &&
            (!SYNONYMS[i].tensors || SYNONYMS[i].tensors == count_tensors_ahead(parser)))
            return op_find(SYNONYMS[i].meant);
    return op_find_with_aten(name);
}

static _Noreturn void fail_for_op(Parser *parser, Token at, const char *name) {
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    Token receiver = {TOKEN_NAME, at.start, dot ? (int)(dot - name) : 0};
    bool is_method = dot && parser_find(parser, receiver);
    DType dtype = DTYPE_F16;
    if (strcmp(last, "cast") == 0 || dtype_find_torch(last, &dtype))
        parser_fail(parser, at, "a cast is written `to(%s, %s)`",
                    is_method ? parser_text(parser, receiver) : "x", DTYPES[dtype].name);
    if (is_method)
        parser_fail(parser, at, "ops are not methods: write `%s(%s, ...)`", last,
                    parser_text(parser, receiver));
    if (strcmp(last, "rand") == 0 || strcmp(last, "randn") == 0 || strcmp(last, "randint") == 0)
        parser_fail(parser, at,
                    "random values are declared, as in `f32[2, 3] normal(0, 1, seed=1)` or "
                    "`i64[4] uniform(0, 9, seed=1)`");
    Nearest nearest = nearest_begin(last);
    for (int i = 0; i < op_count(); i++)
        nearest_offer(&nearest, op_at(i)->name);
    parser_fail(parser, at, "unknown op `%s`%s", name,
                parser_hint(parser, &nearest, "; `unfuse ops` lists them"));
}

void parse_op(Parser *parser, Call *call) {
    Token at = parser_expect(parser, TOKEN_NAME, "an op");
    const char *written = parser_text(parser, at), *name = without_module(written);
    int length = (int)strlen(name);
    call->in_place = length > 0 && name[length - 1] == '_';
    call->op =
        find_op(parser, arena_format(parser->scratch, "%.*s", length - call->in_place, name));
    if (!call->op || strchr(call->op->name, '.'))
        fail_for_op(parser, at, written);
}
