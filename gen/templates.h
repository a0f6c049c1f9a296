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
// Arguments by position go to the parameters that take tensors, and `_` skips one. `~value` goes to
// any parameter that can take it. A keyword that the drawn op lacks is ignored. Values are names,
// numbers, None, True, False and [lists], with `|` between alternatives.
//
// Besides ops there are:
//
//     tensor(rank?)   an existing tensor or a new input      like(x)     a new input of x's shape
//     input(rank?)    a new input                            turned(x)   the same, strided
//     otherwise number()        a number, or a scalar input            dim(x)      a dimension of x
//     again(y, x)     the call that gave y, on x             next(y)     the next result of that
//     call
#pragma once

#include "gen/draft.h"

typedef struct {
    int weight;
    const char *text;
    Theme theme; // unless plain, graphs of this theme take it far more often
} Template;

extern const Template TEMPLATES[];
extern const int TEMPLATE_COUNT;

// Adds the ops of a template, as far as they fit. Gives whether all of them did.
bool draft_read_template(Draft *draft, const Template *template);
void draft_add_template(Draft *draft);
