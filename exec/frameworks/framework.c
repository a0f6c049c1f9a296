#include "exec/frameworks/framework.h"

#include "exec/frameworks/options.h"
#include "exec/frameworks/profile.h"
#include "exec/frameworks/settings.h"
#include "exec/frameworks/switches.h"
#include "exec/frameworks/torch/switches.h"
#include "exec/frameworks/worker/executor.h"
#include "exec/frameworks/xla/switches.h"

#include <stdlib.h>
#include <string.h>

extern const char EMBEDDED_BOOTSTRAP_PY[], EMBEDDED_PTX_EMULATOR_SO[];
extern const unsigned long EMBEDDED_PTX_EMULATOR_SO_SIZE;
extern const char *const WORKER_MODULES[];

// On a GPU a pack saves little compile time, and a device fault costs all of it. XLA compiles each
// graph alone, and its frameworks take long over each op of a case, as the emulator does.
enum { PACK_SIZE = 32, SMALL_PACK_SIZE = 8, SET_COUNT = 384, SMALL_SET_COUNT = 128 };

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

static bool is_on_cuda(Target *target) { return device_of_target(target->name) == DEVICE_CUDA; }

static int compiler_suspects(Target *self, const Graph *graph, Suspect *list,
                             const char **fallback) {
    *fallback = "compiler";
    if (!worker_of(self)->modules)
        return 0;
    if (self->dialect == DIALECT_TORCH)
        return torch_suspects(worker_of(self)->info, graph, list, fallback);
    return xla_suspects(self->dialect, is_on_cuda(self), graph, list, fallback);
}

// What the GPU does to both sides alike needs no compiler, so it is tried first.
static int suspects(Target *self, const Graph *graph, Suspect *list, const char **fallback) {
    static const char *const TF32_KEYS[DIALECT_COUNT] = {"torch.tf32", "jax.tf32", "tf.tf32"};
    bool crosses = is_on_cuda(self) && settings_cross_devices(graph);
    Switch tf32 = {{{TF32_KEYS[self->dialect], "false"}, "tf32"}, WITH_CONTRACTION};
    int count = 0;
    if (is_on_cuda(self) && (crosses || self->dialect != DIALECT_TORCH) &&
        worker_of(self)->modules && switch_could_matter(&tf32, graph_offers(graph), graph))
        list[count++] = tf32.suspect;
    if (crosses)
        list[count++] = (Suspect){{EAGER_DEVICE_KEY, "default"}, "device"};
    Suspect others[MAX_SUSPECTS];
    int other_count = compiler_suspects(self, graph, others, fallback);
    for (int i = 0; i < other_count && count < MAX_SUSPECTS; i++)
        list[count++] = others[i];
    return count;
}

