#include "exec/ptx/matrix.h"
#include "exec/ptx/parser.h"

#include <string.h>

enum { MAX_GROUP = 8 };

// One name or number, before it is known what type it is meant to have.
typedef struct {
    const Token *token;
    const Symbol *symbol; // NULL for a literal or `_`
    Literal literal;
    bool is_sink;
} Term;

// What stands between two commas: one term, `{a, b}` or `a|b`.
typedef struct {
    int count;
    Term terms[MAX_GROUP];
} Group;

typedef struct {
    Parser *parser;
    const Token *word;
    Instruction *instruction;
    bool is_result; // of the operand being read
    int address_count, fragment_count;
} Reader;

static bool refuse_operands(const Reader *reader) {
    return ptx_lacks(reader->parser->cursor.error, "these operands of", reader->word);
}

static bool read_term(Parser *parser, Term *term) {
    Cursor *cursor = &parser->cursor;
    *term = (Term){cursor->at};
    if (cursor->at->kind != TOKEN_WORD)
        return ptx_read_literal(cursor, &term->literal);
    term->is_sink = ptx_token_is(ptx_next(cursor), "_");
    return term->is_sink || (term->symbol = ptx_look_up(parser, parser->scope, term->token));
}

static bool read_group(Reader *reader, Group *group) {
    Cursor *cursor = &reader->parser->cursor;
    bool is_braced = ptx_accept(cursor, "{");
    group->count = 0;
    do {
        if (group->count == MAX_GROUP || ptx_token_is(cursor->at, "!"))
            return refuse_operands(reader);
        if (!read_term(reader->parser, &group->terms[group->count++]))
            return false;
    } while (ptx_accept(cursor, is_braced ? "," : "|"));
    return !is_braced || ptx_expect(cursor, "}");
}

static bool add_register(Reader *reader, Register reg) {
    Instruction *instruction = reader->instruction;
    int count = instruction->result_count + instruction->source_count;
    if (count == MAX_INSTRUCTION_OPERANDS)
        return refuse_operands(reader);
    instruction->operands[count] = reg;
    ++*(reader->is_result ? &instruction->result_count : &instruction->source_count);
    return true;
}

static bool add_term(Reader *reader, const Term *term, Type type) {
    Parser *parser = reader->parser;
    const Symbol *symbol = term->symbol;
    int bits = PTX_TYPES[type].bits;
    if (symbol && symbol->kind == SYMBOL_REGISTER)
        return add_register(reader, symbol->reg);
    // Nothing can write a kernel's parameter, so its value stands for its address.
    if (symbol && symbol->kind == SYMBOL_PARAMETER && !reader->is_result)
        return reader->instruction->opcode == OP_MOV && !reader->instruction->space && bits == 64 &&
                       symbol->reg.bits == 64
                   ? add_register(reader, symbol->reg)
                   : refuse_operands(reader);
    if (reader->is_result && term->is_sink)
        return add_register(reader, parser->sink);
    if (reader->is_result || term->is_sink || (symbol && symbol->kind != SYMBOL_VARIABLE))
        return ptx_expected(&(Cursor){term->token, parser->cursor.error}, "a register");
    uint64_t value = symbol ? symbol->value : ptx_literal_bits(term->literal, type);
    return add_register(reader, ptx_constant(parser, bits, value));
}

// Reading a parameter of the kernel is a conversion from the register that holds it.
static bool add_parameter(Reader *reader, const Symbol *parameter, int64_t offset) {
    Instruction *instruction = reader->instruction;
    if (instruction->opcode != OP_LD || instruction->vector != 1 || offset != 0 ||
        PTX_TYPES[instruction->type].bits > parameter->reg.bits)
        return refuse_operands(reader);
    instruction->opcode = OP_MOV;
    instruction->flags = 0;
    return add_register(reader, parameter->reg);
}

static bool read_address(Reader *reader) {
    Cursor *cursor = &reader->parser->cursor;
    Term base;
    Literal offset = {0};
    if (!ptx_expect(cursor, "[") || !read_term(reader->parser, &base))
        return false;
    bool has_offset = ptx_accept(cursor, "+") || ptx_token_is(cursor->at, "-");
    if ((has_offset && !ptx_read_literal(cursor, &offset)) || !ptx_expect(cursor, "]"))
        return false;
    reader->instruction->offsets[reader->address_count++] = (int64_t)offset.bits;
    bool is_through_register = base.symbol && base.symbol->kind == SYMBOL_REGISTER &&
                               reader->instruction->space == SPACE_PARAM &&
                               reader->parser->call_depth == 0;
    if (is_through_register || (base.symbol && base.symbol->kind == SYMBOL_PARAMETER))
        return add_parameter(reader, base.symbol, (int64_t)offset.bits);
    return add_term(reader, &base, TYPE_U64);
}

