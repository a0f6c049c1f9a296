// Declarations of inputs, and their lists of values.
#include "ir/graph_build.h"
#include "ir/text/parser.h"

#include <inttypes.h>
#include <string.h>

// More elements than this are Postponed, unless the file spells each of them.
enum { MOST_FILLED_AT_ONCE = 4096 };

static Input parse_scalar(Parser *parser) {
    Token type = parser_take(parser);
    Input input = {.is_scalar = true};
    if (token_is(type, "float")) {
        input.dtype = DTYPE_F64;
        input.scalar = FLOAT_ARG(0);
        parse_element(parser, DTYPE_F64, &input.scalar.real);
    } else if (token_is(type, "int")) {
        input.dtype = DTYPE_I64;
        input.scalar = INT_ARG(parse_integer(parser));
    } else {
        uint8_t truth = 0;
        parse_element(parser, DTYPE_BOOL, &truth);
        input.dtype = DTYPE_BOOL;
        input.scalar = BOOL_ARG(truth);
    }
    return input;
}

static int64_t parse_size(Parser *parser, const char *what) {
    Token at = parser->token;
    int64_t size = parse_integer(parser);
    if (size < 0)
        parser_fail(parser, at, "%s cannot be negative", what);
    return size;
}

static int parse_sizes(Parser *parser, const char *what, int64_t *sizes) {
    int closing = parser->token.kind == '{' ? 0 : parser_open_list(parser);
    if (!closing)
        parser_expected(parser, "a list in brackets, such as [2, 3]");
    int count = 0;
    while (parser_list_continues(parser, closing, count)) {
        if (count == MAX_RANK)
            parser_fail(parser, parser->token, "a tensor has at most %d dimensions", MAX_RANK);
        sizes[count++] = parse_size(parser, what);
    }
    return count;
}

// Strides are products of the sizes, those of an empty tensor too.
static void check_sizes(Parser *parser, Token at, Shape shape) {
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i] > 0 ? shape.dims[i] : 1;
    if (shape_elements(&shape) == INT64_MAX)
        parser_fail(parser, at, "this tensor is too large: the limit is %" PRId64 " elements",
                    parser->graph->limits.elements);
}

Shape parse_shape(Parser *parser) {
    Token at = parser->token;
    Shape shape = {0};
    shape.rank = parse_sizes(parser, "a size", shape.dims);
    check_sizes(parser, at, shape);
    return shape;
}

static Layout parse_layout(Parser *parser) {
    Shape shape = parse_shape(parser);
    Layout layout = layout_contiguous(&shape);
    for (bool strided = false, shifted = false;;) {
        Token at = parser->token;
        if (!strided && parser_accept_word(parser, "strides")) {
            strided = true;
            int count = parse_sizes(parser, "a stride", layout.strides);
            if (count != shape.rank)
                parser_fail(parser, at, "shape %s needs %d strides, not %d",
                            shape_text(&shape).text, shape.rank, count);
        } else if (!shifted && parser_accept_word(parser, "offset")) {
            shifted = true;
            parser_expect(parser, '(', "`(`, as in offset(2)");
            layout.offset = parse_size(parser, "an offset");
            parser_expect(parser, ')', "`)`");
        } else {
            return layout;
        }
    }
}

static bool at_list(const Parser *parser) {
    return parser->token.kind == '{' || parser->token.kind == '[' || parser->token.kind == '(';
}

static int64_t parse_flat_values(Parser *parser, const Input *input, Token at, int closing,
                                 int64_t wanted, char *data) {
    int64_t extent = layout_extent(&input->layout);
    size_t size = dtype_bytes(input->dtype, 1);
    int64_t count = 0;
    for (int64_t surplus = 0; parser_list_continues(parser, closing, count); count++)
        parse_element(parser, input->dtype,
                      count < extent ? data + count * size : (void *)&surplus);
    if (count != 1 && count != extent)
        parser_fail(parser, at, "%s%s %s %" PRId64 " values or one to fill it, not %" PRId64,
                    DTYPES[input->dtype].name, shape_text(&input->layout.shape).text,
                    layout_is_plain(&input->layout)
                        ? "needs"
                        : "with this layout lies in a buffer that needs",
                    extent, count);
    for (; count < wanted; count++)
        memcpy(data + count * size, data, size);
    return count;
}

// Reads the items along `dim`, after their opening bracket. Gives the end of what it stored.
static char *parse_nested_values(Parser *parser, const Input *input, int dim, Token at, int closing,
                                 char *data) {
    const Shape *shape = &input->layout.shape;
    int64_t count = 0;
    for (; parser_list_continues(parser, closing, count); count++) {
        Token item = parser->token;
        if (count == shape->dims[dim])
            parser_fail(parser, item, "dimension %d of shape %s has only %" PRId64 " items", dim,
                        shape_text(shape).text, count);
        if (at_list(parser) != (dim + 1 < shape->rank))
            parser_fail(parser, item,
                        "nested lists must be %d deep for shape %s; or write one flat list",
                        shape->rank, shape_text(shape).text);
        if (at_list(parser)) {
            data =
                parse_nested_values(parser, input, dim + 1, item, parser_open_list(parser), data);
        } else {
            parse_element(parser, input->dtype, data);
            data += dtype_bytes(input->dtype, 1);
        }
    }
    if (count != shape->dims[dim])
        parser_fail(parser, at, "dimension %d of shape %s needs %" PRId64 " items, not %" PRId64,
                    dim, shape_text(shape).text, shape->dims[dim], count);
    return data;
}

