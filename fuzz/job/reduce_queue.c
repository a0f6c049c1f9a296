#include "fuzz/job/reduce_queue.h"

#include "db/json.h"
#include "fuzz/job/reduce_pending.h"
#include "ir/edit.h"
#include "ir/graph_build.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_PENDING = 512, TURN_COUNT = 4 * FAMILY_COUNT };

// Of one reduction, in the unit of compile_cost.
enum { TYPICAL_COST = 400 };

typedef enum {
    TIER_FAULT,
    TIER_MINOR,
    TIER_LOOKALIKE,
    TIER_UNEXPLAINED,
    TIER_UNSTABLE,
    TIER_SAMPLE,
    TIER_COUNT
} Tier;

// Against the search's own compiles, by compiles_slowly. Unstable cases are all that a correct
// built-in compiler has to show, while on a framework they only stand in the way of its faults.
static const double BUDGETS[2][TIER_COUNT] = {{3, 0.5, 3, 0.5, 2.5, 0.1},
                                              {0.3, 0.06, 0.03, 0.02, 0.15, 0.015}};

// Past so many known unstable cases, more of them are mostly repeats, and only lengthen the list.
static const double ENOUGH_UNSTABLE[2] = {100, 30};

// The budgets count compiles, which differ widely in their time. So once the shallow faults are
// known, the clock holds the lesser cases back too.
static const double SETTLING_SECONDS = 600, MOST_REPEAT_SHARE = 0.07;

typedef struct {
    Arena *arena;
    PendingCase pending;
    Tier tier;
    const Graph *with_company;      // or NULL
    char backlog_hash[ID_CAPACITY]; // its hash in the backlog, or ""
} Waiting;

struct ReduceQueue {
    int count;
    Waiting waiting[MAX_PENDING];
    bool compiles_slowly;
    int64_t spent[TIER_COUNT];
    int reduced[TURN_COUNT]; // unstable cases
};

ReduceQueue *reduce_queue_new(const Target *target, Arena *arena) {
    ReduceQueue *queue = ARENA_ARRAY(arena, ReduceQueue, 1);
    queue->compiles_slowly = target->compiles_slowly;
    return queue;
}

static bool knows_symptom(const Known *known, Symptom symptom) {
    for (int i = 0; i < known->count; i++)
        if (known->triggers[i].failure.symptom == symptom)
            return true;
    return false;
}

// One rule for dropping no-ops makes every op that can be one return its input, so after the first
// such case the others can wait.
static Tier tier_of(const Known *known, const PendingCase *pending) {
    Symptom symptom = pending->failure.symptom;
    if (pending->is_sample ||
        (pending->failure.verdict == VERDICT_UNEXPLAINED && symptom == SYMPTOM_ZERO_SIGN))
        return TIER_SAMPLE;
    if (pending->failure.verdict == VERDICT_UNSTABLE)
        return TIER_UNSTABLE;
    if (pending->failure.verdict == VERDICT_UNEXPLAINED)
        return TIER_UNEXPLAINED;
    if (known_lookalike(known, pending->graph, &pending->failure))
        return TIER_LOOKALIKE;
    return symptom == SYMPTOM_ZERO_SIGN || symptom == SYMPTOM_STRIDE ||
                   pending->merit == MERIT_WEAK ||
                   (symptom == SYMPTOM_ALIAS && knows_symptom(known, symptom))
               ? TIER_MINOR
               : TIER_FAULT;
}

// For each family of loose op: overflows, magnified differences, the rest, and signs of zero.
static int turn_of(const PendingCase *pending) {
    const Failure *failure = &pending->failure;
    int kind = failure->symptom != SYMPTOM_VALUE ? 0 : failure->is_magnified ? 1 : 2;
    kind = failure->symptom == SYMPTOM_ZERO_SIGN ? 3 : kind;
    return kind * FAMILY_COUNT + (int)(failure->loose ? failure->loose->family : FAMILY_MOVEMENT);
}

// A small graph is quick to reduce. Signs of zero are so many that they would crowd out the rest.
static int expense(const PendingCase *pending) {
    static const int HANDICAPS[] = {[MERIT_WEAK] = 20, [MERIT_EXTREME] = 4, [MERIT_ORDINARY] = 0};
    int handicap =
        HANDICAPS[pending->merit] + (pending->failure.symptom == SYMPTOM_ZERO_SIGN ? 10 : 0);
    return graph_op_count(pending->graph) + handicap;
}

static int loose_weight(const PendingCase *pending) {
    return pending->failure.loose ? pending->failure.loose->weight : 0;
}

