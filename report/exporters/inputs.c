#include "report/exporters/inputs.h"

#include "exec/frameworks/torch/print_function.h"
#include "exec/frameworks/worker/argument_block.h"
#include "ir/eval/evaluate.h"
#include "ir/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 100, MAX_SPELLED_REPEATS = 4 };

typedef struct {
    Arguments arguments;
    bool earlier;
    const char *device;
    Arena *arena;
    FILE *file;
} Writer;

bool export_py_has_nonfinite(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (!node_owns_buffer(node) || !dtype_is_float(node->dtype))
            continue;
        for (int64_t k = layout_extent(&node->input.layout) - 1; k >= 0; k--)
            if (!isfinite(dtype_load(node->dtype, node->input.data, k).f))
                return true;
    }
    return false;
}

static const char *element_text(DType dtype, Cell value, Arena *arena) {
    if (!dtype_is_float(dtype))
        return python_literal(dtype == DTYPE_BOOL ? &BOOL_ARG(value.i) : &INT_ARG(value.i), arena);
    if (!isfinite(value.f))
        return arena_format(arena, "%s%s", signbit(value.f) ? "-" : "",
                            isnan(value.f) ? "nan" : "inf");
    // Python reads a double, and torch rounds that to f32 and then to 16 bits. The shortest
    // spelling does not always survive rounding more than once.
    double shortest = strtod(number_text(dtype, value).text, NULL);
    bool survives = dtype_round(dtype, dtype_round(dtype_compute(dtype), shortest)) == value.f &&
                    dtype_round(dtype, shortest) == value.f;
    return python_literal(&FLOAT_ARG(survives ? shortest : value.f), arena);
}

static const char *list_text(const Writer *writer, const int64_t *items, int count) {
    return python_literal(&(Arg){.kind = ARG_INTS, .count = count, .items = items}, writer->arena);
}

static bool is_uniform(const Input *input, int64_t count) {
    const char *bytes = input->data;
    return count > MAX_SPELLED_REPEATS && memcmp(bytes, bytes + dtype_bytes(input->dtype, 1),
                                                 dtype_bytes(input->dtype, count - 1)) == 0;
}

// In nested lists, so that the tensor is no view: the compiler treats views differently.
static void print_elements(const Writer *writer, const Input *input, const Shape *shape) {
    int64_t count = shape_elements(shape);
    int64_t sizes[SHAPE_CAPACITY];
    for (int d = shape->rank - 1; d >= 0; d--)
        sizes[d] = shape->dims[d] * (d + 1 < shape->rank ? sizes[d + 1] : 1);
    int column = LINE_WIDTH / 4;
    for (int64_t i = 0; i < count; i++) {
        const char *text =
            element_text(input->dtype, dtype_load(input->dtype, input->data, i), writer->arena);
        for (int d = 0; d < shape->rank; d++)
            text = arena_format(writer->arena, "%s%s%s", i % sizes[d] ? "" : "[", text,
                                (i + 1) % sizes[d] ? "" : "]");
        bool wrap = column + (int)strlen(text) >= LINE_WIDTH - 2;
        int written = fprintf(writer->file, "%s%s", !i ? "" : wrap ? ",\n        " : ", ", text);
        column = (wrap ? 0 : column) + written;
    }
}

static void print_buffer(const Writer *writer, int node, const Shape *shape) {
    const Input *input = &writer->arguments.inputs[node];
    int64_t count = shape_elements(shape);
    const char *size = list_text(writer, shape->dims, shape->rank);
    fputs(writer->earlier ? "" : "cast(", writer->file);
    if (count == 0) {
        fprintf(writer->file, "torch.empty(%s", size);
    } else if (writer->earlier || is_uniform(input, count)) {
        Cell value = writer->earlier ? arguments_filler(&writer->arguments, node)
                                     : dtype_load(input->dtype, input->data, 0);
        // torch.full refuses a number that only rounds to the dtype's largest.
        bool extreme =
            dtype_is_float(input->dtype) && fabs(value.f) == DTYPES[input->dtype].largest;
        fprintf(writer->file, "torch.full(%s, %s", size,
                element_text(extreme ? DTYPE_F64 : input->dtype, value, writer->arena));
    } else {
        fputs("torch.tensor(", writer->file);
        print_elements(writer, input, shape);
    }
    fprintf(writer->file, ", dtype=torch.%s", DTYPES[input->dtype].long_name);
    if (strcmp(writer->device, "cpu") != 0)
        fprintf(writer->file, ", device=%s", python_device(writer->device, writer->arena));
    fputs(writer->earlier ? ")" : "))", writer->file);
}

