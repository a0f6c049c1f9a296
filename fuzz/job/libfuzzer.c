// libFuzzer credits counters to the input that is running, and takes inputs only from its mutator.
// So a saved graph, or one whose compile has just given more features, is "mutated" into as it is.
#include "fuzz/job/libfuzzer.h"

#include "corpus/encoding.h"
#include "corpus/starting.h"
#include "fuzz/job/compile_queue.h"
#include "fuzz/job/finish.h"
#include "fuzz/job/sources/model_slices.h"
#include "gen/values/pairs.h"
#include "ir/text.h"

#include <math.h>
#include <string.h>

int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*callback)(const uint8_t *, size_t));
size_t LLVMFuzzerCustomMutator(uint8_t *unit, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *unit, size_t capacity, unsigned seed);

__attribute__((section("__libfuzzer_extra_counters"), used,
               aligned(64))) static uint8_t counters[COVERAGE_SIZE];

enum {
    MAX_UNIT_SIZE = 4 << 20,
    MAX_KEPT_UNIT_SIZE = 16 << 10, // a larger one runs, but stays out of libFuzzer's memory
    GRAPHS_BEFORE_PAIRS = 64,      // by then the common ops have been seen alone
    GRAPHS_BEFORE_MUTANTS = 1000,  // before they can be half of the proposals
    MAX_FAILED_DRAWS = 300,
};

// A slow compiler gets too few graphs in a night for mutation to get far.
static const double FRESH_SHARES[2] = {0.5, 0.75};
// Of the graphs around a model, those that start afresh from it.
static const double SLICE_SHARE = 0.5;

// Of the proposals, while there are pairs of ops that have not been compiled.
static const double PAIR_SHARE = 0.3;

// A required graph is compiled without having to win against others.
typedef enum { ORIGIN_MUTATION, ORIGIN_REQUIRED, ORIGIN_SAVED, ORIGIN_COMPILED } Origin;

// libFuzzer's callbacks take no context.
static struct {
    Job *job;
    CompileQueue *queue;
    Pairs *pairs;  // or NULL
    Arena *arena;  // of one callback
    Origin origin; // of the unit that runs next
    Source source; // of a mutation
    CompiledGraph compiled;
    const char *const *starting;
    bool has_run_from;
    ModelSlices *slices; // of the graph to search around, if that is too large to take whole
    size_t next_saved;
    Features features;
} search;

static const Graph *read_if_allowed(const char *text) {
    Error error;
    const Graph *graph = graph_parse(text, strlen(text), "corpus", NULL, search.arena, &error);
    return graph && job_allows(search.job, graph) ? graph : NULL;
}

static const Graph *next_starting(void) {
    const Graph *from = search.job->options->from;
    if (from && !search.slices && !search.has_run_from) {
        search.has_run_from = true;
        return from;
    }
    const Graph *graph = NULL;
    for (; !graph && search.starting && *search.starting; search.starting += 2)
        graph = read_if_allowed(search.starting[1]);
    return graph;
}

static const Graph *next_saved(void) {
    json_t *saved = search.job->saved;
    while (search.next_saved < json_array_size(saved)) {
        const Graph *graph =
            read_if_allowed(json_string_value(json_array_get(saved, search.next_saved++)));
        if (graph)
            return graph;
        arena_reset(search.arena);
    }
    json_array_clear(saved);
    search.next_saved = 0;
    return NULL;
}

static const Graph *next_open_pairs(void) {
    Random *random = &search.job->random;
    if (!search.pairs || search.job->stats->graphs < GRAPHS_BEFORE_PAIRS ||
        !random_chance(random, PAIR_SHARE))
        return NULL;
    return pairs_draw_graph(search.pairs, random, search.arena);
}

static const Graph *next_replay(void) {
    search.compiled = compile_queue_next_done(search.queue);
    search.origin = ORIGIN_COMPILED;
    const Graph *graph = search.compiled.graph;
    if (!graph && (graph = next_starting()))
        search.origin = ORIGIN_REQUIRED;
    if (!graph && (graph = next_saved()))
        search.origin = ORIGIN_SAVED;
    if (!graph && (graph = next_open_pairs()))
        search.origin = ORIGIN_REQUIRED;
    if (!graph)
        search.origin = ORIGIN_MUTATION;
    return graph;
}

// Fresh graphs keep the search from settling around its first finds. While there are few graphs to
// mutate, mutants only repeat the ops of those, so their share grows from nothing.
static double fresh_share(const Job *job) {
    if (job->target->covers_lines)
        return job->yields.debt[SOURCE_FRESH] <= job->yields.debt[SOURCE_MUTANTS];
    return fmax(FRESH_SHARES[job->target->compiles_slowly],
                1 - (double)job->stats->graphs / (2 * GRAPHS_BEFORE_MUTANTS));
}

static const Graph *derive(const Graph *first, const Graph *second) {
    Job *job = search.job;
    const Graph *from = job->options->from;
    search.source = SOURCE_MUTANTS;
    if (job->options->no_guidance)
        first = second = NULL;
    if (search.slices && (!first || random_chance(&job->random, SLICE_SHARE))) {
        first = model_slices_draw(search.slices, &job->random);
        if (!first || (job_allows(job, first) && random_chance(&job->random, 0.5)))
            return first;
    }
    first = first ? first : from;
    if (!first || (!from && random_chance(&job->random, fresh_share(job)))) {
        search.source = SOURCE_FRESH;
        return gen_graph(&job->gen, &job->random, search.arena);
    }
    if (second && random_chance(&job->random, 0.4))
        return gen_crossover(&job->gen, first, second, &job->random, search.arena);
    return gen_mutate(&job->gen, first, &job->random, search.arena);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *unit, size_t capacity,
                                 unsigned seed) {
    (void)seed;
    for (int draw = 0; draw < MAX_FAILED_DRAWS; draw++) {
        arena_reset(search.arena);
        const Graph *graph = next_replay();
        if (!graph)
            graph = derive(corpus_decode(first, first_size, search.arena),
                           corpus_decode(second, second_size, search.arena));
        size_t size = graph ? corpus_encode(graph, unit, capacity, search.arena) : 0;
        if (size > 0)
            return size;
    }
    Error error;
    error_set(&error,
              "no graph can be made of these ops and dtypes on %s; `unfuse ops` lists the "
              "dtypes of each op, and which need a framework",
              search.job->target->name);
    job_fail(search.job, &error);
}

