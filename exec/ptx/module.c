#include "exec/ptx/module.h"

#include "exec/ptx/arithmetic.h"
#include "exec/ptx/decode.h"

#include <string.h>

enum {
    MAX_TEXT_BYTES = 64 << 20,
    MAX_GLOBALS = 1 << 14,
    MAX_GLOBAL_BYTES = 64 << 20,
    MAX_VARIABLE_BYTES = 1 << (WINDOW_BITS - 1), // the rest of its window shows an overrun
    MAX_REGISTER_RANGE = 1 << 20,
};

bool ptx_read_declared_name(Cursor *cursor, Declaration *declaration) {
    if (cursor->at->kind != TOKEN_WORD)
        return ptx_expected(cursor, "a name");
    *declaration = (Declaration){ptx_next(cursor), declaration->type,
                                 (uint32_t)(PTX_TYPES[declaration->type].bits + 7) / 8};
    if (ptx_accept(cursor, "<"))
        return ptx_read_count(cursor, MAX_REGISTER_RANGE, &declaration->range) &&
               ptx_expect(cursor, ">");
    while (ptx_accept(cursor, "[")) {
        uint32_t count = 0, most = MAX_VARIABLE_BYTES / (declaration->size ? declaration->size : 1);
        if (!ptx_accept(cursor, "]") &&
            !(ptx_read_count(cursor, most, &count) && ptx_expect(cursor, "]")))
            return false;
        declaration->size *= count;
        declaration->is_array = true;
    }
    return true;
}

bool ptx_read_declaration(Cursor *cursor, Declaration *declaration) {
    declaration->type = TYPE_NONE;
    while (cursor->at->kind == TOKEN_DIRECTIVE) {
        const Token *token = ptx_next(cursor);
        Type type = ptx_find_type(token->text + 1, token->length - 1);
        uint32_t alignment;
        if (type != TYPE_NONE)
            declaration->type = type;
        else if (ptx_token_is(token, ".align")) {
            if (!ptx_read_count(cursor, MAX_VARIABLE_BYTES, &alignment))
                return false;
        } else if (!ptx_token_is(token, ".ptr") && !ptx_token_is(token, ".global"))
            return ptx_lacks(cursor->error, "the attribute", token);
    }
    if (declaration->type == TYPE_NONE)
        return ptx_expected(cursor, "a type");
    return ptx_read_declared_name(cursor, declaration);
}

uint64_t ptx_literal_bits(Literal literal, Type type) {
    Type written = literal.kind == LITERAL_F32 ? TYPE_F32 : TYPE_F64;
    if (literal.kind != LITERAL_INTEGER && PTX_TYPES[type].precision && type != written)
        return ptx_float_bits(type, ptx_float_value(written, literal.bits), ROUND_NEAREST);
    return type == TYPE_PRED ? literal.bits != 0 : literal.bits & low_bits(PTX_TYPES[type].bits);
}

static bool read_initializer(Cursor *cursor, Type type, Variable *variable) {
    bool is_list = ptx_accept(cursor, "{");
    uint32_t size = (uint32_t)(PTX_TYPES[type].bits + 7) / 8, offset = 0;
    do {
        Literal literal;
        if (cursor->at->kind == TOKEN_WORD)
            return ptx_lacks(cursor->error, "initializing with the address", cursor->at);
        if (offset + size > variable->size)
            return ptx_expected(cursor, "no more elements");
        if (!ptx_read_literal(cursor, &literal))
            return false;
        memcpy(variable->data + offset, &(uint64_t){ptx_literal_bits(literal, type)}, size);
        offset += size;
    } while (is_list && ptx_accept(cursor, ","));
    return !is_list || ptx_expect(cursor, "}");
}

static bool read_variable(Cursor *cursor, Space space, Arena *arena, Global *global) {
    Declaration declaration;
    if (!ptx_read_declaration(cursor, &declaration))
        return false;
    global->name = declaration.name;
    global->variable =
        (Variable){space, declaration.size, space == SPACE_SHARED && declaration.size == 0};
    if (space == SPACE_GLOBAL) {
        global->variable.data = arena_alloc(arena, declaration.size);
        if (ptx_accept(cursor, "=") &&
            !read_initializer(cursor, declaration.type, &global->variable))
            return false;
    }
    return ptx_expect(cursor, ";");
}

// Gives its opening parenthesis, if a list stands here.
static bool skip_list(Cursor *cursor, const Token **list) {
    *list = ptx_token_is(cursor->at, "(") ? cursor->at : NULL;
    return !*list || ptx_skip_group(cursor);
}

