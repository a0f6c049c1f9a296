#include "db/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *json_text(const char *bytes) {
    json_t *valid = json_string(bytes ? bytes : "");
    if (valid)
        return valid;
    char *mended;
    size_t size;
    FILE *file = open_memstream(&mended, &size);
    while (*bytes) {
        unsigned char lead = (unsigned char)*bytes;
        size_t length = strnlen(bytes, 1 + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0));
        json_auto_t *character = json_stringn(bytes, length);
        fputs(character ? json_string_value(character) : "\xef\xbf\xbd", file);
        bytes += character ? length : 1;
    }
    fclose(file);
    json_t *text = json_string(mended);
    free(mended);
    return text;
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
