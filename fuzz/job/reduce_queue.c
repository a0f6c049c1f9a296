#include "fuzz/job/reduce_queue.h"

#include "db/json.h"
#include "fuzz/job/baseline.h"
#include "fuzz/job/reduce_pending.h"
#include "ir/edit.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_PENDING = 512 };

typedef struct {
    Arena *arena;
    PendingCase pending;
    int compared; // known triggers, in counting its lookalikes
    bool is_past_baseline;
    char backlog_hash[ID_CAPACITY]; // its hash in the backlog, or ""
} Waiting;

struct ReduceQueue {
    int count;
    Waiting waiting[MAX_PENDING];
    int64_t wasted;                                       // see budget_allows
    TrackRecord records[VERDICT_COUNT][SYMPTOM_COUNT][2]; // without and with lookalikes
};

ReduceQueue *reduce_queue_new(Arena *arena) { return ARENA_ARRAY(arena, ReduceQueue, 1); }

void reduce_queue_free(ReduceQueue *queue) {
    while (queue->count > 0)
        arena_free(queue->waiting[--queue->count].arena);
}

static void count_lookalikes(const Known *known, Waiting *waiting) {
    PendingCase *pending = &waiting->pending;
    pending->lookalikes +=
        known_lookalikes(known, waiting->compared, pending->graph, &pending->failure);
    waiting->compared = known->count;
}

static TrackRecord *record_of(ReduceQueue *queue, const PendingCase *pending) {
    const Failure *failure = &pending->failure;
    return &queue->records[failure->verdict][failure_kind(failure)][pending->lookalikes > 0];
}

static double priority_of(ReduceQueue *queue, const Waiting *waiting) {
    return pending_priority(&waiting->pending, *record_of(queue, &waiting->pending));
}

// A small graph is quick to reduce, and what it teaches often settles the larger ones.
static bool goes_before(ReduceQueue *queue, const Waiting *a, const Waiting *b) {
    double lead = priority_of(queue, a) - priority_of(queue, b);
    return lead != 0 ? lead > 0
                     : graph_op_count(a->pending.graph) < graph_op_count(b->pending.graph);
}

static Waiting take_out(Job *job, Waiting *place) {
    ReduceQueue *queue = job->pending;
    Waiting taken = *place;
    memmove(place, place + 1, sizeof *place * (size_t)(queue->waiting + --queue->count - place));
    return taken;
}

static void discard(Job *job, Waiting waiting) {
    if (waiting.backlog_hash[0])
        job_report(job, json_pack("{ss ss}", "type", "settled", "hash", waiting.backlog_hash));
    arena_free(waiting.arena);
}

// Unstable cases with one outline, and exceptions with one message, need to wait only once.
static Waiting *find_twin(ReduceQueue *queue, const Waiting *new) {
    if (new->pending.failure.verdict != VERDICT_UNSTABLE && !new->pending.failure.digest[0])
        return NULL;
    for (Waiting *at = queue->waiting; at < queue->waiting + queue->count; at++)
        if (at->pending.is_sample == new->pending.is_sample &&
            failure_same(&at->pending.failure, &new->pending.failure))
            return at;
    return NULL;
}

static Waiting *find_last(ReduceQueue *queue) {
    Waiting *last = queue->waiting;
    for (Waiting *at = queue->waiting; at < queue->waiting + queue->count; at++)
        if (!goes_before(queue, at, last))
            last = at;
    return last;
}

// NULL if the case is no better than those that wait.
static Waiting *make_place(Job *job, Waiting *new) {
    ReduceQueue *queue = job->pending;
    Waiting *rival = find_twin(queue, new);
    if (rival) {
        new->pending.repeats = rival->pending.repeats += 1 + new->pending.repeats;
        if (graph_op_count(rival->pending.graph) <= graph_op_count(new->pending.graph))
            return NULL;
    } else if (queue->count == MAX_PENDING) {
        rival = find_last(queue);
        if (!goes_before(queue, new, rival))
            return NULL;
    }
    if (rival)
        discard(job, take_out(job, rival));
    return &queue->waiting[queue->count++];
}

