#include "cli/fuzz_inputs.h"

#include "analysis/describe.h"
#include "cli/findings.h"
#include "fuzz/inputs/draw.h"
#include "fuzz/inputs/search.h"
#include "fuzz/supervisor/status.h"
#include "report/export.h"
#include "report/quote.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t is_stopped;

// What was made of a split when it was first met.
typedef struct {
    const void *set; // names the split
    double peak;
    Minimized result;
    bool is_stored;
} Record;

typedef struct {
    const InputsOnly *search;
    Arena *arena;
    Runner *runner;
    InputSearchOptions options;
    double start, next_line; // the latter in seconds from the start
    json_t *mildest;         // an object for each divergence that has been reported
    int new_count, met_splits, record_count;
    Record *records;
    Delivery aside; // with no database until the real one has refused a finding
    Error refusal;
} Session;

static void note_signal(int number) {
    (void)number;
    is_stopped = 1;
}

// Any of these ends the search. Schedulers repeat theirs, so only a second Ctrl-C ends the process.
static void catch_signals(void) {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) // as under nohup
        sigaction(SIGHUP, &action, NULL);
    action.sa_flags |= SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
}

static bool store_record(Session *session, Record *record, Error *error) {
    if (record->is_stored || record->result.state != MINIMIZED_DONE)
        return true;
    bool is_new = false;
    record->is_stored = delivery_store(&session->search->delivery, &record->result, &is_new, error);
    session->new_count += is_new;
    return record->is_stored;
}

// Confirms and explains the split's input, unless that has been done.
static Record *record_split(Session *session, const Split *split, Error *error) {
    for (Record *at = session->records; at < session->records + session->record_count; at++)
        if (at->set == split->set && at->peak == split->peak)
            return at;
    const Graph *graph = graph_with_inputs(session->options.graph, split->set, session->arena);
    Record record = {split->set, split->peak};
    if (!(graph_fits_database(graph)
              ? record_case(session->runner, graph, session->arena, &record.result, error)
              : minimize_case(session->runner, graph, NULL, session->arena, &record.result, error)))
        return NULL;
    Record *kept = ARENA_PUSH(session->arena, session->records, session->record_count);
    *kept = record;
    return kept;
}

// Each kind of divergence is stored at once, so that a search which is killed has lost only the
// milder inputs. Whatever fails here is tried again at the end.
static void store_new_splits(Session *session, const InputSearchResult *so_far) {
    double start = clock_seconds();
    for (; session->met_splits < so_far->split_count; session->met_splits++) {
        Error error;
        Record *record = record_split(session, &so_far->splits[session->met_splits], &error);
        if (!record || !store_record(session, record, &error))
            fprintf(stderr, "unfuse: warning: a finding is not stored yet: %s\n", error.message);
    }
    session->start += clock_seconds() - start;
}

static bool goes_on(void *context, const InputSearchResult *so_far) {
    Session *session = context;
    store_new_splits(session, so_far);
    double now = clock_seconds() - session->start, limit = session->search->campaign->seconds;
    if (now >= session->next_line) {
        fprintf(stderr, "%s: %" PRId64 " cases, %d kind%s of divergence\n", duration_text(now).text,
                so_far->cases, so_far->split_count, plural(so_far->split_count));
        session->next_line = now + fmin(fmax(now / 2, 10), 300);
    }
    return !is_stopped && (limit == 0 || now < limit);
}

// As a campaign does, it puts what the database would not take in a file beside it.
static bool store_or_set_aside(Session *session, Record *record, Error *error) {
    if (!session->aside.database && store_record(session, record, &session->refusal))
        return true;
    const char *database = session->search->delivery.database;
    session->aside.database = arena_format(session->arena, "%s.unsaved-%d", database, getpid());
    bool is_new;
    return record->is_stored || delivery_store(&session->aside, &record->result, &is_new, error);
}

static bool report_set_aside(const Session *session, Error *error) {
    const char *aside = session->aside.database;
    return !aside ||
           error_set(error, "%s; what was found is in %s, so run: unfuse merge --db %s %s",
                     session->refusal.message, aside,
                     shell_quote(session->search->delivery.database, session->arena),
                     shell_quote(aside, session->arena));
}

// The first that is reported goes where -o says. A graph that is too large for the database must
// not be lost, so it gets a file in any case.
static bool write_graph(Session *session, const Graph *graph, const Repro *repro, const char **path,
                        Error *error) {
    Delivery delivery = session->search->delivery;
    if (json_array_size(session->mildest) > 0)
        delivery.output = NULL;
    if (!delivery.output && !graph_fits_database(graph))
        delivery = (Delivery){arena_format(session->arena, "mildest-%.8s.graph", repro->id),
                              .force = true};
    *path = delivery.output;
    Graph named = *graph;
    named.target = export_target(repro, session->arena);
    return !delivery.output || delivery_write(&delivery, &named, error);
}

