#include "ir/base/arena.h"
#include "report/versions.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

typedef struct {
    const char *then, *now;
    bool holds;
} Case;

static void check_all(bool (*rule)(const char *, const char *), const Case *cases, int count) {
    for (const Case *each = cases; each < cases + count; each++)
        if (rule(each->then, each->now) != each->holds)
            fail_msg("from '%s' to '%s'", each->then, each->now);
}

static void only_later_builds_of_a_line_follow(void **state) {
    (void)state;
    static const Case CASES[] = {
        {"torch 2.9.1, build 1a", "torch 2.14.0, build 2b", true},
        {"torch 2.9.1", "torch 2.14.0, build 2b, label new", true},
        {"torch 2.9.0.dev20260101+cpu", "torch 2.9.0.dev20260102+cpu", true},
        {"torch 2.9.0.dev20260102+cpu", "torch 2.9.0.dev20260101+cpu", false},
        {"torch 2.9.1+cu126", "torch 2.9.1+cu128", false},
        {"torch 2.9.1, build 1a", "torch 2.9.1, build 2b", false},
        {"torch 2.9.1, local build 1a", "torch 2.9.1, build 2b", false},
        {"torch 2.9.1, local build 1a", "torch 2.14.0, build 2b", false},
        {"torch 2.9.1, build 1a", "torch 2.14.0, local build 2b", false},
        {"torch 2.9.1, local build 1a, label x", "torch 2.9.1, local build 2b, label x", true},
        {"torch 2.9.1, local build 1a, label x", "torch 2.9.1, local build 2b, label y", false},
        {"torch 2.9.1, label x", "torch 2.8.0, label x", false},
    };
    check_all(versions_follow, CASES, COUNT_OF(CASES));
}

static void conditions_must_stay_and_dependencies_may_change(void **state) {
    (void)state;
    static const Case CASES[] = {
        {"torch 2.9, Python 3.11, AVX2, build ab", "torch 3, Python 3.12, AVX2, build cd", true},
        {"torch 2.9, AVX2, label x", "torch 3, AVX2, ATen AVX2", true},
        {"torch 2.9, AVX2", "torch 3, no vector code", false},
        {"torch 2.9, no vector code", "torch 3, AVX512", false},
        {"torch 2.9, ATen AVX2", "torch 3, ATen DEFAULT", false},
        {"torch 2.9, FLAGS=a 1", "torch 3, FLAGS=a 1", true},
        {"torch 2.9, FLAGS=a 1", "torch 3", false},
        {"torch 2.9", "torch 3, FLAGS=a 1", false},
    };
    check_all(versions_keep_conditions, CASES, COUNT_OF(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_later_builds_of_a_line_follow),
        cmocka_unit_test(conditions_must_stay_and_dependencies_may_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
