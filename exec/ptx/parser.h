// Turns a kernel's tokens into instructions. parser.c reads statements and inlines calls, symbols.c
// keeps the names and gives out registers, and operands.c reads an instruction's operands.
#pragma once

#include "exec/ptx/module.h"

typedef struct Scope {
    const struct Scope *parent; // NULL for a function's outermost one
} Scope;

typedef enum {
    SYMBOL_REGISTER,
    SYMBOL_RANGE,     // of registers, each of which becomes a symbol when it is first used
    SYMBOL_PARAMETER, // of the kernel; it lives in a register
    SYMBOL_VARIABLE,
    SYMBOL_LABEL,
    SYMBOL_CONSTANT, // named by its bytes, so that equal constants share a register
} SymbolKind;

typedef struct {
    const Scope *scope;
    const char *name;
    int length;
    SymbolKind kind;
    Register reg;   // for a range, only the bits
    uint32_t value; // a range's count, a variable's address, or a label's instruction
} Symbol;

// A branch whose label may come later.
typedef struct {
    int instruction;
    const Scope *scope;
    const Token *label; // NULL for a return
} Jump;

typedef struct {
    Cursor cursor;
    PtxModule *module;
    PtxKernel *kernel;
    Arena *scratch; // also holds the kernel's arrays while they grow
    void *symbols;  // a tree of tsearch
    const Scope *scope;
    Register carry, sink;
    int jump_count;
    Jump *jumps;
    int source_line, call_depth;
    int64_t statement_count;
} Parser;

// NULL if the present scope has that name already.
Symbol *ptx_declare(Parser *parser, const Token *name, SymbolKind kind);
// Gives the address of a new variable, or 0 past the limit.
uint32_t ptx_add_variable(Parser *parser, Variable variable);
// Looks outward from a scope, and then among the special registers and the module's variables.
const Symbol *ptx_look_up(Parser *parser, const Scope *scope, const Token *name);
Register ptx_new_register(Parser *parser, int bits);
Register ptx_new_preset(Parser *parser, int bits, PresetKind kind, uint64_t value);
Register ptx_constant(Parser *parser, int bits, uint64_t value);
void ptx_forget_symbols(Parser *parser);

// Reads the operands of a decoded instruction, up to its semicolon.
bool ptx_read_operands(Parser *parser, const Token *word, const char *signature,
                       Instruction *instruction);
