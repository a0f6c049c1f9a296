// Reads text with tabs between its cells, as a spreadsheet saves it: with a byte order mark, any
// line ends, and cells in double quotes. Empty rows and those that start with `#` are left out.
#pragma once

#include "ir/base/error.h"

#include <jansson.h>
#include <stdio.h>

// An array of objects with `line` and `cells`, which the caller owns. A cell has no space at its
// ends, and single spaces within. `path` is for messages. NULL on error.
json_t *spreadsheet_read(FILE *file, const char *path, Error *error);
