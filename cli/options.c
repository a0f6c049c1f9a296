// Reads the arguments of options.
#include "cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

error_t cli_set_field(int key, char *text, struct argp_state *state) {
    if (key < FIRST_FIELD_KEY || key > LAST_FIELD_KEY)
        return ARGP_ERR_UNKNOWN;
    void *field = (char *)state->input + (key - FIRST_FIELD_KEY);
    if (text)
        *(const char **)field = text;
    else
        *(bool *)field = true;
    return 0;
}

void cli_require_choice(const char *option, const char *word, const char *const *names, int count,
                        struct argp_state *state) {
    char choices[512] = "";
    for (int i = 0; i < count; i++) {
        if (strcmp(names[i], word) == 0)
            return;
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", i ? ", " : "", names[i]);
    }
    argp_error(state, "%s takes one of %s; not '%s'", option, choices, word);
}

uint64_t cli_parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
                         struct argp_state *state) {
    char *end;
    errno = 0;
    uint64_t count = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || count < least || count > most)
        argp_error(state, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                   option, least, most, text);
    return count;
}

double cli_parse_duration(const char *option, const char *text, struct argp_state *state) {
    static const char UNITS[] = "smhdw";
    static const double SECONDS[] = {1, 60, 3600, 86400, 604800};
    double total = 0;
    const char *at = text;
    while (*at >= '0' && *at <= '9') {
        char *end;
        double count = strtod(at, &end);
        const char *unit = *end ? strchr(UNITS, *end) : NULL;
        if (!unit)
            break;
        total += count * SECONDS[unit - UNITS];
        at = end + 1;
    }
    if (*at || !(total > 0 && total < 1e10))
        argp_error(state, "%s takes a time with its unit, such as 90s, 30m, 8h or 7d; not '%s'",
                   option, text);
    return total;
}
