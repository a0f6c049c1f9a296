// Library code returns false and leaves a message for the user. It never exits.
#pragma once

#include <stdbool.h>

typedef struct {
    char message[2048];
} Error;

// Both return false, so that a caller can write `return error_set(...)`.
bool error_set(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Puts context in front of the message that is already there.
bool error_prefix(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
