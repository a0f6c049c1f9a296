// The draft of an issue, with what PyTorch's template asks of a report from a fuzzer: default
// tolerances, a float64 baseline, no tied indices, a script inline, a backend ablation and the
// environment.
#include "db/json.h"
#include "exec/frameworks/settings.h"
#include "ir/dialect.h"
#include "report/advice.h"
#include "report/export.h"
#include "report/quote.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The defaults of torch.testing.assert_close. Other dtypes must match exactly.
static const struct {
    double relative, absolute;
} TOLERANCES[DTYPE_COUNT] = {
    [DTYPE_F16] = {1e-3, 1e-5},
    [DTYPE_BF16] = {1.6e-2, 1e-5},
    [DTYPE_F32] = {1.3e-6, 1e-5},
    [DTYPE_F64] = {1e-7, 1e-7},
};

// Each backend runs one more stage of the compiler, which is the cause if the fault starts there.
static const struct {
    const char *backend, *cause;
} STAGES[] = {
    {"eager", "dynamo"},
    {"aot_eager", "aot_autograd"},
    {"aot_eager_decomp_partition", "decompositions"},
};

static const struct {
    const char *needs, *shows, *environment;
} FRAMEWORKS[DIALECT_COUNT] = {
    [DIALECT_TORCH] = {"torch", "eager, compiled and float64", "python -m torch.utils.collect_env"},
    [DIALECT_JAX] = {"JAX", "eager and compiled",
                     "python -c 'import jax; jax.print_environment_info()'"},
    [DIALECT_TF] = {"TensorFlow", "eager and compiled", "python -m pip freeze"},
};

typedef struct {
    const Repro *repro;
    const Graph *graph;
    Arena *arena;
    FILE *file;
    Dialect dialect;
} Draft;

static const char *quoted(const Draft *draft, const char *text) {
    return markdown_quote(text, draft->arena);
}

static bool fails_default_tolerances(const Draft *draft, const json_t *element) {
    DType dtype = DTYPE_F32;
    for (int i = 0; i < draft->graph->node_count; i++)
        if (field_is(element, "tensor", draft->graph->nodes[i].name))
            dtype = draft->graph->nodes[i].dtype;
    if (field_is(element, "eager", field_text(element, "fused")))
        return false;
    double eager = strtod(field_text(element, "eager"), NULL);
    double fused = strtod(field_text(element, "fused"), NULL);
    return !dtype_is_float(dtype) || !isfinite(eager) || !isfinite(fused) ||
           fabs(fused - eager) >
               TOLERANCES[dtype].absolute + TOLERANCES[dtype].relative * fabs(eager);
}

static void write_elements(const Draft *draft) {
    const Repro *repro = draft->repro;
    if (json_array_size(repro->worst) == 0)
        return;
    fputs("| element | eager | compiled | float64 or wider | range that rounding allows |\n"
          "|---|---|---|---|---|\n",
          draft->file);
    bool fails = false;
    size_t i;
    json_t *element;
    json_array_foreach (repro->worst, i, element) {
        fprintf(draft->file, "| %s%s | %s | %s | %s | %s |\n",
                quoted(draft, field_text(element, "tensor")),
                quoted(draft, field_text(element, "index")),
                quoted(draft, field_text(element, "eager")),
                quoted(draft, field_text(element, "fused")),
                quoted(draft, field_text(element, "reference")),
                quoted(draft, field_text(element, "envelope")));
        fails = fails || fails_default_tolerances(draft, element);
    }
    if (draft->dialect != DIALECT_TORCH) {
        fputs("\nThe range allows for flushed subnormals, excess precision and algebraic "
              "rewrites.\n\n",
              draft->file);
        return;
    }
    fputs(fails ? "\nThe difference exceeds the default tolerances of `torch.testing.assert_close`."
                : "\nThese elements are within the default tolerances of "
                  "`torch.testing.assert_close`, so the script compares them more strictly.",
          draft->file);
    if (!repro->from_band && strcmp(repro->verdict, "miscompile") == 0)
        fputs(" Where PyTorch leaves a result open, as with tied indices, every outcome was "
              "accepted.",
              draft->file);
    fputs("\n\n", draft->file);
}

