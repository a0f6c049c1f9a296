#include "fuzz/job/classify.h"

#include "fuzz/job/reduce_queue.h"

#include <sys/param.h>

enum {
    MEASURED_CASES = 64, // one in so many has all its envelopes computed, for the statistics
    MAX_BANDS = 24,      // for one graph: each costs several runs in the framework
    MAX_TRACED = 4,      // unstable cases that are traced, for one graph and symptom
    MAX_PENDING_A_GRAPH = 4,
    MAX_FAULTS_A_CASE = 6,
};

typedef struct {
    Job *job;
    const Runs *runs;
    Judge *judge;
    Evaluation *evaluation;
    Arena *arena; // of the present case
    int bands, traced[SYMPTOM_COUNT];
    const Trigger *unstable[SYMPTOM_COUNT]; // what the last traced case turned out to be, or NULL
    const Trigger *sighted;                 // the last fault that was met in this graph
    bool is_incomplete;
    int fault_count;
    struct {
        PendingCase pending;
        const void *set;
        Merit merit; // of that set alone
    } faults[MAX_PENDING_A_GRAPH];
} Classifier;

static void offer(Classifier *classifier, const void *set, PendingCase pending) {
    pending.graph = graph_with_inputs(classifier->runs->graph, set, classifier->arena);
    pending.merit = MAX(pending.merit, merit_of(pending.graph, &pending.failure));
    pending.source = classifier->runs->source;
    pending.company = classifier->runs->company;
    pending.company_count = classifier->runs->company_count;
    reduce_queue_offer(classifier->job, &pending);
}

// The cases of one graph that fail alike nearly always do so for one reason, so the most promising
// stands for them all.
static void note_fault(Classifier *classifier, const Case *test, const Failure *failure) {
    int i = 0;
    while (i < classifier->fault_count &&
           !failure_alike(&classifier->faults[i].pending.failure, failure))
        i++;
    if (i == MAX_PENDING_A_GRAPH)
        return;
    PendingCase *pending = &classifier->faults[i].pending;
    if (i == classifier->fault_count)
        classifier->fault_count++;
    else
        pending->repeats++;
    Merit merit =
        merit_of(graph_with_inputs(classifier->runs->graph, test->set, classifier->arena), failure);
    Merit *shown = &classifier->faults[i].merit;
    bool is_better = failure->is_mostly_legal != pending->failure.is_mostly_legal
                         ? !failure->is_mostly_legal
                     : merit != *shown ? merit > *shown
                                       : failure->size > pending->failure.size;
    pending->merit = MAX(pending->merit, merit);
    if (pending->repeats == 0 || is_better) {
        *shown = merit;
        pending->failure = *failure;
        classifier->faults[i].set = test->set;
    }
}

// The 4th, 16th, 64th, ... graph in which a trigger fires is reduced all the same.
static void count_hit(Classifier *classifier, const Case *test, const Failure *failure,
                      Trigger *trigger) {
    job_count_hit(classifier->job, trigger->finding, 1);
    if (trigger == classifier->sighted)
        return;
    classifier->sighted = trigger;
    int64_t count = ++trigger->sightings;
    if (count >= 4 && (count & (count - 1)) == 0 && __builtin_ctzll((uint64_t)count) % 2 == 0)
        offer(classifier, test->set, (PendingCase){.failure = *failure, .is_sample = true});
}

static void classify_unstable(Classifier *classifier, const Case *test, const Failure *failure) {
    if (classifier->traced[failure->symptom]++ >= MAX_TRACED) {
        if (classifier->unstable[failure->symptom])
            job_count_hit(classifier->job, classifier->unstable[failure->symptom]->finding, 1);
        return;
    }
    Failure traced = failure_traced(*failure, classifier->runs->graph, classifier->judge, test);
    Trigger *trigger = known_unstable(&classifier->job->known, &traced);
    classifier->unstable[failure->symptom] = trigger;
    if (trigger)
        count_hit(classifier, test, &traced, trigger);
    else
        offer(classifier, test->set, (PendingCase){.failure = traced});
}

