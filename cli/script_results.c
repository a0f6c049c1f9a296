// The module sends messages, and waits for an empty reply to each:
//
//   {results, text}   all that is known so far, as JSON and for people
//   {if_lost}         a result that holds if the process dies before its next message
//   {end, error}      the last
#include "cli/script_results.h"

#include "exec/frameworks/list.h"
#include "exec/frameworks/script.h"
#include "oracle/verdict.h"
#include "report/terminal.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool script_check_file(const char *path, Error *error) {
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return error_set(error, "%s: cannot open it: %s", path, strerror(errno));
    return !S_ISDIR(status.st_mode) || error_set(error, "%s is a folder; name a file", path);
}

void script_check_target(const char *target, struct argp_state *state) {
    const Framework *framework = target ? framework_find(target) : REFERENCE_FRAMEWORK;
    DeviceKind device = device_of_target(target);
    if (!framework || device == DEVICE_KIND_COUNT ||
        (device != DEVICE_ANY && !framework_has_device(framework, device)))
        argp_error(state, "--target is %s, with :cpu or :cuda if you like, or torch:ptx; not '%s'",
                   framework_names(arena_new()), target);
}

// The script leads a process group of its own, which the terminal's signals do not reach.
static volatile sig_atomic_t script_process, signal_count;

static void interrupt_script(int number) {
    (void)number;
    kill(script_process, signal_count++ ? SIGKILL : SIGINT);
}

typedef struct {
    json_t *results; // an array
    const char *text;
} Outcome;

static void add_loss(Outcome *outcome, json_t *if_lost, const char *how, Arena *arena) {
    // A kill from outside, as for lack of memory, is nobody's fault.
    bool is_crash =
        if_lost && strstr(how, "killed") && !strstr(how, "SIGKILL") && !strstr(how, "SIGTERM");
    const char *what = arena_format(arena, "the process %s%s%s", how, if_lost ? " in " : "",
                                    if_lost ? field_text(if_lost, "title") : "");
    json_t *result = if_lost ? json_copy(if_lost) : json_object();
    json_object_update_new(
        result,
        json_pack("{ss ss so so}", "verdict", is_crash ? "crash" : "incomplete", "symptom",
                  is_crash ? "signal" : "none", "title", json_text(what), "unchecked",
                  is_crash ? json_array()
                           : json_pack("[o]", json_text(arena_format(
                                                  arena, "%s; let it run to its end", what)))));
    json_array_append_new(outcome->results, result);
    outcome->text = arena_format(arena, "%s: %s\n%s%s", field_text(result, "verdict"), what,
                                 *outcome->text ? "Until then: " : "", outcome->text);
}

static bool collect(Worker *worker, Message request, Outcome *outcome, Arena *arena, Error *error) {
    json_auto_t *if_lost = NULL;
    for (;; request = (Message){json_object()}) {
        Message message = {0};
        ChannelStatus status = channel_call(&worker->channel, &request, HUGE_VAL, &message);
        json_decref(request.header);
        json_auto_t *header = message.header;
        if (status != CHANNEL_OK) {
            add_loss(outcome, if_lost, script_ending(worker, arena), arena);
            return true;
        }
        json_decref(if_lost);
        if_lost = json_incref(json_object_get(header, "if_lost"));
        if (json_is_array(json_object_get(header, "results"))) {
            json_decref(outcome->results);
            *outcome = (Outcome){json_incref(json_object_get(header, "results")),
                                 arena_string(arena, field_text(header, "text"))};
        }
        if (json_object_get(header, "end"))
            return !*field_text(header, "error") ||
                   error_set(error, "%s", field_text(header, "error"));
    }
}

static int status_of(const json_t *results) {
    int status = STATUS_DONE;
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        bool agrees = field_is(result, "verdict", VERDICT_NAMES[VERDICT_AGREE]) ||
                      field_is(result, "verdict", VERDICT_NAMES[VERDICT_NOISE]);
        status =
            status_worse(status, agrees ? STATUS_DONE
                                 : field_is(result, "verdict", VERDICT_NAMES[VERDICT_INCOMPLETE])
                                     ? STATUS_INCOMPLETE
                                     : STATUS_DIVERGED);
    }
    return status;
}

int script_run_and_print(const char *module, const ScriptOptions *options, json_t *request) {
    Arena *arena = arena_new();
    Error error;
    Worker worker = {0};
    Outcome outcome = {json_array(), ""};
    const Framework *framework = framework_for_file(options->target, options->path);
    json_object_set_new(request, "target",
                        json_string(options->target ? options->target : framework->dialect.name));
    Message first =
        script_request(request, options->path, options->arguments, options->argument_count, arena);
    bool ok = script_check_file(options->path, &error) &&
              script_start(&worker, framework, module, options->python, arena, &error);
    if (ok) {
        script_process = worker.channel.pid;
        signal(SIGINT, interrupt_script);
        signal(SIGTERM, interrupt_script);
        ok = collect(&worker, first, &outcome, arena, &error);
        signal(SIGINT, SIG_DFL);
        signal(SIGTERM, SIG_DFL);
    } else {
        json_decref(request);
    }
    script_finish(&worker);
    if (options->json && (ok || json_array_size(outcome.results)))
        print_json(outcome.results);
    else
        terminal_print_block(outcome.text, "", stdout);
    int status = ok ? status_of(outcome.results) : cli_fail(&error);
    json_decref(outcome.results);
    arena_free(arena);
    return status;
}
