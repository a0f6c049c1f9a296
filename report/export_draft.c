// The draft of an issue: the worst elements beside a float64 baseline, the script, the cause and
// the versions.
#include "db/json.h"
#include "report/advice.h"
#include "report/export.h"
#include "report/exporters/exporter.h"
#include "report/quote.h"
#include "report/versions.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const Repro *repro;
    const Graph *graph;
    Arena *arena;
    FILE *file;
    const Exporter *exporter;
} Draft;

static const char *quoted(const Draft *draft, const char *text) {
    return markdown_quote(text, draft->arena);
}

static void write_elements(const Draft *draft) {
    const Repro *repro = draft->repro;
    if (json_array_size(repro->worst) == 0)
        return;
    fputs("| element | eager | compiled | float64 or wider | range that rounding allows |\n"
          "|---|---|---|---|---|\n",
          draft->file);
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
    }
    draft->exporter->write_table_note(repro, draft->graph, draft->file);
}

static void write_versions(const Draft *draft, const json_t *finding) {
    const Repro *repro = draft->repro;
    fprintf(draft->file, "### Versions\n\n- Found with %s, on %s\n", quoted(draft, repro->versions),
            quoted(draft, repro->device));
    Regression regression = versions_regression(finding, repro, draft->arena);
    if (regression.first_bad)
        fprintf(draft->file, "- A regression: %s has it, and %s does not\n",
                quoted(draft, regression.first_bad), quoted(draft, regression.last_good));
    size_t i;
    json_t *recheck;
    json_array_foreach (json_object_get(finding, "rechecks"), i, recheck) {
        if (!field_is(recheck, "outcome", "skipped"))
            fprintf(draft->file, "- On %s with %s: %s\n",
                    quoted(draft, field_text(recheck, "target")),
                    quoted(draft, field_text(recheck, "versions")),
                    quoted(draft, field_text(recheck, "outcome")));
    }
    if (*repro->environment)
        fprintf(draft->file, "\n%s", markdown_block(repro->environment, "text", draft->arena));
    else
        fprintf(draft->file, "\n<!-- Paste the output of `%s` here. -->\n",
                draft->exporter->environment);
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
            draft->exporter->needs, draft->exporter->shows,
            markdown_block(script, "python", draft->arena));
    if (*repro->message)
        fprintf(file, "### Error logs\n\n%s\n",
                markdown_block(repro->message, "text", draft->arena));
    if (!draft->exporter->write_ablation ||
        !draft->exporter->write_ablation(repro, draft->graph, draft->arena, file))
        fprintf(file, "### Ablation\n\nThe part or setting that decides it: %s.\n\n",
                quoted(draft, repro->cause));
    write_versions(draft, finding);
}

const char *export_draft(const json_t *finding, const Repro *repro, Arena *arena, Error *error) {
    const char *script = export_script(repro, arena, error);
    if (!script)
        return NULL;
    ArenaStream *text = arena_stream_open(arena);
    Draft draft = {repro, export_parse(repro, arena, error), arena, text->file,
                   exporter_for(repro->target)};
    write_draft(&draft, finding, script);
    return arena_stream_close(text);
}
