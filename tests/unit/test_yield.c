#include "fuzz/job/sources/yield.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { GRAPHS = 4000 };

// Every graph of `fruitful` runs new code. Gives the share of all cost that `asked` got.
static double share_after(Yields *yields, Source fruitful, Source asked) {
    double total = 0, own = 0;
    for (int i = 0; i < GRAPHS; i++) {
        Source source = yields_next(yields);
        double cost = source == SOURCE_FRESH ? 12 : 4;
        yields_spend(yields, source, cost);
        if (source == fruitful)
            yields_note_coverage(yields, source);
        total += cost;
        own += source == asked ? cost : 0;
    }
    return own / total;
}

static void time_goes_to_what_gives_and_follows_when_that_changes(void **state) {
    (void)state;
    Yields yields = {0};
    assert_true(share_after(&yields, SOURCE_SEEDS, SOURCE_SEEDS) > 0.6);
    share_after(&yields, SOURCE_DRILLS, SOURCE_DRILLS);
    assert_true(share_after(&yields, SOURCE_DRILLS, SOURCE_DRILLS) > 0.6);
}

static void a_source_that_runs_dry_soon_loses_its_lead(void **state) {
    (void)state;
    Yields yields = {0};
    share_after(&yields, SOURCE_SCREENED, SOURCE_SCREENED);
    assert_true(yields_share(&yields, SOURCE_SCREENED) > 0.6);
    // Some ten minutes, in which the others give a third of what it once did.
    for (int i = 0; i < 2000; i++) {
        Source source = yields_next(&yields);
        yields_spend(&yields, source, 4);
        if (source != SOURCE_SCREENED && i % 3 == 0)
            yields_note_coverage(&yields, source);
    }
    assert_true(yields_share(&yields, SOURCE_SCREENED) < 0.2);
}

static void a_barren_source_keeps_some_time_and_one_that_is_off_none(void **state) {
    (void)state;
    Yields yields = {.is_off[SOURCE_SEEDS] = true};
    assert_true(share_after(&yields, SOURCE_DRILLS, SOURCE_MUTANTS) > 0.05);
    assert_true(share_after(&yields, SOURCE_SEEDS, SOURCE_SEEDS) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_goes_to_what_gives_and_follows_when_that_changes),
        cmocka_unit_test(a_source_that_runs_dry_soon_loses_its_lead),
        cmocka_unit_test(a_barren_source_keeps_some_time_and_one_that_is_off_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
