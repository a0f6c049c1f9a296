// Stores what jobs report, and passes on to all jobs what any of them has learned.
#include "fuzz/supervisor.h"

#include "db/json.h"
#include "ir/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    CORPUS_SIZE = 2000,
    BACKLOG_SIZE = 500,
    MAX_BULLETIN_SIZE = 48 << 20, // beyond it the corpus is no longer passed on
};

static const double SEARCHING_SHARE = 0.85;

static const char *target_name(const Supervisor *supervisor) {
    return field_text(supervisor->ready, "target");
}

static void post_trigger(Supervisor *supervisor, const char *finding, json_t *trigger, pid_t from) {
    message_send(supervisor->bulletin, json_pack("{ss ss sO? si}", "type", "trigger", "finding",
                                                 finding, "trigger", trigger, "from", from));
}

static void post_corpus(Supervisor *supervisor, json_t *text, pid_t from) {
    if (lseek(supervisor->bulletin, 0, SEEK_END) < MAX_BULLETIN_SIZE)
        message_send(supervisor->bulletin,
                     json_pack("{ss sO si}", "type", "corpus", "text", text, "from", from));
}

static void post_lead(Supervisor *supervisor, int index, const char *hash, json_t *text) {
    message_send(supervisor->bulletin,
                 json_pack("{ss ss sO si si}", "type", "backlog", "hash", hash, "text", text, "job",
                           index, "generation", supervisor->processes[index].generation));
}

static void note_lead(Process *process, const char *hash, json_t *text) {
    if (!process->leads)
        process->leads = json_object();
    json_object_set(process->leads, hash, text);
}

static bool settle_lead(Supervisor *supervisor, int index, const char *hash, Error *error) {
    if (json_object_del(supervisor->processes[index].leads, hash) != 0)
        return true;
    json_object_del(supervisor->backlog, hash);
    return db_remove_graph(supervisor->db, SHELF_BACKLOG, target_name(supervisor), hash, error);
}

bool ledger_hand_over(Supervisor *supervisor, int index, Error *error) {
    Process *process = &supervisor->processes[index];
    if (!settle_lead(supervisor, index, process->pursuing, error))
        return false;
    const char *hash;
    json_t *text;
    json_object_foreach (process->leads, hash, text) {
        post_lead(supervisor, index, hash, text);
    }
    return true;
}

static bool is_readable(Supervisor *supervisor, const char *shelf, const char *hash, json_t *text) {
    Arena *arena = arena_new();
    Error error;
    bool readable =
        graph_parse(json_string_value(text), json_string_length(text), hash, NULL, arena, &error);
    if (!readable)
        status_note(supervisor, "warning: skipping a damaged %s entry: %.*s", shelf,
                    (int)strcspn(error.message, "\n"), error.message);
    arena_free(arena);
    return readable;
}

static bool post_shelf(Supervisor *supervisor, Shelf shelf, Error *error) {
    const char *type = shelf == SHELF_CORPUS ? "corpus" : "backlog", *hash;
    json_auto_t *graphs = db_load_graphs(supervisor->db, shelf, target_name(supervisor), error);
    json_t *text;
    int count = 0;
    json_object_foreach (graphs, hash, text) {
        if (!is_readable(supervisor, type, hash, text))
            continue;
        int index = count++ % supervisor->options->jobs;
        if (shelf == SHELF_CORPUS) {
            post_corpus(supervisor, text, 0);
        } else {
            note_lead(&supervisor->processes[index], hash, text);
            post_lead(supervisor, index, hash, text);
        }
    }
    return graphs != NULL;
}

static bool post_what_is_known(Supervisor *supervisor, Error *error) {
    json_auto_t *triggers = db_triggers(supervisor->db, target_name(supervisor), error);
    for (size_t i = 0; i < json_array_size(triggers); i++) {
        json_t *row = json_array_get(triggers, i);
        post_trigger(supervisor, field_text(row, "finding"), json_object_get(row, "trigger"), 0);
    }
    const CampaignOptions *options = supervisor->options;
    return triggers && (options->no_corpus || options->from ||
                        (post_shelf(supervisor, SHELF_CORPUS, error) &&
                         post_shelf(supervisor, SHELF_BACKLOG, error)));
}

static json_t *describe_options(const CampaignOptions *options) {
    const TargetOptions *target = &options->target;
    json_t *settings = json_array();
    for (int i = 0; i < target->option_count; i++)
        json_array_append_new(settings, json_text(target->options[i]));
    return json_pack("{sf sI si sb so so so so}", "seconds", options->seconds, "cases",
                     (json_int_t)options->cases, "jobs", options->jobs, "no_corpus",
                     options->no_corpus, "passes", json_text(target->passes), "backend",
                     json_text(target->backend), "mode", json_text(target->mode), "options",
                     settings);
}

