// Checks the op table against a real framework's eager mode, which is the only thing that does not
// share the table's mistakes. Every row that the target has is tried in every dtype that it allows,
// on edge values.
//
//   UNFUSE_PYTHON=... build/tests/check_rows [--graphs N] [--sets N] [--seed N] [OP...]
//   UNFUSE_PYTHON=... build/tests/check_rows --generated N
//
// Run it from the top of the repository.
#include "exec/frameworks/torch/torch.h"
#include "exec/open.h"
#include "gen/drills.h"
#include "ir/eval/evaluate.h"
#include "ir/op_table.h"
#include "ir/text.h"
#include "oracle/judge.h"
#include "oracle/profile/allowances.h"

#include <argp.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct {
    char op[64], dtype[8], kind[16];
} Exception;

typedef struct {
    int graphs, sets, generated;
    uint64_t seed;
    bool brief, wants_peer, gradients;
    const char *dtypes; // a glob
    TargetOptions target_options;
    char **patterns;
    int pattern_count;

    Target *target;
    Target *peer; // PyTorch, or NULL
    Exception *exceptions;
    int exception_count;
    int64_t cases, excused;
    int failures;
} Check;

typedef struct {
    const char *kind; // NULL if there is none
    const char *text;
} Fault;

static void die(const Error *error) {
    fprintf(stderr, "check_rows: %s\n", error->message);
    exit(2);
}

static void read_exceptions(Check *check, Arena *arena) {
    const Dialect *dialect = check->target->dialect;
    const char *path = dialect == &TORCH_FRAMEWORK.dialect
                           ? "tests/row_exceptions.txt"
                           : arena_format(arena, "tests/row_exceptions_%s.txt", dialect->name);
    FILE *file = fopen(path, "r");
    if (!file)
        die(&(Error){"cannot read the exceptions: run this from the top of the repository"});
    char line[512];
    while (fgets(line, sizeof line, file)) {
        if (line[0] == '#' || line[0] == '\n')
            continue;
        Exception *entry = ARENA_PUSH(arena, check->exceptions, check->exception_count);
        char reason[2];
        if (sscanf(line, "%63s %7s %15s %1s", entry->op, entry->dtype, entry->kind, reason) != 4 ||
            !op_find(entry->op)) {
            Error error;
            error_set(&error, "%s wants OP DTYPE KIND reason, not: %s", path, line);
            die(&error);
        }
    }
    fclose(file);
}

static bool covers(const Exception *entry, const Graph *graph, const Node *node) {
    if (node_is_input(node) || strcmp(entry->op, node->call.op->name) != 0)
        return false;
    const Node *first = node_operand_count(node) ? &graph->nodes[node_operand(node, 0)] : node;
    return fnmatch(entry->dtype, DTYPES[node->dtype].name, 0) == 0 ||
           fnmatch(entry->dtype, DTYPES[first->dtype].name, 0) == 0;
}

static bool has_text(const Graph *graph, const char *text) {
    Arena *arena = arena_new();
    bool found = strstr(graph_to_text(graph, arena), text);
    arena_free(arena);
    return found;
}

static bool is_listed_kind(const char *listed, const Graph *graph, const char *kind) {
    if (strchr(listed, '='))
        return has_text(graph, listed);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        Layout plain = layout_contiguous(&node->layout.shape);
        plain.offset = node->layout.offset;
        if ((strcmp(listed, "overlap") == 0 && layout_may_overlap(&node->layout)) ||
            (strcmp(listed, "strided") == 0 && !layout_equal(&node->layout, &plain)))
            return true;
    }
    return strcmp(listed, kind) == 0;
}

static bool is_excused(const Check *check, const Graph *graph, const char *kind) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; i < check->exception_count; i++)
            if (covers(&check->exceptions[i], graph, node) &&
                is_listed_kind(check->exceptions[i].kind, graph, kind))
                return true;
    return false;
}