static int draw_settings(Target *self, Random *random, Setting *settings, int capacity) {
    if (self->dialect == DIALECT_TF)
        return xla_draw_settings(is_on_cuda(self), random, settings, capacity);
    return torch_draw_settings(worker_of(self)->info, random, settings, capacity);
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

void framework_use_python(Worker *worker, const TargetOptions *options, Dialect dialect,
                          const char *module, Arena *arena) {
    static const char *const PACKAGES[DIALECT_COUNT] = {"torch", "jax", "tensorflow"};
    const char *python = arena_string(arena, options_interpreter(options, dialect));
    const char *words[] = {python, "-c", EMBEDDED_BOOTSTRAP_PY, module};
    memcpy(worker->command, words, sizeof words);
    worker->modules = WORKER_MODULES;
    worker->advice = arena_format(
        arena, "`%s` is not a working Python with %s: name one with --python or UNFUSE_PYTHON",
        python, PACKAGES[dialect]);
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
    static const char *const MAINS[DIALECT_COUNT] = {"pytorch.main", "xla.jax_main", "xla.tf_main"};
    Dialect dialect = framework->target.dialect;
    framework_use_python(worker, options, dialect, MAINS[dialect], arena);
}

static json_t *make_hello(const Target *target, const char *device) {
    return json_pack("{ss si ss so}", "request", "hello", "protocol", PROTOCOL_VERSION, "device",
                     device, "settings", settings_to_json(target->settings, target->setting_count));
}

static bool describe_target(Framework *framework, const char *asked, Error *error) {
    const char *device = info_text(framework, "device", "");
    DeviceKind kind = device_of_target(arena_format(framework->arena, ":%s", device));
    if (kind != DEVICE_CUDA && kind != DEVICE_CPU &&
        !(kind == DEVICE_PTX && framework->worker.modules))
        return worker_misspoke(error, "its \"device\" is neither \"cpu\" nor \"cuda\"");
    if (strcmp(asked, "any") != 0 && strcmp(asked, device) != 0)
        return error_set(error, "the worker runs on %s: ask for :%s, not :%s", device, device,
                         asked);
    // A replacement must not settle for another device.
    json_object_set_new(framework->worker.hello.header, "device", json_string(device));

    Target *target = &framework->target;
    target->name =
        arena_format(framework->arena, "%s:%s", info_text(framework, "name", "worker"), device);
    target->device = info_text(framework, "device_name", device);
    target->versions = info_text(framework, "versions", "");
    target->warning = info_text(framework, "warning", NULL);
    target->profiles = framework_profiles(target->dialect, kind);
    bool is_torch = target->dialect == DIALECT_TORCH;
    target->set_count = is_torch && kind != DEVICE_PTX ? SET_COUNT : SMALL_SET_COUNT;
    target->pack_size = is_torch && kind != DEVICE_CUDA ? PACK_SIZE : SMALL_PACK_SIZE;
    if (kind == DEVICE_PTX)
        target->for_the_cpu = (Setting){"torch.emulate", "false"};
    return true;
}

static bool start(Framework *framework, const TargetOptions *options, Error *error) {
    Target *target = &framework->target;
    Worker *worker = &framework->worker;
    if (options->worker && options->python)
        return error_set(error, "--python does not apply to --worker: put it in that command");
    if (options->target && !options->worker)
        dialect_find(options->target, &target->dialect);
    if (!options_to_settings(options, target, framework->arena, error) ||
        !read_deadline(worker, error))
        return false;
    const char *colon = options->target ? strchr(options->target, ':') : NULL;
    const char *device = colon ? colon + 1 : options->eager_device ? "cuda" : "any";
    choose_command(framework, options);
    worker->hello = (Message){make_hello(target, device)};
    if (worker->modules && device_of_target(options->target) == DEVICE_PTX) {
        worker->hello.bytes = (uint8_t *)EMBEDDED_PTX_EMULATOR_SO;
        worker->hello.size = EMBEDDED_PTX_EMULATOR_SO_SIZE;
    }
    if (!worker_start(worker, error) || !describe_target(framework, device, error))
        return false;
    if (options->label)
        target->versions =
            arena_format(framework->arena, "%s, label %s", target->versions, options->label);
    if (device_of_target(target->name) == DEVICE_PTX &&
        !options_use_inductor(options, target->dialect))
        return error_set(error,
                         "torch:ptx runs Inductor's kernels: drop --backend, or use torch:cpu");
    if (options_cross_devices(options) &&
        !json_is_true(json_object_get(worker->info, "crosses_devices")))
        return error_set(error, "this worker runs both sides on one device: drop --eager-device");
    bool uses_xla = !options->backend || strcmp(options->backend, "xla") == 0;
    if (options_use_inductor(options, target->dialect) ||
        (target->dialect == DIALECT_TF && uses_xla))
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
        .suspects = suspects,
        .close = close_target,
        .refresh = refresh,
    };
    if (start(framework, options, error))
        return &framework->target;
    close_target(&framework->target);
    return NULL;
}
