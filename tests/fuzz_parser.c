// A libFuzzer harness. Any bytes must give either a located, printable message, or a graph that
// survives printing and parsing again.
#include "ir/text.h"

#include <stdlib.h>
#include <string.h>

static void require(bool condition, const char *what, const char *detail) {
    if (condition)
        return;
    fprintf(stderr, "%s:\n%s\n", what, detail);
    abort();
}

static void check_message(const char *message) {
    require(strncmp(message, "fuzz:", 5) == 0 && strchr(message, '^'), "no position", message);
    for (const char *at = message; *at; at++)
        require(*at == '\n' || (*at >= ' ' && *at <= '~'), "not printable", message);
}

static void check_round_trip(const Graph *graph, Arena *arena) {
    Error error;
    const char *text = graph_to_text(graph, arena);
    const Graph *again = graph_parse(text, strlen(text), "printed", &graph->limits, arena, &error);
    require(again != NULL, "the printed graph is refused", error.message);
    require(graph_hash(again) == graph_hash(graph), "the graph changed", text);
    require(strcmp(graph_to_text(again, arena), text) == 0, "the text changed", text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const Limits SMALL = {
        .nodes = 64, .elements = 1 << 13, .input_elements = 1 << 13, .work = 1 << 20};
    Arena *arena = arena_new();
    Error error;
    const Graph *graph = graph_parse((const char *)data, size, "fuzz", &SMALL, arena, &error);
    if (graph)
        check_round_trip(graph, arena);
    else
        check_message(error.message);
    arena_free(arena);
    return 0;
}
