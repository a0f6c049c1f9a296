#include "report/export_cu.h"

#include "exec/fused/passes.h"
#include "exec/fused/render.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>

extern const char EMBEDDED_EXPORT_CU_RUNNER_CUH[];

enum { MAX_ANNOTATED_ELEMENTS = 64, ELEMENTS_PER_LINE = 8 };

// A line break would end the comment, and a backslash or its trigraph would extend it.
static void write_comment(FILE *file, const char *text) {
    fputs("// ", file);
    for (const char *at = text; *at; at++) {
        bool is_unsafe = (unsigned char)*at < ' ' || *at == '\\' || (*at == '?' && at[1] == '?');
        fputc(is_unsafe ? ' ' : *at, file);
    }
    fputc('\n', file);
}

static void write_header(const Plan *fused, const char *title, FILE *file, Arena *arena) {
    const Graph *graph = fused->graph;
    write_comment(file, title);
    fputs("//\n"
          "// Runs one graph op by op and fused, and prints the elements that differ.\n"
          "// Exit status: 0 the same, 1 different, 2 an error.\n"
          "//\n"
          "//   nvcc -arch=native --fmad=false -o repro repro.cu && ./repro\n"
          "//\n"
          "// Without a GPU:\n"
          "//\n"
          "//   cc -x c -ffp-contract=off -fno-builtin -o repro repro.cu -lm && ./repro\n"
          "//\n"
          "// Passes of the fused side:",
          file);
    for (int pass = 0; pass < PASS_COUNT; pass++)
        if (plan_has(fused, pass))
            fprintf(file, " %s", REWRITE_NAMES[pass]);
    fputs(fused->passes ? "\n//\n" : " none\n//\n", file);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        const char *value = "a number";
        if (!node_is_input(node))
            value = node_call_text(graph, i, arena);
        else if (!node->input.is_scalar)
            value = arena_format(arena, "%s%s", DTYPES[node->dtype].name,
                                 shape_text(&node->layout.shape).text);
        write_comment(file, arena_format(arena, "  %s = %s", node->name, value));
    }
    fputc('\n', file);
}

// As bits, which no compiler rounds.
static void write_input(const Graph *graph, const Step *step, FILE *file) {
    const Node *node = &graph->nodes[step->node];
    int size = DTYPES[step->dtype].size;
    bool is_annotated = step->elements <= MAX_ANNOTATED_ELEMENTS;
    fputc('\n', file);
    write_comment(file, node->name);
    fprintf(file, "static const u%d input_%d[] = {", 8 * size, step->node);
    for (int64_t i = 0; i < step->elements; i++) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)node->input.data + i * size, (size_t)size);
        fputs(is_annotated || i % ELEMENTS_PER_LINE == 0 ? "\n    " : " ", file);
        fprintf(file, "0x%0*" PRIx64 "u,", 2 * size, bits);
        if (is_annotated)
            fprintf(file, " // %s",
                    number_text(step->dtype, dtype_load(step->dtype, node->input.data, i)).text);
    }
    fputs("\n};\n", file);
}

static bool is_used_input(const Plan *plan, Ref ref) {
    const Step *step = &plan->graph->steps[ref];
    return step->kind == STEP_INPUT && step->elements > 0 && plan->steps[ref].stored;
}

static void write_side(const Plan *plan, const char *name, FILE *file) {
    fprintf(file, "\nstatic const char *run_%s(void) {\n    Frame frame = frame_new(%zu);\n", name,
            plan->frame_size);
    for (Ref ref = 0; ref < plan->graph->step_count; ref++) {
        if (!is_used_input(plan, ref))
            continue;
        int node = plan->graph->steps[ref].node;
        fprintf(file, "    frame_write(frame, %zu, input_%d, sizeof input_%d);\n",
                plan->steps[ref].offset, node, node);
    }
    for (int i = 0; i < plan->kernel_count; i++) {
        const Kernel *kernel = &plan->kernels[i];
        fprintf(file, "    LAUNCH(%s, %d, %d, frame);\n", kernel->name, kernel->blocks,
                kernel->threads);
    }
    fputs("    return frame_finish(frame);\n}\n", file);
}

static void write_string(FILE *file, const char *text) {
    fputc('"', file);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(file, *at < ' ' || *at > '~' || strchr("\"\\?", *at) ? "\\%03o" : "%c", *at);
    fputc('"', file);
}

static void write_main(const Plan *plain, const Plan *fused, FILE *file, Arena *arena) {
    const Graph *graph = plain->graph;
    fputs("\nint main(void) {\n"
          "    const char *plain = run_plain();\n"
          "    const char *fused = run_fused();\n"
          "    long differences = 0;\n",
          file);
    for (int i = 0; i < graph->observation_count; i++) {
        const Observation *observation = &graph->observations[i];
        const Step *step = &graph->steps[observation->step];
        const char *name = graph->nodes[observation->node].name;
        if (observation->is_input && !observation->written)
            continue;
        fputs("    differences += compare(", file);
        write_string(file,
                     observation->is_input ? arena_format(arena, "%s afterwards", name) : name);
        fprintf(file, ", DTYPE_%s, %" PRId64 ", plain + %zu, fused + %zu);\n",
                DTYPES[step->dtype].name, step->elements,
                plan_buffer(plain, observation->step).offset,
                plan_buffer(fused, observation->step).offset);
    }
    fputs("    return differences > 0;\n}\n", file);
}

bool export_cu(const Graph *graph, const char *title, FILE *file, Error *error) {
    if (graph_is_opaque(graph))
        return error_set(error, "this graph has an op that only a framework computes, so it has no "
                                "CUDA form: export it with --format py");
    Rewrites passes = 0;
    if (!passes_of_graph(graph, &passes, error))
        return false;
    Arena *arena = arena_new();
    const Plan *plain = plan_graph(graph, 0, "plain", arena);
    const Plan *fused = plan_graph(graph, passes, "fused", arena);
    write_header(fused, title, file, arena);
    fputs(EMBEDDED_PRELUDE_CUH, file);
    fprintf(file, "\n// ---- Op by op ----\n%s", render_kernels(plain, arena));
    fprintf(file, "\n// ---- Fused ----\n%s", render_kernels(fused, arena));
    fprintf(file, "\n%s\n// ---- The case ----\n", EMBEDDED_EXPORT_CU_RUNNER_CUH);
    for (Ref ref = 0; ref < graph->step_count; ref++)
        if (is_used_input(plain, ref) || is_used_input(fused, ref))
            write_input(graph, &graph->steps[ref], file);
    write_side(plain, "plain", file);
    write_side(fused, "fused", file);
    write_main(plain, fused, file, arena);
    arena_free(arena);
    return true;
}