static Waiting *keep(Job *job, const PendingCase *pending) {
    Waiting new = {.pending = *pending};
    count_lookalikes(&job->known, &new);
    Waiting *place = make_place(job, &new);
    if (!place)
        return NULL;
    new.arena = arena_new();
    new.pending.graph = graph_clone(pending->graph, new.arena);
    new.pending.company_count = pending_is_serious(&new.pending) ? pending->company_count : 0;
    const Graph **company = ARENA_ARRAY(new.arena, const Graph *, new.pending.company_count);
    for (int i = 0; i < new.pending.company_count; i++)
        company[i] = graph_clone(pending->company[i], new.arena);
    new.pending.company = company;
    *place = new;
    return place;
}

void reduce_queue_offer(Job *job, const PendingCase *pending) {
    if (job->options->on_fault && verdict_is_fault(pending->failure.verdict))
        job->options->on_fault(pending->graph);
    // A change may round otherwise, and has broken nothing by that.
    bool is_legal_change = job->baseline && pending->failure.verdict == VERDICT_UNSTABLE;
    Waiting *kept = job->options->no_reduce || is_legal_change ? NULL : keep(job, pending);
    if (!kept || pending->is_sample || pending->failure.verdict == VERDICT_UNSTABLE)
        return;
    snprintf(kept->backlog_hash, sizeof kept->backlog_hash, "%016" PRIx64,
             graph_hash(pending->graph));
    job_report_graph(job, "backlog", pending->graph);
}

// How it failed is not kept, so it is run again when its turn comes.
static void resume(Job *job, const json_t *notice) {
    const char *text = field_text(notice, "text"), *hash = field_text(notice, "hash");
    Arena *arena = arena_new();
    Error error;
    PendingCase pending = {graph_parse(text, strlen(text), "backlog", NULL, arena, &error),
                           .failure = {VERDICT_MISCOMPILE, SYMPTOM_NONE, .observation = -1},
                           .merit = MERIT_EXTREME};
    Waiting *kept = pending.graph && target_accepts(job->target, pending.graph, &error)
                        ? keep(job, &pending)
                        : NULL;
    if (kept)
        snprintf(kept->backlog_hash, sizeof kept->backlog_hash, "%s", hash);
    else
        job_report(job, json_pack("{ss ss}", "type", "settled", "hash", hash));
    arena_free(arena);
}

static void take_up_backlog(Job *job) {
    for (size_t i = 0; i < json_array_size(job->backlog); i++)
        resume(job, json_array_get(job->backlog, i));
    json_array_clear(job->backlog);
}

// A fault that was learned while the case waited may account for it by now.
static const Trigger *find_account(Job *job, const PendingCase *pending) {
    if (pending->is_sample)
        return NULL;
    const Trigger *fault = known_fault_in(&job->known, pending->graph, &pending->failure);
    if (fault || pending->failure.verdict != VERDICT_UNSTABLE)
        return fault;
    return known_unstable(&job->known, &pending->failure);
}

static void report_reducing(Job *job, const char *hash) {
    job_report(job, json_pack("{ss ss}", "type", "reducing", "hash", hash));
}

static void credit_fault(Job *job, Source source) {
    yields_note_fault(&job->yields, source);
    job->stats->faults_from[source]++;
}

static void reduce_or_excuse(Job *job, Waiting waiting) {
    const PendingCase *pending = &waiting.pending;
    const Trigger *account = find_account(job, pending);
    if (account) {
        job_count_hit(job, account->finding, 1 + pending->repeats);
    } else if (!baseline_shows(job, pending->graph, &pending->failure, 1)) {
        report_reducing(job, waiting.backlog_hash);
        int64_t spent = runner_spent(job->runner);
        double start = clock_seconds();
        bool is_new = reduce_pending(job, pending, reduce_queue_offer, waiting.arena);
        record_of(job->pending, pending)->tries++;
        record_of(job->pending, pending)->new_findings += is_new;
        job->stats->repeat_seconds += is_new ? 0 : clock_seconds() - start;
        if (!is_new || !verdict_is_fault(pending->failure.verdict))
            job->pending->wasted += runner_spent(job->runner) - spent;
        else
            credit_fault(job, pending->source);
    }
    discard(job, waiting);
}

