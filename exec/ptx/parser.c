#include "exec/ptx/parser.h"

#include "exec/ptx/decode.h"
#include "exec/ptx/vector_loops.h"

#include <stdlib.h>
#include <string.h>

enum {
    // Inlining can multiply a short text, so statements are counted as they are read.
    MAX_STATEMENTS = 1 << 20,
    MAX_SLOTS = 1 << 18,
    MAX_NESTING = 64, // of scopes in one function, and of calls
    MAX_ARGUMENTS = 32,
    WIDEST_ACCESS = 16,
};

typedef struct {
    int count;
    uint32_t addresses[MAX_ARGUMENTS];
} Arguments;

static bool read_block(Parser *parser, int depth);

static void enter_scope(Parser *parser, const Scope *parent) {
    parser->scope = arena_copy(parser->scratch, &(Scope){parent}, sizeof(Scope));
}

static void note_access(PtxKernel *kernel, const Instruction *instruction) {
    Opcode opcode = instruction->opcode;
    if (opcode != OP_LD && opcode != OP_ST && opcode != OP_ATOM && opcode != OP_CP_ASYNC)
        return;
    int size = opcode == OP_CP_ASYNC ? 4 : PTX_TYPES[instruction->type].bits / 8;
    Space space = opcode == OP_CP_ASYNC ? SPACE_GENERIC : instruction->space;
    if ((space == SPACE_GENERIC || space == SPACE_GLOBAL) && size < kernel->global_granule)
        kernel->global_granule = size;
    if ((space == SPACE_GENERIC || space == SPACE_SHARED) && size < kernel->shared_granule)
        kernel->shared_granule = size;
    kernel->can_wait |= (instruction->flags & FLAG_STRONG) && instruction->result_count > 0;
}

// `model` has the guard and the place of the statement.
static void emit(Parser *parser, Instruction instruction, const Instruction *model) {
    PtxKernel *kernel = parser->kernel;
    instruction.guard = model->guard;
    instruction.is_guard_negated = model->is_guard_negated;
    instruction.line = model->line;
    instruction.text = model->text;
    instruction.source_line = parser->source_line;
    instruction.loop = ptx_find_vector_loop(&instruction);
    if (instruction.space == SPACE_PARAM)
        instruction.space = SPACE_LOCAL;
    note_access(kernel, &instruction);
    *ARENA_PUSH(parser->scratch, kernel->instructions, kernel->instruction_count) = instruction;
}

// A jump to the end of the function being read.
static void emit_return(Parser *parser, const Instruction *model) {
    *ARENA_PUSH(parser->scratch, parser->jumps, parser->jump_count) =
        (Jump){parser->kernel->instruction_count};
    emit(parser, (Instruction){.opcode = OP_BRA}, model);
}

static bool resolve_jumps(Parser *parser, int first) {
    for (int i = first; i < parser->jump_count; i++) {
        const Jump *jump = &parser->jumps[i];
        const Symbol *label = jump->label ? ptx_look_up(parser, jump->scope, jump->label) : NULL;
        if (jump->label && (!label || label->kind != SYMBOL_LABEL))
            return ptx_expected(&(Cursor){jump->label, parser->cursor.error}, "a label");
        parser->kernel->instructions[jump->instruction].target =
            label ? (int32_t)label->value : parser->kernel->instruction_count;
    }
    parser->jump_count = first;
    return true;
}

static bool declare_registers(Parser *parser) {
    Cursor *cursor = &parser->cursor;
    Declaration declaration;
    for (bool ok = ptx_read_declaration(cursor, &declaration); ok;
         ok = ptx_read_declared_name(cursor, &declaration)) {
        Symbol *symbol = ptx_declare(parser, declaration.name,
                                     declaration.range ? SYMBOL_RANGE : SYMBOL_REGISTER);
        if (!symbol)
            return false;
        int bits = PTX_TYPES[declaration.type].bits;
        symbol->reg =
            declaration.range ? (Register){0, (unsigned)bits} : ptx_new_register(parser, bits);
        symbol->value = declaration.range;
        if (!ptx_accept(cursor, ","))
            return ptx_expect(cursor, ";");
    }
    return false;
}

