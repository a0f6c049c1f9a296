// The report: one HTML page that needs no server or network. Its markup, style and scripts are the
// files in report/page/; this side only puts the data in, as JSON.
#pragma once

#include "db/query.h"

#include <stdio.h>

// `findings` are annotated findings, in the order of their rank. `name` is the page's heading.
// Unless `with_private` is set, each finding is redacted (report/redact.h).
bool html_write(Db *db, const json_t *findings, const char *name, bool with_private, FILE *file,
                Error *error);
