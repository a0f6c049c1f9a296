// A case as a PyTorch script, and what PyTorch's template asks of a report from a fuzzer: default
// tolerances, no tied indices, and an ablation of backends.
#include "db/json.h"
#include "exec/frameworks/settings.h"
#include "exec/frameworks/torch/print_function.h"
#include "exec/frameworks/torch/switches.h"
#include "report/exporters/exporter.h"
#include "report/exporters/inputs.h"
#include "report/quote.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Each is true if tensors e and c, from the lists `eager` and `compiled`, show the symptom. They
// avoid torch's own comparers, whose tolerances pass a wrong tiny value and the sign of a zero.
static const char *const TESTS[SYMPTOM_COUNT] = {
    [SYMPTOM_NAN] = "(e.isnan() != c.isnan()).any()",
    [SYMPTOM_INF] = "((e.isinf() | c.isinf()) & (e != c)).any()",
    [SYMPTOM_ZERO_SIGN] = "((e == 0) & (c == 0) & (e.double().signbit() != "
                          "c.double().signbit())).any()",
    [SYMPTOM_SHAPE] = "e.shape != c.shape",
    [SYMPTOM_DTYPE] = "e.dtype != c.dtype",
    [SYMPTOM_STRIDE] = "any(n > 1 and a != b for n, a, b in zip(e.shape, e.stride(), c.stride()))",
    [SYMPTOM_ALIAS] = "sharing(e, eager) != sharing(c, compiled)",
};

static const char *device_in_code(const Script *script) {
    return script_crosses_devices(script) ? DEVICE_VARIABLE : script->device;
}

static void print_device(const Script *script, const char *device) {
    if (script_crosses_devices(script))
        fprintf(script->file, DEVICE_VARIABLE " = \"%s\"\n", device);
}

static bool writes_inputs(const Graph *graph) {
    for (int i = graph->output_count; i < graph->observation_count; i++)
        if (graph->observations[i].written)
            return true;
    return false;
}

// Inductor's caches do not notice a change to its own code. They stay on, since they have faults
// too.
static const char EMPTY_CACHES[] =
    "cache = tempfile.TemporaryDirectory()  # so that no earlier build answers\n"
    "os.environ[\"TORCHINDUCTOR_CACHE_DIR\"] = os.environ[\"TRITON_CACHE_DIR\"] = cache.name\n";

static void print_imports(const Script *script, const char *functions) {
    script_print_start(script, EMPTY_CACHES);
    fputs("import torch\n", script->file);
    if (strstr(functions, "F."))
        fputs("import torch.nn.functional as F\n", script->file);
}

static void print_setting(const Script *script, const char *key, const char *format) {
    json_t *value = json_object_get(script->settings, key);
    if (!value)
        return;
    fputs(format, script->file);
    fputs(script_value(script, value), script->file);
}

static bool uses_inductor(const Script *script) {
    const char *backend = json_string_value(json_object_get(script->settings, "torch.backend"));
    return !backend || strcmp(backend, "inductor") == 0;
}

// Not as torch.compile's `options`, which cannot go with a mode, and of which 2.6 drops some.
static void print_options(const Script *script) {
    int count = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (script->settings, key, value) {
        const char *option = settings_after_prefix(key, "inductor.");
        if (!option)
            continue;
        fputs(count++ ? "" : "import torch._inductor.config as config\n", script->file);
        fprintf(script->file, "setattr(config, \"%s\", ", option);
        fputs(script_value(script, value), script->file);
        fputs(")\n", script->file);
    }
}

static void print_modes(const Script *script) {
    if (strcmp(script->eager_device, "cpu") == 0)
        fputs("torch.set_num_threads(1)\n", script->file);
    if (strcmp(script->device, "cuda") == 0 && script_has_halves(script))
        fputs("torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False\n"
              "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False\n",
              script->file);
    if (json_is_false(json_object_get(script->settings, "torch.tf32")))
        fputs("torch.backends.cudnn.allow_tf32 = False\n", script->file);
    if (json_is_true(json_object_get(script->settings, "inductor.freezing")) &&
        !python_has_after(script->graph))
        fputs("torch.set_grad_enabled(False)\n", script->file);
    if (python_has_after(script->graph))
        fputs("import torch._functorch.config\n"
              "torch._functorch.config.donated_buffer = False  # for retain_graph=True\n",
              script->file);
    fputs("torch.set_printoptions(precision=9, sci_mode=True)\n", script->file);
}

