#include "exec/frameworks/worker/seed.h"

#include "exec/frameworks/import/draft.h"
#include "ir/edit.h"

#include <string.h>

static const double SEED_SECONDS = 120;

// Its header is NULL once the worker has no more questions.
static Message answer_for(ImportDraft *draft, const Message *message) {
    const char *question = message_text(message, "ask");
    Message answer = strcmp(question, "table") == 0 ? (Message){import_describe_table()}
                                                    : import_draft_answer(draft, question, message);
    if (answer.header)
        json_object_set_new(answer.header, "request", json_string("answer"));
    return answer;
}

bool worker_seed(Worker *worker, const char *name, uint32_t random, Arena *arena,
                 const Graph **graph, Error *error) {
    ImportDraft draft = {.scratch = arena_new()};
    Message request = {
        json_pack("{ss ss sI}", "request", "seed", "name", name, "random", (json_int_t)random)};
    bool ok = true;
    *graph = NULL;
    while (ok && request.header) {
        Answer answer;
        ok = worker_ask(worker, SIDE_EAGER, request, SEED_SECONDS, &answer, error);
        request = ok ? answer_for(&draft, &answer.message) : (Message){0};
        if (draft.finished && json_is_true(json_object_get(answer.message.header, "drafted")))
            *graph = graph_clone(draft.finished, arena);
        json_decref(answer.message.header);
    }
    if (draft.arena)
        arena_free(draft.arena);
    arena_free(draft.scratch);
    return ok;
}
