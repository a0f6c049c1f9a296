#include "report/export_py.h"

#include "exec/frameworks/list.h"
#include "exec/frameworks/settings.h"
#include "report/exporters/exporter.h"

#include <string.h>

// Python also ends a line at a lone CR, and reads "coding:" in a comment that opens the file.
static void print_title(const Script *script, const char *title) {
    fputs("\"\"\"Exits 1 while the fault is there, and 0 once it is gone.\"\"\"\n# ", script->file);
    for (const char *c = title; *c; c++)
        fputc(*c >= ' ' && *c <= '~' ? *c : ' ', script->file);
    fputc('\n', script->file);
}

static bool find_symptom(const char *name, Symptom *symptom) {
    for (*symptom = 0; *symptom < SYMPTOM_COUNT; (*symptom)++)
        if (strcmp(name, SYMPTOM_NAMES[*symptom]) == 0)
            return true;
    return false;
}

bool export_py(const Graph *graph, const Repro *repro, FILE *file, Error *error) {
    const char *symptom = repro->symptom, *target = repro->target;
    Script script = {
        graph, .device = device_runs_gpu_code(device_of_target(target)) ? "cuda" : "cpu",
        .file = file, .versions = repro->versions, .worst = json_array_get(repro->worst, 0)};
    if (!find_symptom(symptom, &script.symptom))
        return error_set(error, "unknown symptom '%s': export it with a newer unfuse", symptom);
    if (script.symptom == SYMPTOM_NONE)
        script.symptom = SYMPTOM_VALUE;
    const Exporter *exporter = exporter_for(target);
    script.framework = framework_find(exporter->framework);
    script.eager_device = settings_cross_devices(graph) ? "cpu" : script.device;
    script.arena = arena_new();
    script.settings = settings_to_json(graph->settings, graph->setting_count);
    print_title(&script, repro->title);
    exporter->print_script(&script);
    json_decref(script.settings);
    arena_free(script.arena);
    return true;
}
