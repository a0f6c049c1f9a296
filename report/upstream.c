#include "report/upstream.h"

#include "db/json.h"
#include "ir/base/arena.h"
#include "ir/device_kind.h"
#include "ir/spelling.h"
#include "report/spreadsheet.h"
#include "report/versions.h"
#include "report/vocabulary.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

extern const char EMBEDDED_KNOWN_TSV[];

#define DIGITS "0123456789"
#define COLUMN_LIST                                                                                \
    "link, target, through, verdict, symptom, dtype, ops, others, title, description"

static const char *const COLUMNS[] = {"link",  "target", "through", "verdict", "symptom",
                                      "dtype", "ops",    "others",  "title",   "description"};

static const char *text_at(const json_t *array, size_t index) {
    const char *text = json_string_value(json_array_get(array, index));
    return text ? text : "";
}

// Spreadsheets pad each row to the width of the widest.
static size_t count_filled(const json_t *cells) {
    size_t count = json_array_size(cells);
    while (count > 0 && !*text_at(cells, count - 1))
        count--;
    return count;
}

// Replaces a field by the array of what it allows, or leaves it `*`.
static bool read_words(json_t *entry, const char *key, WordKind kind, const json_t *targets,
                       Error *error) {
    if (field_is(entry, key, "*"))
        return true;
    json_auto_t *words = json_array();
    return vocabulary_read(kind, field_text(entry, key), targets, words, error) &&
           json_object_set(entry, key, words) == 0;
}

// One file serves many databases, so it may name a worker that this one has not met. That takes a
// device, and a name that is no slip for a built-in one.
static bool read_targets(json_t *entry, const json_t *stored, Arena *arena, Error *error) {
    json_auto_t *built_in = vocabulary_targets(NULL), *targets = json_array();
    json_array_extend(targets, (json_t *)stored);
    char *list = arena_string(arena, field_text(entry, "target"));
    for (char *rest, *word = strtok_r(list, ", ", &rest); word;
         word = strtok_r(NULL, ", ", &rest)) {
        Nearest nearest = nearest_begin(arena_format(arena, "%.*s", (int)strcspn(word, ":"), word));
        for (size_t i = 0; i < json_array_size(built_in); i++)
            nearest_offer(&nearest, text_at(built_in, i));
        DeviceKind device = device_of_target(word);
        if (!nearest.best && (device == DEVICE_CPU || device == DEVICE_CUDA))
            json_array_append_new(targets, json_text(word));
    }
    return read_words(entry, "target", WORD_TARGET, targets, error);
}

// Replaces `ops` by an array with the alternatives of each term. A space beside a comma parts
// nothing.
static bool read_ops(json_t *entry, Arena *arena, Error *error) {
    json_auto_t *terms = json_array();
    char *text = arena_string(arena, field_text(entry, "ops"));
    for (char *space = text; (space = strchr(space, ' ')); space++)
        if (space[-1] == ',' || space[1] == ',')
            *space = ',';
    for (const char *term; (term = strsep(&text, " "));) {
        json_auto_t *words = json_array();
        bool is_any = strcmp(term, "*") == 0;
        if (!is_any && !vocabulary_read(WORD_OP, term, NULL, words, error))
            return false;
        json_array_append_new(terms, is_any ? json_string("*") : json_incref(words));
    }
    return json_object_set(entry, "ops", terms) == 0;
}

static bool read_fields(json_t *entry, const json_t *targets, Error *error) {
    const char *others = field_text(entry, "others"), *through = field_text(entry, "through");
    if (strcmp(others, "*") != 0 && others[strspn(others, DIGITS)])
        return error_set(error, "`others` must be a whole number or *");
    if (strcmp(through, "*") != 0 && through[strspn(through, DIGITS ".")])
        return error_set(error, "`through` must be a release such as 2.12, or *");
    Arena *arena = arena_new();
    bool ok = read_targets(entry, targets, arena, error) &&
              read_words(entry, "verdict", WORD_VERDICT, NULL, error) &&
              read_words(entry, "symptom", WORD_SYMPTOM, NULL, error) &&
              read_words(entry, "dtype", WORD_DTYPE, NULL, error) && read_ops(entry, arena, error);
    arena_free(arena);
    return ok;
}

static bool check_header(const json_t *cells, Error *error) {
    for (int i = 0; i < COUNT_OF(COLUMNS); i++)
        if (strcasecmp(text_at(cells, i), COLUMNS[i]) != 0)
            return error_set(error, "column %d is '%s'; they must be, in order: " COLUMN_LIST,
                             i + 1, text_at(cells, i));
    return true;
}