static Result *run(Executor *executor, const Graph *graph, const void *sets, int count,
                   Arena *arena) {
    Error error;
    Result *results = ARENA_ARRAY(arena, Result, count);
    Pack *pack = executor->compile(executor, &graph, 1, &error);
    if (!pack || !executor->run(executor, pack, 0, sets, count, arena, results, &error))
        die(&error);
    executor->release(executor, pack);
    return results;
}

static bool same_strides(const Layout *a, const Layout *b) {
    for (int i = 0; i < a->shape.rank; i++)
        if (a->shape.dims[i] > 1 && a->strides[i] != b->strides[i])
            return false;
    return true;
}

static const char *strides_text(const Layout *layout, Arena *arena) {
    Shape strides = {layout->shape.rank};
    memcpy(strides.dims, layout->strides, sizeof strides.dims);
    return arena_string(arena, shape_text(&strides).text);
}

static Fault mismatch(const char *kind, const Node *node, const char *real, const char *predicted,
                      Arena *arena) {
    return (Fault){kind, arena_format(arena, "%s has %s in eager, and %s in the table", node->name,
                                      real, predicted)};
}

static bool is_unsure(const Graph *graph, int observation) {
    const Node *node = &graph->nodes[graph->observations[observation].node];
    return graph->nodes[node->storage].unsure_since != NO_NODE;
}

// The table leaves open whether a reshape of unknown strides is a view, so eager may share more.
static bool shares_as_predicted(const Graph *graph, int index, const Observed *all, int predicted) {
    int real = all[index].storage;
    return real == predicted ||
           (real == all[predicted].storage && is_unsure(graph, index) && is_unsure(graph, real));
}

static Fault check_form(const Check *check, const Graph *graph, int index, const Observed *all,
                        Arena *arena) {
    const Node *node = &graph->nodes[graph->observations[index].node];
    const Observed *real = &all[index];
    Observed expected = observed_expected(graph, index);
    if (real->dtype != expected.dtype)
        return mismatch("dtype", node, DTYPES[real->dtype].name, DTYPES[expected.dtype].name,
                        arena);
    if (!shape_equal(&real->layout.shape, &expected.layout.shape))
        return mismatch("shape", node, shape_text(&real->layout.shape).text,
                        shape_text(&expected.layout.shape).text, arena);
    // An empty tensor has no element to place or share, and only PyTorch has views.
    if (check->target->dialect != &TORCH_FRAMEWORK.dialect ||
        shape_elements(&real->layout.shape) == 0 ||
        shape_elements(&all[expected.storage].layout.shape) == 0)
        return (Fault){0};
    if (node->layout_known && !same_strides(&real->layout, &expected.layout))
        return mismatch("stride", node, strides_text(&real->layout, arena),
                        strides_text(&expected.layout, arena), arena);
    if (!shares_as_predicted(graph, index, all, expected.storage))
        return mismatch("alias", node,
                        arena_format(arena, "the storage of observation %d", real->storage),
                        arena_format(arena, "that of %d", expected.storage), arena);
    return (Fault){0};
}

// Naming the wrong value keeps an exception from excusing the rest of its row.
static const char *value_kind(DType dtype, Cell value) {
    switch (dtype_classify(dtype, value)) {
    case CLASS_NAN:
        return "nan";
    case CLASS_INF:
        return "inf";
    case CLASS_ZERO:
    case CLASS_NEGATIVE_ZERO:
        return "zero";
    default:
        return "value";
    }
}

static Fault check_values(const Graph *graph, int index, const Observed *real,
                          Propagation *propagation, Arena *arena) {
    const Observation *observation = &graph->observations[index];
    const Step *step = &graph->steps[observation->step];
    if (step->opaque)
        return (Fault){0};
    const Envelope *envelopes = propagate(propagation, observation->step);
    for (int64_t i = 0; i < step->elements; i++) {
        Cell value = dtype_load(real->dtype, real->data, i);
        if (!envelope_contains(real->dtype, &envelopes[i], value))
            return (Fault){value_kind(real->dtype, value),
                           arena_format(arena, "element %d of %s is %s in eager, outside %s",
                                        (int)i, graph->nodes[observation->node].name,
                                        number_text(real->dtype, value).text,
                                        envelope_text(real->dtype, &envelopes[i]).text)};
    }
    return (Fault){0};
}

