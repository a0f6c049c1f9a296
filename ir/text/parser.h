// What the parts of the parser share. It looks one token ahead. Any parse_ or parser_ function may
// fail, and then does not return: it unwinds to the setjmp on `failed`, with the message complete.
#pragma once

#include "ir/spelling.h"
#include "ir/text.h"
#include "ir/text/lexer.h"
#include "ir/text/number.h"

#include <setjmp.h>

enum { MAX_NAME_LENGTH = 255, MAX_LITERAL_LENGTH = 2047 };

typedef struct {
    Token name; // of no length in a free slot
    int node;
} Binding;

// Values that a few characters stand for, and that are written only once the whole file has been
// accepted. Until then they take no memory.
typedef struct {
    Lexer lexer;
    Token token; // where they start
    Input input;
    int node;
    int64_t room; // elements at input.data so far
} Postponed;

typedef struct {
    Lexer lexer;
    Token token;        // the next one
    const char *path;   // NULL gives messages with no place
    const char *folder; // the real path of the one that tensor files lie in; NULL allows none
    Error *error;
    jmp_buf failed;

    Graph *graph;
    Arena *scratch; // freed when parsing ends
    int binding_count, binding_capacity;
    Binding *bindings; // a hash table
    int postponed_count;
    Postponed *postponed;
    char digits[MAX_LITERAL_LENGTH + 1];
} Parser;

// parser.c: tokens, names and numbers.

_Noreturn void parser_fail(Parser *parser, Token at, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Fails with the message that is already in `error`.
_Noreturn void parser_fail_with_error(Parser *parser, Token at);
_Noreturn void parser_expected(Parser *parser, const char *what);
// "; did you mean `relu`?", or `otherwise`.
const char *parser_hint(Parser *parser, const Nearest *nearest, const char *otherwise);

Token parser_take(Parser *parser);
// The kind of the token after the next.
int parser_peek(const Parser *parser);
bool parser_accept(Parser *parser, int kind);
bool parser_accept_word(Parser *parser, const char *word);
Token parser_expect(Parser *parser, int kind, const char *what);
// Takes an opening bracket of any kind and gives its closing one, or else 0.
int parser_open_list(Parser *parser);
// Whether another item follows the `count` so far. Takes the comma before it, or the bracket.
bool parser_list_continues(Parser *parser, int closing, int64_t count);
// In `scratch`.
const char *parser_text(Parser *parser, Token token);

// The binding of a name, or NULL.
const Binding *parser_find(const Parser *parser, Token name);
void parser_bind(Parser *parser, Token name, int node);
int parse_node(Parser *parser);

bool token_starts_number(Token token);
// Its digits last until the next one is read.
Literal parse_literal(Parser *parser);
void parse_element(Parser *parser, DType dtype, void *element);
int64_t parse_integer(Parser *parser);
// Takes f32, float32, torch.float32 and torch.float.
bool token_dtype(Token token, DType *dtype);
DType parse_dtype(Parser *parser);

// statements.c: a whole text, and the rest of a `before` line.
void parse_file(Parser *parser);
EarlierCall parse_overrides(Parser *parser);

// inputs.c: everything after the `=` of an input.
Shape parse_shape(Parser *parser);
Input parse_input(Parser *parser, bool with_data);
void parse_postponed_values(Parser *parser);

// tensor_files.c: file("w.npy"). With NULL for `data`, the file is only checked.
void parse_tensor_file(Parser *parser, const Input *input, void *data);

// names.c: sets the call's op, and whether it is in place.
void parse_op(Parser *parser, Call *call);

// calls.c: an op with its arguments and its pick.
Call parse_call(Parser *parser);
Arg parse_number(Parser *parser);
void parse_pick(Parser *parser, Call *call);

// aten_calls.c: the same for an op that the table lacks.
bool token_starts_aten_call(Token token);
Call parse_aten_call(Parser *parser);

// recipes.c: data given by a rule.

bool token_starts_recipe(Token token);
// Fills `count` elements, and gives the rule's canonical text in `scratch`.
const char *parse_recipe(Parser *parser, DType dtype, int64_t count, void *elements);
// Whether the input has a recipe, and it gives exactly the input's data.
bool recipe_gives_data(const Input *input);
