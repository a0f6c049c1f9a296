#include "fuzz/inputs/search.h"

#include "analysis/compiled_pack.h"
#include "analysis/failure.h"
#include "analysis/trial.h"
#include "fuzz/inputs/draw.h"
#include "oracle/judge/tensor_difference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_BATCH = 64,
    BATCH_BYTES = 16 << 20,
    BATCH_WORK = 1 << 26,
    FRUITLESS_CASES = 200, // in a row from the start, with nothing to compare
};

typedef struct {
    const InputSearchOptions *options;
    InputSearchResult *result;
    Arena *arena;
    Random random;
    InputDrawer drawer;
    Judge *judge;
    void *own; // the graph's own input set
    double own_peak;
    double top, bottom;  // the largest and the least peak that the ranges allow
    double edge;         // the least peak above 1 that has given Inf or NaN, or 0
    void *closest;       // the set that came nearest to a gross difference
    double closest_size; // of that difference
    int64_t drawn, compared;
    const char *refusal; // eager's last
} Search;

// In powers of two. All zeros are as ordinary as anything.
static double extremeness(double peak) {
    enum { ORDINARY_OCTAVES = 6 };
    return peak == 0 ? 0 : fmax(fmax(log2(peak), -log2(peak) - ORDINARY_OCTAVES), 0);
}

static double between_scales(Random *random, double low, double high) {
    return exp2(log2(low) + random_unit(random) * (log2(high) - log2(low)));
}

// Sides split where one has overflowed and the other not yet, which is a narrow band of scales.
static double draw_peak(Search *search) {
    Random *random = &search->random;
    double ordinary = fmax(fmin(1, search->top), search->bottom), choice = random_unit(random);
    if (choice < 0.4 && search->edge > 0)
        return search->edge * exp2(1 - random_unit(random) * (2 << random_below(random, 5)));
    if (choice < 0.55 || search->top == 0)
        return search->top;
    if (choice < 0.8)
        return between_scales(random, ordinary, search->top);
    if (choice < 0.9)
        return between_scales(random, fmin(fmax(search->bottom, 1e-44), ordinary), ordinary);
    return ordinary;
}

// A step towards the ordinary, from all the way down to a thousandth of it.
static void draw_milder(Search *search, const Split *split, void *set) {
    Random *random = &search->random;
    double factor = pow(split->peak, -exp2(-12 * random_unit(random) * random_unit(random)));
    if (random_chance(random, 0.5))
        inputs_scale(&search->drawer, split->set, factor, set);
    else
        inputs_draw(&search->drawer, split->peak * factor, set);
}

static void draw_set(Search *search, void *set) {
    Random *random = &search->random;
    const InputSearchResult *result = search->result;
    const Split *split =
        result->split_count ? &result->splits[random_below(random, result->split_count)] : NULL;
    if (search->drawn++ == 0)
        inputs_scale(&search->drawer, search->own, 1, set);
    else if (split && extremeness(split->peak) > 0 && split->peak != SPECIAL_PEAK &&
             random_chance(random, 0.4))
        draw_milder(search, split, set);
    else if (search->closest_size > 0 && random_chance(random, 0.25))
        inputs_nudge(&search->drawer, search->closest, set);
    else if (isnormal(search->own_peak) && random_chance(random, 0.15))
        inputs_scale(&search->drawer, search->own, draw_peak(search) / search->own_peak, set);
    else
        inputs_draw(&search->drawer, draw_peak(search), set);
    if (search->drawn > 1 && random_chance(random, 0.1))
        inputs_add_special(&search->drawer, set);
}

static void note_split(Search *search, Failure failure, const void *set, double peak) {
    InputSearchResult *result = search->result;
    size_t size = search->options->graph->set_size;
    Symptom symptom = failure.symptom == SYMPTOM_INF ? SYMPTOM_NAN : failure.symptom;
    Split *split = result->splits, *end = split + result->split_count;
    while (split < end && (split->verdict != failure.verdict || split->symptom != symptom))
        split++;
    if (split == end) {
        *split = (Split){failure.verdict, symptom, arena_alloc_raw(search->arena, size), HUGE_VAL};
        result->split_count++;
    }
    split->hits++;
    if (extremeness(peak) < extremeness(split->peak)) {
        split->peak = peak;
        memcpy(split->set, set, size);
    }
}

static bool has_nonfinite(const Observed *observed) {
    int64_t count = dtype_is_float(observed->dtype) ? shape_elements(&observed->layout.shape) : 0;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(dtype_load(observed->dtype, observed->data, i).f))
            return true;
    return false;
}

static void note_near_miss(Search *search, const Case *test, int observation) {
    const Graph *graph = search->options->graph;
    Probe results = {&test->eager->observed[observation], &test->fused->observed[observation]};
    double size =
        tensor_difference_at(search->judge, graph->observations[observation].node, &results).size;
    if (size > search->closest_size) {
        search->closest_size = size;
        memcpy(search->closest, test->set, graph->set_size);
    }
}

