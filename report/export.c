#include "report/export.h"

#include "ir/text.h"
#include "report/export_cu.h"
#include "report/export_py.h"
#include "report/quote.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const char *export_name(const char *id, Arena *arena) {
    char *name = arena_string(arena, id);
    for (char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter))
            *letter = '_';
    return name;
}

const Graph *export_parse(const Repro *repro, Arena *arena, Error *error) {
    if (!*repro->graph) {
        error_set(error, "no graph shows it, as it is in code of your own: `unfuse show` gives the "
                         "call, to run again with `unfuse audit` or `unfuse.check`");
        return NULL;
    }
    const char *path = arena_format(arena, "the graph of %s", repro->finding);
    return graph_parse(repro->graph, strlen(repro->graph), path, NULL, arena, error);
}

static const char *render_source(const Repro *repro, bool as_cuda, Arena *arena, Error *error) {
    const Graph *graph = export_parse(repro, arena, error);
    if (!graph)
        return NULL;
    ArenaStream *text = arena_stream_open(arena);
    bool ok = as_cuda ? export_cu(graph, comment_quote(repro->title, arena), text->file, error)
                      : export_py(graph, repro, text->file, error);
    const char *source = arena_stream_close(text);
    return ok ? source : NULL;
}

const char *export_script(const Repro *repro, Arena *arena, Error *error) {
    return render_source(repro, false, arena, error);
}

const char *export_target(const Repro *repro, Arena *arena) {
    char *target = arena_string(arena, repro->target);
    for (char *letter = target; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && !strchr(":.-", *letter))
            *letter = '_';
    return target;
}

const char *export_graph(const Repro *repro, Arena *arena) {
    int header = (int)strcspn(repro->graph, "\n");
    return arena_format(arena, "%.*s\ntarget \"%s\"%s", header, repro->graph,
                        export_target(repro, arena), repro->graph + header);
}

static const char *render_graph(const json_t *finding, const Repro *repro, Arena *arena,
                                Error *error) {
    (void)finding, (void)error;
    return arena_format(arena, "# %s\n# %s, finding %s. To see it: unfuse check FILE\n%s",
                        comment_quote(repro->title, arena), comment_quote(repro->verdict, arena),
                        export_name(repro->finding, arena), export_graph(repro, arena));
}

static const char *render_py(const json_t *finding, const Repro *repro, Arena *arena,
                             Error *error) {
    (void)finding;
    return export_script(repro, arena, error);
}

static const char *render_cu(const json_t *finding, const Repro *repro, Arena *arena,
                             Error *error) {
    (void)finding;
    if (strncmp(repro->target, "native", strlen("native")) == 0)
        return render_source(repro, true, arena, error);
    error_set(error,
              "it was found on %s, and a .cu file would hold the built-in compiler's kernels "
              "instead; use --format py, or `unfuse show --kernel`",
              repro->target);
    return NULL;
}

static const char PYTEST_PREAMBLE[] =
    "\"\"\"Faults that unfuse found. Each test fails while its fault is there.\"\"\"\n"
    "\n"
    "import subprocess\n"
    "import sys\n"
    "\n"
    "\n"
    "def run_alone(script, folder):\n"
    "    \"\"\"A fault may kill its process, or leave the compiler in a bad state.\"\"\"\n"
    "    path = folder / \"repro.py\"\n"
    "    path.write_text(script, encoding=\"utf-8\")\n"
    "    result = subprocess.run([sys.executable, path], capture_output=True, text=True, "
    "timeout=600)\n"
    "    assert result.returncode == 0, result.stdout + result.stderr\n";

static const char *render_test(const json_t *finding, const Repro *repro, Arena *arena,
                               Error *error) {
    (void)finding;
    const char *script = export_script(repro, arena, error);
    if (!script)
        return NULL;
    return arena_format(arena,
                        "\n\n# %s\ndef test_%.8s_%.8s(tmp_path):\n    script = %s\n"
                        "    run_alone(script, tmp_path)\n",
                        comment_quote(repro->title, arena), export_name(repro->finding, arena),
                        export_name(repro->id, arena), python_quote(script, arena));
}

const ExportFormat EXPORT_FORMATS[EXPORT_FORMAT_COUNT] = {
    {"graph", ".graph", render_graph},
    {"py", ".py", render_py},
    {"cu", ".cu", render_cu},
    {"md", ".md", export_draft},
    {"pytest", ".py", render_test, PYTEST_PREAMBLE},
};
