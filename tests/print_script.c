// Exports a graph file as a script for a given symptom, with no campaign or database.
#include "ir/text.h"
#include "report/export_py.h"

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fputs("usage: print_script GRAPH SYMPTOM TITLE [TARGET]\n", stderr);
        return 2;
    }
    Arena *arena = arena_new();
    Error error;
    const Graph *graph = graph_read_file(argv[1], arena, &error);
    Repro repro = {
        .symptom = argv[2], .title = argv[3], .target = argc == 5 ? argv[4] : "torch:cpu"};
    bool printed = graph && export_py(graph, &repro, stdout, &error);
    if (!printed)
        fprintf(stderr, "%s\n", error.message);
    arena_free(arena);
    return printed ? 0 : 2;
}
