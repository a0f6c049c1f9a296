// Writes what a campaign has gathered. While another program holds the database's lock it stays in
// memory and the search goes on, so a forgotten sqlite3 shell does not cost a night.
#include "fuzz/supervisor/supervisor.h"

#include "db/json.h"
#include "fuzz/supervisor/status.h"
#include "report/quote.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { CORPUS_SIZE = 2000, BACKLOG_SIZE = 500 };

// In seconds: one attempt, a lock that is too short to mention, and the wait after a signal.
static const double ATTEMPT = 0.5, PASSING_LOCK = 2, HURRIED_WAIT = 2;

Unsaved unsaved_new(void) {
    return (Unsaved){json_array(),  json_array(),  json_object(),
                     json_object(), json_object(), json_object()};
}

void unsaved_free(Unsaved *unsaved) {
    json_t *owned[] = {unsaved->repros, unsaved->samples, unsaved->hits,
                       unsaved->corpus, unsaved->backlog, unsaved->settled};
    for (int i = 0; i < COUNT_OF(owned); i++)
        json_decref(owned[i]);
}

static bool is_empty(const Unsaved *unsaved) {
    return !json_array_size(unsaved->repros) && !json_array_size(unsaved->samples) &&
           !json_object_size(unsaved->hits) && !json_object_size(unsaved->corpus) &&
           !json_object_size(unsaved->backlog) && !json_object_size(unsaved->settled);
}

static json_t *describe_options(const CampaignOptions *options) {
    const TargetOptions *target = &options->target;
    json_t *settings = json_array();
    for (int i = 0; i < target->option_count; i++)
        json_array_append_new(settings, json_text(target->options[i]));
    return json_pack("{sf sI si sb sb so so so so}", "seconds", options->seconds, "cases",
                     (json_int_t)options->cases, "jobs", options->jobs, "no_corpus",
                     options->no_corpus, "from", options->from != NULL, "passes",
                     json_text(target->passes), "backend", json_text(target->backend), "mode",
                     json_text(target->mode), "options", settings);
}

static int64_t add_campaign(const CampaignOptions *options, const json_t *ready, Db *db,
                            Error *error) {
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, options->seed);
    json_auto_t *described = describe_options(options);
    return db_begin_campaign(db, field_text(ready, "target"), seed, field_text(ready, "versions"),
                             field_text(ready, "device"), described, error);
}

// A missing database is made only now, so that a wrong target leaves nothing behind.
bool store_begin(Supervisor *supervisor, const json_t *ready, Error *error) {
    const CampaignOptions *options = supervisor->options;
    if (!supervisor->db && !(supervisor->db = db_open(options->database, DB_CREATE, error)))
        return false;
    // What comes of a user's graph is private, so no other campaign may build on it.
    snprintf(supervisor->saved_under, sizeof supervisor->saved_under,
             options->from ? "%s from %016" PRIx64 : "%s", field_text(ready, "target"),
             options->from ? graph_hash(options->from) : 0);
    supervisor->campaign = add_campaign(options, ready, supervisor->db, error);
    return supervisor->campaign != 0;
}

// Where one attempt writes.
typedef struct {
    Db *db;
    int64_t campaign;
    bool is_last;
    json_t *new_findings;
} Destination;

static bool write_repro(json_t *json, const Destination *to, Error *error) {
    Repro repro;
    bool is_new;
    if (!repro_from_json(json, &repro, error) ||
        !db_add_repro(to->db, to->campaign, &repro, &is_new, error))
        return false;
    if (is_new)
        json_array_append_new(to->new_findings,
                              json_pack("{ss ss ss ss ss}", "id", repro.finding, "verdict",
                                        repro.verdict, "symptom", repro.symptom, "cause",
                                        repro.cause, "title", repro.title));
    return true;
}

static bool write_saved(Db *db, SavedKind kind, const char *target, json_t *graphs, int size,
                        Error *error) {
    return json_object_size(graphs) == 0 || (db_save_graphs(db, kind, target, graphs, error) &&
                                             db_prune_graphs(db, kind, target, size, error));
}

static bool write_unsaved(const Supervisor *supervisor, const Destination *to, Error *error) {
    const Unsaved *unsaved = &supervisor->unsaved;
    const char *target = supervisor->saved_under, *hash;
    if (!db_begin(to->db, error))
        return false;
    bool ok = true;
    size_t i;
    json_t *item;
    json_array_foreach (unsaved->repros, i, item)
        ok = ok && write_repro(item, to, error);
    json_array_foreach (unsaved->samples, i, item)
        ok = ok && db_add_sample(to->db, to->campaign, item, to->is_last, error);
    json_object_foreach (unsaved->settled, hash, item)
        ok = ok && db_remove_graph(to->db, SAVED_BACKLOG, target, hash, error);
    ok = ok && db_add_hits(to->db, to->campaign, unsaved->hits, error) &&
         write_saved(to->db, SAVED_BACKLOG, target, unsaved->backlog, BACKLOG_SIZE, error) &&
         write_saved(to->db, SAVED_CORPUS, target, unsaved->corpus, CORPUS_SIZE, error) &&
         (!to->is_last || coverage_save(supervisor, to->db, error));
    return db_finish(to->db, ok, error);
}