static bool declare_variable(Parser *parser, Space space) {
    Declaration declaration;
    if (!ptx_read_declaration(&parser->cursor, &declaration))
        return false;
    Symbol *symbol = ptx_declare(parser, declaration.name, SYMBOL_VARIABLE);
    return symbol &&
           (symbol->value = ptx_add_variable(parser, (Variable){space, declaration.size})) &&
           ptx_expect(&parser->cursor, ";");
}

// Code that the compiler inlined counts as the line of its call, which the user can see.
static bool read_location(Parser *parser) {
    const Token *start = parser->cursor.at;
    ptx_skip_line(&parser->cursor);
    enum { PLAIN_TOKENS = 4 }; // .loc FILE LINE COLUMN
    if (parser->cursor.at - start == PLAIN_TOKENS && parser->call_depth == 0)
        parser->source_line = (int)strtol(start[2].text, NULL, 10);
    return true;
}

static bool read_directive(Parser *parser) {
    Cursor *cursor = &parser->cursor;
    if (ptx_token_is(cursor->at, ".loc"))
        return read_location(parser);
    if (ptx_accept(cursor, ".pragma"))
        return ptx_next(cursor) && ptx_expect(cursor, ";");
    if (ptx_accept(cursor, ".reg"))
        return declare_registers(parser);
    if (ptx_accept(cursor, ".shared"))
        return declare_variable(parser, SPACE_SHARED);
    if (ptx_accept(cursor, ".local") || ptx_accept(cursor, ".param"))
        return declare_variable(parser, SPACE_LOCAL);
    return ptx_lacks(cursor->error, "the directive", cursor->at);
}

static bool read_arguments(Parser *parser, Arguments *arguments) {
    Cursor *cursor = &parser->cursor;
    if (!ptx_expect(cursor, "("))
        return false;
    while (!ptx_accept(cursor, ")")) {
        if (arguments->count > 0 && !ptx_expect(cursor, ","))
            return false;
        const Token *name = ptx_next(cursor);
        const Symbol *symbol =
            name->kind == TOKEN_WORD ? ptx_look_up(parser, parser->scope, name) : NULL;
        if (!symbol || symbol->kind != SYMBOL_VARIABLE || arguments->count == MAX_ARGUMENTS)
            return ptx_lacks(cursor->error, "a call with the argument", name);
        arguments->addresses[arguments->count++] = symbol->value;
    }
    return true;
}

static bool bind_kernel_parameter(Parser *parser, const Declaration *declaration) {
    if (declaration->is_array)
        return ptx_lacks(parser->cursor.error, "the aggregate parameter", declaration->name);
    Symbol *symbol = ptx_declare(parser, declaration->name, SYMBOL_PARAMETER);
    if (symbol)
        symbol->reg = ptx_new_preset(parser, PTX_TYPES[declaration->type].bits, PRESET_PARAMETER,
                                     (uint64_t)parser->kernel->parameter_count++);
    return symbol != NULL;
}

// A function's parameter becomes another name of the caller's variable. `arguments` is NULL for
// the kernel itself.
static bool bind_parameters(Parser *parser, const Token *list, const Arguments *arguments) {
    Cursor cursor = {list, parser->cursor.error};
    int count = 0;
    for (bool has_list = list && ptx_accept(&cursor, "("); has_list && !ptx_accept(&cursor, ")");
         count++) {
        Declaration declaration;
        if ((count > 0 && !ptx_expect(&cursor, ",")) || !ptx_expect(&cursor, ".param") ||
            !ptx_read_declaration(&cursor, &declaration))
            return false;
        if (!arguments) {
            if (!bind_kernel_parameter(parser, &declaration))
                return false;
        } else if (count < arguments->count) {
            Symbol *symbol = ptx_declare(parser, declaration.name, SYMBOL_VARIABLE);
            if (!symbol)
                return false;
            symbol->value = arguments->addresses[count];
        }
    }
    return !arguments || count == arguments->count ||
           ptx_expected(&parser->cursor, "as many arguments as the function has parameters");
}

