#include "ir/op_table.h"

#include "ir/ops/tables.h"
#include "ir/signature.h"

#include <stdlib.h>
#include <string.h>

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
    return found ? *found : NULL;
}
