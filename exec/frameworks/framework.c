#include "exec/frameworks/framework.h"

#include "exec/frameworks/pack.h"
#include "exec/frameworks/settings.h"
#include "exec/frameworks/torch.h"

#include <stdlib.h>
#include <string.h>

extern const char EMBEDDED_BOOTSTRAP_PY[];
extern const char *const WORKER_MODULES[];

// On a GPU a pack saves little compile time, and a device fault costs all of it.
enum { CPU_PACK_SIZE = 32, CUDA_PACK_SIZE = 8, SET_COUNT = 384 };

typedef struct {
    Target target;
    Arena *arena;
    Worker worker;
    WorkerExecutor sides[SIDE_COUNT];
} Framework;

static Worker *worker_of(Target *target) { return &((Framework *)target)->worker; }

static void close_target(Target *self) {
    worker_close(worker_of(self));
    arena_free(((Framework *)self)->arena);
}

static bool refresh(Target *self, Error *error) {
    return worker_refresh(worker_of(self), SIDE_COMPILED, error) &&
           worker_refresh(worker_of(self), SIDE_EAGER, error);
}

static bool band(Target *self, const Graph *graph, const void *set, Arena *arena, Result *results,
                 Error *error) {
    return worker_run_band(worker_of(self), graph, set, arena, results, error);
}

static const char *info_text(Framework *framework, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(framework->worker.info, key));
    return text ? arena_string(framework->arena, text) : otherwise;
}

static int suspects(Target *self, const Graph *graph, Suspect *list, const char **fallback) {
    if (worker_of(self)->modules)
        return torch_suspects(worker_of(self)->info, graph, list, fallback);
    *fallback = "compiler";
    return 0;
}

static int draw_settings(Target *self, Random *random, Setting *settings, int capacity) {
    return torch_draw_settings(worker_of(self)->info, random, settings, capacity);
}

// Graph text has no commas in a value, so `+` stands for them.
static bool add_setting(Graph *holder, const char *flag, const char *key, const char *value,
                        Error *error) {
    if (!value)
        return true;
    char *text = arena_string(holder->arena, value);
    for (char *comma = text; (comma = strchr(comma, ','));)
        *comma = '+';
    return graph_set(holder, key, text, error) || error_prefix(error, "%s: ", flag);
}

static bool uses_inductor(const TargetOptions *options) {
    return !options->worker && (!options->backend || strcmp(options->backend, "inductor") == 0);
}

static bool read_settings(Framework *framework, const TargetOptions *options, Error *error) {
    if (!options->worker && !uses_inductor(options) && (options->mode || options->option_count))
        return error_set(error, "--mode and --option set up Inductor: drop them, or --backend %s",
                         options->backend);
    Graph *holder = graph_new(framework->arena);
    if (!add_setting(holder, "--backend", "torch.backend", options->backend, error) ||
        !add_setting(holder, "--mode", "torch.mode", options->mode, error))
        return false;
    for (int i = 0; i < options->option_count; i++) {
        const char *option = options->options[i];
        const char *equals = strchr(option, '=');
        if (!equals || equals == option)
            return error_set(error, "--option takes KEY=VALUE, as in cpp.simdlen=1, not '%s'",
                             option);
        bool whole =
            settings_after_prefix(option, "torch.") || settings_after_prefix(option, "inductor.");
        const char *prefix = options->worker ? "worker." : "inductor.";
        const char *key = arena_format(framework->arena, "%s%.*s", whole ? "" : prefix,
                                       (int)(equals - option), option);
        if (!add_setting(holder, "--option", key, equals + 1, error))
            return false;
    }
    framework->target.settings = holder->settings;
    framework->target.setting_count = holder->setting_count;
    return true;
}

static bool read_deadline(Worker *worker, Error *error) {
    const char *text = getenv("UNFUSE_WORKER_TIMEOUT");
    if (!text || !*text)
        return true;
    char *end = NULL;
    worker->deadline = strtod(text, &end);
    return (!*end && worker->deadline > 0) ||
           error_set(error, "UNFUSE_WORKER_TIMEOUT is '%s': give a number of seconds", text);
}

