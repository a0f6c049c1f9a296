// Runs single cases on a target and judges them: what `check`, the reducer and `recheck` ask for.
//
// A runner keeps its last few compiles, so a graph that differs from a recent one only in its
// values costs no compile. Graphs run with their own settings: see target_apply_settings.
#pragma once

#include "exec/target.h"
#include "oracle/judge.h"

typedef struct Runner Runner;
typedef struct OpByOp OpByOp;

typedef struct {
    const Graph *graph;
    Result eager, fused;
    Judge *judge;
    Case test;
    Judgement judgement;
    // Either may be NULL: see analysis/op_by_op.h.
    const char *context; // a sentence on where in a longer graph this is to be found
    const OpByOp *op_by_op;
    Gaps gaps; // see trial_with_gaps
} Trial;

Runner *runner_new(Target *target);
void runner_free(Runner *runner);
Target *runner_target(const Runner *runner);
// Drops every compile, and moves to a process that has run nothing else.
bool runner_refresh(Runner *runner, Error *error);
// Drops the compiles that hold a model's weights. The next compile would do that too.
void runner_forget_large(Runner *runner);
// What the runner's compiles have cost so far, in the unit of compile_cost.
int64_t runner_spent(const Runner *runner);

// One trial for each graph, on its own values, with one compile for all that need one. The trials
// are in `arena` and point to the graphs. NULL if the target is unusable.
Trial *runner_run(Runner *runner, const Graph *const *graphs, int count, Arena *arena,
                  Error *error);
// The same in two parts, since on large tensors a judgement takes most of the memory.
Trial *runner_run_only(Runner *runner, const Graph *const *graphs, int count, Arena *arena,
                       Error *error);
bool runner_judge(Runner *runner, Trial *trial, Arena *arena, Error *error);
// The two steps of runner_judge. The second does nothing unless the judgement needs a band.
void trial_judge(const Runner *runner, Trial *trial, Arena *arena);
bool trial_judge_by_band(const Runner *runner, Trial *trial, Arena *arena, Error *error);
// The kernels of a graph that ran recently, or "".
const char *runner_source(Runner *runner, const Graph *graph, Arena *arena);

// Compiles a graph for one executor and runs it once, on its own values. Only the outputs are kept.
bool run_one_side(Executor *side, const Graph *graph, Arena *arena, Result *result, Error *error);
// With their data.
Observed *observed_copy(const Observed *observed, int count, Arena *arena);

// A measure of compile time that needs no clock, so that a seed decides a whole campaign.
int64_t compile_cost(const Graph *const *graphs, int count);
// What one graph adds to that.
int graph_cost(const Graph *graph);

// Runs the band that a judgement asked for, and puts it in the case.
bool case_add_band(Target *target, const Graph *graph, Case *test, Arena *arena, Error *error);
// The trial as an answer about the program that its graph was imported from: with any gap, a
// verdict that would clear it becomes incomplete. Call it last, as an unstable case is still worth
// reducing.
const Trial *trial_with_gaps(const Trial *trial, Gaps gaps, Arena *arena);
// The message of the side that failed, or "".
const char *case_message(const Case *test);
// What its runs left unchecked, or "".
const char *case_unchecked(const Case *test);
