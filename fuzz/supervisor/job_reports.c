// Takes what jobs report, and passes on to all jobs what any of them has learned.
#include "fuzz/supervisor/supervisor.h"

#include "db/json.h"
#include "ir/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { MAX_BROADCAST_SIZE = 48 << 20 }; // beyond it the corpus is no longer passed on

static const double SEARCHING_SHARE = 0.85;

static const char *target_name(const Supervisor *supervisor) {
    return field_text(supervisor->ready, "target");
}

static void post_trigger(Supervisor *supervisor, const char *finding, json_t *trigger, pid_t from) {
    message_send(supervisor->broadcast, json_pack("{ss ss sO? si}", "type", "trigger", "finding",
                                                  finding, "trigger", trigger, "from", from));
}

static void post_corpus(Supervisor *supervisor, json_t *text, pid_t from) {
    if (lseek(supervisor->broadcast, 0, SEEK_END) < MAX_BROADCAST_SIZE)
        message_send(supervisor->broadcast,
                     json_pack("{ss sO si}", "type", "corpus", "text", text, "from", from));
}

static void post_pending(Supervisor *supervisor, int index, const char *hash, json_t *text) {
    message_send(supervisor->broadcast,
                 json_pack("{ss ss sO si si}", "type", "backlog", "hash", hash, "text", text, "job",
                           index, "generation", supervisor->processes[index].generation));
}

static void note_pending(Process *process, const char *hash, json_t *text) {
    if (!process->pending)
        process->pending = json_object();
    json_object_set(process->pending, hash, text);
}

static void settle_pending(Supervisor *supervisor, int index, const char *hash) {
    if (json_object_del(supervisor->processes[index].pending, hash) != 0)
        return;
    json_object_del(supervisor->unsaved.backlog, hash);
    json_object_set_new(supervisor->unsaved.settled, hash, json_true());
}

void job_reports_hand_over(Supervisor *supervisor, int index) {
    Process *process = &supervisor->processes[index];
    settle_pending(supervisor, index, process->reducing);
    const char *hash;
    json_t *text;
    json_object_foreach (process->pending, hash, text)
        post_pending(supervisor, index, hash, text);
}

static bool is_readable(Supervisor *supervisor, const char *type, const char *hash, json_t *text) {
    Arena *arena = arena_new();
    Error error;
    bool readable =
        graph_parse(json_string_value(text), json_string_length(text), hash, NULL, arena, &error);
    if (!readable)
        status_note(supervisor, "warning: skipping a damaged %s entry: %.*s", type,
                    (int)strcspn(error.message, "\n"), error.message);
    arena_free(arena);
    return readable;
}

static bool post_saved(Supervisor *supervisor, SavedKind kind, Error *error) {
    const char *type = kind == SAVED_CORPUS ? "corpus" : "backlog", *hash;
    json_auto_t *graphs = db_load_graphs(supervisor->db, kind, supervisor->saved_under, error);
    json_t *text;
    int count = 0;
    json_object_foreach (graphs, hash, text) {
        if (!is_readable(supervisor, type, hash, text))
            continue;
        int index = count++ % supervisor->options->jobs;
        if (kind == SAVED_CORPUS) {
            post_corpus(supervisor, text, 0);
        } else {
            note_pending(&supervisor->processes[index], hash, text);
            post_pending(supervisor, index, hash, text);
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
    return triggers &&
           (options->no_corpus ||
            ((options->from || post_saved(supervisor, SAVED_CORPUS, error)) &&
             post_saved(supervisor, SAVED_BACKLOG, error) && coverage_restore(supervisor, error)));
}

static bool begin(Supervisor *supervisor, json_t *ready, Error *error) {
    const CampaignOptions *options = supervisor->options;
    if (!store_begin(supervisor, ready, error))
        return false;
    supervisor->ready = json_incref(ready);
    supervisor->start = clock_seconds();
    // This is the last read. Once the start is announced, no lock can hold the search up.
    if (!post_what_is_known(supervisor, error))
        return false;
    status_note(supervisor, "fuzzing %s on %s (%s) with seed %" PRIu64, target_name(supervisor),
                field_text(ready, "device"), field_text(ready, "versions"), options->seed);
    if (*field_text(ready, "warning"))
        status_note(supervisor, "warning: %s", field_text(ready, "warning"));
    supervisor->start = clock_seconds();
    supervisor->shared->closing_time =
        options->seconds > 0 ? supervisor->start + SEARCHING_SHARE * options->seconds : HUGE_VAL;
    supervisor->shared->ending_time =
        options->seconds > 0 ? supervisor->start + options->seconds : HUGE_VAL;
    atomic_store(&supervisor->shared->is_open, true);
    bool ok = true;
    for (int i = 1; ok && i < options->jobs; i++)
        ok = process_start(supervisor, i, error);
    return ok;
}

// A repro is written at once, unless that would only mean waiting for a lock again.
static bool take_repro(Supervisor *supervisor, json_t *json, pid_t from, Error *error) {
    // How many more arrive before the jobs are ended depends on the machine's load.
    if (supervisor->options->stop_at_fault && supervisor->has_fault)
        return true;
    Repro repro;
    if (!repro_from_json(json, &repro, error))
        return false;
    json_array_append(supervisor->unsaved.repros, json);
    post_trigger(supervisor, repro.finding, repro.trigger, from);
    json_object_set_new(supervisor->findings, repro.finding, json_true());
    for (int verdict = 0; verdict_is_fault((Verdict)verdict); verdict++)
        supervisor->has_fault |= strcmp(repro.verdict, VERDICT_NAMES[verdict]) == 0;
    return supervisor->locked_since > 0 || store_flush(supervisor, error);
}

static void gather_hits(Supervisor *supervisor, json_t *hits) {
    const char *finding;
    json_t *count;
    json_object_foreach (hits, finding, count) {
        json_int_t total =
            field_integer(supervisor->unsaved.hits, finding) + json_integer_value(count);
        json_object_set_new(supervisor->unsaved.hits, finding, json_integer(total));
        json_object_set_new(supervisor->findings, finding, json_true());
    }
}

bool job_reports_take(Supervisor *supervisor, int index, json_t *report, Error *error) {
    const char *hash = field_text(report, "hash");
    json_t *text = json_object_get(report, "text");
    pid_t from = supervisor->processes[index].pid;
    if (field_is(report, "type", "error"))
        return process_forgive(supervisor, index, field_text(report, "message"), error);
    if (field_is(report, "type", "ready"))
        return supervisor->ready || begin(supervisor, report, error);
    if (field_is(report, "type", "repro"))
        return take_repro(supervisor, json_object_get(report, "repro"), from, error);
    if (field_is(report, "type", "settled")) {
        settle_pending(supervisor, index, hash);
    } else if (field_is(report, "type", "reducing")) {
        snprintf(supervisor->processes[index].reducing, ID_CAPACITY, "%s", hash);
    } else if (field_is(report, "type", "hits")) {
        gather_hits(supervisor, json_object_get(report, "hits"));
    } else if (field_is(report, "type", "backlog")) {
        json_object_set(supervisor->unsaved.backlog, hash, text);
        note_pending(&supervisor->processes[index], hash, text);
    } else if (field_is(report, "type", "corpus")) {
        json_object_set(supervisor->unsaved.corpus, hash, text);
        post_corpus(supervisor, text, from);
    }
    return true;
}
