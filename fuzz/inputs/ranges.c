#include "fuzz/inputs/ranges.h"

#include "ir/spelling.h"
#include "ir/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// As PyTorch names the parameters of its layers, and so the inputs of an imported model.
static bool is_weight_name(const char *name) {
    static const char *const WORDS[] = {"weight", "bias", "running_mean", "running_var"};
    for (int i = 0; i < COUNT_OF(WORDS); i++)
        if (strstr(name, WORDS[i]))
            return true;
    return false;
}

// So is the right-hand factor of a matrix product.
static bool takes_weight(const Op *op, int param) {
    const char *name = op->params[param].name;
    return is_weight_name(name) ||
           (op->family == FAMILY_CONTRACTION && (strcmp(name, "other") == 0 || strchr(name, '2')));
}

// A weight may be transposed or reshaped on its way.
static bool *find_weights(const Graph *graph, Arena *arena) {
    bool *is_weight = ARENA_ARRAY(arena, bool, graph->node_count);
    bool *is_data = ARENA_ARRAY(arena, bool, graph->node_count);
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const Node *node = &graph->nodes[n];
        const Op *op = node->call.op;
        is_weight[n] = (is_weight[n] && !is_data[n]) || (!op && is_weight_name(node->name));
        for (int i = 0; op && !op->outside && i < op->param_count; i++) {
            if (node->call.args[i].kind != ARG_TENSOR)
                continue;
            bool moves = i == 0 && op->family == FAMILY_MOVEMENT;
            bool as_weight = moves ? is_weight[n] : takes_weight(op, i);
            (as_weight ? is_weight : is_data)[node->call.args[i].node] = true;
        }
    }
    return is_weight;
}

static bool parse_bounds(const char *text, double *low, double *high) {
    char *end;
    text += strspn(text, " [(");
    *low = strtod(text, &end);
    // In 0..1 the first dot reads as part of the 0.
    const char *separator = end > text && end[-1] == '.' && *end == '.' ? end - 1 : end;
    separator += strspn(separator, " ");
    size_t length = strncmp(separator, "..", 2) == 0 ? 2 : *separator == ',' || *separator == ':';
    if (end == text || length == 0)
        return false;
    *high = strtod(separator + length, &end);
    return end > separator + length && !end[strspn(end, " ])")] && *low <= *high;
}

// The nearest value of the dtype that is not beyond `bound`, where `inward` is 1 or -1.
static double fit_bound(DType dtype, double bound, double inward) {
    const DTypeInfo *info = &DTYPES[dtype];
    if (!dtype_is_float(dtype))
        return inward > 0 ? fmax(ceil(bound), (double)info->min)
                          : fmin(floor(bound), (double)info->max);
    if (-inward * bound >= info->largest)
        return -inward * info->largest;
    double rounded = dtype_round(dtype, bound);
    double unit = fmax(ldexp(fabs(rounded), 1 - info->precision), info->smallest);
    return (rounded - bound) * inward >= 0 ? rounded : dtype_round(dtype, rounded + inward * unit);
}

static bool set_range(const Graph *graph, InputRange asked, InputRanges *ranges, Error *error) {
    const Node *node = &graph->nodes[asked.node];
    InputRange range = asked;
    if (node->domain.bounded)
        range = (InputRange){asked.node, fmax(asked.low, node->domain.low),
                             fmin(asked.high, node->domain.high)};
    range.low = fit_bound(node->dtype, range.low, 1);
    range.high = fit_bound(node->dtype, range.high, -1);
    if (!(range.low <= range.high))
        return error_set(error, "--range: no value from %g to %g suits `%s`, which is %s%s",
                         asked.low, asked.high, node->name, DTYPES[node->dtype].name,
                         node->domain.bounded ? " and is limited by the ops that read it" : "");
    int place = 0;
    while (place < ranges->count && ranges->items[place].node != asked.node)
        place++;
    ranges->count += place == ranges->count;
    ranges->items[place] = range;
    return true;
}

static bool can_vary(const Node *node) {
    return node_owns_buffer(node) && layout_extent(&node->layout) > 0;
}

// Masks and indices stay as they are, unless there is nothing else, as in a language model.
static bool set_unnamed(const Graph *graph, double low, double high, Arena *arena,
                        InputRanges *ranges, Error *error) {
    const bool *is_weight = find_weights(graph, arena);
    for (int floats_only = 1; floats_only >= 0 && ranges->count == 0; floats_only--)
        for (int n = 0; n < graph->node_count; n++)
            if (can_vary(&graph->nodes[n]) && !is_weight[n] &&
                (dtype_is_float(graph->nodes[n].dtype) || !floats_only) &&
                !set_range(graph, (InputRange){n, low, high}, ranges, error))
                return false;
    return ranges->count > 0 ||
           error_set(error, "the graph has no input but weights; name the one to search, as in "
                            "--range x=-1,1");
}

static int find_input(const Graph *graph, const char *name, Error *error) {
    Nearest nearest = nearest_begin(name);
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = &graph->nodes[n];
        if (strcmp(node->name, name) == 0 && can_vary(node))
            return n;
        if (can_vary(node))
            nearest_offer(&nearest, node->name);
    }
    error_set(error, "--range: the graph has no input `%s` with values of its own%s%s%s", name,
              nearest.best ? "; did you mean `" : "", nearest.best ? nearest.best : "",
              nearest.best ? "`?" : "");
    return NO_NODE;
}

static bool read_one(const Graph *graph, const char *text, Arena *arena, InputRanges *ranges,
                     Error *error) {
    const char *equals = strchr(text, '=');
    InputRange range;
    if (!parse_bounds(equals ? equals + 1 : text, &range.low, &range.high))
        return error_set(error,
                         "--range takes LOW,HIGH or NAME=LOW,HIGH, the lesser number first, as in "
                         "x=-1,1; not '%s'",
                         text);
    if (!equals)
        return set_unnamed(graph, range.low, range.high, arena, ranges, error);
    range.node = find_input(graph, arena_format(arena, "%.*s", (int)(equals - text), text), error);
    return range.node != NO_NODE && set_range(graph, range, ranges, error);
}

bool ranges_read(const Graph *graph, const char *const *texts, int text_count, Arena *arena,
                 InputRanges *ranges, Error *error) {
    *ranges = (InputRanges){.items = ARENA_ARRAY(arena, InputRange, graph->node_count)};
    if (text_count == 0)
        return set_unnamed(graph, -HUGE_VAL, HUGE_VAL, arena, ranges, error);
    // A named range wins, wherever it stands.
    for (int named = 0; named <= 1; named++) {
        for (int i = 0; i < text_count; i++) {
            if ((strchr(texts[i], '=') != NULL) != named)
                continue;
            if (!named && ranges->count > 0)
                return error_set(error, "--range: only one may come without a name");
            if (!read_one(graph, texts[i], arena, ranges, error))
                return false;
        }
    }
    return true;
}

const char *ranges_text(const Graph *graph, const InputRanges *ranges, Arena *arena) {
    const char *text = "";
    for (const InputRange *range = ranges->items; range < ranges->items + ranges->count; range++) {
        DType dtype = graph->nodes[range->node].dtype;
        Cell low = dtype_convert(DTYPE_F64, dtype, (Cell){.f = range->low});
        Cell high = dtype_convert(DTYPE_F64, dtype, (Cell){.f = range->high});
        text = arena_format(arena, "%s%s%s in [%s, %s]", text, *text ? ", " : "",
                            graph->nodes[range->node].name, number_text(dtype, low).text,
                            number_text(dtype, high).text);
    }
    return text;
}