// Checks the values, and gives how many of them it wrote: all, if `wanted` is the whole buffer.
static int64_t parse_values(Parser *parser, Input *input, int64_t wanted) {
    char *data = (char *)input->data;
    if (token_is(parser->token, "file")) {
        bool whole = wanted == layout_extent(&input->layout);
        parse_tensor_file(parser, input, whole ? data : NULL);
        return whole ? wanted : 0;
    }
    if (!at_list(parser)) {
        input->recipe = parse_recipe(parser, input->dtype, wanted, data);
        return wanted;
    }
    Token at = parser->token;
    int closing = parser_open_list(parser);
    if (!at_list(parser))
        return parse_flat_values(parser, input, at, closing, wanted, data);
    if (!layout_is_plain(&input->layout) || input->layout.shape.rank == 0)
        parser_fail(parser, parser->token,
                    "this tensor's values are one flat list: its whole buffer in memory order");
    parse_nested_values(parser, input, 0, at, closing, data);
    return layout_extent(&input->layout);
}

static _Noreturn void fail_for_data(Parser *parser) {
    static const char *const WORDS[] = {"strides", "offset", "uniform",      "normal",
                                        "range",   "file",   "requires_grad"};
    if (parser->token.kind == TOKEN_NAME) {
        Nearest nearest = nearest_begin(parser_text(parser, parser->token));
        for (int i = 0; i < COUNT_OF(WORDS); i++)
            nearest_offer(&nearest, WORDS[i]);
        if (nearest.best && token_is(parser->token, nearest.best))
            parser_fail(parser, parser->token, "`%s` is given twice", nearest.word);
        if (nearest.best)
            parser_fail(parser, parser->token, "unknown word `%s`%s", nearest.word,
                        parser_hint(parser, &nearest, ""));
    }
    parser_expected(parser, "the tensor's values: {1, 2}, uniform(0, 1, seed=1), "
                            "normal(0, 1, seed=1), range(0, 1), file(\"w.npy\") or "
                            "`in OTHER_INPUT`");
}

static void parse_data(Parser *parser, Input *input) {
    if (!at_list(parser) && !token_starts_recipe(parser->token) && !token_is(parser->token, "file"))
        fail_for_data(parser);
    int64_t extent = layout_extent(&input->layout);
    // No more room than the text could fill yet: a later line may pass a limit, and is to name it.
    int64_t room = MOST_FILLED_AT_ONCE + (parser->lexer.end - parser->lexer.cursor);
    room = extent < room ? extent : room;
    input->data = arena_alloc_raw(parser->graph->arena, dtype_bytes(input->dtype, room));
    Postponed rest = {parser->lexer, parser->token, *input, parser->graph->node_count, room};
    int64_t wanted = extent < MOST_FILLED_AT_ONCE ? extent : MOST_FILLED_AT_ONCE;
    if (parse_values(parser, input, wanted) < extent)
        *ARENA_PUSH(parser->scratch, parser->postponed, parser->postponed_count) = rest;
}

void parse_postponed_values(Parser *parser) {
    for (int i = 0; i < parser->postponed_count; i++) {
        Postponed *rest = &parser->postponed[i];
        parser->lexer = rest->lexer;
        parser->token = rest->token;
        int64_t extent = layout_extent(&rest->input.layout);
        if (rest->room < extent)
            rest->input.data = parser->graph->nodes[rest->node].input.data =
                arena_alloc_raw(parser->graph->arena, input_buffer_size(&rest->input));
        parse_values(parser, &rest->input, extent);
    }
}

Input parse_input(Parser *parser, bool with_data) {
    Token at = parser->token;
    if ((token_is(at, "float") || token_is(at, "int") || token_is(at, "bool")) &&
        parser_peek(parser) != '[')
        return parse_scalar(parser);
    Input input = {.dtype = parse_dtype(parser)};
    input.layout = parse_layout(parser);
    Token flag = parser->token;
    input.requires_grad = parser_accept_word(parser, "requires_grad");
    if (input.requires_grad && !dtype_is_float(input.dtype))
        parser_fail(parser, flag, "only a floating tensor can require a gradient");
    if (parser_accept_word(parser, "in")) {
        input.shares = true;
        input.base = parse_node(parser);
    } else if (with_data) {
        if (!graph_check_input(parser->graph, &input, parser->error))
            parser_fail_with_error(parser, at);
        parse_data(parser, &input);
    }
    return input;
}
