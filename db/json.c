#include "db/json.h"

#include <glib.h>
#include <string.h>

json_t *json_text(const char *bytes) {
    g_autofree char *text = g_utf8_make_valid(bytes ? bytes : "", -1);
    return json_string(text);
}

json_t *json_dtypes(DTypeSet dtypes) {
    json_t *names = json_array();
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (dtypes & DTYPE_BIT(dtype))
            json_array_append_new(names, json_string(DTYPES[dtype].name));
    return names;
}

const char *field_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t field_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

double field_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

bool field_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

bool field_is(const json_t *object, const char *key, const char *text) {
    return strcmp(field_text(object, key), text) == 0;
}

bool json_array_has(const json_t *array, const char *text) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        if (item && strcmp(item, text) == 0)
            return true;
    }
    return false;
}