static Fault check_result(const Check *check, const Graph *graph, const Result *result,
                          Propagation *propagation, Arena *arena) {
    if (result->status != RUN_OK)
        return (Fault){"rejected", result->message};
    Fault fault = {0};
    for (int i = 0; i < graph->observation_count && !fault.kind; i++) {
        fault = check_form(check, graph, i, result->observed, arena);
        // Envelopes hold PyTorch's formulas for a gradient, and the oracle convicts no others.
        bool has_own_formula =
            check->target->profiles.eager & REWRITE_BIT(REWRITE_OWN_DERIVATIVES) &&
            node_is_gradient(&graph->nodes[graph->observations[i].node]);
        if (!fault.kind && !has_own_formula)
            fault = check_values(graph, i, &result->observed[i], propagation, arena);
    }
    return fault;
}

// A band is the only reference that a framework-only row has, so it must run.
static Fault check_band(const Check *check, const Graph *graph, const void *set, Arena *arena) {
    Result band[BAND_RUNS];
    Error error;
    if (!check->target->band(check->target, graph, set, arena, band, &error))
        die(&error);
    return band[0].status == RUN_OK ? (Fault){0} : (Fault){"band", band[0].message};
}

// With no envelope, only PyTorch itself can say what such a row means.
static Fault check_peer(const Check *check, const Graph *graph, const void *set, const Result *own,
                        Arena *arena) {
    const Result *peer = run(check->peer->eager, graph, set, 1, arena);
    Case test = {set, peer, own, .values_only = true};
    Judgement judgement =
        judge_case(judge_new(graph, profiles_alike(check->target->profiles.eager), arena), &test);
    if (!verdict_is_divergence(judgement.verdict) || judgement.symptom == SYMPTOM_ZERO_SIGN)
        return (Fault){0};
    return (Fault){"peer", arena_format(arena, "differs from PyTorch in element %d: %s",
                                        (int)judgement.element, SYMPTOM_NAMES[judgement.symptom])};
}

static Fault check_compiles(const Check *check, const Graph *graph, const void *set, Arena *arena) {
    const Graph *compiled = target_apply_settings(check->target, graph, arena);
    const Result *result = run(check->target->fused, compiled, set, 1, arena);
    return result->status == RUN_OK ? (Fault){0} : (Fault){"compiled", result->message};
}

static bool passes(Check *check, const char *label, const Graph *graph, const void *set,
                   Fault fault, Arena *arena) {
    if (!fault.kind)
        return true;
    if (is_excused(check, graph, fault.kind)) {
        check->excused++;
        return true;
    }
    printf("FAIL %s %s: %.*s\n", label, fault.kind, (int)strcspn(fault.text, "\n"), fault.text);
    if (!check->brief)
        printf("%s\n", graph_to_text(graph_with_inputs(graph, set, arena), arena));
    fflush(stdout);
    return false;
}

static bool check_graph(Check *check, const char *label, const Graph *graph, Random *random,
                        Arena *arena) {
    uint8_t *sets = arena_alloc(arena, graph->set_size * (size_t)check->sets);
    gen_input_sets(graph, random, check->sets, sets);
    const Result *results = run(check->target->eager, graph, sets, check->sets, arena);
    Evaluation *evaluation = evaluation_new(graph, arena);
    Propagation *propagation =
        propagation_new(graph, profile_of(check->target->profiles.eager), arena);
    for (int i = 0; i < check->sets; i++) {
        const void *set = sets + (size_t)i * graph->set_size;
        evaluation_bind(evaluation, set);
        if (!evaluation_accepts(evaluation))
            continue;
        propagation_bind(propagation, set);
        check->cases++;
        Fault fault = check_result(check, graph, &results[i], propagation, arena);
        if (!passes(check, label, graph, set, fault, arena))
            return false;
    }
    if (results[0].status != RUN_OK)
        return true;
    if (graph_is_opaque(graph) &&
        !passes(check, label, graph, sets, check_band(check, graph, sets, arena), arena))
        return false;
    if (graph_is_opaque(graph) && check->peer &&
        !passes(check, label, graph, sets, check_peer(check, graph, sets, results, arena), arena))
        return false;
    return !check->target_options.backend ||
           passes(check, label, graph, sets, check_compiles(check, graph, sets, arena), arena);
}

