// For bench/blind_search.py: prints the names of the graph files that show a fault on torch:cpu.
// They are compiled in packs and not explained, which makes it far quicker than `unfuse check`.
#include "analysis/trial.h"
#include "bench/bench.h"
#include "exec/open.h"
#include "ir/text.h"

#include <sys/param.h>

enum { PACK_SIZE = 16 };

static void replay(Runner *runner, char **paths, int count) {
    Arena *arena = arena_new();
    const Graph *graphs[PACK_SIZE];
    Error error;
    for (int i = 0; i < count; i++) {
        graphs[i] = graph_read_file(paths[i], arena, &error);
        if (!graphs[i])
            bench_fail(&error);
    }
    const Trial *trials = runner_run(runner, graphs, count, arena, &error);
    if (!trials)
        bench_fail(&error);
    for (int i = 0; i < count; i++) {
        Verdict verdict = trials[i].judgement.verdict;
        if (verdict == VERDICT_MISCOMPILE || verdict == VERDICT_CRASH)
            puts(paths[i]);
    }
    arena_free(arena);
}

int main(int argc, char **argv) {
    Error error;
    Target *target = target_open(&(TargetOptions){.target = "torch:cpu"}, &error);
    if (!target)
        bench_fail(&error);
    Runner *runner = runner_new(target);
    for (int first = 1; first < argc; first += PACK_SIZE)
        replay(runner, argv + first, MIN(PACK_SIZE, argc - first));
    runner_free(runner);
    target->close(target);
    return 0;
}
