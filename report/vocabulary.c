#include "report/vocabulary.h"

#include "db/json.h"
#include "db/triage.h"
#include "exec/frameworks/list.h"
#include "ir/aten.h"
#include "ir/op.h"
#include "ir/op_table.h"
#include "ir/spelling.h"
#include "oracle/verdict.h"

#include <fnmatch.h>
#include <string.h>

static const char *const KIND_NAMES[] = {"target", "verdict", "symptom", "status", "dtype", "op"};

static void add_once(json_t *words, const char *word) {
    if (!json_array_has(words, word))
        json_array_append_new(words, json_text(word));
}

static void add_target(json_t *targets, const char *name) {
    json_auto_t *family = json_stringn_nocheck(name, strcspn(name, ":"));
    add_once(targets, json_string_value(family));
    add_once(targets, name);
}

static void add_built_in(json_t *targets, const char *name, const Framework *framework) {
    static const DeviceKind DEVICES[] = {DEVICE_CPU, DEVICE_CUDA, DEVICE_PTX};
    add_once(targets, name);
    for (int i = 0; i < COUNT_OF(DEVICES); i++)
        if (!framework || framework_has_device(framework, DEVICES[i]))
            json_array_append_new(targets, json_sprintf("%s:%s", name, DEVICE_NAMES[DEVICES[i]]));
}

json_t *vocabulary_targets(const json_t *stored) {
    json_t *targets = json_array();
    add_built_in(targets, "native", NULL);
    for (const Framework *const *each = FRAMEWORKS; *each; each++)
        add_built_in(targets, (*each)->dialect.name, *each);
    for (size_t i = 0; i < json_array_size(stored); i++)
        add_target(targets, json_string_value(json_array_get(stored, i)));
    return targets;
}

static json_t *array_of(const char *const *names, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(array, json_string(names[i]));
    return array;
}

static json_t *op_names(void) {
    json_t *names = json_array();
    for (int i = 0; i < op_count(); i++)
        json_array_append_new(names, json_string(op_at(i)->name));
    return names;
}

static json_t *choices_of(WordKind kind, const json_t *stored_targets) {
    switch (kind) {
    case WORD_TARGET:
        return vocabulary_targets(stored_targets);
    case WORD_VERDICT:
        return array_of(VERDICT_NAMES, VERDICT_NOISE);
    case WORD_SYMPTOM:
        return array_of(SYMPTOM_NAMES + 1, SYMPTOM_COUNT - 1);
    case WORD_STATUS:
        return array_of(TRIAGE_STATUSES, TRIAGE_STATUS_COUNT);
    case WORD_DTYPE:
        return json_dtypes(ALL_DTYPES);
    default:
        return op_names();
    }
}

// For a dtype or an op, which have other spellings. Findings list an op in place by its plain name.
static const char *stored_name(WordKind kind, const char *word, Arena *arena) {
    DType dtype;
    if (kind == WORD_DTYPE && dtype_find(word, &dtype))
        return DTYPES[dtype].name;
    if (kind != WORD_OP || !*word)
        return NULL;
    int length = (int)strlen(word);
    const Op *op =
        op_find_with_aten(arena_format(arena, "%.*s", length - (word[length - 1] == '_'), word));
    return op ? op->name : NULL;
}

static bool refuse(WordKind kind, const char *word, const json_t *choices, Arena *arena,
                   Error *error) {
    Nearest nearest = nearest_begin(word);
    const char *list = "";
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const char *choice = json_string_value(json_array_get(choices, i));
        nearest_offer(&nearest, choice);
        list = arena_format(arena, "%s%s%s", list, i ? ", " : "", choice);
    }
    if (kind != WORD_OP)
        return error_set(error, "a %s is one of %s; not '%s'", KIND_NAMES[kind], list, word);
    return error_set(error, "unknown op '%s'; %s`unfuse ops` lists them", word,
                     nearest.best ? arena_format(arena, "did you mean '%s'? ", nearest.best) : "");
}

static bool add_matches(const char *pattern, const json_t *choices, json_t *words) {
    bool found = false;
    for (size_t i = 0; i < json_array_size(choices); i++) {
        const char *choice = json_string_value(json_array_get(choices, i));
        if (strchr(pattern, '*') ? fnmatch(pattern, choice, 0) == 0 : !strcmp(pattern, choice)) {
            add_once(words, choice);
            found = true;
        }
    }
    return found;
}

bool vocabulary_read(WordKind kind, const char *list, const json_t *stored_targets, json_t *words,
                     Error *error) {
    json_auto_t *choices = choices_of(kind, stored_targets);
    Arena *arena = arena_new();
    bool ok = list[strspn(list, ", ")] || refuse(kind, list, choices, arena, error);
    for (char *rest, *word = strtok_r(arena_string(arena, list), ", ", &rest); ok && word;
         word = strtok_r(NULL, ", ", &rest)) {
        const char *name = stored_name(kind, word, arena);
        if (name)
            add_once(words, name);
        else
            ok = add_matches(word, choices, words) || refuse(kind, word, choices, arena, error);
    }
    arena_free(arena);
    return ok;
}
