// A target: a pair of executors to compare, and what is known about them. exec/open.h opens one.
#pragma once

#include "exec/executor.h"
#include "exec/suspect.h"
#include "ir/device_kind.h"
#include "ir/dialect.h"

// As the command line gives them. All may be NULL.
typedef struct {
    const char *target; // "native", "torch:cuda"; NULL is "native"
    const char *passes; // "+algebra,-fma"
    const char *python;
    const char *const *pythons; // each that was given, of which `python` is the last
    int python_count;
    const char *baseline; // the folder of the framework before a change to it
    bool is_for_search;   // a campaign will ask for feedback and seeds
    const char *worker;   // a shell command that speaks the worker protocol
    const char *backend, *mode;
    const char *eager_device;
    const char *label;          // the user's name for a line of builds, which goes in `versions`
    const char *const *options; // "key=value"
    int option_count;
} TargetOptions;

enum { BAND_RUNS = 6, MAX_REWRITE_NAMES = 2048 };

// Something in a compiler, and whether it is at or near a change to that compiler.
typedef struct {
    const char *name;
    bool is_near;
} Landmark;

typedef struct Target Target;
struct Target {
    const char *name;     // with the device that really runs: "native:cpu"
    const char *device;   // "NVIDIA H100 80GB HBM3", or the CPU's name
    const char *versions; // "torch 2.14.1, Python 3.11.7, AVX2"
    const char *folder;   // where its framework is installed, or ""
    const char *warning;  // something to tell the user once, or NULL
    Profiles profiles;    // what its envelopes admit for every graph: see target_profiles
    Executor *eager, *fused;
    // Runs a graph through the compiler's first stages and builds nothing, so it is far quicker
    // than `fused`. Its results may guide a search, and never decide a verdict. It may be NULL.
    Executor *interpreter;

    const Dialect *dialect; // the graphs that it runs; NULL for the built-in compiler

    // The patterns or optimizers that its compiler has. One has fired on a graph if its
    // target_feature is among that graph's features.
    int rewrite_count;
    const char **rewrite_names;
    // With a baseline, the lines that differ from it take their place. These are all the basic
    // blocks of the functions that hold those lines, and each is a feature too.
    int watched_count;
    Landmark *watched;
    // The entries of its compiler's tables, which `seed` makes graphs of.
    int seed_count;
    Landmark *seeds;
    bool covers_lines; // its features are the lines of its compiler that a graph ran
    bool takes_routes; // see ir/ops/route.h

    // What it costs, and how it behaves. The built-in compiler has none of these flags.
    bool compiles_slowly;         // compiling is most of the cost, and grows with the ops
    bool compiles_settings_apart; // graphs with different settings cannot share a compile
    bool loses_compiles;          // a run that dies or hangs takes the compiled code with it
    bool has_shortcuts;           // see is_stock
    bool has_branches;            // its builds come in several lines (report/versions.h)
    bool has_shallow_faults;      // see Framework
    bool has_redundant_passes;    // likewise
    int pack_size;                // graphs in one compile of a campaign
    int set_count;                // input sets for each of them

    int restarts; // how often a worker was replaced
    int compiles; // calls to the compiler so far

    // While this is set, graphs are compiled as a user's own script would compile them, with none
    // of the worker's shortcuts.
    bool is_stock;
    // While this is set, no two graphs share a compile, as most are expected to fail in it.
    bool compiles_apart;
    // Set when this process can do no more (after a CUDA fault) and must be replaced.
    bool poisoned;

    // What the options ask for. Executors read only a graph's own settings, so a stored graph
    // says how it was compiled: pass each graph through target_apply_settings.
    int setting_count;
    Setting *settings;

    // On an emulated target, the setting that compiles a graph for the CPU instead, if it has one.
    Setting for_the_cpu;
    // Makes constants of a graph's parameters, which allows more rewrites. It may have no key.
    Setting freezing;
    // Stops a compile before its kernels are built, which is most of its time. The compile may fail
    // as it would have, and otherwise gives RUN_UNCHECKED. It has no key if there is none.
    Setting without_building;

    // The suspects for a graph, in the order to believe them: stages from the earliest, then
    // settings from the most specific. `fallback` gets the cause to give if none fits.
    int (*suspects)(Target *self, const Graph *graph, Suspect *suspects, const char **fallback);
    void (*close)(Target *self);

    // The rest may be NULL.

    // Draws settings for one pack of a campaign; usually none. Gives how many it wrote.
    int (*draw_settings)(Target *self, Random *random, Setting *settings, int capacity);
    // Runs a graph BAND_RUNS times in the framework's eager mode with every float widened to f64:
    // first as it is, then with each input and each op's result moved by a few units of its own
    // dtype's precision. Floating results come back as f64.
    bool (*band)(Target *self, const Graph *graph, const void *set, Arena *arena, Result *results,
                 Error *error);
    // The description of this machine that the framework's tracker asks for, or "".
    const char *(*environment)(Target *self, Arena *arena);
    // `graph` gets NULL if this draw gives none.
    bool (*seed)(Target *self, const char *name, uint32_t random, Arena *arena, const Graph **graph,
                 Error *error);
    // From now on, run in a process that has run nothing else. Live packs stay usable.
    bool (*refresh)(Target *self, Error *error);
};

uint32_t target_feature(const char *name);
// What the envelopes of this graph admit, given its settings.
Profiles target_profiles(const Target *target, const Graph *graph);
// The graph with the target's settings added, which override its own. Shares as
// graph_with_setting does.
const Graph *target_apply_settings(const Target *target, const Graph *graph, Arena *arena);
// Refuses a graph that the target cannot run, and says which target can.
bool target_accepts(const Target *target, const Graph *graph, Error *error);
