// A call of an ATen op that the table lacks:  aten.NAME.OVERLOAD(arguments)[pick] -> f32[2, 3]
#include "ir/aten.h"
#include "ir/text/parser.h"

#include <string.h>

typedef struct {
    int item_count, operand_count;
    AtenItem *items;
    int64_t *operands;
} Collected;

static void keep_item(Parser *parser, Collected *collected, AtenItem item) {
    if (collected->item_count == MAX_LIST_ITEMS)
        parser_fail(parser, parser->token, "a call has at most %d values", MAX_LIST_ITEMS);
    *ARENA_PUSH(parser->scratch, collected->items, collected->item_count) = item;
}

static void parse_operand(Parser *parser, Collected *collected) {
    Token at = parser->token;
    int node = parse_node(parser);
    if (parser->graph->nodes[node].input.is_scalar)
        parser_fail(parser, at, "an ATen op takes a number itself, not the name of one");
    *ARENA_PUSH(parser->scratch, collected->operands, collected->operand_count) = node;
}

static AtenItem parse_value(Parser *parser, Collected *collected) {
    Token at = parser->token;
    AtenItem item = {ATEN_VALUE};
    DType dtype = DTYPE_F32;
    bool is_node = at.kind == TOKEN_NAME && parser_find(parser, at);
    if (token_starts_number(at)) {
        item.value = parse_number(parser);
    } else if (at.kind == TOKEN_STRING) {
        if (!aten_word(parser_text(parser, parser_take(parser)), &item))
            parser_fail(parser, at,
                        "'%s' is none of the words that an ATen op may be given; "
                        "docs/graph-format.md lists them",
                        parser_text(parser, at));
    } else if (!is_node && token_dtype(at, &dtype)) {
        item.value = (Arg){.kind = ARG_DTYPE, .dtype = parse_dtype(parser)};
    } else if (!is_node && parser_accept_word(parser, "device")) {
        item.kind = ATEN_DEVICE;
    } else if (!parser_accept_word(parser, "None")) {
        item.kind = ATEN_TENSOR;
        parse_operand(parser, collected);
    }
    return item;
}

static void parse_argument(Parser *parser, Collected *collected, const char *keyword) {
    int closing = parser_open_list(parser);
    AtenItem first = closing ? (AtenItem){ATEN_OPEN} : parse_value(parser, collected);
    first.keyword = keyword;
    keep_item(parser, collected, first);
    if (!closing)
        return;
    for (int count = 0; parser_list_continues(parser, closing, count); count++)
        keep_item(parser, collected, parse_value(parser, collected));
    keep_item(parser, collected, (AtenItem){ATEN_CLOSE});
}

static const char *parse_keyword(Parser *parser, const Collected *collected) {
    Token at = parser_take(parser);
    parser_take(parser);
    const char *keyword = parser_text(parser, at);
    if (!aten_is_keyword(keyword))
        parser_fail(parser, at, "`%s` is not the name of a parameter", keyword);
    for (int i = 0; i < collected->item_count; i++)
        if (collected->items[i].keyword && strcmp(collected->items[i].keyword, keyword) == 0)
            parser_fail(parser, at, "`%s` is given twice", keyword);
    return keyword;
}

static Collected parse_arguments(Parser *parser) {
    Collected collected = {0};
    const char *keyword = NULL;
    parser_expect(parser, '(', "`(`");
    for (int count = 0; parser_list_continues(parser, ')', count); count++) {
        if (parser->token.kind == TOKEN_NAME && parser_peek(parser) == '=')
            keyword = parse_keyword(parser, &collected);
        else if (keyword)
            parser_fail(parser, parser->token,
                        "an argument after a keyword argument needs a keyword too");
        parse_argument(parser, &collected, keyword);
    }
    return collected;
}

bool token_starts_aten_call(Token token) {
    return token.kind == TOKEN_NAME && token.length > 5 && strncmp(token.start, "aten.", 5) == 0;
}

Call parse_aten_call(Parser *parser) {
    Token name = parser_take(parser);
    AtenCall *aten = ARENA_ARRAY(parser->scratch, AtenCall, 1);
    Call call = {aten_op(parser_text(parser, name), parser->error), .aten = aten};
    if (!call.op)
        parser_fail_with_error(parser, name);
    Collected collected = parse_arguments(parser);
    aten->items = collected.items;
    aten->count = collected.item_count;
    if (collected.operand_count > 0)
        call.args[0] =
            arg_list(parser->scratch, ARG_TENSORS, collected.operands, collected.operand_count);
    aten->picks = parser->token.kind == '[';
    if (aten->picks)
        parse_pick(parser, &call);
    if (!parser_accept(parser, '-') || !parser_accept(parser, '>'))
        parser_expected(parser, "the result of this ATen op, as in `-> f32[2, 3]`");
    aten->dtype = parse_dtype(parser);
    aten->shape = parse_shape(parser);
    return call;
}
