// What an instruction computes in one lane. This is the reference: vector_loops.c has quicker forms
// of the common instructions, and is tested against it.
//
// Values are bits. Sources may have more than their type's, which are ignored; results come
// extended to 64.
#pragma once

#include "exec/ptx/program.h"

// For the opcodes from OP_MOV to OP_FSET. The caller has set the host's rounding mode to the
// instruction's, with ptx_set_rounding.
void ptx_evaluate(const Instruction *instruction, const uint64_t *sources, uint64_t *results);
// What an atomic operation or `redux` leaves of `old`. `swap` is for `cas`.
uint64_t ptx_combine(const Instruction *instruction, Space space, uint64_t old, uint64_t operand,
                     uint64_t swap);

// floats.c
void ptx_set_rounding(Rounding rounding);
double ptx_float_value(Type type, uint64_t bits);
// `rounding` must be the host's present mode, or ROUND_AWAY.
uint64_t ptx_float_bits(Type type, double value, Rounding rounding);
void ptx_evaluate_float(const Instruction *instruction, const uint64_t *sources, uint64_t *results);
uint64_t ptx_convert(const Instruction *instruction, const uint64_t *sources);