// Of an unstable case on a framework. A common op that is unstable all alone has two algorithms,
// and one of them may be worth mending; in a long graph it is only arithmetic. It is more likely so
// if the fused side is always the one to overflow, or if the op has no order of summing to blame.
static double interest(const ReduceQueue *queue, const PendingCase *pending) {
    const Op *loose = pending->failure.loose;
    bool is_orderless =
        loose && loose->family == FAMILY_POINTWISE && !pending->failure.is_magnified;
    double lean = (double)pending->lean / (double)(pending->repeats + 2);
    return 0.5 * loose_weight(pending) + 6 * lean + 2 * is_orderless -
           graph_op_count(pending->graph) - 1.5 * queue->reduced[turn_of(pending)];
}

// On the built-in compiler unstable cases take turns, the most common ops first.
static bool goes_before(const ReduceQueue *queue, const Waiting *a, const Waiting *b) {
    if (a->tier != b->tier)
        return a->tier < b->tier;
    if (a->tier != TIER_UNSTABLE)
        return expense(&a->pending) < expense(&b->pending);
    if (queue->compiles_slowly)
        return interest(queue, &a->pending) > interest(queue, &b->pending);
    bool a_is_minor = a->pending.failure.symptom == SYMPTOM_ZERO_SIGN;
    if (a_is_minor != (b->pending.failure.symptom == SYMPTOM_ZERO_SIGN))
        return !a_is_minor;
    int a_turns = queue->reduced[turn_of(&a->pending)];
    int b_turns = queue->reduced[turn_of(&b->pending)];
    if (a_turns != b_turns)
        return a_turns < b_turns;
    int a_weight = loose_weight(&a->pending), b_weight = loose_weight(&b->pending);
    return a_weight != b_weight ? a_weight > b_weight : a->pending.repeats > b->pending.repeats;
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

// One graph that holds them all side by side, with the settings of the first.
static const Graph *join_company(const PendingCase *pending, Arena *arena) {
    Arena *scratch = arena_new();
    Edit edit = edit_start(pending->graph, scratch);
    int *outputs = NULL, output_count = 0;
    Error error;
    bool valid = true;
    for (int i = -1; valid && i < pending->company_count; i++) {
        edit.source = i < 0 ? pending->graph : pending->company[i];
        edit.map = ARENA_ARRAY(scratch, int, edit.source->node_count);
        for (int node = 0; valid && node < edit.source->node_count; node++)
            valid = edit_copy(&edit, node, &error);
        for (int o = 0; valid && o < edit.source->output_count; o++)
            *ARENA_PUSH(scratch, outputs, output_count) =
                edit.map[edit.source->observations[o].node];
    }
    valid = valid && graph_finish(edit.graph, outputs, output_count, &error);
    const Graph *joined = valid ? graph_clone(edit.graph, arena) : NULL;
    arena_free(scratch);
    return joined;
}

// Unstable cases with one outline, and exceptions with one message, need to wait only once.
static Waiting *find_twin(ReduceQueue *queue, const Waiting *new) {
    if (new->tier != TIER_UNSTABLE && !new->pending.failure.digest[0])
        return NULL;
    for (Waiting *at = queue->waiting; at < queue->waiting + queue->count; at++)
        if (at->tier == new->tier && failure_same(&at->pending.failure, &new->pending.failure))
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
    new->pending.lean = new->pending.failure.lean;
    if (rival) {
        new->pending.lean = rival->pending.lean += new->pending.lean;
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
    Waiting new = {.pending = *pending, .tier = tier_of(&job->known, pending)};
    Waiting *place = make_place(job, &new);
    if (!place)
        return NULL;
    new.arena = arena_new();
    new.pending.graph = graph_clone(pending->graph, new.arena);
    if (pending->company_count > 0 && new.tier == TIER_FAULT)
        new.with_company = join_company(pending, new.arena);
    *place = new;
    return place;
}

void reduce_queue_offer(Job *job, const PendingCase *pending) {
    Waiting *kept = job->options->no_reduce ? NULL : keep(job, pending);
    if (!kept || kept->tier >= TIER_UNSTABLE)
        return;
    snprintf(kept->backlog_hash, sizeof kept->backlog_hash, "%016" PRIx64,
             graph_hash(pending->graph));
    job_report_graph(job, "backlog", pending->graph);
}

// How it failed is not kept, so it is run again when its turn comes.
static void resume(Job *job, const char *text, const char *hash) {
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
    size_t index;
    const json_t *notice;
    json_array_foreach (job->backlog, index, notice) {
        resume(job, field_text(notice, "text"), field_text(notice, "hash"));
    }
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

// A new fault is what the search is for, so the budgets hold back only repeats and doubtful cases.
static bool is_worth_its_cost(const Waiting *waiting) {
    return waiting->tier <= TIER_LOOKALIKE && waiting->pending.merit != MERIT_WEAK &&
           waiting->pending.failure.symptom != SYMPTOM_ZERO_SIGN;
}

static void reduce_or_excuse(Job *job, Waiting waiting) {
    const Trigger *account = find_account(job, &waiting.pending);
    if (account) {
        job_count_hit(job, account->finding, 1 + waiting.pending.repeats);
    } else {
        job_report(job, json_pack("{ss ss}", "type", "reducing", "hash", waiting.backlog_hash));
        stats_enter(job->stats, PHASE_REDUCE);
        int64_t spent = runner_spent(job->runner);
        double start = clock_seconds();
        bool is_new = reduce_pending(job, &waiting.pending, waiting.with_company,
                                     reduce_queue_offer, waiting.arena);
        if (!is_new)
            job->stats->repeat_seconds += clock_seconds() - start;
        if (!is_new || !is_worth_its_cost(&waiting))
            job->pending->spent[waiting.tier] += runner_spent(job->runner) - spent;
        if (waiting.tier == TIER_UNSTABLE)
            job->pending->reduced[turn_of(&waiting.pending)]++;
    }
    discard(job, waiting);
}

static double unstable_budget_share(const Job *job) {
    int count = 0;
    for (int i = 0; i < job->known.count; i++)
        count += job->known.triggers[i].failure.verdict == VERDICT_UNSTABLE;
    double room = ENOUGH_UNSTABLE[job->target->compiles_slowly] / (count + 1);
    return room < 1 ? room * room : 1;
}

// A campaign that counts its cases must give the same findings each time, so it has no clock.
static bool has_repeated_too_long(const Job *job) {
    double seconds = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        seconds += job->stats->seconds[phase];
    return job->options->cases == 0 && seconds > SETTLING_SECONDS &&
           job->stats->repeat_seconds > MOST_REPEAT_SHARE * seconds;
}

static Waiting *choose(const Job *job, Budgeting budgeting) {
    ReduceQueue *queue = job->pending;
    double budgets[TIER_COUNT];
    memcpy(budgets, BUDGETS[job->target->compiles_slowly], sizeof budgets);
    budgets[TIER_UNSTABLE] *= unstable_budget_share(job);
    for (int tier = TIER_FAULT + 1; tier < TIER_COUNT && has_repeated_too_long(job); tier++)
        budgets[tier] = 0;
    Waiting *best = NULL;
    for (Waiting *at = queue->waiting; at < queue->waiting + queue->count; at++) {
        bool is_affordable =
            (double)(queue->spent[at->tier] + (at->tier == TIER_FAULT ? 0 : TYPICAL_COST)) <
                budgets[at->tier] * (double)job->fuzz_cost ||
            (budgeting >= BUDGET_SPARES_FAULTS && at->tier == TIER_FAULT) ||
            (budgeting == BUDGET_SPARES_BACKLOG && at->backlog_hash[0]);
        if (is_affordable && (!best || goes_before(queue, at, best)))
            best = at;
    }
    return best;
}

// A resumed case is taken for a fault until it has been run. Gives true if it proves unexplained,
// and so goes back to wait with those. Otherwise its reduction reuses this compile.
static bool demote_if_unexplained(Job *job, Waiting *waiting) {
    PendingCase *pending = &waiting->pending;
    // The built-in compiler has no unexplained cases, and a run may cost its job the device.
    if (pending->failure.symptom != SYMPTOM_NONE || !dialect_can(job->target->dialect, CAN_OPAQUE))
        return false;
    job_report(job, json_pack("{ss ss}", "type", "reducing", "hash", waiting->backlog_hash));
    Arena *arena = arena_new();
    Error error;
    int64_t spent = runner_spent(job->runner);
    const Trial *trial = runner_run(job->runner, &pending->graph, 1, arena, &error);
    if (!trial)
        job_fail(job, &error);
    bool is_unexplained = trial->judgement.verdict == VERDICT_UNEXPLAINED;
    if (is_unexplained) {
        job->pending->spent[waiting->tier] += runner_spent(job->runner) - spent;
        pending->failure = failure_of(&trial->test, &trial->judgement);
        pending->merit = MERIT_WEAK;
        waiting->tier = TIER_UNEXPLAINED;
        job_report(job, json_pack("{ss ss}", "type", "reducing", "hash", ""));
    }
    arena_free(arena);
    return is_unexplained;
}

void reduce_queue_run(Job *job, Budgeting budgeting) {
    stats_enter(job->stats, PHASE_REDUCE);
    take_up_backlog(job);
    // A target that runs nothing has a broken set-up, not a fault to store.
    const int64_t *verdicts = job->stats->verdicts;
    bool has_worked = job->stats->cases > verdicts[VERDICT_CRASH];
    for (Waiting *next; has_worked && (next = choose(job, budgeting));) {
        // What was learned while it waited may have made it a lookalike.
        Tier tier = tier_of(&job->known, &next->pending);
        if (tier == TIER_LOOKALIKE && next->tier != tier && !find_account(job, &next->pending)) {
            next->tier = tier;
            continue;
        }
        if (!demote_if_unexplained(job, next))
            reduce_or_excuse(job, take_out(job, next));
        job_exchange(job);
        take_up_backlog(job);
    }
}
