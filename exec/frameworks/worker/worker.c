#include "exec/frameworks/worker/worker.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

// The first start on a machine builds precompiled headers, perhaps beside many other jobs.
static const double HELLO_SECONDS = 900;
static const double REFRESH_SECONDS = 60;

enum { START_TRIES = 8 };
static const char KILLED[] = "killed by SIGKILL";

static const char *const SIDE_NAMES[SIDE_COUNT] = {"eager", "compiled"};

bool worker_misspoke(Error *error, const char *what) {
    return error_set(error, "the worker broke the protocol: %s; see docs/worker-protocol.md", what);
}

static void forget(Worker *worker, Side side) {
    worker->generation[side]++;
    worker->loads[side] = 0;
    worker->worn[side] = false;
}

static int stop(Worker *worker) {
    forget(worker, SIDE_EAGER);
    forget(worker, SIDE_COMPILED);
    return channel_close(&worker->channel);
}

typedef struct {
    char text[600];
} LastWords;

static LastWords last_words(const Worker *worker) {
    LastWords words = {"\n"};
    channel_log_tail(&worker->channel, words.text + 1, sizeof words.text - 1);
    if (!words.text[1])
        words.text[0] = '\0';
    return words;
}

static void describe_signal(Error *loss, int signal, const LastWords *words) {
    const char *name = sigabbrev_np(signal);
    error_set(loss, "killed by SIG%s%s", name ? name : "?", words->text);
}

// No program brings these on itself: they come from a user, a scheduler or a limit.
static bool is_from_outside(int signal) {
    return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP ||
           signal == SIGXCPU || signal == SIGXFSZ;
}

static bool tells_of_shortage(const LastWords *words) {
    static const char *const SIGNS[] = {"bad_alloc",
                                        "MemoryError",
                                        "out of memory",
                                        "allocate memory",
                                        "No space left on device",
                                        "Disk quota exceeded",
                                        "Resource temporarily unavailable"};
    for (int i = 0; i < COUNT_OF(SIGNS); i++)
        if (strcasestr(words->text, SIGNS[i]))
            return true;
    return false;
}

// A death that the machine caused says nothing about the graph.
static RunStatus judge_death(int signal, const LastWords *words, Error *loss) {
    if (!is_from_outside(signal) && !tells_of_shortage(words))
        return RUN_DIED;
    error_prefix(loss, "the worker ran short of memory or disk, or was stopped from outside: ");
    return RUN_UNCHECKED;
}

static bool breaks_protocol(ChannelStatus status) {
    return status == CHANNEL_GARBLED || status == CHANNEL_STALLED;
}

// Ends a worker that did not answer, and says what became of it.
static RunStatus bury(Worker *worker, ChannelStatus status, double seconds, Error *loss) {
    LastWords words = last_words(worker);
    int ending = stop(worker);
    if (status == CHANNEL_TIMED_OUT) {
        error_set(loss, "no answer within %g seconds", seconds);
        return RUN_TIMED_OUT;
    }
    if (breaks_protocol(status)) {
        worker_misspoke(loss, status == CHANNEL_GARBLED
                                  ? "its stdout held something other than one reply"
                                  : "it reads on without having sent a whole reply, so flush its "
                                    "stdout after each");
        return RUN_DIED;
    }
    int signal = WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
    if (signal)
        describe_signal(loss, signal, &words);
    else
        error_set(loss, "exited with status %d%s", WEXITSTATUS(ending), words.text);
    return judge_death(signal, &words, loss);
}

static ChannelStatus send_modules(Worker *worker) {
    json_t *modules = json_object();
    for (const char *const *entry = worker->modules; *entry; entry += 2)
        json_object_set_new(modules, entry[0], json_string(entry[1]));
    Message message = {json_pack("{so}", "modules", modules)};
    ChannelStatus status = channel_call(&worker->channel, &message, HELLO_SECONDS, NULL);
    json_decref(message.header);
    return status;
}

static bool check_refusal(const json_t *header, Error *error) {
    const char *refusal = json_string_value(json_object_get(header, "error"));
    return refusal ? error_set(error, "%s", refusal) : true;
}

