// Chooses which of the graphs that the search proposes are worth a compile, and runs them in packs.
//
// Evaluating a graph costs far less than compiling it, so of every few proposals only the one with
// the least-compiled features is taken. Unlike "has a new feature", that never runs dry.
#pragma once

#include "fuzz/job/features.h"
#include "fuzz/job/run_pack.h"

typedef struct CompileQueue CompileQueue;

// A graph that has been compiled, with what the compiler said of it.
typedef struct {
    const Graph *graph;
    Provenance provenance;
    const Feedback *feedback;
} CompiledGraph;

CompileQueue *compile_queue_new(Job *job, Arena *arena);
// Both copy the graph, and run the pack once it is full.
void compile_queue_propose(CompileQueue *queue, const Graph *graph, Source source,
                           const Features *features);
void compile_queue_require(CompileQueue *queue, const Graph *graph);
// The graphs of the last pack, one at a time; NULL in `graph` after the last. Take them all before
// proposing more.
CompiledGraph compile_queue_next_done(CompileQueue *queue);
// Notes that a graph with these features was compiled.
void compile_queue_learn(CompileQueue *queue, const Features *features);
// For a graph that ran code of the compiler's which none had run.
void compile_queue_credit(CompileQueue *queue, Provenance provenance);
