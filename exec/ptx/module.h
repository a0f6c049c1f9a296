// A module's top-level declarations. The bodies of its functions stay tokens until a kernel is
// asked for.
#pragma once

#include "exec/ptx/lexer.h"
#include "exec/ptx/program.h"

// What follows a state space: `.align 4 .b8 name[16]`, or `.b32 %r<8>`.
typedef struct {
    const Token *name;
    Type type;
    uint32_t size;  // in bytes; 0 for `name[]`
    uint32_t range; // how many registers `name<range>` declares, or 0
    bool is_array;
} Declaration;

typedef struct {
    const Token *name;
    // A function has these. Each is at an opening bracket, or NULL.
    const Token *results, *parameters, *body;
    bool is_function, is_kernel;
    const char *kernel_name;
    const PtxKernel *kernel; // once it has been decoded
    Variable variable;
} Global;

struct PtxModule {
    Arena *arena;
    const char *source;
    int global_count;
    Global *globals;
};

// Of several with that name, the definition. NULL if there is none.
Global *ptx_find_global(const PtxModule *module, const char *name, int length);
// Reads the type, and then the first name. For each further one, call ptx_read_declared_name.
bool ptx_read_declaration(Cursor *cursor, Declaration *declaration);
bool ptx_read_declared_name(Cursor *cursor, Declaration *declaration);
// The bits that a literal has as a value of that type.
uint64_t ptx_literal_bits(Literal literal, Type type);