static bool check_version(const json_t *info, Error *error) {
    json_int_t version = json_integer_value(json_object_get(info, "protocol"));
    return version == PROTOCOL_VERSION ||
           error_set(error,
                     "the worker speaks protocol %lld and this unfuse speaks %d; see "
                     "docs/worker-protocol.md",
                     version, PROTOCOL_VERSION);
}

static bool start(Worker *worker, int tries, Error *error) {
    if (!channel_open(&worker->channel, worker->command, error))
        return false;
    Message reply = {0};
    ChannelStatus status = worker->modules ? send_modules(worker) : CHANNEL_OK;
    if (status == CHANNEL_OK)
        status = channel_call(&worker->channel, &worker->hello, HELLO_SECONDS, &reply);
    if (status != CHANNEL_OK) {
        Error loss;
        bury(worker, status, HELLO_SECONDS, &loss);
        // That comes from outside, as when memory is short.
        if (tries > 1 && strstr(loss.message, KILLED))
            return start(worker, tries - 1, error);
        return error_set(error, "%s\nthe worker did not start: %s", worker->advice, loss.message);
    }
    if (!check_refusal(reply.header, error) || !check_version(reply.header, error)) {
        json_decref(reply.header);
        stop(worker);
        return false;
    }
    json_decref(worker->info);
    worker->info = reply.header;
    return true;
}

bool worker_start(Worker *worker, Error *error) {
    return worker->channel.pid || start(worker, START_TRIES, error);
}

void worker_close(Worker *worker) {
    stop(worker);
    json_decref(worker->hello.header);
    json_decref(worker->info);
}

// A worker that runs each side in a process of its own reports that process's death itself.
static void note_loss(Worker *worker, Side side, const json_t *lost, Answer *answer) {
    LastWords words = last_words(worker);
    int signal = (int)json_integer_value(json_object_get(lost, "signal"));
    const char *reason = json_string_value(json_object_get(lost, "reason"));
    if (signal)
        describe_signal(&answer->loss, signal, &words);
    else
        error_set(&answer->loss, "%s%s", reason ? reason : "died", words.text);
    answer->status = json_is_true(json_object_get(lost, "unchecked"))
                         ? RUN_UNCHECKED
                         : judge_death(signal, &words, &answer->loss);
    forget(worker, side);
}

static bool exchange(Worker *worker, Side side, const Message *request, double seconds,
                     Answer *answer, Error *error) {
    channel_clear_log(&worker->channel);
    ChannelStatus status = channel_call(&worker->channel, request, seconds, &answer->message);
    if (status != CHANNEL_OK) {
        answer->status = bury(worker, status, seconds, &answer->loss);
        return !breaks_protocol(status) || error_set(error, "%s", answer->loss.message);
    }
    json_t *header = answer->message.header;
    bool accepted = check_refusal(header, error);
    worker->worn[side] |= json_is_true(json_object_get(header, "worn"));
    if (json_object_get(header, "lost"))
        note_loss(worker, side, json_object_get(header, "lost"), answer);
    if (!accepted || answer->status != RUN_OK) {
        json_decref(header);
        answer->message = (Message){0};
    }
    return accepted;
}

bool worker_ask(Worker *worker, Side side, Message request, double seconds, Answer *answer,
                Error *error) {
    answer->message = (Message){0};
    answer->status = RUN_OK;
    json_object_set_new(request.header, "side", json_string(SIDE_NAMES[side]));
    if (worker->deadline > 0)
        seconds = worker->deadline;
    bool ok =
        worker_start(worker, error) && exchange(worker, side, &request, seconds, answer, error);
    json_decref(request.header);
    worker->target->restarts += answer->status != RUN_OK;
    return ok;
}

bool worker_refresh(Worker *worker, Side side, Error *error) {
    if (worker->loads[side] == 0)
        return true;
    if (!json_is_true(json_object_get(worker->info, "refreshes"))) {
        stop(worker);
        return true;
    }
    Answer answer;
    Message request = {json_pack("{ss}", "request", "refresh")};
    bool ok = worker_ask(worker, side, request, REFRESH_SECONDS, &answer, error);
    json_decref(answer.message.header);
    forget(worker, side);
    return ok;
}
