// Recognising a known fault without a compile: what a trigger claims, and what it leaves alone.
#include "analysis/known_faults.h"
#include "ir/op_table.h"
#include "ir/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static Arena *arena;

static Graph *parse(const char *lines) {
    Error error;
    const char *text = arena_format(arena, "unfuse 1\n%s\n", lines);
    Graph *graph = graph_parse(text, strlen(text), "test", NULL, arena, &error);
    if (!graph)
        fail_msg("%s", error.message);
    return graph;
}

static Failure wrong_at(int observation, int64_t element) {
    return (Failure){VERDICT_MISCOMPILE, SYMPTOM_VALUE, .observation = observation,
                     .element = element};
}

// Through JSON, as a later campaign would get it.
static Known knowing(const char *repro, Failure failure) {
    Trigger trigger = trigger_from_repro(parse(repro), &failure, NULL);
    json_auto_t *json = trigger_to_json(&trigger);
    assert_true(trigger_from_json("0123456789abcdef", json, &trigger));
    Known known = {arena};
    known_add(&known, &trigger);
    return known;
}

static bool claims(Known *known, const char *lines, Failure failure) {
    return known_fault_in(known, parse(lines), &failure) != NULL;
}

static void a_trigger_claims_only_what_depends_on_its_values(void **state) {
    (void)state;
    Known known = knowing("x = f32[1] {1e-30}\ny = erf(x)\nreturn y", wrong_at(0, 0));
    const char *graph = "x = f32[2, 2] {1, 2e-31, 3, 4}\ne = erf(x)\nt = transpose(e, 0, 1)\n"
                        "s = sum(t, dim=1)\nn = neg(x)\nreturn t, s, n";
    assert_true(claims(&known, graph, wrong_at(0, 2)));
    assert_false(claims(&known, graph, wrong_at(0, 1)));
    assert_true(claims(&known, graph, wrong_at(1, 1)));
    assert_false(claims(&known, graph, wrong_at(1, 0)));
    assert_false(claims(&known, graph, wrong_at(2, 1)));
    assert_false(claims(&known, "x = f32[1] {1e30}\ny = erf(x)\nreturn y", wrong_at(0, 0)));
}

static void a_trigger_needs_the_arguments_of_its_repro(void **state) {
    (void)state;
    const char *inputs = "c = f32[1] {nan}\na = f32[1, 1] {1}\n";
    Known known = knowing(arena_format(arena, "%sy = addmm(c, a, a, beta=0)\nreturn y", inputs),
                          wrong_at(0, 0));
    const char *calls[] = {"addmm(c, a, a, beta=0, alpha=2)", "addmm(c, a, a, beta=2)",
                           "addmm(a, a, a, beta=0)"};
    for (int i = 0; i < COUNT_OF(calls); i++)
        assert_int_equal(claims(&known, arena_format(arena, "%sy = %s\nreturn y", inputs, calls[i]),
                                wrong_at(0, 0)),
                         i == 0);
}

static void a_pattern_needs_all_its_ops_in_order(void **state) {
    (void)state;
    Known known = knowing("x = f32[1] {1}\ne = exp(x)\ny = log(e)\nreturn y", wrong_at(0, 0));
    assert_true(claims(&known, "x = f32[1] {2}\ne = exp(x)\nn = abs(e)\ny = log(n)\nreturn y",
                       wrong_at(0, 0)));
    assert_false(
        claims(&known, "x = f32[1] {2}\nl = log(x)\ny = exp(l)\nreturn y", wrong_at(0, 0)));
}

static void a_fault_in_the_order_of_writes_claims_its_kin(void **state) {
    (void)state;
    const char *inputs = "x = f32[1] {1}\ni = i64[1] {0}\nv = f32[1] {2}\n";
    Failure failure = wrong_at(0, 0);
    Trigger trigger = trigger_from_repro(
        parse(arena_format(arena, "%sy = index_add(x, 0, i, v)\nz = zero_(x)\nreturn y", inputs)),
        &failure, (bool[]){false, false, false, false, true});
    Known known = {arena};
    known_add(&known, &trigger);
    const char *bodies[] = {"index_copy(x, 0, i, v)\nz = mul_(x, 2)", "index_copy(x, 0, i, v)",
                            "roll(x, [1])\nz = mul_(x, 2)"};
    for (int i = 0; i < COUNT_OF(bodies); i++)
        assert_int_equal(
            claims(&known, arena_format(arena, "%sy = %s\nreturn y", inputs, bodies[i]), failure),
            i == 0);
}