static bool read_entry(const json_t *cells, const json_t *targets, json_t *entries, Error *error) {
    if (json_array_size(cells) < COUNT_OF(COLUMNS) || count_filled(cells) > COUNT_OF(COLUMNS))
        return error_set(error, "%zu fields, where 10 separated by tabs are needed: " COLUMN_LIST,
                         json_array_size(cells));
    if (strcasecmp(text_at(cells, 0), COLUMNS[0]) == 0)
        return check_header(cells, error);
    json_auto_t *entry = json_object();
    bool chooses = false;
    for (int i = 0; i < COUNT_OF(COLUMNS); i++) {
        const char *cell = text_at(cells, i);
        chooses |= *cell && i > 0 && i < COUNT_OF(COLUMNS) - 1;
        json_object_set_new(entry, COLUMNS[i], json_string(*cell ? cell : "*"));
    }
    if (!chooses)
        return error_set(error,
                         "this row would match every finding: fill it in, or start it with #");
    return read_fields(entry, targets, error) && json_array_append(entries, entry) == 0;
}

// The rows of one cell above the header are a title.
static size_t count_title_rows(const json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *cells = json_object_get(json_array_get(rows, i), "cells");
        if (count_filled(cells) > 1 || strstr(text_at(cells, 0), "://"))
            return i;
    }
    return 0;
}

// Closes the file.
static bool read_entries(FILE *file, const char *path, const json_t *targets, json_t *entries,
                         Error *error) {
    if (!file)
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    json_auto_t *rows = spreadsheet_read(file, path, error);
    fclose(file);
    for (size_t i = count_title_rows(rows); i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (!read_entry(json_object_get(row, "cells"), targets, entries, error))
            return error_prefix(error, "%s:%d: ", path, (int)field_integer(row, "line"));
    }
    return rows != NULL;
}

json_t *upstream_load(const json_t *paths, const json_t *stored_targets, Error *error) {
    json_auto_t *entries = json_array();
    for (size_t i = 0; i <= json_array_size(paths); i++) {
        const char *path = i < json_array_size(paths) ? text_at(paths, i) : getenv("UNFUSE_KNOWN");
        if (path && *path && !read_entries(fopen(path, "re"), path, stored_targets, entries, error))
            return NULL;
    }
    FILE *shipped = fmemopen((char *)EMBEDDED_KNOWN_TSV, strlen(EMBEDDED_KNOWN_TSV), "r");
    return read_entries(shipped, "known.tsv", NULL, entries, error) ? json_incref(entries) : NULL;
}

// `choices` is an array, or `*`.
static bool allows(const json_t *choices, const char *word) {
    return !json_is_array(choices) || json_array_has(choices, word);
}

static bool allows_any(const json_t *choices, const json_t *words) {
    for (size_t i = 0; i < json_array_size(words); i++)
        if (allows(choices, text_at(words, i)))
            return true;
    return false;
}

static bool ops_match(const json_t *entry, const json_t *ops) {
    const json_t *terms = json_object_get(entry, "ops");
    for (size_t i = 0; i < json_array_size(terms); i++)
        if (!allows_any(json_array_get(terms, i), ops))
            return false;
    long spare = (long)json_array_size(ops) - (long)json_array_size(terms);
    return field_is(entry, "others", "*") || spare <= strtol(field_text(entry, "others"), NULL, 10);
}

static bool target_matches(const json_t *choices, const char *target) {
    TargetName family = target_on_hardware(target);
    family.text[strcspn(family.text, ":")] = '\0';
    return allows(choices, target) || allows(choices, family.text) ||
           allows(choices, target_on_hardware(target).text);
}

static bool entry_matches(const json_t *entry, const json_t *finding) {
    return target_matches(json_object_get(entry, "target"), field_text(finding, "target")) &&
           ops_match(entry, json_object_get(finding, "ops")) &&
           allows(json_object_get(entry, "verdict"), field_text(finding, "verdict")) &&
           allows(json_object_get(entry, "symptom"), field_text(finding, "symptom")) &&
           allows_any(json_object_get(entry, "dtype"), json_object_get(finding, "dtypes")) &&
           release_compare(field_text(finding, "versions"), field_text(entry, "through")) <= 0 &&
           (field_is(entry, "title", "*") ||
            strstr(field_text(finding, "title"), field_text(entry, "title")));
}

void upstream_annotate(const json_t *entries, json_t *finding) {
    const json_t *match = NULL;
    for (size_t i = 0; !match && i < json_array_size(entries); i++)
        if (entry_matches(json_array_get(entries, i), finding))
            match = json_array_get(entries, i);
    json_object_set_new(finding, "known", json_string(field_text(match, "link")));
    json_object_set_new(finding, "known_as", json_string(field_text(match, "description")));
}