// False once the graph has had its share of bands.
static bool judge_with_band(Classifier *classifier, Case *test, Judgement *judgement) {
    Job *job = classifier->job;
    if (!job->target->band || classifier->bands++ >= MAX_BANDS)
        return false;
    Error error;
    if (!case_add_band(job->target, classifier->runs->graph, test, classifier->arena, &error))
        job_fail(job, &error);
    // An op whose time depends on its values would hang again on the next set.
    for (int i = 0; i < test->band_count; i++)
        classifier->bands = test->band[i].status == RUN_TIMED_OUT ? MAX_BANDS : classifier->bands;
    *judgement = judge_case(classifier->judge, test);
    return true;
}

// A known fault excuses only what depends on it, so the rest of the case is judged again.
static void classify_divergence(Classifier *classifier, Case *test, Judgement judgement) {
    evaluation_bind(classifier->evaluation, test->set);
    Sighting sighting = {classifier->runs->graph, classifier->evaluation, classifier->arena};
    for (int round = 0; round < MAX_FAULTS_A_CASE && verdict_is_divergence(judgement.verdict);
         round++) {
        if (judgement.needs_band && !verdict_is_fault(judgement.verdict))
            return;
        Failure failure = failure_of(test, &judgement);
        Trigger *trigger = known_fault(&classifier->job->known, &sighting, &failure);
        if (!trigger) {
            (failure.verdict == VERDICT_UNSTABLE ? classify_unstable : note_fault)(classifier, test,
                                                                                   &failure);
            return;
        }
        count_hit(classifier, test, &failure, trigger);
        bool is_layout = failure.symptom == SYMPTOM_STRIDE || failure.symptom == SYMPTOM_ALIAS;
        if (!is_layout && !symptom_has_element(failure.symptom))
            return;
        test->values_only |= is_layout;
        test->excused = (const uint8_t *const *)sighting.excused;
        judgement = judge_case(classifier->judge, test);
    }
}

static void classify_case(Classifier *classifier, Case test) {
    Job *job = classifier->job;
    Stats *stats = job->stats;
    Judgement judgement = judge_worst_result(classifier->judge, &test);
    // The bands are kept for gross differences, as only those can be findings.
    bool is_slight = judgement.verdict == VERDICT_INCOMPLETE;
    bool is_decided = !judgement.needs_band ||
                      (!is_slight && judge_with_band(classifier, &test, &judgement)) ||
                      verdict_is_fault(judgement.verdict);
    *(is_decided ? &stats->verdicts[judgement.verdict] : &stats->undecided) += 1;
    const char *reason =
        is_decided && judgement.unchecked ? judgement.unchecked : case_unchecked(&test);
    if (judgement.verdict == VERDICT_INCOMPLETE && *reason && !classifier->is_incomplete) {
        classifier->is_incomplete = true;
        stats_count_omission(stats, reason, 1);
    }
    if (judgement.verdict == VERDICT_REJECTED || test.fused->status == RUN_UNCHECKED)
        return;
    stats->cases++;
    stats->work += classifier->runs->graph->work;
    if (test.eager->status == RUN_OK && random_below(&job->random, MEASURED_CASES) == 0)
        judgement.eager_outside |= !judge_measure(classifier->judge, &test, &stats->tightness);
    stats->eager_outside += judgement.eager_outside;
    if (verdict_is_divergence(judgement.verdict))
        classify_divergence(classifier, &test, judgement);
}

bool classify_runs(Job *job, const Runs *runs) {
    const Graph *graph = runs->graph;
    Arena *arena = arena_new();
    Classifier classifier = {job, runs,
                             judge_new(graph, target_profiles(job->target, graph), arena),
                             evaluation_new(graph, arena), arena_new()};
    bool accepted = false, compared = false;
    for (int i = 0; i < runs->count && job_cases_left(job) > 0; i++) {
        const void *set = (const char *)runs->sets + graph->set_size * (size_t)i;
        classify_case(&classifier, (Case){set, &runs->eager[i], &runs->fused[i]});
        arena_reset(classifier.arena);
        accepted |= runs->eager[i].status != RUN_RAISED;
        compared |= runs->eager[i].status == RUN_OK && runs->fused[i].status == RUN_OK;
        // A graph that does not compile fails every set, and that is one case.
        if (runs->eager[i].status == RUN_OK && runs->fused[i].status != RUN_OK && !compared)
            break;
    }
    for (int i = 0; i < classifier.fault_count; i++)
        offer(&classifier, classifier.faults[i].set, classifier.faults[i].pending);
    job->stats->rejected_graphs += !accepted;
    arena_free(classifier.arena);
    arena_free(arena);
    return compared;
}
