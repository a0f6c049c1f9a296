#include "analysis/recheck.h"

#include "analysis/trial.h"
#include "db/json.h"
#include "db/triage.h"
#include "report/export.h"
#include "report/versions.h"

#include <string.h>

typedef struct {
    Db *db;
    Target *target;
    Runner *runner;
    const char *versions; // with the GPU, and the settings that the options added
    Arena *arena;         // of one pack
} Session;

typedef struct {
    json_t *finding; // a copy, with its repro and details
    Repro repro;
    Recheck result;
} Replay;

static bool has_outcome(const Replay *replay, const char *outcome) {
    return strcmp(replay->result.outcome, outcome) == 0;
}

static void read_trial(const Trial *trial, Replay *replay) {
    Verdict verdict = trial->judgement.verdict;
    Recheck *result = &replay->result;
    result->verdict = VERDICT_NAMES[verdict];
    result->symptom = SYMPTOM_NAMES[trial->judgement.symptom];
    result->message = verdict == VERDICT_INCOMPLETE ? case_unchecked(&trial->test)
                      : verdict == VERDICT_REJECTED ? case_message(&trial->test)
                                                    : "";
    if (verdict_is_divergence(verdict))
        result->outcome = strcmp(result->verdict, replay->repro.verdict) == 0 ? "shows" : "changed";
    else if (verdict_clears(verdict))
        result->outcome = "gone";
}

// Loads the repro of each replay's finding, and runs them all from one compile.
static bool run_replays(Session *session, Replay *replays, int count, Error *error) {
    Arena *arena = session->arena;
    const Graph **graphs = ARENA_ARRAY(arena, const Graph *, count);
    Replay **owners = ARENA_ARRAY(arena, Replay *, count);
    int runnable = 0;
    for (Replay *replay = replays; replay < replays + count; replay++) {
        if (!db_load_repro(session->db, replay->finding, &replay->repro, error))
            return false;
        replay->result =
            (Recheck){replay->repro.finding, session->target->name, session->versions, "skipped"};
        Error reason;
        const Graph *graph = export_parse(&replay->repro, arena, &reason);
        if (!graph || !target_accepts(session->target, graph, &reason)) {
            replay->result.message = arena_string(arena, reason.message);
            continue;
        }
        owners[runnable] = replay;
        graphs[runnable++] = target_apply_settings(session->target, graph, arena);
    }
    if (runnable == 0)
        return true;
    if (session->target->poisoned)
        return error_set(error, "a device fault ended this process's use of the GPU; recheck the "
                                "remaining findings by their ids");
    const Trial *trials = runner_run(session->runner, graphs, runnable, arena, error);
    for (int i = 0; trials && i < runnable; i++)
        read_trial(&trials[i], owners[i]);
    return trials != NULL;
}

// Whether an earlier recheck on this target had that outcome in a newer release than this one.
static bool newer_release_has(const Session *session, const Replay *replay, const char *outcome) {
    size_t i;
    json_t *earlier;
    json_array_foreach (json_object_get(replay->finding, "rechecks"), i, earlier)
        if (field_is(earlier, "target", session->target->name) &&
            field_is(earlier, "outcome", outcome) &&
            release_compare(field_text(earlier, "versions"), session->versions) > 0)
            return true;
    return false;
}

static bool follows(const Session *session, const char *versions) {
    return session->target->has_branches ? versions_follow(versions, session->versions)
                                         : release_compare(session->versions, versions) >= 0;
}

// Whether this build comes after one that had the fault: the one that found it, or one rechecked.
static bool follows_faulty_build(const Session *session, const json_t *finding,
                                 const Repro *repro) {
    size_t i;
    json_t *earlier;
    json_array_foreach (json_object_get(finding, "rechecks"), i, earlier) {
        const char *versions = field_text(earlier, "versions");
        if (field_is(earlier, "target", session->target->name) &&
            field_is(earlier, "outcome", "shows") &&
            versions_keep_conditions(versions, session->versions) && follows(session, versions))
            return true;
    }
    return follows(session, repro->versions);
}

// Why the fault might not have shown here even if nobody has fixed it, or NULL.
static const char *find_doubt(const Session *session, const json_t *finding, const Repro *repro) {
    const Target *target = session->target;
    bool is_on_gpu = device_of_target(target->name) == DEVICE_CUDA;
    if (strcmp(repro->target, target->name) != 0)
        return "it was found on another target";
    if (is_on_gpu && strcmp(repro->device, target->device) != 0)
        return "it was found on another GPU";
    if (target->setting_count > 0 || !versions_keep_conditions(repro->versions, target->versions))
        return "it was found with other settings, or another instruction set";
    if (!follows_faulty_build(session, finding, repro))
        return "this is neither a newer release nor a build with the --label of one that showed it";
    return repro->failures < repro->runs ? "it does not show on every run" : NULL;
}