// Stops at the first failure. The seed depends on no other row, so a row can be rerun alone.
static void check_row(Check *check, const Op *op, DType dtype, Arena *arena) {
    char label[96];
    snprintf(label, sizeof label, "%s %s", op->name, DTYPES[dtype].name);
    Random random = {XXH3_64bits_withSeed(label, strlen(label), check->seed)};
    int64_t cases_before = check->cases;
    int made = 0;
    for (int attempt = 0; made < check->graphs && attempt < 8 * check->graphs + 32; attempt++) {
        arena_reset(arena);
        GenOptions options = {.dtypes = DTYPE_BIT(dtype), .dialect = check->target->dialect};
        options.elements = attempt % 2 ? 48 : 8;
        const Graph *graph = gen_small_graph(
            &options, op, check->gradients ? op_find("grad") : NULL, &random, arena);
        made += graph != NULL;
        if (graph && !check_graph(check, label, graph, &random, arena)) {
            check->failures++;
            return;
        }
    }
    // Rows do not say whether their result can have a gradient.
    if (check->cases == cases_before && !check->gradients) {
        printf("FAIL %s: the generator made no valid case\n", label);
        check->failures++;
    }
}

static bool matches(const char *pattern, const Op *op) {
    return fnmatch(pattern, op->name, 0) == 0 || strcmp(pattern, FAMILY_NAMES[op->family]) == 0;
}

static bool is_chosen(const Check *check, const Op *op) {
    for (int i = 0; i < check->pattern_count; i++)
        if (matches(check->patterns[i], op))
            return true;
    return check->pattern_count == 0;
}

static bool names_a_row(const Check *check, const char *pattern) {
    for (int i = 0; i < op_count(); i++)
        if (matches(pattern, op_at(i)) && dialect_dtypes(check->target->dialect, op_at(i)))
            return true;
    printf("FAIL %s: the target has no such row\n", pattern);
    return false;
}

static bool check_rows(Check *check, Arena *arena) {
    for (int i = 0; i < check->pattern_count; i++)
        check->failures += !names_a_row(check, check->patterns[i]);
    int rows = 0;
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        DTypeSet dtypes = dialect_dtypes(check->target->dialect, op);
        dtypes &= check->gradients ? (op->no_gradient ? 0 : FLOATS) : ALL_DTYPES;
        if (!dtypes || !is_chosen(check, op))
            continue;
        rows++;
        for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
            if ((dtypes & DTYPE_BIT(dtype)) && !fnmatch(check->dtypes, DTYPES[dtype].name, 0))
                check_row(check, op, dtype, arena);
    }
    printf("%d rows, %lld cases, %lld excused, %d failures\n", rows, (long long)check->cases,
           (long long)check->excused, check->failures);
    return check->cases > 0 && check->failures == 0;
}

