// Drills: small graphs with one purpose each, such as the gradient of one op with one keyword, or
// one template at sizes that are tiled. Most real faults need no more, and random graphs take far
// more compiling to meet them. A drill fixes what its purpose needs, and draws the rest anew each
// time.
#pragma once

#include "gen/gen.h"

typedef struct {
    double weight; // how often it deserves a compile, beside the others
    const Op *op;  // NULL for a template
    int form;      // private: which way to try the op, or which template
    int keyword;   // the parameter that it is about, or -1
} Drill;

// All that the options allow.
Drill *drills_list(const GenOptions *options, Arena *arena, int *count);
// The op as most users call it: in f32 if it has that, on rows of a few vectors and a tail.
Drill drill_plain(const Op *op);
// False for a template.
bool drill_has_gradient(const Drill *drill);
// As gen/gen.h promises of every graph. NULL if no draw served the purpose.
Graph *drill_graph(const GenOptions *options, const Drill *drill, Random *random, Arena *arena);