static void a_lookalike_has_the_ops_of_a_known_fault_before_its_failure(void **state) {
    (void)state;
    Known known = knowing("x = u8[8] {2}\ny = amin(x)\nreturn y", wrong_at(0, 0));
    const char *kin = "x = i8[8] {1}\na = argmax(x)\nn = neg(x)\nreturn a, n";
    Failure in_argmax = wrong_at(0, 0), in_neg = wrong_at(1, 0), strides = in_argmax;
    strides.symptom = SYMPTOM_STRIDE;
    assert_false(claims(&known, kin, in_argmax));
    assert_int_equal(known_lookalikes(&known, 0, parse(kin), &in_argmax), 1);
    assert_int_equal(known_lookalikes(&known, 0, parse(kin), &in_neg), 0);
    assert_int_equal(known_lookalikes(&known, 0, parse(kin), &strides), 0);
    const Graph *in_floats = parse("x = f32[8] {1}\ny = amin(x)\nreturn y");
    assert_int_equal(known_lookalikes(&known, 0, in_floats, &in_argmax), 0);
    known_add(&known, known.triggers);
    assert_int_equal(known_lookalikes(&known, 0, parse(kin), &in_argmax), 2);
    assert_int_equal(known_lookalikes(&known, 1, parse(kin), &in_argmax), 1);
}

static void unstable_cases_look_alike_within_a_family_of_ops(void **state) {
    (void)state;
    const char *graph = "x = f32[8] {1}\ny = sum(x)\nreturn y";
    Failure failure = {VERDICT_UNSTABLE, SYMPTOM_INF, .loose = op_find("sum")};
    Known known = knowing(graph, failure);
    failure.loose = op_find("prod");
    assert_int_equal(known_lookalikes(&known, 0, parse(graph), &failure), 1);
    failure.loose = op_find("exp");
    assert_int_equal(known_lookalikes(&known, 0, parse(graph), &failure), 0);
}

static void exceptions_are_alike_whatever_their_numbers(void **state) {
    (void)state;
    const char *messages[] = {"KeyError: /cache/ab/one.cpp buf12 has size 4\nline 1",
                              "KeyError: /cache/cd/two.cpp buf3 has size 17 /x",
                              "TypeError: buf3 has size 17",
                              "TypeError: buf3 has size 17\nin add, ranges.py",
                              "TypeError: buf3 has size 17\nin mod, ranges.py"};
    Failure failures[COUNT_OF(messages)];
    for (int i = 0; i < COUNT_OF(messages); i++)
        failures[i] = failure_of(
            &(Case){.eager = &(Result){RUN_OK}, .fused = &(Result){RUN_RAISED, messages[i]}},
            &(Judgement){VERDICT_CRASH, SYMPTOM_EXCEPTION});
    assert_true(failure_alike(&failures[0], &failures[1]));
    assert_false(failure_alike(&failures[1], &failures[2]));
    assert_false(failure_alike(&failures[3], &failures[4]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trigger_claims_only_what_depends_on_its_values),
        cmocka_unit_test(a_trigger_needs_the_arguments_of_its_repro),
        cmocka_unit_test(a_pattern_needs_all_its_ops_in_order),
        cmocka_unit_test(a_fault_in_the_order_of_writes_claims_its_kin),
        cmocka_unit_test(a_lookalike_has_the_ops_of_a_known_fault_before_its_failure),
        cmocka_unit_test(unstable_cases_look_alike_within_a_family_of_ops),
        cmocka_unit_test(exceptions_are_alike_whatever_their_numbers),
    };
    arena = arena_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failed;
}