// A fix for the smallest spelling of a fault may miss the others. The first of them that is not
// gone gives the result.
static bool try_variants(Session *session, Replay *replay, const char **doubt, Error *error) {
    const json_t *variants = json_object_get(replay->finding, "variants");
    int count = (int)json_array_size(variants);
    if (count < 2)
        return true;
    json_auto_t *copies = json_array();
    Replay *others = ARENA_ARRAY(session->arena, Replay, count);
    for (int i = 0; i < count; i++) {
        others[i].finding = json_pack("{ss ss}", "id", replay->repro.finding, "repro",
                                      field_text(json_array_get(variants, i), "id"));
        json_array_append_new(copies, others[i].finding);
    }
    if (!run_replays(session, others, count, error))
        return false;
    for (const Replay *other = others; other < others + count; other++) {
        if (has_outcome(other, "gone")) {
            // The GPU speaks for its emulation.
            if (!*doubt && strcmp(other->repro.target, replay->repro.target) == 0)
                *doubt = find_doubt(session, replay->finding, &other->repro);
            continue;
        }
        const char *reason = other->result.message;
        replay->result = other->result;
        replay->result.finding = replay->repro.finding;
        replay->result.message = arena_format(session->arena, "in its variant %s%s%s",
                                              other->repro.id, *reason ? ": " : "", reason);
        break;
    }
    return true;
}

static bool consider_fixed(Session *session, Replay *replay, Error *error) {
    const char *doubt = newer_release_has(session, replay, "shows")
                            ? "a newer release shows it"
                            : find_doubt(session, replay->finding, &replay->repro);
    if (!doubt && !try_variants(session, replay, &doubt, error))
        return false;
    if (has_outcome(replay, "gone") && doubt)
        replay->result.message = arena_format(session->arena, "not marked fixed: %s", doubt);
    else if (has_outcome(replay, "gone"))
        replay->result.status = "fixed";
    return true;
}

static bool is_back(const Session *session, const Replay *replay) {
    return has_outcome(replay, "shows") &&
           strcmp(replay->repro.target, session->target->name) == 0 &&
           session->target->setting_count == 0 &&
           release_compare(session->versions, replay->repro.versions) >= 0 &&
           !newer_release_has(session, replay, "gone");
}

static bool record(Session *session, Replay *replay, json_t *finding, Error *error) {
    if (!db_add_details(session->db, replay->finding, error))
        return false;
    Recheck *result = &replay->result;
    // These two marks say something that a fix does not change.
    bool is_settled =
        field_is(finding, "status", "expected") || field_is(finding, "status", "duplicate");
    if (field_is(finding, "status", "fixed"))
        result->status = is_back(session, replay) ? "new" : NULL;
    else if (!is_settled && has_outcome(replay, "gone") && !consider_fixed(session, replay, error))
        return false;
    json_object_set_new(finding, "outcome", json_string(result->outcome));
    json_object_set_new(finding, "verdict_now", json_text(result->verdict));
    json_object_set_new(finding, "reason", json_text(result->message));
    json_object_set_new(finding, "marked", json_text(result->status));
    if (result->status)
        json_object_set_new(finding, "status", json_string(result->status));
    return db_add_recheck(session->db, result, error);
}

static bool recheck_pack(Session *session, json_t *findings, size_t first, int count,
                         Error *error) {
    json_auto_t *copies = json_array();
    Replay *replays = ARENA_ARRAY(session->arena, Replay, count);
    for (int i = 0; i < count; i++) {
        replays[i].finding = json_copy(json_array_get(findings, first + i));
        json_array_append_new(copies, replays[i].finding);
    }
    bool ok = run_replays(session, replays, count, error);
    for (int i = 0; ok && i < count; i++)
        ok = record(session, &replays[i], json_array_get(findings, first + i), error);
    return ok;
}

bool recheck_findings(Db *db, Target *target, json_t *findings,
                      void (*progress)(size_t done, size_t count), Error *error) {
    Arena *arena = arena_new();
    Session session = {db, target, runner_new(target), target->versions, arena_new()};
    if (device_of_target(target->name) == DEVICE_CUDA)
        session.versions = arena_format(arena, "%s, %s", session.versions, target->device);
    for (int i = 0; i < target->setting_count; i++)
        session.versions = arena_format(arena, "%s, %s=%s", session.versions,
                                        target->settings[i].key, target->settings[i].value);
    bool ok = true;
    size_t total = json_array_size(findings), pack_size = (size_t)target->pack_size;
    for (size_t done = 0; ok && done < total;) {
        size_t count = total - done < pack_size ? total - done : pack_size;
        ok = recheck_pack(&session, findings, done, (int)count, error);
        arena_reset(session.arena);
        done += count;
        if (ok)
            progress(done, total);
    }
    runner_free(session.runner);
    arena_free(session.arena);
    arena_free(arena);
    return ok;
}
