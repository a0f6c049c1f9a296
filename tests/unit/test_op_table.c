// Walks the op table. An omitted field is silently zero, so each row is checked for what it needs.
#include "ir/kin.h"
#include "ir/op_table.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define REQUIRE(op, condition)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s: %s", (op)->name, #condition);                                            \
    } while (0)

static void names_are_unique_and_can_be_found(void **state) {
    (void)state;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        REQUIRE(op, op->index == i && op_find(op->name) == op);
        REQUIRE(op, i == 0 || strcmp(op_at(i - 1)->name, op->name) < 0);
    }
}

static void rows_have_their_fields(void **state) {
    (void)state;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        REQUIRE(op, op->signature != NULL && op->lower != NULL);
        REQUIRE(op, op->dtypes != 0 && (op->dtypes & ~(DTypeSet)ALL_DTYPES) == 0);
        REQUIRE(op, op->weight >= 1 && op->weight <= 10);
        REQUIRE(op, op->results != 1);
        REQUIRE(op, !(op->has_in_place || op->only_in_place) || op->results == 0);
    }
}

static void signatures_give_the_generator_what_it_needs(void **state) {
    (void)state;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        REQUIRE(op, op->param_count >= 1 && op->param_count <= MAX_PARAMS);
        for (int p = 0; p < op->param_count; p++) {
            const Param *param = &op->params[p];
            REQUIRE(op, op_param(op, param->name) == p);
            REQUIRE(op, param->kind != PARAM_WORD || param->choice_count > 0);
            for (int c = 0; param->kind == PARAM_NUMBER && c < param->choice_count; c++)
                REQUIRE(op, param->choices[c].kind != ARG_WORD);
        }
    }
}

static void kin_are_named_by_one_of_them(void **state) {
    (void)state;
    for (int i = 0; i < op_count(); i++) {
        const Op *kin = op_kin(op_at(i));
        REQUIRE(op_at(i), !kin || op_kin(kin) == kin);
    }
    assert_ptr_equal(op_kin(op_find("max_pool1d_with_indices")), op_find("max_pool2d"));
    assert_ptr_equal(op_kin(op_find("adaptive_max_pool3d")), op_find("adaptive_max_pool2d"));
    assert_null(op_kin(op_find("erf")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_unique_and_can_be_found),
        cmocka_unit_test(rows_have_their_fields),
        cmocka_unit_test(kin_are_named_by_one_of_them),
        cmocka_unit_test(signatures_give_the_generator_what_it_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
