#include "corpus/encoding.h"

#include "ir/text.h"

#include <string.h>

size_t corpus_encode(const Graph *graph, uint8_t *unit, size_t capacity, Arena *arena) {
    const Graph *blank = graph_with_inputs(graph, arena_alloc(arena, graph->set_size), arena);
    const char *text = graph_to_text(blank, arena);
    size_t length = strlen(text) + 1;
    if (length + graph->set_size > capacity)
        return 0;
    memcpy(unit, text, length);
    graph_pack_inputs(graph, unit + length);
    return length + graph->set_size;
}

Graph *corpus_decode(const uint8_t *unit, size_t size, Arena *arena) {
    const uint8_t *end = size ? memchr(unit, '\0', size) : NULL;
    if (!end)
        return NULL;
    size_t length = (size_t)(end - unit);
    Error error;
    const Graph *blank = graph_parse((const char *)unit, length, "unit", NULL, arena, &error);
    if (!blank || blank->set_size != size - length - 1)
        return NULL;
    return graph_with_inputs(blank, arena_copy(arena, end + 1, blank->set_size), arena);
}
