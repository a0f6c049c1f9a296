// Chooses which of the graphs that the search proposes are worth a compile, and runs them in packs.
//
// Evaluating a graph costs far less than compiling it, so of every few proposals only the one with
// the least-compiled features is taken. Unlike "has a new feature", that never runs dry.
#pragma once

#include "fuzz/job/features.h"
#include "fuzz/job/run_pack.h"

typedef struct Chooser Chooser;

// A graph that has been compiled, with what the compiler said of it.
typedef struct {
    const Graph *graph;
    const Feedback *feedback;
} CompiledGraph;

Chooser *chooser_new(Job *job, Arena *arena);
// Both copy the graph, and run the pack once it is full.
void chooser_propose(Chooser *chooser, const Graph *graph, const Features *features);
void chooser_insist(Chooser *chooser, const Graph *graph);
// The graphs of the last pack, one at a time; NULL in `graph` after the last. Take them all before
// proposing more.
CompiledGraph chooser_next_compiled(Chooser *chooser);
// Notes that a graph with these features was compiled. Gives whether any was for the first time.
bool chooser_learn(Chooser *chooser, const Features *features);