static bool check_generated(Check *check, Arena *arena) {
    Random random = {check->seed};
    GenOptions options = {.dtypes = ALL_DTYPES, .dialect = check->target->dialect};
    Arena *lasting = arena_new();
    int rejected = 0, drill_count;
    const Drill *drills = drills_list(&options, lasting, &drill_count);
    for (int made = 0; made < check->generated;) {
        arena_reset(arena);
        const Drill *drill = &drills[random_below(&random, drill_count)];
        const Graph *graph = made % 2 ? drill_graph(&options, drill, &random, arena)
                                      : gen_graph(&options, &random, arena);
        if (!graph)
            continue;
        made++;
        void *set = arena_alloc(arena, graph->set_size);
        graph_pack_inputs(graph, set);
        const Result *result = run(check->target->eager, graph, set, 1, arena);
        Propagation *propagation =
            propagation_new(graph, profile_of(check->target->profiles.eager), arena);
        rejected += result->status != RUN_OK;
        Fault fault = check_result(check, graph, result, propagation, arena);
        check->failures += !passes(check, "generated", graph, set, fault, arena);
    }
    arena_free(lasting);
    printf("%d graphs, %d rejected by eager, %d not as predicted in all\n", check->generated,
           rejected, check->failures);
    return check->failures == 0 && rejected * 100 < check->generated;
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    Check *check = state->input;
    switch (key) {
    case 'g':
        check->graphs = (int)strtol(text, NULL, 10);
        return 0;
    case 'n':
        check->sets = (int)strtol(text, NULL, 10);
        return 0;
    case 'G':
        check->generated = (int)strtol(text, NULL, 10);
        return 0;
    case 's':
        check->seed = strtoull(text, NULL, 10);
        return 0;
    case 'b':
        check->brief = true;
        return 0;
    case 'r':
        check->gradients = true;
        return 0;
    case 'p':
        check->wants_peer = true;
        return 0;
    case 'd':
        check->dtypes = text;
        return 0;
    case 't':
        check->target_options.target = text;
        return 0;
    case 'B':
        check->target_options.backend = text;
        return 0;
    case ARGP_KEY_ARGS:
        check->patterns = state->argv + state->next;
        check->pattern_count = state->argc - state->next;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option OPTIONS[] = {
    {"graphs", 'g', "N", 0, "graphs for each row and dtype (6)"},
    {"sets", 'n', "N", 0, "input sets for each graph (16)"},
    {"seed", 's', "N", 0, "the random seed (1)"},
    {"dtypes", 'd', "GLOB", 0, "only these dtypes (*)"},
    {"gradients", 'r', NULL, 0, "check the gradient of each row too"},
    {"brief", 'b', NULL, 0, "leave out the graph of each failure"},
    {"target", 't', "T", 0, "the target whose eager side is checked (torch:cpu)"},
    {"backend", 'B', "NAME", 0, "also check that each graph compiles and runs with this backend"},
    {"peer", 'p', NULL, 0, "also compare framework-only rows with PyTorch, on ordinary values"},
    {"generated", 'G', "N", 0, "instead, check N whole graphs, of which eager may reject under 1%"},
    {0},
};

int main(int argc, char **argv) {
    Check check = {
        .graphs = 6, .sets = 16, .seed = 1, .dtypes = "*", .target_options.target = "torch:cpu"};
    const struct argp parser = {OPTIONS, parse_option, "[OP|GLOB|FAMILY...]",
                                "Checks rows of the op table against a framework's eager mode."};
    argp_parse(&parser, argc, argv, 0, NULL, &check);
    Arena *arena = arena_new();
    Arena *scratch = arena_new();

    TargetOptions options = check.target_options;
    if (!options.backend)
        options.backend = "eager"; // which starts soonest
    Error error;
    check.target = target_open(&options, &error);
    if (!check.target)
        die(&error);
    options.target = "torch:cpu";
    options.backend = "eager";
    if (check.wants_peer && !(check.peer = target_open(&options, &error)))
        die(&error);
    read_exceptions(&check, arena);
    printf("%s, seed %llu\n", check.target->versions, (unsigned long long)check.seed);
    bool passed = check.generated ? check_generated(&check, scratch) : check_rows(&check, scratch);
    check.target->close(check.target);
    if (check.peer)
        check.peer->close(check.peer);
    arena_free(scratch);
    arena_free(arena);
    return passed ? 0 : 1;
}
