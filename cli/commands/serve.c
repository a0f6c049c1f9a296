// unfuse serve: the oracle as a process, for the Python package. Messages are framed as in the
// worker protocol, but Python asks. The two come from one release, so nothing here is promised to
// others.
#include "analysis/outside_results.h"
#include "cli/cli.h"
#include "exec/frameworks/import/draft.h"
#include "exec/frameworks/list.h"
#include "exec/frameworks/torch/switches.h"
#include "ir/text.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

extern const char EMBEDDED_PTX_EMULATOR_SO[];
extern const unsigned long EMBEDDED_PTX_EMULATOR_SO_SIZE;

static bool read_message(Arena *arena, Message *message) {
    char *line = NULL;
    size_t capacity = 0;
    json_t *header = getline(&line, &capacity, stdin) > 0 ? json_loads(line, 0, NULL) : NULL;
    free(line);
    size_t size = (size_t)field_integer(header, "bytes");
    uint8_t *bytes = arena_alloc_raw(arena, size);
    *message = (Message){header, bytes, size};
    return header && fread(bytes, 1, size, stdin) == size;
}

static void write_message(const Message *message) {
    json_object_set_new(message->header, "bytes", json_integer((json_int_t)message->size));
    json_dumpf(message->header, stdout, JSON_COMPACT);
    putchar('\n');
    if (message->size)
        fwrite(message->bytes, 1, message->size, stdout);
    fflush(stdout);
}

// One profile for both sides halves the work. Eager is not on trial here.
static Profiles read_profiles(const Message *question) {
    const char *target = message_text(question, "target");
    const Framework *framework = framework_find(target);
    Rewrites rewrites =
        framework_profiles(framework ? framework : REFERENCE_FRAMEWORK, device_of_target(target))
            .fused;
    if (json_is_true(json_object_get(question->header, "own_algorithm")))
        rewrites |= REWRITE_BIT(REWRITE_OWN_ALGORITHM);
    if (json_is_true(json_object_get(question->header, "tf32")))
        rewrites |= REWRITE_BIT(REWRITE_TF32_PRODUCTS);
    return profiles_alike(rewrites);
}

// Past this size, text is too slow a way to hand tensors over.
enum { MOST_SPELLED_BYTES = 8 << 20 };

static Message spell_graph(const Graph *graph, Arena *arena) {
    const char *text = graph->set_size <= MOST_SPELLED_BYTES ? graph_to_text(graph, arena) : "";
    return (Message){json_pack("{so}", "text", json_text(text))};
}

static Message answer(ImportDraft *draft, const Message *question, Arena *arena) {
    const char *ask = message_text(question, "ask");
    if (strcmp(ask, "table") == 0)
        return (Message){import_describe_table()};
    if (strcmp(ask, "emulator") == 0)
        return (Message){json_object(), (const uint8_t *)EMBEDDED_PTX_EMULATOR_SO,
                         EMBEDDED_PTX_EMULATOR_SO_SIZE};
    if (strcmp(ask, "store") == 0)
        return outside_store(question, arena);
    if (strcmp(ask, "setting") == 0) {
        Setting setting = torch_setting_against(message_text(question, "cause"));
        return (Message){json_pack("{ss? ss?}", "key", setting.key, "value", setting.value)};
    }
    if (draft->finished && strcmp(ask, "describe") == 0)
        return (Message){outside_describe_graph(draft->finished)};
    if (draft->finished && strcmp(ask, "draw") == 0)
        return outside_draw_set(draft->finished, question, arena);
    if (draft->finished && strcmp(ask, "judge") == 0)
        return outside_judge(draft->finished, read_profiles(question), question, arena);
    if (draft->finished && strcmp(ask, "text") == 0)
        return spell_graph(draft->finished, arena);
    return import_draft_answer(draft, ask, question);
}

int command_serve(int argc, char **argv) {
    argp_parse(&(struct argp){.doc = "Answer the Python package's questions on standard input."},
               argc, argv, 0, NULL, NULL);
    signal(SIGINT, SIG_IGN); // it is for the program that asks
    ImportDraft draft = {.scratch = arena_new()};
    Arena *arena = arena_new();
    bool ok = true;
    for (Message question; ok && read_message(arena, &question); arena_reset(arena)) {
        Message reply = answer(&draft, &question, arena);
        ok = reply.header != NULL;
        if (ok)
            write_message(&reply);
        json_decref(question.header);
        json_decref(reply.header);
    }
    arena_free(arena);
    arena_free(draft.arena);
    arena_free(draft.scratch);
    return ok ? STATUS_DONE
              : cli_fail(&(Error){"the Python package and this binary are of different releases"});
}