size_t LLVMFuzzerCustomMutator(uint8_t *unit, size_t size, size_t capacity, unsigned seed) {
    return LLVMFuzzerCustomCrossOver(unit, size, NULL, 0, unit, capacity, seed);
}

// Gives whether any of them is new to the campaign.
static bool cover(const uint32_t *hashes, int count) {
    bool is_new = false;
    for (int i = 0; i < count; i++) {
        uint8_t *covered = &search.job->shared->coverage[hashes[i] % COVERAGE_SIZE];
        is_new |= !*covered;
        *covered = 1;
    }
    return is_new;
}

static void set_counters(const uint32_t *hashes, int count) {
    for (int i = 0; i < count; i++)
        counters[hashes[i] % COVERAGE_SIZE] = 1;
}

// Where the compiler's own lines are known, they alone say which graphs are worth mutating.
static void learn_from_compile(const Graph *graph, bool is_kept) {
    const Feedback *feedback = search.compiled.feedback;
    const Features *features = &search.features;
    bool ran_new_code = cover(feedback->features, feedback->count);
    bool is_unlike_others = cover(features->hashes, features->count);
    compile_queue_learn(search.queue, features);
    if (ran_new_code)
        compile_queue_credit(search.queue, search.compiled.provenance);
    if (!is_kept)
        return;
    set_counters(feedback->features, feedback->count);
    if (ran_new_code || (is_unlike_others && !search.job->target->covers_lines))
        job_report_graph(search.job, "corpus", graph);
}

static int run_unit(const uint8_t *unit, size_t size) {
    counters[0] = 1; // libFuzzer gives up if its first, empty input sets none
    arena_reset(search.arena);
    const Graph *graph = corpus_decode(unit, size, search.arena);
    if (!graph)
        return 0;
    if (search.job->options->no_guidance) {
        if (search.origin == ORIGIN_MUTATION)
            compile_queue_propose(search.queue, graph, search.source, &search.features);
        return 0;
    }
    Features *features = &search.features;
    features_collect(graph, search.arena, features);
    bool is_kept = size <= MAX_KEPT_UNIT_SIZE;
    if (search.pairs && (search.origin == ORIGIN_COMPILED || search.origin == ORIGIN_SAVED))
        pairs_note(search.pairs, graph);
    if (search.origin == ORIGIN_COMPILED)
        learn_from_compile(graph, is_kept);
    if (is_kept && (!search.job->target->covers_lines || search.origin == ORIGIN_SAVED))
        set_counters(features->hashes, features->count);
    if (search.origin == ORIGIN_SAVED)
        compile_queue_learn(search.queue, features);
    else if (search.origin == ORIGIN_REQUIRED)
        compile_queue_require(search.queue, graph);
    else if (search.origin == ORIGIN_MUTATION)
        compile_queue_propose(search.queue, graph, search.source, features);
    return 0;
}

void libfuzzer_run(Job *job) {
    Arena *lasting = arena_new();
    search.job = job;
    search.queue = compile_queue_new(job, lasting);
    search.arena = arena_new();
    const Graph *from = job->options->from;
    Error error;
    if (from && graph_needs_slicing(from) &&
        !(search.slices = model_slices_new(job->target, from, lasting, &error)))
        job_fail(job, &error);
    // A slow compiler gets too few graphs to go through the pairs of even the common ops.
    if (!job->target->compiles_slowly && !from && !job->options->no_small_graphs &&
        !job->options->no_guidance)
        search.pairs = pairs_new(&job->gen, lasting);
    bool is_first = job->index == 0 && job->generation == 0;
    if (is_first && !job->options->no_corpus && !from)
        search.starting = STARTING_GRAPHS;
    // The job has its own deadlines and signals, and libFuzzer is to write no files.
    char *arguments[] = {
        "unfuse",
        arena_format(lasting, "-seed=%d", 1 + random_below(&job->random, INT32_MAX - 1)),
        arena_format(lasting, "-max_len=%d", MAX_UNIT_SIZE),
        "-len_control=0",
        "-mutate_depth=2",
        "-reduce_inputs=0",
        "-verbosity=0",
        "-reload=0",
        "-timeout=0",
        "-rss_limit_mb=0",
        "-malloc_limit_mb=0",
        "-detect_leaks=0",
        "-report_slow_units=2000000000",
        "-handle_segv=0",
        "-handle_bus=0",
        "-handle_abrt=0",
        "-handle_ill=0",
        "-handle_fpe=0",
        "-handle_int=0",
        "-handle_term=0",
        "-handle_xfsz=0",
        "-handle_usr1=0",
        "-handle_usr2=0",
        NULL,
    };
    int argc = COUNT_OF(arguments) - 1;
    char **argv = arguments;
    stats_enter(job->stats, PHASE_GENERATE);
    LLVMFuzzerRunDriver(&argc, &argv, run_unit);
    job_finish(job);
}