static void print_compile(const Script *script) {
    if (uses_inductor(script))
        print_options(script);
    fputs("optimized = torch.compile(f, fullgraph=True", script->file);
    print_setting(script, "torch.backend", ", backend=");
    print_setting(script, "torch.dynamic", ", dynamic=");
    if (uses_inductor(script))
        print_setting(script, "torch.mode", ", mode=");
    fputs(")\n", script->file);
    for (int i = 0; i < script->graph->earlier_call_count; i++)
        export_py_earlier_call(script->graph, i, device_in_code(script), script->arena,
                               script->file);
}

// What to print of a list of results: the outputs, and the inputs too if they matter.
static const char *shown(const Script *script, const char *list) {
    if (script->symptom == SYMPTOM_STRIDE)
        return arena_format(script->arena, "[(t, t.stride()) for t in %s[:%d]]", list,
                            script->graph->output_count);
    if (script->symptom == SYMPTOM_ALIAS)
        return arena_format(script->arena, "[(t, sharing(t, %s)) for t in %s]", list, list);
    if (writes_inputs(script->graph))
        return list;
    return arena_format(script->arena, "%s[:%d]", list, script->graph->output_count);
}

// A float that does not come from a float input stays narrow, and may then meet a wide one.
static bool widens_cleanly(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node_is_input(node))
            continue;
        bool from_float = false;
        for (int k = 0; k < node_operand_count(node); k++) {
            const Node *operand = &graph->nodes[node_operand(node, k)];
            from_float |= !operand->input.is_scalar && dtype_is_float(operand->dtype);
        }
        if (dtype_is_float(node->dtype) && !from_float)
            return false;
        for (int k = 0; k < node->call.op->param_count; k++)
            if (node->call.args[k].kind == ARG_DTYPE)
                return false;
    }
    return true;
}

static void print_eager_runs(const Script *script) {
    FILE *file = script->file;
    fprintf(file, "eager = run(f)\nprint(\"eager   \", %s, flush=True)\n", shown(script, "eager"));
    bool clean = widens_cleanly(script->graph);
    fprintf(file,
            "%sprint(\"float64 \", run(f, lambda t: t.double() if t.is_floating_point() else t)"
            "[:%d], flush=True)\n",
            clean ? "" : "try:\n    ", script->graph->output_count);
    if (!clean)
        fputs("except RuntimeError as error:\n    print(\"float64  does not run:\", error)\n",
              file);
}

static void print_value_test(const Script *script) {
    fputs("\ndef differs(e, c):  # by more than rounding explains\n", script->file);
    double share = script_tolerance(script);
    if (share == 0) {
        fputs("    return ((e < c) | (e > c)).any()\n", script->file);
        return;
    }
    // With no envelope to say where terms cancel, small elements are held to the typical one.
    const char *typical = graph_is_opaque(script->graph)
                              ? ".fmax(e[e.isfinite() & (e != 0)].double().abs().nanmedian())"
                              : "";
    fprintf(script->file,
            "    limit = %.2g * torch.maximum(e.double().abs(), c.double().abs())%s\n"
            "    return ((e.double() - c.double()).abs() > limit if e.is_floating_point() else "
            "e != c).any()\n",
            share, typical);
}

static bool overruns_on_cpu(const Script *script) {
    return script->symptom == SYMPTOM_OUT_OF_BOUNDS && strcmp(script->device, "cpu") == 0;
}