static void write_ablation(const Draft *draft) {
    const Repro *repro = draft->repro;
    if (draft->dialect != DIALECT_TORCH || settings_cross_devices(draft->graph)) {
        fprintf(draft->file, "### Ablation\n\nThe part or setting that decides it: %s.\n\n",
                quoted(draft, repro->cause));
        return;
    }
    if (strncmp(repro->target, "torch", strlen("torch")) != 0) {
        fprintf(draft->file,
                "### Ablation\n\nNone: this was found on %s, and not with `torch.compile`.\n\n",
                quoted(draft, repro->target));
        return;
    }
    if (!*repro->cause || strcmp(repro->verdict, "eager-fault") == 0)
        return;
    fputs("### Ablation\n\n| backend | shows it |\n|---|---|\n", draft->file);
    const char *backend = graph_setting(draft->graph, "torch.backend");
    backend = backend ? backend : "inductor";
    bool staged = false;
    for (int i = 0; i < COUNT_OF(STAGES) && !staged && strcmp(STAGES[i].backend, backend) != 0;
         i++) {
        staged = strcmp(repro->cause, STAGES[i].cause) == 0;
        fprintf(draft->file, "| `%s` | %s |\n", STAGES[i].backend, staged ? "yes" : "no");
    }
    fprintf(draft->file, "| `%s` | yes |\n\nThe stage or setting that decides it: %s.\n\n", backend,
            quoted(draft, repro->cause));
}

static void write_versions(const Draft *draft, const json_t *finding) {
    const Repro *repro = draft->repro;
    fprintf(draft->file, "### Versions\n\n- Found with %s, on %s\n", quoted(draft, repro->versions),
            quoted(draft, repro->device));
    size_t i;
    json_t *recheck;
    json_array_foreach (json_object_get(finding, "rechecks"), i, recheck) {
        if (!field_is(recheck, "outcome", "skipped"))
            fprintf(draft->file, "- On %s with %s: %s\n",
                    quoted(draft, field_text(recheck, "target")),
                    quoted(draft, field_text(recheck, "versions")),
                    quoted(draft, field_text(recheck, "outcome")));
    }
    fprintf(draft->file, "\n<!-- Paste the output of `%s` here. -->\n",
            FRAMEWORKS[draft->dialect].environment);
}

static void write_draft(const Draft *draft, const json_t *finding, const char *script) {
    const Repro *repro = draft->repro;
    FILE *file = draft->file;
    json_auto_t *advice = advice_on(finding, repro);
    fprintf(file, "# [fuzzer] %s\n\n", quoted(draft, repro->title));
    fprintf(file,
            "> A draft: run the script, search the tracker, and delete this note before filing. "
            "%s%s\n\n",
            quoted(draft, json_string_value(advice)),
            field_flag(finding, "redacted") ? " `--include-private` puts in the real inputs." : "");
    // The search of a model's inputs leaves its graph whole.
    bool is_whole = field_flag(finding, "private") &&
                    (!*repro->original || strcmp(repro->graph, repro->original) == 0);
    fprintf(file, "### Describe the bug\n\nFound%s by a fuzzer (unfuse %s, finding %s). %s\n\n",
            is_whole ? "" : " and minimized", UNFUSE_VERSION, quoted(draft, repro->finding),
            quoted(draft, repro->summary));
    if (repro->failures < repro->runs)
        fprintf(file, "It showed in %d of %d runs.\n\n", repro->failures, repro->runs);
    write_elements(draft);
    fprintf(file,
            "The script needs only %s. It prints the %s results, and exits with 1 while the fault "
            "is there.\n\n%s\n",
            FRAMEWORKS[draft->dialect].needs, FRAMEWORKS[draft->dialect].shows,
            markdown_block(script, "python", draft->arena));
    if (*repro->message)
        fprintf(file, "### Error logs\n\n%s\n",
                markdown_block(repro->message, "text", draft->arena));
    write_ablation(draft);
    write_versions(draft, finding);
}

const char *export_draft(const json_t *finding, const Repro *repro, Arena *arena, Error *error) {
    const char *script = export_script(repro, arena, error);
    if (!script)
        return NULL;
    char *buffer;
    size_t size;
    Draft draft = {repro, export_parse(repro, arena, error), arena, open_memstream(&buffer, &size)};
    dialect_find(repro->target, &draft.dialect);
    write_draft(&draft, finding, script);
    fclose(draft.file);
    const char *text = arena_string(arena, buffer);
    free(buffer);
    return text;
}
