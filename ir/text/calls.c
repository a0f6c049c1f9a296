// Calls, with Python's rules for positional and keyword arguments. The row's parameter decides how
// a bare name is read; whether the argument suits it is for graph_add_call to say.
#include "ir/text/parser.h"

#include "ir/ops/route.h"

#include <string.h>

static const char *usage(Parser *parser, const Op *op) {
    const char *names = "";
    for (int i = 0; i < op->param_count; i++)
        names = arena_format(parser->scratch, "%s%s%s", names, i ? ", " : "", op->params[i].name);
    return arena_format(parser->scratch, "; its parameters are (%s)", names);
}

Arg parse_number(Parser *parser) {
    Token at = parser->token;
    Literal literal = parse_literal(parser);
    bool is_whole = literal.kind == LITERAL_INTEGER || literal.kind == LITERAL_BOOL;
    Arg arg = {.kind = literal.kind == LITERAL_BOOL ? ARG_BOOL : is_whole ? ARG_INT : ARG_FLOAT};
    if (!(is_whole ? literal_store(&literal, DTYPE_I64, &arg.integer, parser->error)
                   : literal_store(&literal, DTYPE_F64, &arg.real, parser->error)))
        parser_fail_with_error(parser, at);
    return arg;
}

static Arg parse_list(Parser *parser, const Param *param) {
    int closing = parser_open_list(parser);
    bool of_tensors = param_takes_tensors(param) && !token_starts_number(parser->token);
    int64_t *items = NULL;
    int count = 0;
    while (parser_list_continues(parser, closing, count)) {
        if (count == MAX_LIST_ITEMS)
            parser_fail(parser, parser->token, "a list has at most %d items", MAX_LIST_ITEMS);
        int64_t item = of_tensors ? parse_node(parser) : parse_integer(parser);
        *ARENA_PUSH(parser->scratch, items, count) = item;
    }
    return arg_list(parser->graph->arena, of_tensors ? ARG_TENSORS : ARG_INTS, items, count);
}

static Arg parse_word(Parser *parser, const Param *param) {
    Token at = parser_take(parser);
    Nearest nearest = nearest_begin(parser_text(parser, at));
    const char *choices = "";
    for (int i = 0; i < param->choice_count; i++) {
        const Arg *choice = &param->choices[i];
        if (choice->kind != ARG_WORD)
            continue;
        if (strcmp(choice->word, nearest.word) == 0)
            return *choice;
        nearest_offer(&nearest, choice->word);
        choices =
            arena_format(parser->scratch, "%s%s'%s'", choices, *choices ? ", " : "", choice->word);
    }
    parser_fail(parser, at, "`%s` is one of %s, not '%s'%s", param->name, choices, nearest.word,
                parser_hint(parser, &nearest, ""));
}

static Arg parse_argument(Parser *parser, const Param *param) {
    Token at = parser->token;
    if (parser_accept_word(parser, "None"))
        return NONE_ARG;
    if (param->kind == PARAM_DTYPE)
        return (Arg){.kind = ARG_DTYPE, .dtype = parse_dtype(parser)};
    if (param->kind == PARAM_WORD && (at.kind == TOKEN_NAME || at.kind == TOKEN_STRING))
        return parse_word(parser, param);
    if (token_starts_number(at))
        return parse_number(parser);
    if (at.kind == '[' || at.kind == '(')
        return parse_list(parser, param);
    if (token_is(at, "float") && parser_peek(parser) == '(')
        parser_fail(parser, at, "write the number itself, such as `-inf` or `nan`");
    if (at.kind != TOKEN_NAME)
        parser_expected(parser, arena_format(parser->scratch, "%s for `%s`",
                                             param_takes_tensors(param) ? "a name" : "a value",
                                             param->name));
    // graph_add_call turns the name of a scalar input into its number.
    return TENSOR_ARG(parse_node(parser));
}

static int parse_keyword(Parser *parser, const Op *op) {
    Token at = parser_take(parser);
    parser_take(parser);
    Nearest nearest = nearest_begin(parser_text(parser, at));
    int index = op_param(op, nearest.word);
    if (index >= 0)
        return index;
    for (int i = 0; i < op->param_count; i++)
        nearest_offer(&nearest, op->params[i].name);
    parser_fail(parser, at, "%s has no parameter `%s`%s", op->name, nearest.word,
                parser_hint(parser, &nearest, usage(parser, op)));
}

static void parse_arguments(Parser *parser, Token name, Call *call) {
    const Op *op = call->op;
    bool given[MAX_PARAMS] = {0};
    bool by_keyword = false;
    op_default_args(op, call->args);
    parser_expect(parser, '(', "`(`");
    for (int count = 0; parser_list_continues(parser, ')', count); count++) {
        Token at = parser->token;
        int index = count;
        if (at.kind == TOKEN_NAME && parser_peek(parser) == '=') {
            index = parse_keyword(parser, op);
            by_keyword = true;
        } else if (by_keyword) {
            parser_fail(parser, at, "an argument after a keyword argument needs a keyword too");
        } else if (count == op->param_count) {
            bool ends_in_list = op->params[count - 1].kind == PARAM_INTS ||
                                op->params[count - 1].kind == PARAM_DIMS;
            parser_fail(parser, at, "too many arguments for %s%s%s", op->name, usage(parser, op),
                        ends_in_list ? ", and a list goes in brackets" : "");
        }
        if (given[index])
            parser_fail(parser, at, "`%s` is given twice", op->params[index].name);
        given[index] = true;
        call->args[index] = parse_argument(parser, &op->params[index]);
    }
    for (int i = 0; i < op->param_count; i++)
        if (!given[i] && !op->params[i].has_default && !op->params[i].optional)
            parser_fail(parser, name, "%s needs `%s`%s", op->name, op->params[i].name,
                        usage(parser, op));
}

void parse_pick(Parser *parser, Call *call) {
    Token at = parser->token;
    if (call->op->results == 0) {
        if (at.kind == '[')
            parser_fail(parser, at, "%s has one result, so it takes no [index]", call->op->name);
        return;
    }
    if (!parser_accept(parser, '['))
        parser_fail(parser, at, "%s has several results: pick one, as in %s(...)[0]",
                    call->op->name, call->op->name);
    at = parser->token;
    int64_t pick = parse_integer(parser);
    if (pick < 0 || pick > INT32_MAX)
        parser_fail(parser, at, "%s has no such result; they count from 0", call->op->name);
    call->pick = (int)pick;
    parser_expect(parser, ']', "`]`");
}

static Route parse_route(Parser *parser) {
    static const char KNOWN[] = "foreach, cond, while_loop, custom_op, item or mask";
    Token at = parser_expect(parser, TOKEN_NAME, KNOWN);
    Route route = route_find(parser_text(parser, at));
    if (!route)
        parser_fail(parser, at, "unknown route `%s`; use %s", parser_text(parser, at), KNOWN);
    return route;
}

Call parse_call(Parser *parser) {
    if (token_starts_aten_call(parser->token))
        return parse_aten_call(parser);
    Call call = {0};
    Token name = parser->token;
    parse_op(parser, &call);
    parse_arguments(parser, name, &call);
    parse_pick(parser, &call);
    if (parser_accept_word(parser, "via"))
        call.route = parse_route(parser);
    return call;
}