static void print_split(const Split *split, const Repro *repro, const char *path) {
    printf("\n%.8s  ", repro->finding);
    delivery_explain(repro, stdout);
    if (split->peak == SPECIAL_PEAK)
        printf("  mildest:   has NaN or an infinity");
    else
        printf("  mildest:   values up to %.3g in magnitude", split->peak);
    printf(", of %" PRId64 " such case%s%s%s\n", split->hits, plural(split->hits),
           path ? "; written to " : "", path ? path : "");
    fflush(stdout);
}

static bool report_split(Session *session, const Split *split, Error *error) {
    const Graph *graph = graph_with_inputs(session->options.graph, split->set, session->arena);
    Record *record = record_split(session, split, error);
    if (!record)
        return false;
    if (record->result.state != MINIMIZED_DONE) {
        fprintf(stderr, "a case that was %s did not show again in a fresh process\n",
                VERDICT_NAMES[split->verdict]);
        return true;
    }
    const Repro *repro = &record->result.repro;
    const char *path = NULL;
    bool ok = store_or_set_aside(session, record, error) &&
              write_graph(session, graph, repro, &path, error);
    json_array_append_new(
        session->mildest,
        json_pack("{ss ss ss ss ss ss ss ss ss sf sI so?}", "id", repro->finding, "repro",
                  repro->id, "verdict", repro->verdict, "symptom", repro->symptom, "cause",
                  repro->cause, "title", repro->title, "origin", repro->origin, "amplifier",
                  repro->amplifier, "mechanism", repro->mechanism, "magnitude", split->peak, "hits",
                  (json_int_t)split->hits, "file", path ? json_text(path) : NULL));
    if (!session->search->json)
        print_split(split, repro, ok ? path : NULL);
    return ok;
}

static json_t *summarize(const Session *session, const InputSearchResult *found, double seconds) {
    json_t *verdicts = json_object();
    for (int i = 0; i < VERDICT_COUNT; i++)
        json_object_set_new(verdicts, VERDICT_NAMES[i], json_integer(found->verdicts[i]));
    json_auto_t *findings = json_object();
    for (size_t i = 0; i < json_array_size(session->mildest); i++)
        json_object_set_new(findings, field_text(json_array_get(session->mildest, i), "id"),
                            json_true());
    return json_pack("{ss ss si sI sf si si so sO}", "target", runner_target(session->runner)->name,
                     "seed", arena_format(session->arena, "%" PRIu64, session->options.seed),
                     "graphs", 1, "cases", (json_int_t)found->cases, "seconds", seconds, "findings",
                     (int)json_object_size(findings), "new_findings", session->new_count,
                     "cases_by_verdict", verdicts, "mildest", session->mildest);
}

static void print_ending(const Session *session) {
    if (json_array_size(session->mildest) == 0) {
        puts("No input split the sides. Search for longer, or widen --range.");
        return;
    }
    Findings findings = {.path = session->search->delivery.database};
    printf("\nNext:\n  unfuse show %.8s%s\n", field_text(json_array_get(session->mildest, 0), "id"),
           findings_db_option(&findings, session->arena));
}

static json_t *search_on(Session *session, Error *error) {
    Target *target = runner_target(session->runner);
    InputSearchOptions *options = &session->options;
    options->graph = target_apply_settings(target, options->graph, session->arena);
    if (!target_accepts(target, options->graph, error))
        return NULL;
    catch_signals();
    fprintf(stderr, "searching %s on %s with seed %" PRIu64 "; the other inputs stay as they are\n",
            ranges_text(options->graph, &options->ranges, session->arena), target->name,
            options->seed);
    session->start = clock_seconds();
    InputSearchResult found;
    if (!input_search_run(target, options, session->arena, &found, error))
        return NULL;
    double seconds = clock_seconds() - session->start;
    if (!session->search->json)
        printf("Ran %" PRId64 " case%s of one graph on %s in %s.\n", found.cases,
               plural(found.cases), target->name, duration_text(seconds).text);
    fflush(stdout);
    for (int i = 0; i < found.split_count; i++)
        if (!report_split(session, &found.splits[i], error))
            return NULL;
    if (!report_set_aside(session, error))
        return NULL;
    if (!session->search->json)
        print_ending(session);
    return summarize(session, &found, seconds);
}

json_t *search_inputs(const InputsOnly *search, Error *error) {
    const CampaignOptions *campaign = search->campaign;
    json_auto_t *mildest = json_array();
    Session session = {search, arena_new(), .next_line = 10, .mildest = mildest};
    session.options =
        (InputSearchOptions){campaign->from, .seed = campaign->seed, .cases = campaign->cases,
                             .goes_on = goes_on, .context = &session};
    bool is_ready = ranges_read(campaign->from, search->ranges, search->range_count, session.arena,
                                &session.options.ranges, error) &&
                    delivery_check(&search->delivery, error);
    Target *target = is_ready ? cli_open_target(&campaign->target, error) : NULL;
    json_t *summary = NULL;
    if (target) {
        session.runner = runner_new(target);
        summary = search_on(&session, error);
        runner_free(session.runner);
        target->close(target);
    }
    for (int i = 0; i < session.record_count; i++)
        repro_release(&session.records[i].result.repro);
    arena_free(session.arena);
    return summary;
}