static Type type_of_letter(const Instruction *instruction, char letter) {
    switch (letter) {
    case 'S':
        return instruction->source_type;
    case 'W':
        return instruction->type + (instruction->mode == MODE_WIDE);
    case 'u':
        return TYPE_U32;
    case 'p':
        return TYPE_PRED;
    case 'F':
        return instruction->type == TYPE_F64 || instruction->type == TYPE_F32 ? instruction->type
                                                                              : TYPE_B32;
    default:
        return instruction->type;
    }
}

// A `mov` with a vector on one side packs or unpacks, and its source type is that of the parts.
static bool take_as_parts(Reader *reader, int count) {
    Instruction *instruction = reader->instruction;
    int bits = PTX_TYPES[instruction->type].bits / count;
    if ((count != 2 && count != 4) || bits < 8)
        return false;
    instruction->opcode = reader->is_result ? OP_UNPACK : OP_PACK;
    instruction->source_type = bits == 8 ? TYPE_B8 : bits == 16 ? TYPE_B16 : TYPE_B32;
    return true;
}

static bool count_fits(Reader *reader, char letter, int count) {
    const Instruction *instruction = reader->instruction;
    if (letter == 'F')
        return count == ptx_fragment_size(instruction, reader->fragment_count++);
    if (letter == 'V')
        return count == instruction->vector;
    if (instruction->opcode == OP_MOV && count > 1)
        return take_as_parts(reader, count);
    if (reader->is_result && instruction->opcode == OP_FSETP)
        return count == (PTX_TYPES[instruction->type].half ? 2 : 1);
    return count == 1 || (count == 2 && reader->is_result && instruction->opcode == OP_SHFL);
}

static bool read_label(Parser *parser) {
    if (parser->cursor.at->kind != TOKEN_WORD)
        return ptx_expected(&parser->cursor, "a label");
    *ARENA_PUSH(parser->scratch, parser->jumps, parser->jump_count) =
        (Jump){parser->kernel->instruction_count, parser->scope, ptx_next(&parser->cursor)};
    return true;
}

static bool read_operand(Reader *reader, char letter) {
    if (letter == 'a')
        return read_address(reader);
    if (letter == 'l')
        return read_label(reader->parser);
    Group group;
    if (!read_group(reader, &group))
        return false;
    if (!count_fits(reader, letter, group.count))
        return refuse_operands(reader);
    Type type = type_of_letter(reader->instruction, letter);
    if (reader->instruction->opcode == OP_PACK)
        type = reader->instruction->source_type;
    for (int i = 0; i < group.count; i++)
        if (!add_term(reader, &group.terms[i], type))
            return false;
    return true;
}

static bool skip_hints(Reader *reader) {
    Parser *parser = reader->parser;
    for (Group hint; ptx_accept(&parser->cursor, ",");)
        if (!read_group(reader, &hint))
            return false;
    bool is_policy = reader->instruction->source_count == 0;
    return !is_policy || add_register(reader, ptx_constant(parser, 64, 0));
}

bool ptx_read_operands(Parser *parser, const Token *word, const char *signature,
                       Instruction *instruction) {
    Cursor *cursor = &parser->cursor;
    Reader reader = {parser, word, instruction, .is_result = true};
    bool is_first = true, ok = true;
    for (const char *letter = signature; ok && *letter; letter++) {
        if (*letter == '=') {
            ok = !(instruction->flags & FLAG_CARRY_OUT) || add_register(&reader, parser->carry);
            reader.is_result = false;
        } else if (*letter == '*') {
            ok = skip_hints(&reader);
        } else if (*letter != '?') {
            ok = (is_first || ptx_expect(cursor, ",")) && read_operand(&reader, *letter);
            is_first = false;
        } else if (ptx_token_is(cursor->at, ";")) {
            break;
        }
    }
    if (ok && ptx_token_is(cursor->at, ","))
        return refuse_operands(&reader);
    return ok && (!(instruction->flags & FLAG_CARRY_IN) || add_register(&reader, parser->carry)) &&
           ptx_expect(cursor, ";");
}