static void note_lock(Supervisor *supervisor, double attempt_start) {
    if (supervisor->locked_since == 0)
        supervisor->locked_since = attempt_start;
    if (!supervisor->is_waiting && clock_seconds() - supervisor->locked_since >= PASSING_LOCK) {
        supervisor->is_waiting = true;
        status_note(supervisor,
                    "warning: %s is locked by another program; what is found waits in memory until "
                    "that lets go",
                    supervisor->options->database);
    }
    // The oldest would be pruned as soon as they were written.
    json_t *corpus = supervisor->unsaved.corpus;
    while (json_object_size(corpus) > CORPUS_SIZE)
        json_object_del(corpus, json_object_iter_key(json_object_iter(corpus)));
}

// A finding is announced only here, once it is on disk.
static void note_stored(Supervisor *supervisor, json_t *new_findings) {
    unsaved_free(&supervisor->unsaved);
    supervisor->unsaved = unsaved_new();
    if (supervisor->is_waiting)
        status_note(supervisor, "%s is free again after %s, and all that waited is stored",
                    supervisor->options->database,
                    duration_text(clock_seconds() - supervisor->locked_since).text);
    supervisor->locked_since = 0;
    supervisor->is_waiting = false;
    json_array_extend(supervisor->new_findings, new_findings);
    size_t i;
    json_t *finding;
    json_array_foreach (new_findings, i, finding) {
        supervisor->last_finding = clock_seconds();
        status_note(supervisor, "new %.8s %s: %s", field_text(finding, "id"),
                    field_text(finding, "verdict"), field_text(finding, "title"));
    }
}

static bool attempt(Supervisor *supervisor, bool is_last, Error *error) {
    if (is_empty(&supervisor->unsaved))
        return true;
    json_auto_t *new_findings = json_array();
    Destination to = {supervisor->db, supervisor->campaign, is_last, new_findings};
    double start = clock_seconds();
    db_set_wait(supervisor->db, ATTEMPT);
    if (write_unsaved(supervisor, &to, error))
        note_stored(supervisor, new_findings);
    else if (db_met_lock(supervisor->db))
        note_lock(supervisor, start);
    else
        return false;
    return true;
}

bool store_flush(Supervisor *supervisor, Error *error) { return attempt(supervisor, false, error); }

// Always gives false: the campaign's own database is incomplete, and the message says what to do.
static bool set_aside(Supervisor *supervisor, Error *error) {
    Arena *arena = arena_new();
    const char *database = supervisor->options->database;
    const char *path = arena_format(arena, "%s.unsaved-%d", database, (int)getpid());
    Destination to = {db_open(path, DB_CREATE, error), .is_last = true};
    if (to.db)
        to.campaign = add_campaign(supervisor->options, supervisor->ready, to.db, error);
    if (to.campaign && write_unsaved(supervisor, &to, error))
        error_set(error,
                  "%s is still locked by another program, so what waited is in %s; close that "
                  "program, and run: unfuse merge --db %s %s",
                  database, path, shell_quote(database, arena), shell_quote(path, arena));
    else
        error_prefix(error, "%s is still locked by another program, and ", database);
    db_close(to.db);
    arena_free(arena);
    return false;
}

static bool outwait_lock(Supervisor *supervisor, bool is_last, int signals, Error *error) {
    double start = clock_seconds();
    while (attempt(supervisor, is_last, error)) {
        bool hurries = poll(&(struct pollfd){signals, POLLIN}, 1, 0) > 0;
        if (is_empty(&supervisor->unsaved) ||
            clock_seconds() - start >= (hurries ? HURRIED_WAIT : db_usual_wait()))
            return true;
    }
    return false;
}

bool store_finish(Supervisor *supervisor, int signals, Error *error) {
    // The last sample counts the new findings, which are known only once they are stored.
    if (!outwait_lock(supervisor, false, signals, error))
        return false;
    bool is_locked = !is_empty(&supervisor->unsaved);
    json_array_append_new(supervisor->unsaved.samples, status_stats(supervisor, true));
    if (!is_locked && !outwait_lock(supervisor, true, signals, error))
        return false;
    return is_empty(&supervisor->unsaved) || set_aside(supervisor, error);
}
