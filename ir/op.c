#include "ir/op.h"

#include "ir/aten.h"
#include "ir/ops/tables.h"
#include "ir/signature.h"

#include <stdlib.h>
#include <string.h>

const char *const FAMILY_NAMES[FAMILY_COUNT] = {
    "pointwise", "reduction", "movement", "composite", "contraction",
};

static struct {
    Arena *arena; // lives as long as the process
    Op **ops;
    int count;
} table;

static int compare_names(const void *a, const void *b) {
    return strcmp((*(Op *const *)a)->name, (*(Op *const *)b)->name);
}

// Runs before main, so that threads need no lock to read the table.
__attribute__((constructor)) static void table_load(void) {
    table.arena = arena_new();
    table.ops = arena_grow(table.arena, NULL, 0, sizeof(Op *));
    for (const OpTable *const *part = OP_TABLES; *part; part++) {
        for (int i = 0; i < (*part)->count; i++) {
            table.ops = arena_grow(table.arena, table.ops, table.count, sizeof(Op *));
            table.ops[table.count++] = &(*part)->rows[i];
        }
    }
    qsort(table.ops, (size_t)table.count, sizeof(Op *), compare_names);
    for (int i = 0; i < table.count; i++) {
        table.ops[i]->index = i;
        signature_read(table.ops[i], table.arena);
    }
}

int op_count(void) { return table.count; }

const Op *op_at(int index) { return table.ops[index]; }

const Op *op_find(const char *name) {
    const Op *key = &(Op){.name = name};
    Op **found = bsearch(&key, table.ops, (size_t)table.count, sizeof(Op *), compare_names);
    Error ignored;
    return found ? *found : aten_op(name, &ignored);
}

int op_param(const Op *op, const char *name) {
    for (int i = 0; i < op->param_count; i++)
        if (strcmp(op->params[i].name, name) == 0)
            return i;
    return -1;
}

void op_default_args(const Op *op, Arg *args) {
    for (int i = 0; i < op->param_count; i++)
        args[i] = op->params[i].default_value;
}

bool param_has_word(const Param *param, const char *word) {
    for (int i = 0; i < param->choice_count; i++)
        if (param->choices[i].kind == ARG_WORD && strcmp(param->choices[i].word, word) == 0)
            return true;
    return false;
}
