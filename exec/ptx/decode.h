// The instruction set as a table: from a word such as `fma.rn.ftz.f32` to what it asks for.
#pragma once

#include "exec/ptx/lexer.h"
#include "exec/ptx/program.h"

// TYPE_NONE if there is no such type.
Type ptx_find_type(const char *name, int length);

// Fills in all but the operands, and gives their signature; NULL if the emulator lacks the opcode,
// or any of its modifiers. A signature has a letter for each operand, with the results before `=`:
//
//     T  of the instruction's type     S  of its source type     W  twice T in the mode `wide`
//     u  32 bits    p  a predicate     a  an address             l  a label
//     V  a vector of T                 F  a fragment of a matrix
//     ?  the operands after this may be left out
//     *  any further operands are cache hints, and are dropped
const char *ptx_decode(const Token *word, Instruction *instruction);
