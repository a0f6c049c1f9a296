#include "fuzz/job/classify.h"

#include "fuzz/job/reduce_queue.h"

enum {
    MEASURED_CASES = 64, // one in so many has all its envelopes computed, for the figures
    MAX_BANDS = 24,      // for one graph: each costs several runs in the framework
    MAX_TRACED = 4,      // unstable cases that are traced, for one graph and symptom
    MAX_LEADS_A_GRAPH = 4,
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
        Lead lead;
        const void *set;
    } faults[MAX_LEADS_A_GRAPH];
} Sifting;

static void offer(Sifting *sifting, const void *set, Lead lead) {
    lead.graph = graph_with_inputs(sifting->runs->graph, set, sifting->arena);
    lead.company = sifting->runs->company;
    lead.company_count = sifting->runs->company_count;
    leads_offer(sifting->job, &lead);
}

// The cases of one graph that fail alike nearly always do so for one reason, so the most promising
// stands for them all.
static void note_fault(Sifting *sifting, const Case *test, const Failure *failure) {
    int i = 0;
    while (i < sifting->fault_count && !failure_alike(&sifting->faults[i].lead.failure, failure))
        i++;
    if (i == MAX_LEADS_A_GRAPH)
        return;
    Lead *lead = &sifting->faults[i].lead;
    if (i == sifting->fault_count)
        sifting->fault_count++;
    else
        lead->repeats++;
    Merit merit =
        merit_of(graph_with_inputs(sifting->runs->graph, test->set, sifting->arena), failure);
    if (lead->repeats == 0 || merit > lead->merit ||
        (merit == lead->merit && failure->size > lead->failure.size)) {
        lead->merit = merit;
        lead->failure = *failure;
        sifting->faults[i].set = test->set;
    }
}

// The 4th, 16th, 64th, ... graph in which a trigger fires is reduced all the same.
static void count_hit(Sifting *sifting, const Case *test, const Failure *failure,
                      Trigger *trigger) {
    job_count_hit(sifting->job, trigger->finding, 1);
    if (trigger == sifting->sighted)
        return;
    sifting->sighted = trigger;
    int64_t count = ++trigger->sightings;
    if (count >= 4 && (count & (count - 1)) == 0 && __builtin_ctzll((uint64_t)count) % 2 == 0)
        offer(sifting, test->set, (Lead){.failure = *failure, .is_sample = true});
}

static void sift_unstable(Sifting *sifting, const Case *test, const Failure *failure) {
    if (sifting->traced[failure->symptom]++ >= MAX_TRACED) {
        if (sifting->unstable[failure->symptom])
            job_count_hit(sifting->job, sifting->unstable[failure->symptom]->finding, 1);
        return;
    }
    Failure traced = failure_traced(*failure, sifting->runs->graph, sifting->judge, test);
    Trigger *trigger = known_unstable(&sifting->job->known, &traced);
    sifting->unstable[failure->symptom] = trigger;
    if (trigger)
        count_hit(sifting, test, &traced, trigger);
    else
        offer(sifting, test->set, (Lead){.failure = traced});
}

// False once the graph has had its share of bands.
static bool judge_with_band(Sifting *sifting, Case *test, Judgement *judgement) {
    Job *job = sifting->job;
    if (!job->target->band || sifting->bands++ >= MAX_BANDS)
        return false;
    Error error;
    if (!case_add_band(job->target, sifting->runs->graph, test, sifting->arena, &error))
        job_fail(job, &error);
    *judgement = judge_case(sifting->judge, test);
    return true;
}

// A known fault excuses only what depends on it, so the rest of the case is judged again.
static void sift_divergence(Sifting *sifting, Case *test, Judgement judgement) {
    evaluation_bind(sifting->evaluation, test->set);
    Sighting sighting = {sifting->runs->graph, sifting->evaluation, sifting->arena};
    for (int round = 0; round < MAX_FAULTS_A_CASE && verdict_is_divergence(judgement.verdict);
         round++) {
        if (judgement.needs_band && !verdict_is_fault(judgement.verdict))
            return;
        Failure failure = failure_of(test, &judgement);
        Trigger *trigger = known_fault(&sifting->job->known, &sighting, &failure);
        if (!trigger) {
            (failure.verdict == VERDICT_UNSTABLE ? sift_unstable : note_fault)(sifting, test,
                                                                               &failure);
            return;
        }
        count_hit(sifting, test, &failure, trigger);
        bool is_layout = failure.symptom == SYMPTOM_STRIDE || failure.symptom == SYMPTOM_ALIAS;
        if (!is_layout && !symptom_has_element(failure.symptom))
            return;
        test->values_only |= is_layout;
        test->excused = (const uint8_t *const *)sighting.excused;
        judgement = judge_case(sifting->judge, test);
    }
}

static void sift_case(Sifting *sifting, Case test) {
    Job *job = sifting->job;
    Figures *figures = job->figures;
    Judgement judgement = judge_worst_result(sifting->judge, &test);
    // The bands are kept for gross differences, as only those can be findings.
    bool is_slight = judgement.verdict == VERDICT_INCOMPLETE;
    bool is_decided = !judgement.needs_band ||
                      (!is_slight && judge_with_band(sifting, &test, &judgement)) ||
                      verdict_is_fault(judgement.verdict);
    *(is_decided ? &figures->verdicts[judgement.verdict] : &figures->undecided) += 1;
    const char *reason =
        is_decided && judgement.unchecked ? judgement.unchecked : case_unchecked(&test);
    if (judgement.verdict == VERDICT_INCOMPLETE && *reason && !sifting->is_incomplete) {
        sifting->is_incomplete = true;
        figures_count_omission(figures, reason, 1);
    }
    if (judgement.verdict == VERDICT_REJECTED || test.fused->status == RUN_UNCHECKED)
        return;
    figures->cases++;
    figures->work += sifting->runs->graph->work;
    if (test.eager->status == RUN_OK && random_below(&job->random, MEASURED_CASES) == 0)
        judgement.eager_outside |= !judge_measure(sifting->judge, &test, &figures->tightness);
    figures->eager_outside += judgement.eager_outside;
    if (verdict_is_divergence(judgement.verdict))
        sift_divergence(sifting, &test, judgement);
}

bool sift_runs(Job *job, const Runs *runs) {
    const Graph *graph = runs->graph;
    Arena *arena = arena_new();
    Sifting sifting = {job, runs, judge_new_for_sides(graph, job->target->profiles, arena),
                       evaluation_new(graph, arena), arena_new()};
    bool accepted = false, compared = false;
    for (int i = 0; i < runs->count && job_cases_left(job) > 0; i++) {
        const void *set = (const char *)runs->sets + graph->set_size * (size_t)i;
        sift_case(&sifting, (Case){set, &runs->eager[i], &runs->fused[i]});
        arena_reset(sifting.arena);
        accepted |= runs->eager[i].status != RUN_RAISED;
        compared |= runs->eager[i].status == RUN_OK && runs->fused[i].status == RUN_OK;
        // A graph that does not compile fails every set, and that is one case.
        if (runs->eager[i].status == RUN_OK && runs->fused[i].status != RUN_OK && !compared)
            break;
    }
    for (int i = 0; i < sifting.fault_count; i++)
        offer(&sifting, sifting.faults[i].set, sifting.faults[i].lead);
    job->figures->rejected_graphs += !accepted;
    arena_free(sifting.arena);
    arena_free(arena);
    return compared;
}
