#include "exec/frameworks/worker/target.h"

#include "exec/frameworks/list.h"
#include "exec/frameworks/options.h"
#include "exec/frameworks/settings.h"
#include "exec/frameworks/switches.h"
#include "exec/frameworks/worker/executor.h"
#include "exec/frameworks/worker/seed.h"

#include <stdlib.h>
#include <string.h>

extern const char EMBEDDED_BOOTSTRAP_PY[], EMBEDDED_PTX_EMULATOR_SO[];
extern const unsigned long EMBEDDED_PTX_EMULATOR_SO_SIZE;
extern const char *const WORKER_MODULES[];

typedef struct {
    Target target;
    Arena *arena;
    Worker worker;
    WorkerExecutor sides[SIDE_COUNT], interpreter;
} WorkerTarget;

static Worker *worker_of(Target *target) { return &((WorkerTarget *)target)->worker; }

static void close_target(Target *self) {
    worker_close(worker_of(self));
    arena_free(((WorkerTarget *)self)->arena);
}

static bool refresh(Target *self, Error *error) {
    return worker_refresh(worker_of(self), SIDE_COMPILED, error) &&
           worker_refresh(worker_of(self), SIDE_EAGER, error);
}

static bool band(Target *self, const Graph *graph, const void *set, Arena *arena, Result *results,
                 Error *error) {
    return worker_run_band(worker_of(self), graph, set, arena, results, error);
}

static bool seed(Target *self, const char *name, uint32_t random, Arena *arena, const Graph **graph,
                 Error *error) {
    return worker_seed(worker_of(self), name, random, arena, graph, error);
}

static const char *environment(Target *self, Arena *arena) {
    enum { SECONDS = 120 };
    Answer answer;
    Error ignored; // a draft then says how to get it
    worker_ask(worker_of(self), SIDE_EAGER, (Message){json_pack("{ss}", "request", "environment")},
               SECONDS, &answer, &ignored);
    const char *text = arena_string(arena, message_text(&answer.message, "environment"));
    json_decref(answer.message.header);
    return text;
}

static const char *info_text(WorkerTarget *self, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(self->worker.info, key));
    return text ? arena_string(self->arena, text) : otherwise;
}

// What the GPU does to both sides alike needs no compiler, so it is tried first.
static int suspects(Target *self, const Graph *graph, Suspect *list, const char **fallback) {
    const Worker *worker = worker_of(self);
    const Framework *framework = worker->framework;
    bool on_cuda = device_of_target(self->name) == DEVICE_CUDA;
    bool crosses = on_cuda && settings_cross_devices(graph);
    bool both_use_tf32 = on_cuda && framework->rewrites & REWRITE_BIT(REWRITE_TF32_PRODUCTS);
    Switch tf32 = {{{framework->tf32_key, "false"}, "tf32"}, WITH_CONTRACTION};
    int count = 0;
    if ((crosses || both_use_tf32) && worker->modules &&
        switch_could_matter(&tf32, graph_offers(graph), graph))
        list[count++] = tf32.suspect;
    if (crosses)
        list[count++] = (Suspect){{EAGER_DEVICE_KEY, "default"}, "device"};
    *fallback = "compiler";
    Suspect others[MAX_SUSPECTS];
    int other_count =
        worker->modules ? framework->suspects(framework, worker->info, graph, others, fallback) : 0;
    for (int i = 0; i < other_count && count < MAX_SUSPECTS; i++)
        list[count++] = others[i];
    return count;
}

