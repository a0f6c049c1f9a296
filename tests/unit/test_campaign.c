// A job's bookkeeping: what it counts, what it queues, in which order, and what it reports.
#include "db/json.h"
#include "fuzz/job/classify.h"
#include "fuzz/job/reduce_queue.h"
#include "oracle_cases.h"

#include <sys/mman.h>
#include <unistd.h>

static const char NEG[] = "x = f32[4] {1, 2, 3, 4}\ny = neg(x)\nreturn y";
static const char ABS[] = "x = f32[4] {1, 2, 3, 4}\ny = abs(x)\nreturn y";
static const Failure WRONG = {VERDICT_MISCOMPILE, SYMPTOM_VALUE, .size = 1};

static Job *job_new(Arena *arena) {
    static const CampaignOptions OPTIONS = {.jobs = 1};
    Job *job = ARENA_ARRAY(arena, Job, 1);
    *job = (Job){&OPTIONS, .report_fd = memfd_create("reports", 0), .broadcast = {-1}};
    job->stats = ARENA_ARRAY(arena, Stats, 1);
    job->target = ARENA_ARRAY(arena, Target, 1);
    job->known.arena = arena;
    job->pending = reduce_queue_new(arena);
    job->hits = json_object();
    return job;
}

// How many reports have this type. Those of hits give their count for the finding "known".
static int64_t reported(const Job *job, const char *type) {
    Inbox inbox = {dup(job->report_fd), .is_file = true};
    int64_t count = 0;
    while (inbox_fill(&inbox))
        for (json_t *report; (report = inbox_take(&inbox)); json_decref(report))
            if (field_is(report, "type", type))
                count += strcmp(type, "hits")
                             ? 1
                             : field_integer(json_object_get(report, "hits"), "known");
    inbox_close(&inbox);
    return count;
}

static void job_end(Job *job) {
    reduce_queue_free(job->pending);
    json_decref(job->hits);
    close(job->report_fd);
}

static PendingCase pending(Arena *arena, const char *lines, Failure failure) {
    return (PendingCase){pair_new(arena, lines, 0)->graph, failure, MERIT_ORDINARY};
}

static void learn(Job *job, const Graph *graph, Failure failure) {
    Trigger trigger = trigger_from_repro(graph, &failure, NULL);
    strcpy(trigger.finding, "known");
    known_add(&job->known, &trigger);
}

static void each_doubt_lowers_the_priority(void **state) {
    PendingCase plain = pending(*state, NEG, WRONG), lesser[6];
    for (int i = 0; i < COUNT_OF(lesser); i++)
        lesser[i] = plain;
    lesser[0].failure.verdict = VERDICT_UNSTABLE;
    lesser[1].failure.symptom = SYMPTOM_STRIDE;
    lesser[2].failure.symptom = SYMPTOM_ZERO_SIGN;
    lesser[3].merit = MERIT_WEAK;
    lesser[4].is_sample = true;
    lesser[5].lookalikes = 1;
    assert_true(pending_is_serious(&plain) && pending_priority(&plain, (TrackRecord){0}) == 1);
    for (int i = 0; i < COUNT_OF(lesser); i++) {
        double priority = pending_priority(&lesser[i], (TrackRecord){0});
        assert_true(priority > 0 && priority < 1);
        assert_false(pending_is_serious(&lesser[i]));
    }
}

static void a_kind_that_only_repeats_falls_behind_a_minor_one(void **state) {
    PendingCase plain = pending(*state, NEG, WRONG), minor = plain;
    minor.failure.symptom = SYMPTOM_STRIDE;
    double untried = pending_priority(&minor, (TrackRecord){0});
    assert_true(pending_priority(&plain, (TrackRecord){10, 0}) < untried);
    assert_true(pending_priority(&plain, (TrackRecord){10, 8}) > untried);
}

static void the_budget_grows_with_the_search_and_the_priority(void **state) {
    (void)state;
    assert_true(budget_allows(1, 0, 100, true));
    assert_false(budget_allows(0.25, 0, 100, true));
    assert_true(budget_allows(0.25, 0, 10000, true));
    assert_true(budget_allows(1, 6000, 10000, true));
    assert_false(budget_allows(0.25, 6000, 10000, true));
    assert_false(budget_allows(1, 30000, 10000, true));
    assert_true(budget_allows(1, 30000, 10000, false));
}

static void only_what_may_be_a_new_fault_is_saved(void **state) {
    Job *job = job_new(*state);
    PendingCase fault = pending(*state, NEG, WRONG), sample = fault, unstable = fault;
    sample.is_sample = true;
    unstable.failure.verdict = VERDICT_UNSTABLE;
    reduce_queue_offer(job, &sample);
    reduce_queue_offer(job, &unstable);
    assert_int_equal(reported(job, "backlog"), 0);
    reduce_queue_offer(job, &fault);
    assert_int_equal(reported(job, "backlog"), 1);
    job_end(job);
}