static bool read_function(Parser *parser, const Global *function, const Arguments *results,
                          const Arguments *arguments) {
    int first_jump = parser->jump_count;
    const Scope *scope = parser->scope;
    enter_scope(parser, NULL);
    if (!bind_parameters(parser, function->results, results) ||
        !bind_parameters(parser, function->parameters, arguments))
        return false;
    const Token *resume = parser->cursor.at;
    parser->cursor.at = function->body + 1;
    if (!read_block(parser, 0) || !resolve_jumps(parser, first_jump))
        return false;
    parser->cursor.at = resume;
    parser->scope = scope;
    return true;
}

static bool inline_call(Parser *parser, const Global *function, const Arguments *results,
                        const Arguments *arguments, Instruction model) {
    PtxKernel *kernel = parser->kernel;
    int skip = kernel->instruction_count;
    model.is_guard_negated = !model.is_guard_negated;
    if (model.guard.bits)
        emit(parser, (Instruction){.opcode = OP_BRA}, &model);
    parser->call_depth++;
    if (!read_function(parser, function, results, arguments))
        return false;
    parser->call_depth--;
    if (model.guard.bits)
        kernel->instructions[skip].target = kernel->instruction_count;
    return true;
}

static bool read_call(Parser *parser, const Instruction *model) {
    Cursor *cursor = &parser->cursor;
    Arguments results = {0}, arguments = {0};
    if (ptx_token_is(cursor->at, "(") &&
        !(read_arguments(parser, &results) && ptx_expect(cursor, ",")))
        return false;
    const Token *name = ptx_next(cursor);
    if ((ptx_accept(cursor, ",") && !read_arguments(parser, &arguments)) ||
        !ptx_expect(cursor, ";"))
        return false;
    if (ptx_token_is(name, "__assertfail") && arguments.count > 0) {
        Register message = ptx_constant(parser, 64, arguments.addresses[0]);
        emit(parser, (Instruction){.opcode = OP_ASSERT, .source_count = 1, .operands = {message}},
             model);
        return true;
    }
    const Global *function = ptx_find_global(parser->module, name->text, name->length);
    if (!function || !function->body || function->is_kernel)
        return ptx_lacks(cursor->error, "the function", name);
    if (parser->call_depth == MAX_NESTING)
        return ptx_lacks(cursor->error, "recursion, as in", name);
    return inline_call(parser, function, &results, &arguments, *model);
}

static bool read_guard(Parser *parser, Instruction *model) {
    Cursor *cursor = &parser->cursor;
    if (!ptx_accept(cursor, "@"))
        return true;
    model->is_guard_negated = ptx_accept(cursor, "!");
    const Symbol *symbol =
        cursor->at->kind == TOKEN_WORD ? ptx_look_up(parser, parser->scope, cursor->at) : NULL;
    if (!symbol || symbol->kind != SYMBOL_REGISTER || symbol->reg.bits != 1)
        return ptx_expected(cursor, "a predicate");
    model->guard = symbol->reg;
    return ptx_next(cursor);
}

static bool read_instruction(Parser *parser) {
    Cursor *cursor = &parser->cursor;
    Instruction model = {.line = cursor->at->line, .text = cursor->at->text}, instruction;
    if (!read_guard(parser, &model))
        return false;
    if (cursor->at->kind != TOKEN_WORD)
        return ptx_expected(cursor, "an instruction");
    if (ptx_accept(cursor, "call") || ptx_accept(cursor, "call.uni"))
        return read_call(parser, &model);
    if (ptx_accept(cursor, "ret") || ptx_accept(cursor, "ret.uni")) {
        if (parser->call_depth > 0)
            emit_return(parser, &model);
        else
            emit(parser, (Instruction){.opcode = OP_EXIT}, &model);
        return ptx_expect(cursor, ";");
    }
    const Token *word = ptx_next(cursor);
    const char *signature = ptx_decode(word, &instruction);
    if (!signature)
        return ptx_lacks(cursor->error, "the instruction", word);
    if (!ptx_read_operands(parser, word, signature, &instruction))
        return false;
    emit(parser, instruction, &model);
    return true;
}