static void judge_one(Search *search, Case *test) {
    Judgement judgement = judge_worst_result(search->judge, test);
    bool has_gaps = search->options->graph->gaps.count > 0 && verdict_clears(judgement.verdict);
    search->result->verdicts[has_gaps ? VERDICT_INCOMPLETE : judgement.verdict]++;
    if (judgement.verdict == VERDICT_REJECTED) {
        if (!search->refusal)
            search->refusal = judge_refusal(search->judge, test, search->arena);
        return;
    }
    search->result->cases++;
    double peak = inputs_peak(&search->drawer, test->set);
    // That NaN goes in and comes out in other places would surprise nobody.
    bool is_special = peak == SPECIAL_PEAK;
    if (is_special ? judgement.verdict < VERDICT_UNSTABLE
                   : verdict_is_divergence(judgement.verdict))
        note_split(search, failure_of(test, &judgement), test->set, peak);
    else if (judgement.observation >= 0 && !is_special)
        note_near_miss(search, test, judgement.observation);
    if (test->eager->status != RUN_OK || test->fused->status != RUN_OK)
        return;
    search->compared++;
    bool may_lower_edge = peak > 1 && !is_special && (search->edge == 0 || peak < search->edge);
    for (int i = 0; may_lower_edge && i < search->options->graph->output_count; i++)
        if (has_nonfinite(&test->eager->observed[i]))
            search->edge = peak;
}

static int batch_size(const Graph *graph) {
    int64_t by_bytes = BATCH_BYTES / (int64_t)(graph->set_size + 1);
    int64_t by_work = BATCH_WORK / (graph->work + 1);
    return (int)fmax(1, fmin(LARGEST_BATCH, (double)(by_bytes < by_work ? by_bytes : by_work)));
}

static bool run_batch(Search *search, const Compiled *compiled, char *sets, int count,
                      Error *error) {
    size_t size = search->options->graph->set_size;
    for (int i = 0; i < count; i++)
        draw_set(search, sets + size * (size_t)i);
    Arena *scratch = arena_new();
    Result *eager, *fused;
    bool ok = compiled_run(compiled, 0, sets, count, scratch, &eager, &fused, error);
    for (int i = 0; ok && i < count; i++)
        judge_one(search, &(Case){sets + size * (size_t)i, &eager[i], &fused[i]});
    arena_free(scratch);
    return ok;
}

static bool run_batches(Search *search, const Compiled *compiled, Error *error) {
    const InputSearchOptions *options = search->options;
    int most = batch_size(options->graph);
    Arena *scratch = arena_new();
    char *sets = arena_alloc_raw(scratch, options->graph->set_size * (size_t)most);
    for (int i = 0; i < most; i++)
        graph_pack_inputs(options->graph, sets + options->graph->set_size * (size_t)i);
    bool ok = true;
    for (bool goes_on = true; ok && goes_on;) {
        int64_t left = options->cases ? options->cases - search->result->cases : INT64_MAX;
        ok = run_batch(search, compiled, sets, left < most ? (int)left : most, error);
        // A graph that does not compile fails on every input.
        bool is_hopeless = search->compared == 0 &&
                           (search->result->cases > 0 || search->drawn >= FRUITLESS_CASES);
        goes_on = options->goes_on(options->context, search->result) && !is_hopeless &&
                  search->result->cases != (options->cases ? options->cases : -1) &&
                  !compiled->target->poisoned;
    }
    arena_free(scratch);
    return ok;
}

static int compare_serious_first(const void *left, const void *right) {
    const Split *a = left, *b = right;
    return a->verdict != b->verdict ? (int)a->verdict - (int)b->verdict
                                    : (int)a->symptom - (int)b->symptom;
}

static void measure_ranges(Search *search) {
    const InputRanges *ranges = &search->options->ranges;
    for (const InputRange *range = ranges->items; range < ranges->items + ranges->count; range++) {
        if (!dtype_is_float(search->options->graph->nodes[range->node].dtype))
            continue;
        search->top = fmax(search->top, fmax(-range->low, range->high));
        search->bottom = fmax(search->bottom, fmax(range->low, -range->high));
    }
}

bool input_search_run(Target *target, const InputSearchOptions *options, Arena *arena,
                      InputSearchResult *result, Error *error) {
    const Graph *graph = options->graph;
    *result =
        (InputSearchResult){.splits = ARENA_ARRAY(arena, Split, VERDICT_COUNT * SYMPTOM_COUNT)};
    Compiled compiled;
    if (!compiled_open(&compiled, target, &graph, 1, error))
        return false;
    Arena *scratch = arena_new();
    Search search = {options, result, arena, {options->seed}};
    search.drawer = (InputDrawer){graph, &options->ranges, &search.random};
    search.judge = judge_new(graph, target_profiles(target, graph), scratch);
    search.own = arena_alloc_raw(scratch, graph->set_size);
    search.closest = arena_alloc_raw(scratch, graph->set_size);
    graph_pack_inputs(graph, search.own);
    search.own_peak = inputs_peak(&search.drawer, search.own);
    measure_ranges(&search);
    bool ok = run_batches(&search, &compiled, error);
    compiled_close(&compiled);
    arena_free(scratch);
    qsort(result->splits, (size_t)result->split_count, sizeof(Split), compare_serious_first);
    return ok && (result->cases > 0 ||
                  error_set(error, "eager rejects every input that was tried: %s", search.refusal));
}
