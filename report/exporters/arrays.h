// The part of an exported script that compares two lists of NumPy arrays, `eager` and `compiled`.
#pragma once

#include "report/exporters/script.h"

// Defines what arrays_print_verdict calls.
void arrays_print_helpers(const Script *script);
// Exits with 1 if the symptom shows. `rerun` is an expression that gives `compiled` anew.
void arrays_print_verdict(const Script *script, const char *rerun);
