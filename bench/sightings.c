// For bench/blind_search.py: searches torch:cpu and reduces nothing. Each case that shows a fault
// is saved in the present folder, named by the CPU-seconds until then.
#include "bench/bench.h"
#include "db/json.h"
#include "ir/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static double start;

static void save_case(const Graph *graph) {
    Arena *arena = arena_new();
    bench_save_graph(graph, arena_format(arena, "%.0f-%016" PRIx64 ".graph",
                                         bench_cpu_seconds() - start, graph_hash(graph)));
    arena_free(arena);
}

int main(int argc, char **argv) {
    if (argc != 4 || (strcmp(argv[1], "guided") != 0 && strcmp(argv[1], "blind") != 0)) {
        fputs("Usage: sightings guided|blind SEED SECONDS\n", stderr);
        return 2;
    }
    CampaignOptions options = bench_options("torch:cpu", strtod(argv[3], NULL));
    options.seed = strtoull(argv[2], NULL, 10);
    options.no_guidance = strcmp(argv[1], "blind") == 0;
    options.no_small_graphs = false;
    options.on_fault = save_case;
    start = bench_cpu_seconds();
    json_auto_t *figures = bench_campaign(options);
    printf("%.0f %" PRId64 "\n", field_number(figures, "cpu_seconds"),
           field_integer(figures, "graphs"));
    return 0;
}
