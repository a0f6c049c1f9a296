// Solves the shape patterns of a signature (ir/op.h), one tensor after another.
#pragma once

#include "gen/draft.h"

enum { MAX_LETTERS = 16 };

// What the tensors of one call have settled so far. Starts as all zeros.
typedef struct {
    int count;
    struct {
        const char *name;
        size_t length;
        int64_t size;
    } letters[MAX_LETTERS];
    bool has_rest;
    Shape rest; // what `...` stands for
} Bindings;

// Whether a shape suits the pattern `text` of one of the call's parameters. Only if so are its
// sizes bound.
bool pattern_match(const char *text, const Call *call, const Shape *shape, Bindings *bindings);
// A shape that suits the pattern. It binds nothing.
Shape pattern_draw(Draft *draft, const char *text, const Call *call, const Bindings *bindings);
