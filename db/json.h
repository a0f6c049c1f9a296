// Small conveniences over Jansson, for rows and repros.
#pragma once

#include "ir/dtype.h"

#include <jansson.h>

// A JSON string of any bytes: those that are not UTF-8 become U+FFFD. NULL gives "".
json_t *json_text(const char *bytes);
// An array of their names.
json_t *json_dtypes(DTypeSet dtypes);

// A field of an object; "", 0 or false if it is missing or of another type.
const char *field_text(const json_t *object, const char *key);
int64_t field_integer(const json_t *object, const char *key);
double field_number(const json_t *object, const char *key);
bool field_flag(const json_t *object, const char *key);
bool field_is(const json_t *object, const char *key, const char *text);

// Whether an array holds this string.
bool json_array_has(const json_t *array, const char *text);