static Waiting *choose(const Job *job, Budgeting budgeting) {
    ReduceQueue *queue = job->pending;
    Waiting *best = NULL;
    for (Waiting *at = queue->waiting; at < queue->waiting + queue->count; at++) {
        count_lookalikes(&job->known, at);
        bool is_spared = (budgeting >= BUDGET_SPARES_SERIOUS && pending_is_serious(&at->pending)) ||
                         (budgeting == BUDGET_SPARES_BACKLOG && at->backlog_hash[0]);
        if ((is_spared || budget_allows(priority_of(queue, at), queue->wasted, job->fuzz_cost,
                                        job->target->compiles_slowly)) &&
            (!best || goes_before(queue, at, best)))
            best = at;
    }
    return best;
}

// A resumed case is taken for a serious one until it has been run. Gives true if it proves less,
// and so goes back to wait. Otherwise its reduction reuses this compile.
static bool demote_resumed(Job *job, Waiting *waiting) {
    PendingCase *pending = &waiting->pending;
    // Where a compile is quick there is little to save, and a run may cost the job its device.
    if (pending->failure.symptom != SYMPTOM_NONE || !job->target->compiles_slowly)
        return false;
    report_reducing(job, waiting->backlog_hash);
    Error error;
    int64_t spent = runner_spent(job->runner);
    const Trial *trial = runner_run(job->runner, &pending->graph, 1, waiting->arena, &error);
    if (!trial)
        job_fail(job, &error);
    if (!verdict_is_divergence(trial->judgement.verdict))
        return false;
    pending->failure = failure_of(&trial->test, &trial->judgement);
    pending->merit = merit_of(pending->graph, &pending->failure);
    waiting->compared = pending->lookalikes = 0;
    count_lookalikes(&job->known, waiting);
    if (pending_is_serious(pending))
        return false;
    job->pending->wasted += runner_spent(job->runner) - spent;
    report_reducing(job, "");
    return true;
}

// Most of what diverges is old, and one compile tells for a whole pack. A case that passes here is
// tried alone too, since its company may have hidden the fault.
static void drop_old_cases(Job *job) {
    enum { MOST_AT_ONCE = 32 };
    ReduceQueue *queue = job->pending;
    Waiting *places[MOST_AT_ONCE];
    const PendingCase *cases[MOST_AT_ONCE];
    bool shows[MOST_AT_ONCE];
    int count = 0;
    for (Waiting *at = queue->waiting; at < queue->waiting + queue->count && count < MOST_AT_ONCE;
         at++) {
        if (at->is_past_baseline || at->pending.failure.symptom == SYMPTOM_NONE)
            continue;
        at->is_past_baseline = true;
        cases[count] = &at->pending;
        places[count++] = at;
    }
    if (count > 1)
        baseline_try_all(job, cases, count, shows);
    for (int i = count - 1; count > 1 && i >= 0; i--)
        if (shows[i])
            discard(job, take_out(job, places[i]));
}

void reduce_queue_run(Job *job, Budgeting budgeting) {
    take_up_backlog(job);
    if (job->pending->count == 0)
        return;
    stats_enter(job->stats, PHASE_REDUCE);
    if (job->baseline)
        drop_old_cases(job);
    // A target that runs nothing has a broken set-up, not a fault to store.
    bool has_worked = job->stats->cases > job->stats->verdicts[VERDICT_CRASH];
    for (Waiting *next; has_worked && (next = choose(job, budgeting));) {
        if (!demote_resumed(job, next))
            reduce_or_excuse(job, take_out(job, next));
        job_exchange(job);
        take_up_backlog(job);
    }
}