static void one_exception_waits_once_in_its_smallest_graph(void **state) {
    Job *job = job_new(*state);
    Failure raised = {VERDICT_CRASH, SYMPTOM_EXCEPTION, "KeyError", .observation = -1};
    PendingCase larger =
        pending(*state, "x = f32[1] {1}\nn = neg(x)\ny = abs(n)\nreturn y", raised);
    PendingCase smaller = pending(*state, NEG, raised);
    reduce_queue_offer(job, &larger);
    reduce_queue_offer(job, &smaller);
    reduce_queue_offer(job, &larger);
    assert_int_equal(reported(job, "backlog"), 2);
    assert_int_equal(reported(job, "settled"), 1);

    learn(job, smaller.graph, raised);
    job->stats->cases = 1;
    reduce_queue_run(job, BUDGET_FOR_ALL);
    assert_int_equal(reported(job, "settled"), 1);
    reduce_queue_run(job, BUDGET_SPARES_BACKLOG);
    assert_int_equal(reported(job, "settled"), 2);
    assert_int_equal(reported(job, "hits"), 3);
    job_end(job);
}

static void a_full_queue_gives_up_a_minor_case_for_a_serious_one(void **state) {
    Job *job = job_new(*state);
    PendingCase serious = pending(*state, NEG, WRONG), minor = serious;
    minor.merit = MERIT_WEAK;
    for (int i = 0; i < 1000; i++)
        reduce_queue_offer(job, &minor);
    int64_t room = reported(job, "backlog");
    assert_in_range(room, 100, 999);
    reduce_queue_offer(job, &serious);
    assert_int_equal(reported(job, "backlog"), room + 1);
    assert_int_equal(reported(job, "settled"), 1);
    job_end(job);
}

static void classify(Job *job, Pair *pair) {
    classify_runs(
        job, &(Runs){pair->graph, 1, pair->test.set, &pair->eager.result, &pair->fused.result});
}

static void a_known_fault_is_a_hit_and_hides_no_other(void **state) {
    Job *job = job_new(*state);
    learn(job, pending(*state, NEG, WRONG).graph, WRONG);
    Pair *pair = pair_new(*state, "x = f32[2] {1, 2}\nn = neg(x)\na = abs(x)\nreturn n, a", 0);
    classify(job, pair);
    put(&pair->fused.observed[0], 0, 100);
    classify(job, pair);
    assert_int_equal(field_integer(job->hits, "known"), 1);
    assert_int_equal(reported(job, "backlog"), 0);
    put(&pair->fused.observed[1], 1, 3);
    classify(job, pair);
    assert_int_equal(field_integer(job->hits, "known"), 2);
    assert_int_equal(reported(job, "backlog"), 1);
    assert_int_equal(job->stats->cases, 3);
    assert_int_equal(job->stats->verdicts[VERDICT_MISCOMPILE], 2);
    job_end(job);
}

static void what_did_not_run_is_no_case(void **state) {
    Job *job = job_new(*state);
    Pair *pair = pair_new(*state, ABS, 0);
    pair->fused.result = (Result){RUN_UNCHECKED, "no memory"};
    classify(job, pair);
    pair->eager.result = (Result){RUN_RAISED, "no"};
    classify(job, pair);
    assert_int_equal(job->stats->cases, 0);
    assert_int_equal(job->stats->rejected_graphs, 1);
    assert_string_equal(job->stats->omissions[0].reason, "no memory");
    job_end(job);
}

static void jobs_share_the_cases_exactly(void **state) {
    (void)state;
    CampaignOptions options = {.cases = 11, .jobs = 4};
    int64_t total = 0;
    for (int index = 0; index < options.jobs; index++)
        total += job_cases_left(&(Job){&options, index, .stats = &(Stats){.cases = 1}});
    assert_int_equal(total, options.cases - options.jobs);
}

static void a_message_is_taken_only_once_it_is_whole(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    Inbox inbox = {ends[0]};
    dprintf(ends[1], "garbled\n{\"n\": 1}\n{\"n\"");
    assert_true(inbox_fill(&inbox));
    json_auto_t *first = inbox_take(&inbox);
    assert_null(inbox_take(&inbox));
    dprintf(ends[1], ": 2}\n");
    assert_true(inbox_fill(&inbox));
    json_auto_t *second = inbox_take(&inbox);
    assert_true(field_integer(first, "n") == 1 && field_integer(second, "n") == 2);
    close(ends[1]);
    assert_false(inbox_fill(&inbox));
    inbox_close(&inbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(each_doubt_lowers_the_priority),
        ARENA_TEST(a_kind_that_only_repeats_falls_behind_a_minor_one),
        ARENA_TEST(the_budget_grows_with_the_search_and_the_priority),
        ARENA_TEST(only_what_may_be_a_new_fault_is_saved),
        ARENA_TEST(one_exception_waits_once_in_its_smallest_graph),
        ARENA_TEST(a_full_queue_gives_up_a_minor_case_for_a_serious_one),
        ARENA_TEST(a_known_fault_is_a_hit_and_hides_no_other),
        ARENA_TEST(what_did_not_run_is_no_case),
        ARENA_TEST(jobs_share_the_cases_exactly),
        ARENA_TEST(a_message_is_taken_only_once_it_is_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
