#include "exec/ptx/parser.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_symbols(const void *left, const void *right) {
    const Symbol *a = left, *b = right;
    if (a->scope != b->scope)
        return (uintptr_t)a->scope < (uintptr_t)b->scope ? -1 : 1;
    if (a->length != b->length)
        return a->length - b->length;
    // `%r<9>` and a register `%r` are two things, and so is a constant that reads as a name.
    int kinds = (a->kind == SYMBOL_RANGE) - (b->kind == SYMBOL_RANGE) +
                2 * ((a->kind == SYMBOL_CONSTANT) - (b->kind == SYMBOL_CONSTANT));
    return kinds ? kinds : memcmp(a->name, b->name, (size_t)a->length);
}

static const Symbol *find(const Parser *parser, Symbol key) {
    Symbol **node = tfind(&key, &parser->symbols, compare_symbols);
    return node ? *node : NULL;
}

// NULL if it is there already.
static Symbol *insert(Parser *parser, Symbol symbol) {
    Symbol *copy = arena_copy(parser->scratch, &symbol, sizeof symbol);
    Symbol **node = tsearch(copy, &parser->symbols, compare_symbols);
    if (!node)
        abort();
    return *node == copy ? copy : NULL;
}

static void keep_symbol(void *symbol) { (void)symbol; }

void ptx_forget_symbols(Parser *parser) { tdestroy(parser->symbols, keep_symbol); }

Symbol *ptx_declare(Parser *parser, const Token *name, SymbolKind kind) {
    Symbol *symbol = insert(parser, (Symbol){parser->scope, name->text, name->length, kind});
    if (!symbol)
        ptx_expected(&(Cursor){name, parser->cursor.error}, "a new name");
    return symbol;
}

Register ptx_new_register(Parser *parser, int bits) {
    Register reg = {(unsigned)parser->kernel->slot_count, (unsigned)bits};
    parser->kernel->slot_count += bits == 64 ? 2 : 1;
    return reg;
}

Register ptx_new_preset(Parser *parser, int bits, PresetKind kind, uint64_t value) {
    PtxKernel *kernel = parser->kernel;
    Register reg = ptx_new_register(parser, bits);
    *ARENA_PUSH(parser->scratch, kernel->presets, kernel->preset_count) =
        (Preset){reg, kind, value};
    return reg;
}

Register ptx_constant(Parser *parser, int bits, uint64_t value) {
    uint64_t words[] = {value, (uint64_t)bits};
    Symbol key = {NULL, (const char *)words, sizeof words, SYMBOL_CONSTANT};
    const Symbol *found = find(parser, key);
    if (found)
        return found->reg;
    key.name = arena_copy(parser->scratch, words, sizeof words);
    key.reg = ptx_new_preset(parser, bits, PRESET_CONSTANT, value);
    return insert(parser, key)->reg;
}

uint32_t ptx_add_variable(Parser *parser, Variable variable) {
    PtxKernel *kernel = parser->kernel;
    // Every `extern .shared` array names the same memory.
    for (int i = 0; variable.is_dynamic && i < kernel->variable_count; i++)
        if (kernel->variables[i].is_dynamic)
            return (uint32_t)(i + 1) << WINDOW_BITS;
    if (kernel->variable_count == MAX_VARIABLES)
        return error_set(parser->cursor.error,
                         "the emulator takes at most %d variables in a kernel", MAX_VARIABLES);
    *ARENA_PUSH(parser->scratch, kernel->variables, kernel->variable_count) = variable;
    return (uint32_t)kernel->variable_count << WINDOW_BITS;
}

static const Symbol *find_in_range(Parser *parser, Symbol key) {
    int length = key.length;
    while (length > 0 && isdigit((unsigned char)key.name[length - 1]))
        length--;
    const Symbol *range = length < key.length
                              ? find(parser, (Symbol){key.scope, key.name, length, SYMBOL_RANGE})
                              : NULL;
    if (!range || strtoull(key.name + length, NULL, 10) >= range->value)
        return NULL;
    key.reg = ptx_new_register(parser, range->reg.bits);
    return insert(parser, key);
}

static const Symbol *add_special_register(Parser *parser, const Token *name, Symbol key) {
    static const struct {
        const char *name;
        PresetKind kind;
        int axis;
    } SPECIALS[] = {
        {"%tid.x", PRESET_TID, 0},
        {"%tid.y", PRESET_TID, 1},
        {"%tid.z", PRESET_TID, 2},
        {"%ntid.x", PRESET_NTID, 0},
        {"%ntid.y", PRESET_NTID, 1},
        {"%ntid.z", PRESET_NTID, 2},
        {"%ctaid.x", PRESET_CTAID, 0},
        {"%ctaid.y", PRESET_CTAID, 1},
        {"%ctaid.z", PRESET_CTAID, 2},
        {"%nctaid.x", PRESET_NCTAID, 0},
        {"%nctaid.y", PRESET_NCTAID, 1},
        {"%nctaid.z", PRESET_NCTAID, 2},
        {"%laneid", PRESET_LANEID},
        {"%warpid", PRESET_WARPID},
        {"WARP_SZ", PRESET_CONSTANT, WARP_SIZE},
    };
    for (int i = 0; i < COUNT_OF(SPECIALS); i++) {
        if (ptx_token_is(name, SPECIALS[i].name)) {
            key.reg = ptx_new_preset(parser, 32, SPECIALS[i].kind, (uint64_t)SPECIALS[i].axis);
            return insert(parser, key);
        }
    }
    ptx_lacks(parser->cursor.error, "a declaration of", name);
    return NULL;
}

const Symbol *ptx_look_up(Parser *parser, const Scope *scope, const Token *name) {
    Symbol key = {scope, name->text, name->length, SYMBOL_REGISTER};
    for (;; key.scope = key.scope->parent) {
        const Symbol *symbol = find(parser, key);
        if (symbol || (symbol = find_in_range(parser, key)))
            return symbol;
        if (!key.scope)
            break;
    }
    const Global *global = ptx_find_global(parser->module, name->text, name->length);
    if (!global || global->is_function)
        return add_special_register(parser, name, key);
    key.kind = SYMBOL_VARIABLE;
    key.value = ptx_add_variable(parser, global->variable);
    return key.value ? insert(parser, key) : NULL;
}
