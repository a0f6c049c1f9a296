#include "exec/frameworks/torch/import/importer.h"

#include "exec/frameworks/torch/import/draft.h"
#include "exec/frameworks/torch/torch.h"
#include "exec/frameworks/worker/target.h"
#include "ir/op_table.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Above the descriptors that the shell which starts a worker may use.
enum { FIRST_FREE_DESCRIPTOR = 10 };

static json_t *describe_row(const Op *op) {
    json_t *params = json_array();
    for (int i = 0; i < op->param_count; i++)
        json_array_append_new(params, json_pack("{ss sb}", "name", op->params[i].name, "required",
                                                !op->params[i].has_default));
    return json_pack("{ss ss? sb so}", "name", op->name, "spelling", op->torch, "several",
                     op->results != 0, "params", params);
}

static json_t *describe_table(void) {
    json_t *rows = json_array(), *dtypes = json_object();
    for (int i = 0; i < op_count(); i++)
        if (!op_at(i)->outside)
            json_array_append_new(rows, describe_row(op_at(i)));
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        json_object_set_new(dtypes, DTYPES[dtype].long_name, json_string(DTYPES[dtype].name));
    return json_pack("{so so si sI sI si}", "rows", rows, "dtypes", dtypes, "rank", MAX_RANK,
                     "elements", (json_int_t)DEFAULT_LIMITS.elements, "input_elements",
                     (json_int_t)DEFAULT_LIMITS.input_elements, "earlier_calls", MAX_EARLIER_CALLS);
}

// The script's path and arguments go as bytes, each ended by a NUL, since they need not be UTF-8.
static Message make_request(const ImportOptions *options, Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    fprintf(text->file, "%s%c", options->path, '\0');
    for (int i = 0; i < options->argument_count; i++)
        fprintf(text->file, "%s%c", options->arguments[i], '\0');
    const char *words = arena_stream_close(text);
    return (Message){json_pack("{so si}", "table", describe_table(), "calls", options->calls),
                     (const uint8_t *)words, text->size};
}

static const char *keep_text(const Message *message, const char *key, Arena *arena) {
    return arena_string(arena, message_text(message, key));
}

static void add_gap(Gaps *gaps, const char *sentence, Arena *arena) {
    *ARENA_PUSH(arena, gaps->sentences, gaps->count) = arena_string(arena, sentence);
}

static void read_gaps(const Message *message, Gaps *gaps, Arena *arena) {
    size_t i = 0;
    json_t *sentence = NULL;
    json_array_foreach (json_object_get(message->header, "gaps"), i, sentence)
        if (json_is_string(sentence))
            add_gap(gaps, json_string_value(sentence), arena);
}

// Any one file may be checked alone, and what was left out may have no file.
static void share_gaps(Import *import) {
    for (int k = 0; k < import->count; k++) {
        ImportedGraph *each = &import->graphs[k];
        each->own_gap_count = each->file.gaps.count;
        for (int i = 0; i < import->gaps.count; i++)
            add_gap(&each->file.gaps, import->gaps.sentences[i], each->arena);
    }
}

// A graph is saved at its call, and again in the same place once its gradients are known.
static Message save(Import *import, ImportDraft *draft, const Message *message) {
    json_int_t place = json_integer_value(json_object_get(message->header, "place"));
    if (!draft->finished || place < 0 || place > import->count)
        return (Message){0};
    if (place == import->count)
        ARENA_PUSH(import->arena, import->graphs, import->count);
    else
        arena_free(import->graphs[place].arena);
    Arena *arena = draft->arena;
    import->graphs[place] = (ImportedGraph){
        .file = {.graph = draft->finished, .remarks = draft->remarks},
        .origin = keep_text(message, "origin", arena),
        .device = keep_text(message, "device", arena),
        .verified = json_is_true(json_object_get(message->header, "verified")),
        .notes = keep_text(message, "notes", arena),
        .arena = arena,
    };
    read_gaps(message, &import->graphs[place].file.gaps, arena);
    draft->arena = NULL;
    draft->finished = NULL;
    return (Message){json_object()};
}

static bool read_ending(Import *import, const Message *message, Error *error) {
    read_gaps(message, &import->gaps, import->arena);
    const char *failure = message_text(message, "error");
    return !*failure || error_set(error, "%s", failure);
}

// The graphs that were saved before a script died are sound, and may be why it did.
static bool mourn(Import *import, Worker *worker, Error *error) {
    int status = channel_close(&worker->channel);
    const char *name = WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : NULL;
    const char *how = name
                          ? arena_format(import->arena, "was killed by SIG%s", name)
                          : arena_format(import->arena, "left with status %d", WEXITSTATUS(status));
    add_gap(&import->gaps,
            arena_format(
                import->arena,
                "the script %s, so gradients and later calls are left out; let it run to its end",
                how),
            import->arena);
    return import->count > 0 ||
           error_set(error, "the script %s before any compiled call was complete", how);
}

static bool converse(Import *import, Worker *worker, Message answer, Error *error) {
    ImportDraft draft = {.pool = import->arena, .scratch = arena_new()};
    bool ok = true;
    for (bool going = true; going;) {
        Message message = {0};
        ChannelStatus status = channel_call(&worker->channel, &answer, HUGE_VAL, &message);
        json_decref(answer.header);
        const char *question = message_text(&message, "ask");
        answer = strcmp(question, "save") == 0 ? save(import, &draft, &message)
                                               : import_draft_answer(&draft, question, &message);
        going = answer.header != NULL;
        if (status == CHANNEL_CLOSED)
            ok = mourn(import, worker, error);
        else if (strcmp(question, "end") == 0)
            ok = read_ending(import, &message, error);
        else if (!going)
            ok = error_set(error, "the script disturbed the process that was importing it");
        json_decref(message.header);
    }
    if (draft.arena)
        arena_free(draft.arena);
    arena_free(draft.scratch);
    return ok;
}

// The script's own exit handlers and buffered files are not ours to cut off.
static void let_finish(Worker *worker) {
    Message farewell = {json_object()}, never = {0};
    if (worker->channel.pid)
        channel_call(&worker->channel, &farewell, 5, &never);
    json_decref(farewell.header);
    json_decref(never.header);
}

bool import_run(const ImportOptions *options, Import *import, Error *error) {
    *import = (Import){.arena = arena_new()};
    int output = fcntl(STDERR_FILENO, F_DUPFD, FIRST_FREE_DESCRIPTOR);
    if (output < 0)
        return error_set(error, "cannot pass stderr to the script: %s", strerror(errno));
    Worker worker = {&TORCH_FRAMEWORK, .hello = {json_pack("{si}", "output", output)}};
    worker_use_python(&worker, &(TargetOptions){.python = options->python}, "importer.main",
                      import->arena);
    bool ok = worker_start(&worker, error);
    close(output);
    ok = ok && converse(import, &worker, make_request(options, import->arena), error);
    share_gaps(import);
    let_finish(&worker);
    worker_close(&worker);
    return ok;
}

void import_release(Import *import) {
    for (int i = 0; i < import->count; i++)
        arena_free(import->graphs[i].arena);
    arena_free(import->arena);
}