static int draw_settings(Target *self, Random *random, Setting *settings, int capacity) {
    const Worker *worker = worker_of(self);
    return worker->framework->draw_settings(worker->info, random, settings, capacity);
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

void worker_use_python(Worker *worker, const TargetOptions *options, const char *module,
                       Arena *arena) {
    const char *python = arena_string(arena, options_interpreter(options, worker->framework));
    const char *words[] = {python, "-c", EMBEDDED_BOOTSTRAP_PY, module};
    memcpy(worker->command, words, sizeof words);
    worker->modules = WORKER_MODULES;
    worker->advice = arena_format(
        arena, "`%s` is not a working Python with %s: name one with --python or UNFUSE_PYTHON",
        python, worker->framework->package);
}

static void choose_command(WorkerTarget *self, const TargetOptions *options) {
    Worker *worker = &self->worker;
    Arena *arena = self->arena;
    if (options->worker) {
        const char *words[] = {"/bin/sh", "-c", arena_string(arena, options->worker)};
        memcpy(worker->command, words, sizeof words);
        worker->advice = arena_format(arena,
                                      "`%s` is not a worker: give --worker a command that follows "
                                      "docs/worker-protocol.md",
                                      options->worker);
        return;
    }
    worker_use_python(worker, options, worker->framework->module, arena);
}

static json_t *make_hello(const Target *target, const char *device) {
    return json_pack("{ss si ss so}", "request", "hello", "protocol", PROTOCOL_VERSION, "device",
                     device, "settings", settings_to_json(target->settings, target->setting_count));
}

static void read_rewrite_names(WorkerTarget *self) {
    Target *target = &self->target;
    size_t i;
    json_t *name;
    json_array_foreach (json_object_get(self->worker.info, "rewrites"), i, name)
        if (json_is_string(name) && target->rewrite_count < MAX_REWRITE_NAMES)
            *ARENA_PUSH(self->arena, target->rewrite_names, target->rewrite_count) =
                arena_string(self->arena, json_string_value(name));
}

static Landmark *read_landmarks(WorkerTarget *self, const char *key, int *count) {
    Landmark *landmarks = NULL;
    const char *name;
    json_t *is_near;
    json_object_foreach (json_object_get(self->worker.info, key), name, is_near)
        *ARENA_PUSH(self->arena, landmarks, *count) =
            (Landmark){arena_string(self->arena, name), json_is_true(is_near)};
    return landmarks;
}

static void read_search_aids(WorkerTarget *self) {
    Target *target = &self->target;
    read_rewrite_names(self);
    target->covers_lines = json_is_true(json_object_get(self->worker.info, "covers_lines"));
    target->takes_routes = json_is_true(json_object_get(self->worker.info, "routes"));
    if (self->worker.modules) {
        target->environment = environment;
        target->watched = read_landmarks(self, "watched", &target->watched_count);
        target->seeds = read_landmarks(self, "seeds", &target->seed_count);
        self->interpreter = worker_interpreter(&self->worker);
        if (json_is_true(json_object_get(self->worker.info, "interprets")))
            target->interpreter = &self->interpreter.executor;
    }
}

static bool describe_target(WorkerTarget *self, const char *asked, Error *error) {
    const char *device = info_text(self, "device", "");
    DeviceKind kind = device_of_target(arena_format(self->arena, ":%s", device));
    if (kind != DEVICE_CUDA && kind != DEVICE_CPU && !(kind == DEVICE_PTX && self->worker.modules))
        return worker_misspoke(error, "its \"device\" is neither \"cpu\" nor \"cuda\"");
    if (strcmp(asked, "any") != 0 && strcmp(asked, device) != 0)
        return error_set(error, "the worker runs on %s: ask for :%s, not :%s", device, device,
                         asked);
    // A replacement must not settle for another device.
    json_object_set_new(self->worker.hello.header, "device", json_string(device));

    Target *target = &self->target;
    target->name = arena_format(self->arena, "%s:%s", info_text(self, "name", "worker"), device);
    target->device = info_text(self, "device_name", device);
    target->versions = info_text(self, "versions", "");
    target->folder = info_text(self, "folder", "");
    target->warning = info_text(self, "warning", NULL);
    read_search_aids(self);
    const Framework *framework = self->worker.framework;
    target->profiles = framework_profiles(framework, kind);
    target->freezing = framework->freezing;
    target->set_count = framework->costs[kind].set_count;
    target->pack_size = framework->costs[kind].pack_size;
    if (kind == DEVICE_PTX)
        target->for_the_cpu = framework->for_the_cpu;
    if (kind == DEVICE_CPU)
        target->without_building = framework->without_building;
    return true;
}

static bool start(WorkerTarget *self, const TargetOptions *options, Error *error) {
    Target *target = &self->target;
    Worker *worker = &self->worker;
    if (options->worker && options->python)
        return error_set(error, "--python does not apply to --worker: put it in that command");
    if (!options_to_settings(options, worker->framework, target, self->arena, error) ||
        !read_deadline(worker, error))
        return false;
    const char *colon = options->target ? strchr(options->target, ':') : NULL;
    const char *device = colon ? colon + 1 : options->eager_device ? "cuda" : "any";
    choose_command(self, options);
    worker->hello = (Message){make_hello(target, device)};
    worker->is_for_search = options->is_for_search;
    json_object_set_new(worker->hello.header, "search", json_boolean(options->is_for_search));
    if (options->baseline)
        json_object_set_new(worker->hello.header, "baseline", json_string(options->baseline));
    if (worker->modules && device_of_target(options->target) == DEVICE_PTX) {
        worker->hello.bytes = (uint8_t *)EMBEDDED_PTX_EMULATOR_SO;
        worker->hello.size = EMBEDDED_PTX_EMULATOR_SO_SIZE;
    }
    if (!worker_start(worker, error) || !describe_target(self, device, error))
        return false;
    if (options->label)
        target->versions =
            arena_format(self->arena, "%s, label %s", target->versions, options->label);
    bool is_usual = options_use_usual_backend(options, worker->framework);
    if (device_of_target(target->name) == DEVICE_PTX && !is_usual)
        return error_set(error,
                         "torch:ptx runs Inductor's kernels: drop --backend, or use torch:cpu");
    if (options_cross_devices(options) &&
        !json_is_true(json_object_get(worker->info, "crosses_devices")))
        return error_set(error, "this worker runs both sides on one device: drop --eager-device");
    const char *stock = worker->framework->stock_backends;
    if (stock && options->backend &&
        !strstr(stock, arena_format(self->arena, "%s ", options->backend)))
        target->profiles.fused |= REWRITE_BIT(REWRITE_OWN_ALGORITHM);
    if (is_usual && worker->framework->draw_settings)
        target->draw_settings = draw_settings;
    if (json_is_true(json_object_get(worker->info, "bands")))
        target->band = band;
    return true;
}

Target *worker_target_open(const TargetOptions *options, Error *error) {
    const Framework *framework =
        options->worker ? REFERENCE_FRAMEWORK : framework_find(options->target);
    Arena *arena = arena_new();
    WorkerTarget *self = ARENA_ARRAY(arena, WorkerTarget, 1);
    self->arena = arena;
    self->worker = (Worker){framework, &self->target};
    for (Side side = 0; side < SIDE_COUNT; side++)
        self->sides[side] = worker_executor(&self->worker, side);
    self->target = (Target){
        .eager = &self->sides[SIDE_EAGER].executor,
        .fused = &self->sides[SIDE_COMPILED].executor,
        .dialect = &framework->dialect,
        .compiles_slowly = true,
        .has_redundant_passes = framework->has_redundant_passes,
        .compiles_settings_apart = true,
        .loses_compiles = true,
        .has_shortcuts = true,
        .has_branches = true,
        .has_shallow_faults = framework->has_shallow_faults,
        .suspects = suspects,
        .close = close_target,
        .seed = seed,
        .refresh = refresh,
    };
    if (start(self, options, error))
        return &self->target;
    close_target(&self->target);
    return NULL;
}