static bool read_function(Cursor *cursor, Arena *arena, Global *global) {
    global->is_function = true;
    if (!skip_list(cursor, &global->results))
        return false;
    if (cursor->at->kind != TOKEN_WORD)
        return ptx_expected(cursor, "a name");
    global->name = ptx_next(cursor);
    global->kernel_name = arena_format(arena, "%.*s", global->name->length, global->name->text);
    if (!skip_list(cursor, &global->parameters))
        return false;
    // Such as `.reqntid 128` and `.noreturn`, which only advise the assembler.
    while (cursor->at->kind == TOKEN_DIRECTIVE || cursor->at->kind == TOKEN_NUMBER ||
           ptx_token_is(cursor->at, ","))
        ptx_next(cursor);
    if (!ptx_token_is(cursor->at, "{"))
        return ptx_expect(cursor, ";");
    global->body = cursor->at;
    return ptx_skip_group(cursor);
}

static bool skip_section(Cursor *cursor) {
    ptx_next(cursor);
    return ptx_token_is(cursor->at, "{") ? ptx_skip_group(cursor) : ptx_expected(cursor, "{");
}

// Leaves `global` without a name if the statement declares nothing.
static bool read_statement(Cursor *cursor, Arena *arena, Global *global) {
    static const char *const LINES[] = {".version", ".target", ".file", ".pragma"};
    for (int i = 0; i < COUNT_OF(LINES); i++) {
        if (ptx_token_is(cursor->at, LINES[i])) {
            ptx_skip_line(cursor);
            return true;
        }
    }
    if (ptx_accept(cursor, ".address_size"))
        return ptx_expect(cursor, "64");
    if (ptx_accept(cursor, ".visible") || ptx_accept(cursor, ".extern") ||
        ptx_accept(cursor, ".weak"))
        return true;
    if (ptx_accept(cursor, ".section"))
        return skip_section(cursor);
    if (ptx_accept(cursor, ".global") || ptx_accept(cursor, ".const"))
        return read_variable(cursor, SPACE_GLOBAL, arena, global);
    if (ptx_accept(cursor, ".shared"))
        return read_variable(cursor, SPACE_SHARED, arena, global);
    global->is_kernel = ptx_accept(cursor, ".entry");
    if (global->is_kernel || ptx_accept(cursor, ".func"))
        return read_function(cursor, arena, global);
    return ptx_expected(cursor, "a kernel, a function or a variable");
}

static bool read_globals(PtxModule *module, const char *text, Error *error) {
    if (strnlen(text, MAX_TEXT_BYTES + 1) > MAX_TEXT_BYTES)
        return error_set(error, "the emulator takes at most %d MiB of PTX", MAX_TEXT_BYTES >> 20);
    Cursor cursor = {ptx_tokenize(arena_string(module->arena, text), module->arena, error), error};
    if (!cursor.at)
        return false;
    for (size_t bytes = 0; cursor.at->kind != TOKEN_END;) {
        Global global = {0};
        if (!read_statement(&cursor, module->arena, &global))
            return false;
        if (global.name)
            *ARENA_PUSH(module->arena, module->globals, module->global_count) = global;
        bytes += global.variable.size;
        if (module->global_count > MAX_GLOBALS || bytes > MAX_GLOBAL_BYTES)
            return error_set(error, "the emulator takes at most %d names and %d MiB of variables",
                             MAX_GLOBALS, MAX_GLOBAL_BYTES >> 20);
    }
    return true;
}

PtxModule *ptx_module_open(const char *text, const char *source, Error *error) {
    Arena *arena = arena_new();
    PtxModule *module = ARENA_ARRAY(arena, PtxModule, 1);
    *module = (PtxModule){arena, source ? arena_string(arena, source) : NULL};
    if (read_globals(module, text, error))
        return module;
    arena_free(arena);
    return NULL;
}

void ptx_module_close(PtxModule *module) { arena_free(module->arena); }

Global *ptx_find_global(const PtxModule *module, const char *name, int length) {
    Global *found = NULL;
    for (int i = 0; i < module->global_count; i++) {
        Global *global = &module->globals[i];
        if (global->name->length == length &&
            memcmp(global->name->text, name, (size_t)length) == 0 && (!found || global->body))
            found = global;
    }
    return found;
}

const char *ptx_module_kernel_name(const PtxModule *module, int index) {
    for (int i = 0; i < module->global_count; i++)
        if (module->globals[i].is_kernel && index-- == 0)
            return module->globals[i].kernel_name;
    return NULL;
}
