#include "report/upstream.h"

#include "db/json.h"
#include "ir/arena.h"
#include "ir/device_kind.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const char EMBEDDED_KNOWN_TSV[];

#define DIGITS "0123456789"

static const char *const COLUMNS[] = {"link",  "target", "through", "verdict", "symptom",
                                      "dtype", "ops",    "others",  "title",   "description"};

static bool parse_entry(char *line, json_t *entries, Error *error) {
    json_auto_t *entry = json_object();
    int count = 0;
    for (char *cell; (cell = strsep(&line, "\t")); count++)
        if (count < COUNT_OF(COLUMNS))
            json_object_set_new(entry, COLUMNS[count], json_text(*cell ? cell : "*"));
    if (count != COUNT_OF(COLUMNS))
        return error_set(error,
                         "%d fields, where 10 separated by tabs are needed: link, target, through, "
                         "verdict, symptom, dtype, ops, others, title, description",
                         count);
    if (field_is(entry, "link", "link"))
        return true;
    const char *others = field_text(entry, "others"), *through = field_text(entry, "through");
    if (strcmp(others, "*") != 0 && others[strspn(others, DIGITS)])
        return error_set(error, "`others` must be a whole number or *");
    if (strcmp(through, "*") != 0 && through[strspn(through, DIGITS ".")])
        return error_set(error, "`through` must be a release such as 2.12, or *");
    json_array_append(entries, entry);
    return true;
}

// Closes the file.
static bool read_entries(FILE *file, const char *path, json_t *entries, Error *error) {
    if (!file)
        return error_set(error, "cannot read %s: %s", path, strerror(errno));
    bool ok = true;
    char line[4096];
    for (int number = 1; ok && fgets(line, sizeof line, file); number++) {
        char *start = line + (strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        bool is_text = strchr(line, '\n') || feof(file);
        start[strcspn(start, "\r\n")] = '\0';
        if (!is_text)
            ok = error_set(error, "%s:%d: the line is too long, or is not text", path, number);
        else if (start[0] != '#' && start[strspn(start, " \t")] &&
                 !parse_entry(start, entries, error))
            ok = error_prefix(error, "%s:%d: ", path, number);
    }
    if (ok && ferror(file))
        ok = error_set(error, "cannot read %s: %s", path, strerror(errno));
    fclose(file);
    return ok;
}

json_t *upstream_load(const char *path, Error *error) {
    json_auto_t *entries = json_array();
    const char *paths[] = {path, getenv("UNFUSE_KNOWN")};
    for (int i = 0; i < COUNT_OF(paths); i++)
        if (paths[i] && *paths[i] && !read_entries(fopen(paths[i], "re"), paths[i], entries, error))
            return NULL;
    FILE *shipped = fmemopen((char *)EMBEDDED_KNOWN_TSV, strlen(EMBEDDED_KNOWN_TSV), "r");
    return read_entries(shipped, "known.tsv", entries, error) ? json_incref(entries) : NULL;
}

int release_compare(const char *a, const char *b) {
    a += strcspn(a, DIGITS);
    b += strcspn(b, DIGITS);
    while (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
        char *a_end, *b_end;
        long a_part = strtol(a, &a_end, 10), b_part = strtol(b, &b_end, 10);
        if (a_part != b_part)
            return a_part < b_part ? -1 : 1;
        a = a_end + (*a_end == '.');
        b = b_end + (*b_end == '.');
    }
    return 0;
}

// `choices` are separated by commas, and end at a space or with the string.
static bool is_among(const char *word, const char *choices) {
    for (;; choices++) {
        size_t length = strcspn(choices, ", ");
        if (*choices == '*' || (length == strlen(word) && strncmp(choices, word, length) == 0))
            return true;
        choices += length;
        if (*choices != ',')
            return false;
    }
}

static size_t count_among(const json_t *words, const char *choices) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        count += word && is_among(word, choices);
    }
    return count;
}

static bool ops_match(const json_t *entry, const json_t *ops) {
    long spare = (long)json_array_size(ops);
    for (const char *term = field_text(entry, "ops"); *term; term += strspn(term, " ")) {
        if (count_among(ops, term) == 0)
            return false;
        spare--;
        term += strcspn(term, " ");
    }
    return field_is(entry, "others", "*") || spare <= strtol(field_text(entry, "others"), NULL, 10);
}

static bool entry_matches(const json_t *entry, const json_t *finding) {
    const char *target = field_text(finding, "target"), *wanted = field_text(entry, "target");
    size_t length = strlen(wanted);
    bool same_target = (strncmp(target, wanted, length) == 0 && strchr(":", target[length])) ||
                       strcmp(target_on_hardware(target).text, wanted) == 0;
    return (same_target || strcmp(wanted, "*") == 0) &&
           ops_match(entry, json_object_get(finding, "ops")) &&
           is_among(field_text(finding, "verdict"), field_text(entry, "verdict")) &&
           is_among(field_text(finding, "symptom"), field_text(entry, "symptom")) &&
           count_among(json_object_get(finding, "dtypes"), field_text(entry, "dtype")) > 0 &&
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