// A missing database is made only now, so that a wrong target leaves nothing behind.
static bool begin(Supervisor *supervisor, json_t *ready, Error *error) {
    const CampaignOptions *options = supervisor->options;
    if (!supervisor->db && !(supervisor->db = db_open(options->database, DB_CREATE, error)))
        return false;
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, options->seed);
    json_auto_t *described = describe_options(options);
    supervisor->campaign = db_begin_campaign(supervisor->db, field_text(ready, "target"), seed,
                                             field_text(ready, "versions"),
                                             field_text(ready, "device"), described, error);
    if (!supervisor->campaign)
        return false;
    supervisor->ready = json_incref(ready);
    status_note(supervisor, "fuzzing %s on %s (%s) with seed %s", target_name(supervisor),
                field_text(ready, "device"), field_text(ready, "versions"), seed);
    if (*field_text(ready, "warning"))
        status_note(supervisor, "warning: %s", field_text(ready, "warning"));
    bool ok = post_what_is_known(supervisor, error);
    supervisor->start = clock_seconds();
    supervisor->shared->closing_time =
        options->seconds > 0 ? supervisor->start + SEARCHING_SHARE * options->seconds : HUGE_VAL;
    atomic_store(&supervisor->shared->is_open, true);
    for (int i = 1; ok && i < options->jobs; i++)
        ok = process_start(supervisor, i, error);
    return ok;
}

// It is announced only once it is on disk.
static bool store_repro(Supervisor *supervisor, json_t *json, pid_t from, Error *error) {
    Repro repro;
    bool is_new;
    if (!repro_from_json(json, &repro, error) ||
        !db_add_repro(supervisor->db, supervisor->campaign, &repro, &is_new, error))
        return false;
    post_trigger(supervisor, repro.finding, repro.trigger, from);
    json_object_set_new(supervisor->findings, repro.finding, json_true());
    for (int verdict = 0; verdict_is_fault((Verdict)verdict); verdict++)
        supervisor->has_fault |= strcmp(repro.verdict, VERDICT_NAMES[verdict]) == 0;
    if (!is_new)
        return true;
    json_array_append_new(supervisor->new_findings,
                          json_pack("{ss ss ss ss ss}", "id", repro.finding, "verdict",
                                    repro.verdict, "symptom", repro.symptom, "cause", repro.cause,
                                    "title", repro.title));
    supervisor->last_finding = clock_seconds();
    status_note(supervisor, "new %.8s %s: %s", repro.finding, repro.verdict, repro.title);
    return true;
}

static void gather_hits(Supervisor *supervisor, json_t *hits) {
    const char *finding;
    json_t *count;
    json_object_foreach (hits, finding, count) {
        json_int_t total = field_integer(supervisor->hits, finding) + json_integer_value(count);
        json_object_set_new(supervisor->hits, finding, json_integer(total));
        json_object_set_new(supervisor->findings, finding, json_true());
    }
}

bool ledger_take(Supervisor *supervisor, int index, json_t *report, Error *error) {
    const char *hash = field_text(report, "hash");
    json_t *text = json_object_get(report, "text");
    pid_t from = supervisor->processes[index].pid;
    if (field_is(report, "type", "error"))
        return error_set(error, "%s", field_text(report, "message"));
    if (field_is(report, "type", "ready"))
        return supervisor->ready || begin(supervisor, report, error);
    if (field_is(report, "type", "repro"))
        return store_repro(supervisor, json_object_get(report, "repro"), from, error);
    if (field_is(report, "type", "settled"))
        return settle_lead(supervisor, index, hash, error);
    if (field_is(report, "type", "pursuing")) {
        snprintf(supervisor->processes[index].pursuing, ID_CAPACITY, "%s", hash);
    } else if (field_is(report, "type", "hits")) {
        gather_hits(supervisor, json_object_get(report, "hits"));
    } else if (field_is(report, "type", "backlog")) {
        json_object_set(supervisor->backlog, hash, text);
        note_lead(&supervisor->processes[index], hash, text);
    } else if (field_is(report, "type", "corpus")) {
        json_object_set(supervisor->corpus, hash, text);
        post_corpus(supervisor, text, from);
    }
    return true;
}

static bool flush_shelf(Supervisor *supervisor, Shelf shelf, json_t *graphs, int size,
                        Error *error) {
    if (json_object_size(graphs) == 0)
        return true;
    const char *target = target_name(supervisor);
    return db_save_graphs(supervisor->db, shelf, target, graphs, error) &&
           json_object_clear(graphs) == 0 &&
           db_prune_graphs(supervisor->db, shelf, target, size, error);
}

bool ledger_flush(Supervisor *supervisor, Error *error) {
    return db_add_hits(supervisor->db, supervisor->campaign, supervisor->hits, error) &&
           json_object_clear(supervisor->hits) == 0 &&
           flush_shelf(supervisor, SHELF_BACKLOG, supervisor->backlog, BACKLOG_SIZE, error) &&
           flush_shelf(supervisor, SHELF_CORPUS, supervisor->corpus, CORPUS_SIZE, error);
}
