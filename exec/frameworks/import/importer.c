#include "exec/frameworks/import/importer.h"

#include "exec/frameworks/import/draft.h"
#include "exec/frameworks/list.h"
#include "exec/frameworks/script.h"

#include <math.h>
#include <string.h>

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
        .target = keep_text(message, "target", arena),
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
    const char *how = script_ending(worker, import->arena);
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

bool import_run(const ImportOptions *options, Import *import, Error *error) {
    *import = (Import){.arena = arena_new()};
    Worker worker;
    const Framework *framework = framework_for_file(options->target, options->path);
    bool ok = script_start(&worker, framework, framework->import_module, options->python,
                           import->arena, error) &&
              converse(import, &worker,
                       script_request(json_pack("{so si}", "table", import_describe_table(),
                                                "calls", options->calls),
                                      options->path, options->arguments, options->argument_count,
                                      import->arena),
                       error);
    share_gaps(import);
    script_finish(&worker);
    return ok;
}

void import_release(Import *import) {
    for (int i = 0; i < import->count; i++)
        arena_free(import->graphs[i].arena);
    arena_free(import->arena);
}