static void print_helpers(const Script *script) {
    if (overruns_on_cpu(script))
        fputs("\ntails = []\n"
              "def guarded(size, stride, dtype):  # puts known bytes after each of Inductor's "
              "buffers\n"
              "    t = torch.empty_strided(size, stride, dtype=dtype)\n"
              "    n = t.untyped_storage().nbytes()\n"
              "    block = torch.full([n + 256], 165, dtype=torch.uint8)\n"
              "    tails.append(block[n:])\n"
              "    return t.set_(block.untyped_storage()[:n], 0, size, stride)\n"
              "torch._C._dynamo.guards._empty_strided_cpu = guarded\n",
              script->file);
    if (script->symptom == SYMPTOM_ALIAS)
        fputs("\ndef sharing(t, tensors):\n"
              "    address = t.untyped_storage().data_ptr()\n"
              "    return [i for i, u in enumerate(tensors)\n"
              "            if t.numel() and u.numel() and u.untyped_storage().data_ptr() == "
              "address]\n",
              script->file);
    if (script->symptom == SYMPTOM_VALUE || script->symptom == SYMPTOM_RACE)
        print_value_test(script);
    if (script->symptom == SYMPTOM_SIGNAL && writes_inputs(script->graph))
        fputs("\nblocks = []\n"
              "def guard(t):  # puts known bytes on both sides of a tensor\n"
              "    blocks.append(t.new_full([t.nbytes + 128], 107, dtype=torch.uint8))\n"
              "    middle = blocks[-1].untyped_storage()[64:64 + t.nbytes]\n"
              "    return t.new_empty(0).set_(middle, 0, t.shape).copy_(t)\n",
              script->file);
}

static void print_verdict(const Script *script) {
    FILE *file = script->file;
    const char *test = script->symptom == SYMPTOM_VALUE ? "differs(e, c)" : TESTS[script->symptom];
    if (test) {
        fprintf(file, "sys.exit(int(any(%s for e, c in zip(eager, compiled))))\n", test);
    } else if (overruns_on_cpu(script)) {
        fputs("sys.exit(int(any((tail != 165).any() for tail in tails)))\n", file);
    } else if (script->symptom == SYMPTOM_NONDETERMINISTIC) {
        fprintf(file,
                "exact = lambda tensors: repr([t.tolist() for t in tensors])\n"
                "sys.exit(int(any(exact(run(optimized)) != exact(compiled) for _ in range(%d))))\n",
                SCRIPT_REPEATS);
    } else if (script->symptom == SYMPTOM_RACE) {
        fprintf(file,
                "runs = [run(optimized) for _ in range(%d)]  # racecheck sees only shared memory\n"
                "sys.exit(int(any(differs(e, c) for each in runs for e, c in zip(eager, each))))\n",
                SCRIPT_REPEATS);
    } else if (script->symptom == SYMPTOM_SIGNAL) {
        bool guarded = writes_inputs(script->graph);
        fprintf(file,
                "for _ in range(%d):  # damage to the heap may take a while to show\n"
                "    run(optimized%s)\n",
                SCRIPT_REPEATS, guarded ? ", guard" : "");
        if (guarded)
            fputs("sys.exit(int(any((torch.cat([b[:64], b[-64:]]) != 107).any() for b in "
                  "blocks)))\n",
                  file);
    }
}

static void print_script(const Script *script) {
    FILE *file = script->file;
    const char *device = device_in_code(script);
    const char *functions = python_functions(script->graph, (PythonStyle){device}, script->arena);
    print_imports(script, functions);
    fprintf(file, "\n%s\n", functions);
    export_py_run_function(script->graph, device, script->arena, file);
    print_helpers(script);
    fputc('\n', file);
    print_modes(script);
    print_device(script, script->eager_device);
    print_eager_runs(script);
    print_device(script, script->device);
    script_print_compiling(script);
    print_compile(script);
    fprintf(file, "compiled = run(optimized)\nprint(\"compiled\", %s)\n",
            shown(script, "compiled"));
    if (script_crosses_devices(script))
        fputs("eager = [t.to(" DEVICE_VARIABLE ") for t in eager]\n", file);
    print_verdict(script);
}

// The defaults of torch.testing.assert_close. Other dtypes must match exactly.
static const struct {
    double relative, absolute;
} TOLERANCES[DTYPE_COUNT] = {
    [DTYPE_F16] = {1e-3, 1e-5},
    [DTYPE_BF16] = {1.6e-2, 1e-5},
    [DTYPE_F32] = {1.3e-6, 1e-5},
    [DTYPE_F64] = {1e-7, 1e-7},
};

