#include "report/versions.h"

#include "db/json.h"

#include <ctype.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

// Steps over what two pre-releases share before their numbers, such as "dev" or "rc".
static void skip_same_word(const char **a, const char **b) {
    while (isalpha((unsigned char)**a) && **a == **b)
        ++*a, ++*b;
}

int release_compare(const char *a, const char *b) {
    a += strcspn(a, DIGITS);
    b += strcspn(b, DIGITS);
    while (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
        char *a_end, *b_end;
        long a_part = strtol(a, &a_end, 10), b_part = strtol(b, &b_end, 10);
        if (a_part != b_part)
            return a_part < b_part ? -1 : 1;
        a = a_end + (*a_end == '.' || *a_end == '-');
        b = b_end + (*b_end == '.' || *b_end == '-');
        skip_same_word(&a, &b);
    }
    return 0;
}

static bool is_setting(const char *part) { return strchr(part, '=') != NULL; }
static bool is_label(const char *part) { return g_str_has_prefix(part, "label "); }
static bool is_local_build(const char *part) { return g_str_has_prefix(part, "local build "); }

static bool is_condition(const char *part) {
    if (is_label(part) || is_local_build(part) || g_str_has_prefix(part, "build "))
        return false;
    const char *space = strrchr(part, ' ');
    return is_setting(part) || !space || !isdigit((unsigned char)space[1]);
}

// The parts of one kind that `versions` has and `other` lacks. The first part is the release.
static int count_own(const char *versions, const char *other, bool (*is_of_kind)(const char *)) {
    g_auto(GStrv) parts = g_strsplit(versions, ", ", 0), others = g_strsplit(other, ", ", 0);
    int count = 0;
    for (guint i = 1; i < g_strv_length(parts); i++)
        count += is_of_kind(parts[i]) && !g_strv_contains((const char **)others, parts[i]);
    return count;
}

static bool has_part(const char *versions, bool (*is_of_kind)(const char *)) {
    return count_own(versions, "", is_of_kind) > 0;
}

bool versions_keep_conditions(const char *then, const char *now) {
    return count_own(then, now, is_condition) == 0 && count_own(now, then, is_setting) == 0;
}

bool versions_follow(const char *then, const char *now) {
    int order = release_compare(now, then);
    if (has_part(then, is_label) && count_own(then, now, is_label) == 0)
        return order >= 0;
    return order > 0 && !has_part(then, is_local_build) && !has_part(now, is_local_build);
}

// The newest or oldest release with that outcome before `limit`, or NULL.
static const char *release_before(const json_t *finding, const Repro *repro, const char *outcome,
                                  const char *limit, int direction) {
    const char *best = NULL;
    size_t i;
    json_t *recheck;
    json_array_foreach (json_object_get(finding, "rechecks"), i, recheck) {
        const char *versions = field_text(recheck, "versions");
        if (field_is(recheck, "target", repro->target) && field_is(recheck, "outcome", outcome) &&
            versions_keep_conditions(repro->versions, versions) &&
            release_compare(versions, limit) < 0 &&
            (!best || direction * release_compare(versions, best) > 0))
            best = versions;
    }
    return best;
}

Regression versions_regression(const json_t *finding, const Repro *repro, Arena *arena) {
    const char *bad = release_before(finding, repro, "shows", repro->versions, -1);
    bad = bad ? bad : repro->versions;
    const char *good = release_before(finding, repro, "gone", bad, 1);
    if (!good)
        return (Regression){0};
    return (Regression){arena_format(arena, "%.*s", (int)strcspn(bad, ","), bad),
                        arena_format(arena, "%.*s", (int)strcspn(good, ","), good)};
}