static bool read_statement(Parser *parser, int depth) {
    Cursor *cursor = &parser->cursor;
    if (++parser->statement_count > MAX_STATEMENTS || parser->kernel->slot_count > MAX_SLOTS ||
        depth > MAX_NESTING)
        return error_set(cursor->error,
                         "the emulator takes at most %d statements, %d registers and %d nested "
                         "scopes in a kernel",
                         MAX_STATEMENTS, MAX_SLOTS, MAX_NESTING);
    if (ptx_accept(cursor, ";"))
        return true;
    if (ptx_accept(cursor, "{"))
        return read_block(parser, depth + 1);
    if (cursor->at->kind == TOKEN_DIRECTIVE)
        return read_directive(parser);
    if (cursor->at->kind != TOKEN_WORD || !ptx_token_is(cursor->at + 1, ":"))
        return read_instruction(parser);
    Symbol *label = ptx_declare(parser, ptx_next(cursor), SYMBOL_LABEL);
    if (label)
        label->value = (uint32_t)parser->kernel->instruction_count;
    return label && ptx_next(cursor);
}

// From after the opening brace to after the closing one.
static bool read_block(Parser *parser, int depth) {
    enter_scope(parser, parser->scope);
    while (!ptx_accept(&parser->cursor, "}"))
        if (!read_statement(parser, depth))
            return false;
    parser->scope = parser->scope->parent;
    return true;
}

static int compare_presets(const void *a, const void *b) {
    return (int)((const Preset *)a)->kind - (int)((const Preset *)b)->kind;
}

// Moves a finished kernel out of the parser's memory.
static PtxKernel *keep_kernel(PtxKernel kernel, Arena *arena) {
    static uint64_t serial;
    kernel.serial = ++serial;
    kernel.instructions = arena_copy(arena, kernel.instructions,
                                     sizeof(Instruction) * (size_t)kernel.instruction_count);
    kernel.variables =
        arena_copy(arena, kernel.variables, sizeof(Variable) * (size_t)kernel.variable_count);
    kernel.presets =
        arena_copy(arena, kernel.presets, sizeof(Preset) * (size_t)kernel.preset_count);
    qsort(kernel.presets, (size_t)kernel.preset_count, sizeof(Preset), compare_presets);
    while (kernel.first_warp_preset < kernel.preset_count &&
           kernel.presets[kernel.first_warp_preset].kind < PRESET_CTAID)
        kernel.first_warp_preset++;
    return arena_copy(arena, &kernel, sizeof kernel);
}

static PtxKernel *parse_kernel(PtxModule *module, const Global *entry, Error *error) {
    PtxKernel kernel = {entry->kernel_name, module->source, .global_granule = WIDEST_ACCESS,
                        .shared_granule = WIDEST_ACCESS};
    Parser parser = {{entry->body, error}, module, &kernel, arena_new()};
    parser.sink = ptx_new_register(&parser, 64);
    parser.carry = ptx_new_register(&parser, 1);
    bool ok = read_function(&parser, entry, NULL, NULL);
    emit(&parser, (Instruction){.opcode = OP_EXIT}, &(Instruction){.text = ""});
    PtxKernel *kept = ok ? keep_kernel(kernel, module->arena) : NULL;
    ptx_forget_symbols(&parser);
    arena_free(parser.scratch);
    return kept;
}

const PtxKernel *ptx_module_kernel(PtxModule *module, const char *name, Error *error) {
    Global *global = ptx_find_global(module, name, (int)strlen(name));
    if (!global || !global->is_kernel || !global->body) {
        error_set(error, "the PTX has no kernel %s", name);
        return NULL;
    }
    if (!global->kernel)
        global->kernel = parse_kernel(module, global, error);
    return global->kernel;
}
