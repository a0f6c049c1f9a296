#include "db/repro.h"

#include "db/json.h"

#include <stddef.h>

typedef enum { KIND_TEXT, KIND_ARRAY, KIND_JSON, KIND_INT, KIND_INT64, KIND_BOOL } Kind;

typedef struct {
    const char *name;
    size_t offset;
    Kind kind;
} Field;

#define FIELD(member, type)                                                                        \
    { #member, offsetof(Repro, member), KIND_##type }

static const Field FIELDS[] = {
    FIELD(id, TEXT),        FIELD(finding, TEXT),  FIELD(target, TEXT),    FIELD(verdict, TEXT),
    FIELD(symptom, TEXT),   FIELD(cause, TEXT),    FIELD(pattern, TEXT),   FIELD(title, TEXT),
    FIELD(graph, TEXT),     FIELD(original, TEXT), FIELD(ops, ARRAY),      FIELD(dtypes, ARRAY),
    FIELD(elements, INT64), FIELD(ordinary, BOOL), FIELD(from_band, BOOL), FIELD(runs, INT),
    FIELD(failures, INT),   FIELD(summary, TEXT),  FIELD(origin, TEXT),    FIELD(amplifier, TEXT),
    FIELD(mechanism, TEXT), FIELD(nearer, TEXT),   FIELD(message, TEXT),   FIELD(worst, ARRAY),
    FIELD(results, ARRAY),  FIELD(trigger, JSON),  FIELD(kernel, TEXT),    FIELD(seed, TEXT),
    FIELD(versions, TEXT),  FIELD(device, TEXT),   FIELD(layers, ARRAY),   FIELD(environment, TEXT),
};

static json_t *field_to_json(Kind kind, const void *member) {
    switch (kind) {
    case KIND_TEXT:
        return json_text(*(const char *const *)member);
    case KIND_INT:
        return json_integer(*(const int *)member);
    case KIND_INT64:
        return json_integer(*(const int64_t *)member);
    case KIND_BOOL:
        return json_boolean(*(const bool *)member);
    default: {
        json_t *value = *(json_t *const *)member;
        if (value)
            return json_incref(value);
        return kind == KIND_ARRAY ? json_array() : json_null();
    }
    }
}

static bool field_from_json(Kind kind, json_t *value, void *member) {
    switch (kind) {
    case KIND_TEXT:
        *(const char **)member = json_string_value(value);
        return json_is_string(value);
    case KIND_INT:
        *(int *)member = (int)json_integer_value(value);
        return json_is_integer(value);
    case KIND_INT64:
        *(int64_t *)member = json_integer_value(value);
        return json_is_integer(value);
    case KIND_BOOL:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value);
    default:
        *(json_t **)member = value;
        return value != NULL;
    }
}

json_t *repro_to_json(const Repro *repro) {
    json_t *json = json_object();
    for (int i = 0; i < COUNT_OF(FIELDS); i++) {
        const void *member = (const char *)repro + FIELDS[i].offset;
        json_object_set_new(json, FIELDS[i].name, field_to_json(FIELDS[i].kind, member));
    }
    return json;
}

bool repro_from_json(json_t *json, Repro *repro, Error *error) {
    for (int i = 0; i < COUNT_OF(FIELDS); i++) {
        json_t *value = json_object_get(json, FIELDS[i].name);
        if (!field_from_json(FIELDS[i].kind, value, (char *)repro + FIELDS[i].offset))
            return error_set(error, "a repro's `%s` is missing or of the wrong type",
                             FIELDS[i].name);
    }
    return true;
}
