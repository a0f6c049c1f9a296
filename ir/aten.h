// Calls of ATen ops that the table lacks, as `import` meets them. They are framework-only, and have
// no shape rule: a call states its result, and holds only for operands of the shapes and dtypes
// that it was first added with. An edit that changes those is refused like any invalid node.
//
// Nothing in a call is free text. Its name and keywords are identifiers, which a worker checks
// against the dispatcher before it runs anything, and its words are those of aten_word.
#pragma once

#include "ir/graph.h"

typedef enum {
    ATEN_VALUE,  // a number, None, a dtype or a string
    ATEN_TENSOR, // the next of the call's operands
    ATEN_FORMAT, // a memory format, as a word
    ATEN_DEVICE, // the device that the graph runs on
    ATEN_OPEN,   // a list's brackets
    ATEN_CLOSE,
} AtenKind;

typedef struct {
    AtenKind kind;
    const char *keyword; // or NULL
    Arg value;
} AtenItem;

// The arguments in the order of their text. The tensors among them are the Call's one argument.
struct AtenCall {
    int count;
    const AtenItem *items;
    bool picks; // the op has several results
    DType dtype;
    Shape shape;
    uint64_t operand_hash; // 0 until the call is added to a graph
};

// The op for "aten.NAME.OVERLOAD", which lasts as long as the process. NULL if the name has another
// form, or is that of an op that writes in place, prints or touches files.
const Op *aten_op(const char *name, Error *error);
// The row with that name, or else the ATen op, or else NULL.
const Op *op_find_with_aten(const char *name);
// Sets the item's kind and value. False unless the word is one that ATen's ops take.
bool aten_word(const char *word, AtenItem *item);
bool aten_is_keyword(const char *text);
// Whether two calls of one op have the same arguments, the tensors aside. NULL equals NULL.
bool aten_same_arguments(const AtenCall *a, const AtenCall *b);

// The text between the call's parentheses. `spell` gives that of a value, and is handed each tensor
// as an ATEN_TENSOR whose value names its node.
typedef const char *AtenSpeller(const void *context, const AtenItem *item);
const char *aten_arguments_text(const Call *call, AtenSpeller *spell, const void *context,
                                Arena *arena);
