// The words that choose findings, in a filter or in a file of known faults. A misspelt one is an
// error that gives the choices, since it would otherwise look like "no findings".
#pragma once

#include "ir/base/error.h"

#include <jansson.h>

typedef enum { WORD_TARGET, WORD_VERDICT, WORD_SYMPTOM, WORD_STATUS, WORD_DTYPE, WORD_OP } WordKind;

// The built-in targets and those of `stored`, which may be NULL, each with and without its device.
// The caller owns the array.
json_t *vocabulary_targets(const json_t *stored);

// Adds to `words` what a list with commas stands for, spelled as findings have it: `float32` is
// f32, `add_` is add, and `*pool2d` is every op that ends so. `stored_targets` is as above.
bool vocabulary_read(WordKind kind, const char *list, const json_t *stored_targets, json_t *words,
                     Error *error);