void export_py_numpy_array(const Graph *graph, int node, Arena *arena, FILE *file) {
    Writer writer = {.arena = arena, .file = file};
    const Node *tensor = &graph->nodes[node];
    const Shape *shape = &tensor->layout.shape;
    int64_t count = shape_elements(shape);
    void *data = arena_alloc(arena, dtype_bytes(tensor->dtype, count));
    dtype_store_all(tensor->dtype, data, count,
                    evaluate(evaluation_new(graph, arena), tensor->step));
    Input dense = {.dtype = tensor->dtype, .data = data};
    const char *size = list_text(&writer, shape->dims, shape->rank);
    if (count == 0) {
        fprintf(file, "np.empty(%s", size);
    } else if (is_uniform(&dense, count)) {
        fprintf(file, "np.full(%s, %s", size,
                element_text(dense.dtype, dtype_load(dense.dtype, data, 0), arena));
    } else {
        fputs("np.array(", file);
        print_elements(&writer, &dense, shape);
    }
    bool is_numpy_name = dense.dtype != DTYPE_BOOL && dense.dtype != DTYPE_BF16;
    fprintf(file, ", %s%s)", is_numpy_name ? "np." : "", DTYPES[dense.dtype].long_name);
}

static const char *buffer_name(const Writer *writer, int node) {
    if (arguments_is_plain(&writer->arguments, node))
        return python_name(writer->arguments.graph, node, writer->arena);
    return arena_format(writer->arena, "buffer%d_", arguments_owner(&writer->arguments, node));
}

static void print_input(const Writer *writer, int node) {
    const Graph *graph = writer->arguments.graph;
    const Input *input = &writer->arguments.inputs[node];
    const Layout *layout = &input->layout;
    const char *name = python_name(graph, node, writer->arena);
    if (input->is_scalar) {
        fprintf(writer->file, "    %s = %s\n", name, python_literal(&input->scalar, writer->arena));
        return;
    }
    bool plain = arguments_is_plain(&writer->arguments, node);
    if (!input->shares) {
        fprintf(writer->file, "    %s = ", buffer_name(writer, node));
        print_buffer(writer, node, plain ? &layout->shape : &SHAPE(layout_extent(layout)));
    }
    if (!plain)
        fprintf(writer->file, "%s    %s = %s.as_strided(%s, %s, %" PRId64 ")",
                input->shares ? "" : "\n", name, buffer_name(writer, node),
                list_text(writer, layout->shape.dims, layout->shape.rank),
                list_text(writer, layout->strides, layout->shape.rank), layout->offset);
    fputs(python_requires_grad(graph, node) ? ".requires_grad_()\n" : "\n", writer->file);
}

// Prints the inputs, and gives the call that takes them.
static const char *print_inputs(const Writer *writer, const char *function) {
    const Graph *graph = writer->arguments.graph;
    const char *names = "";
    for (int i = 0; i < graph->node_count; i++) {
        if (!node_is_input(&graph->nodes[i]))
            continue;
        print_input(writer, i);
        names = arena_format(writer->arena, "%s%s%s", names, *names ? ", " : "",
                             python_name(graph, i, writer->arena));
    }
    const char *call = arena_format(writer->arena, "%s(%s)", function, names);
    return python_has_after(graph) ? arena_format(writer->arena, "after(%s, %s)", call, names)
                                   : call;
}

void export_py_run_function(const Graph *graph, const char *device, Arena *arena, FILE *file) {
    Writer writer = {arguments_plan(graph, JUDGED_CALL, false, arena), false, device, arena, file};
    fputs("def run(function, cast=lambda t: t):\n", file);
    fprintf(file, "    return [*%s", print_inputs(&writer, "function"));
    for (int i = graph->output_count; i < graph->observation_count; i++)
        fprintf(file, ", %s", buffer_name(&writer, graph->observations[i].node));
    fputs("]\n", file);
}

// Views and gradients need names for their tensors.
static bool fits_one_line(const Writer *writer) {
    const Graph *graph = writer->arguments.graph;
    for (int i = 0; i < graph->node_count; i++)
        if (node_is_input(&graph->nodes[i]) && !writer->arguments.inputs[i].is_scalar &&
            !arguments_is_plain(&writer->arguments, i))
            return false;
    return !python_has_after(graph);
}

static void print_one_line_call(const Writer *writer) {
    const Graph *graph = writer->arguments.graph;
    fputs("optimized(", writer->file);
    for (int i = 0, count = 0; i < graph->node_count; i++) {
        if (!node_is_input(&graph->nodes[i]))
            continue;
        const Input *input = &writer->arguments.inputs[i];
        fputs(count++ ? ", " : "", writer->file);
        if (input->is_scalar)
            fputs(python_literal(&input->scalar, writer->arena), writer->file);
        else
            print_buffer(writer, i, &input->layout.shape);
    }
    fputs(")\n", writer->file);
}

void export_py_earlier_call(const Graph *graph, int call, const char *device, Arena *arena,
                            FILE *file) {
    Writer writer = {arguments_plan(graph, call, false, arena), true, device, arena, file};
    if (fits_one_line(&writer)) {
        print_one_line_call(&writer);
        return;
    }
    fputs("def earlier_call(function):\n", file);
    fprintf(file, "    %s\n", print_inputs(&writer, "function"));
    fputs("earlier_call(optimized)\n", file);
}
