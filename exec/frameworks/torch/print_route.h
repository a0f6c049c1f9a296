// The Python for calls that take a route (ir/ops/route.h), and for what they need outside the
// function.
#pragma once

#include "exec/frameworks/torch/print_call.h"

// Where the text of a function goes.
typedef struct {
    Speller speller;
    FILE *file;
    const char *indent;
    FILE *preamble; // runs once, before the function is defined
} RoutePrinter;

// Prints the node `first`, and the later ones that go with it. Gives the node after them.
int python_print_route(const RoutePrinter *printer, int first);
// The value of a row that `is_parameter`.
const char *python_parameter(const RoutePrinter *printer, const Node *node);
