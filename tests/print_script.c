// Exports a graph file as a script for a given symptom, with no campaign or database.
#include "ir/text.h"
#include "report/export_py.h"

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: print_script GRAPH SYMPTOM TITLE\n", stderr);
        return 2;
    }
    Arena *arena = arena_new();
    Error error;
    const Graph *graph = graph_read_file(argv[1], arena, &error);
    bool printed = graph && export_py(graph, argv[3], argv[2], "torch:cpu", stdout, &error);
    if (!printed)
        fprintf(stderr, "%s\n", error.message);
    arena_free(arena);
    return printed ? 0 : 2;
}
