#include "ir/aten.h"

#include "ir/lower/build.h"
#include "ir/op_table.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static const char PREFIX[] = "aten.";
static const char IDENTIFIER[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
enum { MAX_IDENTIFIER_LENGTH = 80 };

// Ops with an effect besides their result. No word below is a path, so this is a second fence.
static const char *const REFUSED[] = {"from_file", "save", "print", "_print", "warn"};

static const char *const STRINGS[] = {
    "add",     "amax", "amin",     "backward", "circular", "complete",  "constant", "floor",
    "forward", "fro",  "higher",   "ij",       "L",        "left",      "linear",   "lower",
    "max",     "mean", "midpoint", "min",      "multiply", "nearest",   "none",     "nuc",
    "ortho",   "prod", "r",        "reduced",  "reflect",  "replicate", "right",    "same",
    "sum",     "tanh", "trunc",    "U",        "valid",    "xy",
};
static const char *const FORMATS[] = {"preserve_format", "contiguous_format", "channels_last",
                                      "channels_last_3d"};

static const char *find_word(const char *word, size_t length, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        if (strlen(words[i]) == length && strncmp(word, words[i], length) == 0)
            return words[i];
    return NULL;
}

const Op *op_find_with_aten(const char *name) {
    const Op *row = op_find(name);
    Error ignored;
    return row ? row : aten_op(name, &ignored);
}

bool aten_word(const char *word, AtenItem *item) {
    const char *format = find_word(word, strlen(word), FORMATS, COUNT_OF(FORMATS));
    const char *string = find_word(word, strlen(word), STRINGS, COUNT_OF(STRINGS));
    item->kind = format ? ATEN_FORMAT : ATEN_VALUE;
    item->value = (Arg){.kind = ARG_WORD, .word = format ? format : string};
    return format || string;
}

// How long the identifier at `text` is: 0 for none, or one of Python's own with two underscores.
static size_t identifier_length(const char *text) {
    size_t length = strspn(text, IDENTIFIER);
    bool is_plain = !isdigit((unsigned char)text[0]) && strncmp(text, "__", 2) != 0;
    return is_plain && length <= MAX_IDENTIFIER_LENGTH ? length : 0;
}

bool aten_is_keyword(const char *text) { return *text && !text[identifier_length(text)]; }

static bool check_name(const char *name, Error *error) {
    bool has_prefix = strncmp(name, PREFIX, strlen(PREFIX)) == 0;
    const char *base = has_prefix ? name + strlen(PREFIX) : "";
    size_t length = identifier_length(base);
    if (length == 0 || base[length] != '.' || !aten_is_keyword(base + length + 1))
        return error_set(error, "an ATen op is named with its overload, as in aten.addmm.default");
    if (base[length - 1] == '_')
        return error_set(error, "%s writes in place: call the form that does not, and then copy_",
                         name);
    if (find_word(base, length, REFUSED, COUNT_OF(REFUSED)))
        return error_set(error, "%s prints or touches files, which no graph may do", name);
    return true;
}

static uint64_t hash_operands(const Builder *builder) {
    uint64_t hash = 1;
    for (int i = 0; i < node_operand_count(builder->node); i++) {
        const Node *operand = &builder->graph->nodes[node_operand(builder->node, i)];
        const Shape *shape = &operand->layout.shape;
        hash = XXH3_64bits_withSeed(shape->dims, sizeof(int64_t) * (size_t)shape->rank,
                                    hash + operand->dtype);
    }
    return hash;
}

static AtenCall *copy_call(const AtenCall *call, Arena *arena) {
    AtenItem *items = arena_copy(arena, call->items, sizeof *items * (size_t)call->count);
    for (int i = 0; i < call->count; i++)
        items[i].keyword = items[i].keyword ? arena_string(arena, items[i].keyword) : NULL;
    AtenCall *copy = arena_copy(arena, call, sizeof *call);
    copy->items = items;
    return copy;
}

static Ref lower_aten(Builder *builder) {
    Call *call = &builder->node->call;
    BUILD_CHECK(builder, call->aten, "it needs its arguments and its result");
    uint64_t hash = hash_operands(builder);
    BUILD_CHECK(builder, !call->aten->operand_hash || call->aten->operand_hash == hash,
                "it has no shape rule, so its operands must keep their shapes and dtypes");
    AtenCall *own = copy_call(call->aten, builder->graph->arena);
    own->operand_hash = hash;
    call->aten = own;
    return build_opaque(builder, own->dtype, own->shape);
}

static Op *new_op(const char *name, Arena *arena) {
    static Param operands = {"operands", PARAM_TENSORS, .optional = true};
    Op op = {
        arena_string(arena, name),
        "Tensors? operands",
        FAMILY_COMPOSITE,
        ALL_DTYPES,
        PROMOTE_FIRST,
        lower_aten,
        .framework_only = true,
        .results = MANY_RESULTS,
        .odd_layout = true,
        .autocast = AUTOCAST_VARIES,
        // Counters are kept for the table's rows only, so it shares those of one of them.
        .index = (int)(XXH3_64bits(name, strlen(name)) % (uint64_t)op_count()),
        .param_count = 1,
        .params = &operands,
    };
    return arena_copy(arena, &op, sizeof op);
}

const Op *aten_op(const char *name, Error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Arena *arena;
    static const Op **ops;
    static int count;
    if (!check_name(name, error))
        return NULL;
    pthread_mutex_lock(&lock);
    arena = arena ? arena : arena_new();
    int index = 0;
    while (index < count && strcmp(ops[index]->name, name) != 0)
        index++;
    if (index == count) {
        ops = arena_grow(arena, ops, count, sizeof(Op *));
        ops[count++] = new_op(name, arena);
    }
    const Op *op = ops[index];
    pthread_mutex_unlock(&lock);
    return op;
}

static bool same_item(const AtenItem *a, const AtenItem *b) {
    return a->kind == b->kind && arg_equal(&a->value, &b->value) &&
           strcmp(a->keyword ? a->keyword : "", b->keyword ? b->keyword : "") == 0;
}

bool aten_same_arguments(const AtenCall *a, const AtenCall *b) {
    if (!a || !b)
        return a == b;
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = same_item(&a->items[i], &b->items[i]);
    return same;
}

const char *aten_arguments_text(const Call *call, AtenSpeller *spell, const void *context,
                                Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    const AtenItem *items = call->aten->items;
    for (int i = 0, operand = 0; i < call->aten->count; i++) {
        AtenItem item = items[i];
        if (i > 0 && item.kind != ATEN_CLOSE && items[i - 1].kind != ATEN_OPEN)
            fputs(", ", text->file);
        if (item.keyword)
            fprintf(text->file, "%s=", item.keyword);
        if (item.kind == ATEN_TENSOR)
            item.value = TENSOR_ARG(arg_node(&call->args[0], operand++));
        if (item.kind == ATEN_OPEN || item.kind == ATEN_CLOSE)
            fputc(item.kind == ATEN_OPEN ? '[' : ']', text->file);
        else
            fputs(spell(context, &item), text->file);
    }
    return arena_stream_close(text);
}
