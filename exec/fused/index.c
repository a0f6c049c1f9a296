#include "exec/fused/index.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct Variable {
    const char *name;
    int64_t max; // the least is 0
    const char *definition;
    int scope;
    Variable *earlier;
};

static Index index_of(const Variable *variable) { return (Index){1, {{variable, 1}}}; }

Index index_variable(Indexer *indexer, const char *name, int64_t count) {
    if (count <= 1)
        return (Index){0};
    Variable *variable = ARENA_ARRAY(indexer->writer->arena, Variable, 1);
    *variable = (Variable){name, count - 1};
    return index_of(variable);
}

static Index define(Indexer *indexer, const char *definition, int64_t max) {
    Writer *writer = indexer->writer;
    for (const Variable *known = indexer->defined; known; known = known->earlier)
        if (writer_sees(writer, known->scope) && strcmp(known->definition, definition) == 0)
            return index_of(known);
    Variable *variable = ARENA_ARRAY(writer->arena, Variable, 1);
    *variable = (Variable){writer_name(writer, "x"), max, definition, writer_scope(writer),
                           indexer->defined};
    indexer->defined = variable;
    writer_line(writer, "const int %s = %s;", variable->name, definition);
    return index_of(variable);
}

static int64_t bound(const Index *index, bool upper) {
    int64_t total = index->offset;
    for (int i = 0; i < index->count; i++)
        if ((index->terms[i].factor > 0) == upper)
            total += index->terms[i].factor * index->terms[i].variable->max;
    return total;
}

const char *index_text(Indexer *indexer, const Index *index) {
    char text[(MAX_TERMS + 1) * 48];
    size_t used = 0;
    if (index->count == 0 || index->terms[0].factor < 0)
        used += sprintf(text, "%" PRId64, index->offset);
    bool offset_is_first = used > 0;
    for (int i = 0; i < index->count; i++) {
        int64_t factor = index->terms[i].factor;
        const char *sign = used == 0 ? "" : factor < 0 ? " - " : " + ";
        used += sprintf(text + used, "%s%s", sign, index->terms[i].variable->name);
        if (imaxabs(factor) != 1)
            used += sprintf(text + used, " * %jd", imaxabs(factor));
    }
    if (!offset_is_first && index->offset != 0)
        sprintf(text + used, " %c %jd", index->offset < 0 ? '-' : '+', imaxabs(index->offset));
    return arena_string(indexer->writer->arena, text);
}

static void add_multiple(Index *sum, const Index *index, int64_t factor) {
    sum->offset += index->offset * factor;
    for (int i = 0; i < index->count; i++) {
        int slot = 0;
        while (slot < sum->count && sum->terms[slot].variable != index->terms[i].variable)
            slot++;
        if (slot == sum->count) {
            sum->terms[sum->count].variable = index->terms[i].variable;
            sum->terms[sum->count++].factor = 0;
        }
        sum->terms[slot].factor += index->terms[i].factor * factor;
        if (sum->terms[slot].factor == 0)
            sum->terms[slot] = sum->terms[--sum->count];
    }
}

static Index shorten(Indexer *indexer, Index index) {
    if (index.count < MAX_TERMS / 2)
        return index;
    return define(indexer, index_text(indexer, &index), bound(&index, true));
}

Index index_combine(Indexer *indexer, Index index, int64_t factor, Index addend) {
    index = shorten(indexer, index);
    addend = shorten(indexer, addend);
    Index sum = {0};
    add_multiple(&sum, &index, factor);
    add_multiple(&sum, &addend, 1);
    return sum;
}

// Finds index = whole * divisor + rest. C's division truncates, so `rest` must not be negative.
static void split(const Index *index, int64_t divisor, Index *whole, Index *rest) {
    *whole = (Index){.offset = index->offset / divisor};
    *rest = (Index){.offset = index->offset % divisor};
    for (int i = 0; i < index->count; i++) {
        Index *part = index->terms[i].factor % divisor == 0 ? whole : rest;
        part->terms[part->count] = index->terms[i];
        part->terms[part->count++].factor /= part == whole ? divisor : 1;
    }
    if (bound(rest, false) < 0) {
        *whole = (Index){0};
        *rest = *index;
    }
}

static Index apply(Indexer *indexer, const Index *index, char symbol, int64_t divisor,
                   int64_t max) {
    const char *text = index_text(indexer, index);
    const char *format = strchr(text, ' ') ? "(%s) %c %" PRId64 : "%s %c %" PRId64;
    return define(indexer, arena_format(indexer->writer->arena, format, text, symbol, divisor),
                  max);
}

static Index index_divide(Indexer *indexer, Index index, int64_t divisor) {
    index = shorten(indexer, index);
    Index whole;
    Index rest;
    split(&index, divisor, &whole, &rest);
    int64_t max = bound(&rest, true) / divisor;
    if (max > 0) {
        Index carry = apply(indexer, &rest, '/', divisor, max);
        add_multiple(&whole, &carry, 1);
    }
    return whole;
}

static Index index_modulo(Indexer *indexer, Index index, int64_t divisor) {
    Index whole;
    Index rest;
    split(&index, divisor, &whole, &rest);
    return bound(&rest, true) < divisor ? rest : apply(indexer, &rest, '%', divisor, divisor - 1);
}

// Drops dimensions of size 1, and joins neighbours that step through memory as one.
static Layout coalesce(const Layout *layout) {
    Layout joined = {.offset = layout->offset};
    for (int dim = 0; dim < layout->shape.rank; dim++) {
        int64_t size = layout->shape.dims[dim];
        if (size == 1)
            continue;
        int last = joined.shape.rank - 1;
        if (last < 0 || joined.strides[last] != layout->strides[dim] * size)
            joined.shape.dims[last = joined.shape.rank++] = 1;
        joined.shape.dims[last] *= size;
        joined.strides[last] = layout->strides[dim];
    }
    return joined;
}

Index index_through(Indexer *indexer, Index index, const Layout *layout) {
    Layout joined = coalesce(layout);
    int64_t inner = shape_elements(&joined.shape);
    Index position = {.offset = joined.offset};
    for (int dim = 0; dim < joined.shape.rank; dim++) {
        inner /= joined.shape.dims[dim];
        if (joined.strides[dim] == 0)
            continue;
        Index coordinate = index_divide(indexer, index, inner);
        if (dim > 0)
            coordinate = index_modulo(indexer, coordinate, joined.shape.dims[dim]);
        // Each partial sum is the position of an element, so it is not negative.
        position = index_combine(indexer, coordinate, joined.strides[dim], position);
    }
    return position;
}
