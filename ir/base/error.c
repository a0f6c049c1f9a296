#include "ir/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool error_set(Error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    return false;
}

bool error_prefix(Error *error, const char *format, ...) {
    Error cause = *error;
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    size_t used = strlen(error->message);
    int room = (int)(sizeof error->message - used - 1);
    snprintf(error->message + used, (size_t)room + 1, "%.*s", room, cause.message);
    return false;
}