static bool fails_default_tolerances(const Graph *graph, const json_t *element) {
    DType dtype = DTYPE_F32;
    for (int i = 0; i < graph->node_count; i++)
        if (field_is(element, "tensor", graph->nodes[i].name))
            dtype = graph->nodes[i].dtype;
    if (field_is(element, "eager", field_text(element, "fused")))
        return false;
    double eager = strtod(field_text(element, "eager"), NULL);
    double fused = strtod(field_text(element, "fused"), NULL);
    return !dtype_is_float(dtype) || !isfinite(eager) || !isfinite(fused) ||
           fabs(fused - eager) >
               TOLERANCES[dtype].absolute + TOLERANCES[dtype].relative * fabs(eager);
}

static void write_table_note(const Repro *repro, const Graph *graph, FILE *file) {
    bool fails = false;
    for (size_t i = 0; i < json_array_size(repro->worst); i++)
        fails = fails || fails_default_tolerances(graph, json_array_get(repro->worst, i));
    fputs(fails ? "\nThe difference exceeds the default tolerances of `torch.testing.assert_close`."
                : "\nThese elements are within the default tolerances of "
                  "`torch.testing.assert_close`, so the script compares them more strictly.",
          file);
    if (!repro->from_band && strcmp(repro->verdict, "miscompile") == 0)
        fputs(" Where PyTorch leaves a result open, as with tied indices, every outcome was "
              "accepted.",
              file);
    fputs("\n\n", file);
}

static void write_remedy(const Repro *repro, const Graph *graph, Arena *arena, FILE *file) {
    const char *own = arena_format(arena, "inductor.%s", repro->cause);
    Setting setting = torch_setting_against(repro->cause);
    const char *option = setting.key ? settings_after_prefix(setting.key, "inductor.") : NULL;
    const char *value = !setting.key                          ? NULL
                        : strcmp(setting.value, "true") == 0  ? "True"
                        : strcmp(setting.value, "false") == 0 ? "False"
                                                              : setting.value;
    if (graph_setting(graph, own))
        fprintf(file, "It goes away with `torch._inductor.config.%s` at its default.\n\n",
                repro->cause);
    else if (option)
        fprintf(file, "It goes away with `torch._inductor.config.%s = %s`.\n\n", option, value);
    else if (value && strcmp(setting.key, "torch.backend") == 0)
        fprintf(file, "It goes away with `backend=\"%s\"`.\n\n", value);
    else if (value && strcmp(setting.key, DYNAMIC_SHAPES_KEY) == 0)
        fputs("It goes away with `dynamic=False`.\n\n", file);
}

static bool write_ablation(const Repro *repro, const Graph *graph, Arena *arena, FILE *file) {
    if (settings_cross_devices(graph))
        return false;
    if (strncmp(repro->target, "torch", strlen("torch")) != 0) {
        fprintf(file,
                "### Ablation\n\nNone: this was found on %s, and not with `torch.compile`.\n\n",
                markdown_quote(repro->target, arena));
        return true;
    }
    if (!*repro->cause || strcmp(repro->verdict, "eager-fault") == 0)
        return true;
    fputs("### Ablation\n\n| backend | shows it |\n|---|---|\n", file);
    const char *backend = graph_setting(graph, "torch.backend");
    backend = backend ? backend : "inductor";
    bool staged = false;
    for (int i = 0; i < COUNT_OF(TORCH_STAGES) && !staged &&
                    strcmp(TORCH_STAGES[i].setting.value, backend) != 0;
         i++) {
        staged = strcmp(repro->cause, TORCH_STAGES[i].cause) == 0;
        fprintf(file, "| `%s` | %s |\n", TORCH_STAGES[i].setting.value, staged ? "yes" : "no");
    }
    fprintf(file, "| `%s` | yes |\n\nThe stage or setting that decides it: %s.\n\n", backend,
            markdown_quote(repro->cause, arena));
    write_remedy(repro, graph, arena, file);
    return true;
}

const Exporter TORCH_EXPORTER = {"torch",
                                 print_script,
                                 .needs = "torch",
                                 .shows = "eager, compiled and float64",
                                 .environment = "python -m torch.utils.collect_env",
                                 write_table_note,
                                 write_ablation};
