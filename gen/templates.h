// Templates: short programs in the shapes that compilers match and rewrite. They are the only place
// in gen/ that names ops, and they leave most of each call to be drawn as usual.
//
//     c = conv1d|conv2d(); n = batch_norm(c, training=False); n = @pointwise(~n)?
//
// A statement draws one of the ops before its parenthesis; `@family` and `@any` stand for many, and
// a `!` after them writes in place. With a final `?` it is sometimes left out, and its name then
// stands for its first argument. A template ends at the first other statement that cannot be added.
// What it leaves without a name is returned.
//
// `same` before the ops asks for a call that gives its first argument's values, and `shaped` for
// one that keeps its shape and dtype.
//
// Arguments by position go to the parameters that take tensors, and `_` skips one. `~value` goes to
// any parameter that can take it. A keyword that the drawn op lacks is ignored. Values are names,
// numbers, Inf, NaN, None, True, False and [lists], with `|` between alternatives.
//
// Besides ops there are:
//
//     tensor(rank?)   an existing tensor or a new input
//     input(rank?)    a new input
//     like(x)         a new input of x's shape
//     turned(x)       the same, with other strides
//     gapped(x)       the same, with every second element of its buffer
//     number()        a number, or a scalar input
//     dim(x)          a dimension of x
//     operand(y, n)   the nth tensor of the call that gave y, from 0
//     again(y, x)     that call, on x
//     next(y)         its next result
//     keep(y)         y, which is returned although others read it
#pragma once

#include "gen/draft.h"

typedef struct {
    int weight;
    const char *text;
    // For a graph that holds nothing else. Others take it far more often if they have its theme.
    Focus focus;
} Template;

extern const Template TEMPLATES[];
extern const int TEMPLATE_COUNT;
int dialect_template_count(const Dialect *dialect);

// Adds the ops of a template, as far as they fit. Gives whether all of them did.
bool draft_read_template(Draft *draft, const Template *template);
void draft_add_template(Draft *draft);
// Reads a template in which `x` stands for a node. Gives what it then stands for, or NO_NODE.
int draft_apply_template(Draft *draft, const char *text, int node);
