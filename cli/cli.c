#include "cli/cli.h"

#include <stdio.h>

int cli_fail(const Error *error) {
    fprintf(stderr, "unfuse: %s\n", error->message);
    return STATUS_ERROR;
}
