#include "gen/pattern.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// One dimension: the size of a letter, or 1 if there is none, times `factor` over `divisor`.
typedef struct {
    const char *letter;
    size_t length;
    int64_t factor, divisor;
} Item;

typedef struct {
    bool broadcasts;
    int rest_at; // the item before which `...` stands, or -1
    int count;
    Item items[SHAPE_CAPACITY];
} Pattern;

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static int64_t read_factor(const char *text, size_t length, const Call *call) {
    int64_t factor = strtoll(text, NULL, 10);
    for (int i = 0; i < call->op->param_count; i++) {
        const char *name = call->op->params[i].name;
        if (strlen(name) == length && memcmp(name, text, length) == 0 &&
            call->args[i].kind == ARG_INT)
            factor = call->args[i].integer;
    }
    return factor > 0 ? factor : 1;
}

static const char *read_item(const char *text, const Call *call, Item *item) {
    size_t length = name_length(text);
    if (isdigit((unsigned char)*text))
        *item = (Item){.factor = strtoll(text, NULL, 10), .divisor = 1};
    else
        *item = (Item){.letter = text, .length = length, .factor = 1, .divisor = 1};
    for (text += length; *text == '*' || *text == '/'; text += 1 + length) {
        length = name_length(text + 1);
        *(*text == '*' ? &item->factor : &item->divisor) *= read_factor(text + 1, length, call);
    }
    return text;
}

static Pattern read_pattern(const char *text, const Call *call) {
    Pattern pattern = {.rest_at = -1};
    while (*text) {
        if (name_length(text) > 0 && pattern.count < MAX_RANK) {
            text = read_item(text, call, &pattern.items[pattern.count++]);
            continue;
        }
        pattern.broadcasts |= *text == '~';
        if (*text == '.')
            pattern.rest_at = pattern.count;
        text++;
    }
    return pattern;
}

static bool same_letter(const Item *item, const char *name, size_t length) {
    return item->letter && item->length == length && memcmp(item->letter, name, length) == 0;
}

// -1 while the item's letter is not bound.
static int64_t item_size(const Item *item, const Bindings *bindings) {
    if (!item->letter)
        return item->factor / item->divisor;
    for (int i = 0; i < bindings->count; i++)
        if (same_letter(item, bindings->letters[i].name, bindings->letters[i].length))
            return bindings->letters[i].size * item->factor / item->divisor;
    return -1;
}

static bool bind_item(const Item *item, int64_t size, Bindings *bindings) {
    int64_t bound = item_size(item, bindings);
    if (bound >= 0)
        return bound == size;
    if (size % item->factor != 0 || bindings->count == MAX_LETTERS)
        return false;
    bindings->letters[bindings->count].name = item->letter;
    bindings->letters[bindings->count].length = item->length;
    bindings->letters[bindings->count++].size = size / item->factor * item->divisor;
    return true;
}

// Replaces `...` by the sizes that it is bound to.
static void spell_out_rest(Pattern *pattern, const Shape *rest) {
    int at = pattern->rest_at, room = SHAPE_CAPACITY - pattern->count;
    int rank = rest->rank < room ? rest->rank : room;
    memmove(&pattern->items[at + rank], &pattern->items[at],
            (size_t)(pattern->count - at) * sizeof(Item));
    for (int i = 0; i < rank; i++)
        pattern->items[at + i] = (Item){.factor = rest->dims[i], .divisor = 1};
    pattern->count += rank;
}

bool pattern_match(const char *text, const Call *call, const Shape *shape, Bindings *bindings) {
    Pattern pattern = read_pattern(text, call);
    Bindings trial = *bindings;
    int extra = shape->rank - pattern.count;
    if (pattern.rest_at >= 0 && !trial.has_rest && extra >= 0) {
        trial.has_rest = true;
        trial.rest.rank = extra;
        memcpy(trial.rest.dims, &shape->dims[pattern.rest_at], (size_t)extra * sizeof(int64_t));
    }
    if (pattern.rest_at >= 0 && trial.has_rest)
        spell_out_rest(&pattern, &trial.rest);
    int missing = pattern.count - shape->rank;
    if (missing < 0 || (missing > 0 && !pattern.broadcasts))
        return false;
    for (int i = 0; i < shape->rank; i++)
        if (!(pattern.broadcasts && shape->dims[i] == 1) &&
            !bind_item(&pattern.items[missing + i], shape->dims[i], &trial))
            return false;
    *bindings = trial;
    return true;
}

// What a letter must be a multiple of, for the patterns that divide it.
static int64_t letter_divisor(const Item *item, const Call *call) {
    int64_t divisor = 1;
    for (int i = 0; i < call->op->param_count; i++) {
        const char *text = call->op->params[i].pattern;
        Pattern pattern = read_pattern(text ? text : "", call);
        for (int j = 0; j < pattern.count; j++)
            if (same_letter(&pattern.items[j], item->letter, item->length) &&
                divisor % pattern.items[j].divisor != 0)
                divisor *= pattern.items[j].divisor;
    }
    return divisor;
}

Shape pattern_draw(Draft *draft, const char *text, const Call *call, const Bindings *bindings) {
    Pattern pattern = read_pattern(text, call);
    if (pattern.rest_at >= 0) {
        Shape open = {.dims = {-1, -1, -1, -1}};
        open.rank = random_below(draft->random, pattern.count < 2 ? 4 : 3);
        spell_out_rest(&pattern, bindings->has_rest ? &bindings->rest : &open);
    }
    Shape shape = {.rank = pattern.count};
    for (int i = 0; i < pattern.count; i++)
        shape.dims[i] = item_size(&pattern.items[i], bindings);
    draft_complete_shape(draft, &shape);
    Bindings drawn = *bindings;
    for (int i = 0; i < pattern.count; i++) {
        const Item *item = &pattern.items[i];
        if (!item->letter)
            continue;
        if (item_size(item, &drawn) < 0) {
            int64_t unit = item->factor * letter_divisor(item, call) / item->divisor;
            bind_item(item, (shape.dims[i] + unit - 1) / unit * unit, &drawn);
        }
        shape.dims[i] = item_size(item, &drawn);
    }
    if (pattern.broadcasts && random_chance(draft->random, 0.5))
        return draft_thin_shape(draft, &shape);
    return shape;
}