static void choose_command(Framework *framework, const TargetOptions *options) {
    Worker *worker = &framework->worker;
    Arena *arena = framework->arena;
    if (options->worker) {
        const char *words[] = {"/bin/sh", "-c", arena_string(arena, options->worker)};
        memcpy(worker->command, words, sizeof words);
        worker->advice = arena_format(arena,
                                      "`%s` is not a worker: give --worker a command that follows "
                                      "docs/worker-protocol.md",
                                      options->worker);
        return;
    }
    const char *python = options->python ? options->python : getenv("UNFUSE_PYTHON");
    python = python && *python ? arena_string(arena, python) : "python3";
    const char *words[] = {python, "-c", EMBEDDED_BOOTSTRAP_PY, "torch_main"};
    memcpy(worker->command, words, sizeof words);
    worker->modules = WORKER_MODULES;
    worker->advice = arena_format(
        arena, "`%s` is not a working Python with torch: name one with --python or UNFUSE_PYTHON",
        python);
}

static json_t *make_hello(const Target *target, const char *device) {
    return json_pack("{ss si ss so}", "request", "hello", "protocol", PROTOCOL_VERSION, "device",
                     device, "settings", settings_to_json(target->settings, target->setting_count));
}

static bool describe_target(Framework *framework, const char *asked, Error *error) {
    const char *device = info_text(framework, "device", "");
    bool on_cuda = strcmp(device, "cuda") == 0;
    if (!on_cuda && strcmp(device, "cpu") != 0)
        return worker_misspoke(error, "its \"device\" is neither \"cpu\" nor \"cuda\"");
    if (strcmp(asked, "any") != 0 && strcmp(asked, device) != 0)
        return error_set(error, "the worker runs on %s: ask for :%s, not :%s", device, device,
                         asked);
    // A replacement must not settle for another device.
    json_object_set_new(framework->worker.hello, "device", json_string(device));

    Target *target = &framework->target;
    target->name =
        arena_format(framework->arena, "%s:%s", info_text(framework, "name", "worker"), device);
    target->device = info_text(framework, "device_name", device);
    target->versions = info_text(framework, "versions", "");
    target->warning = info_text(framework, "warning", NULL);
    target->profile = DEFAULT_PASSES | REWRITE_BIT(REWRITE_FRAMEWORK);
    if (on_cuda)
        target->profile |= REWRITE_BIT(REWRITE_APPROXIMATE);
    else
        target->profile &= ~REWRITE_BIT(REWRITE_TF32);
    target->pack_size = on_cuda ? CUDA_PACK_SIZE : CPU_PACK_SIZE;
    return true;
}

static bool start(Framework *framework, const TargetOptions *options, Error *error) {
    Target *target = &framework->target;
    Worker *worker = &framework->worker;
    if (options->worker && options->python)
        return error_set(error, "--python does not apply to --worker: put it in that command");
    if (!read_settings(framework, options, error) || !read_deadline(worker, error))
        return false;
    const char *colon = options->target ? strchr(options->target, ':') : NULL;
    const char *device = colon ? colon + 1 : "any";
    choose_command(framework, options);
    worker->hello = make_hello(target, device);
    if (!worker_start(worker, error) || !describe_target(framework, device, error))
        return false;
    if (uses_inductor(options))
        target->draw_settings = draw_settings;
    if (json_is_true(json_object_get(worker->info, "bands")))
        target->band = band;
    return true;
}

Target *framework_target_open(const TargetOptions *options, Error *error) {
    Arena *arena = arena_new();
    Framework *framework = ARENA_ARRAY(arena, Framework, 1);
    framework->arena = arena;
    framework->worker.target = &framework->target;
    for (Side side = 0; side < SIDE_COUNT; side++)
        framework->sides[side] = worker_executor(&framework->worker, side);
    framework->target = (Target){
        .eager = &framework->sides[SIDE_EAGER].executor,
        .fused = &framework->sides[SIDE_COMPILED].executor,
        .is_framework = true,
        .set_count = SET_COUNT,
        .suspects = suspects,
        .close = close_target,
        .refresh = refresh,
    };
    if (start(framework, options, error))
        return &framework->target;
    close_target(&framework->target);
    return NULL;
}
