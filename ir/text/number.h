// Between the text of one number and the bits of one element. Nothing here goes through a Cell,
// because widening a signalling NaN changes it.
#pragma once

#include "ir/base/error.h"
#include "ir/text.h"

typedef struct {
    enum { LITERAL_INTEGER, LITERAL_REAL, LITERAL_BOOL, LITERAL_INF, LITERAL_NAN } kind;
    bool negative;
    const char *digits; // without the sign; "1" and "0" for True and False
    uint64_t payload;   // the fraction bits of a NaN, or 0 for the usual quiet one
} Literal;

// Sets `kind` from `digits`. False if they are no number.
bool literal_classify(Literal *literal);
// A floating dtype rounds once, to nearest even. An integer dtype refuses what it cannot hold.
bool literal_store(const Literal *literal, DType dtype, void *element, Error *error);

// As number_text, and with the sign and payload of a NaN.
NumberText element_text(DType dtype, const void *element);
