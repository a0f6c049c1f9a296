// A unit: graphs that a worker loads as one function and runs together.
#pragma once

#include "exec/frameworks/worker/argument_block.h"
#include "exec/frameworks/worker/worker.h"

typedef struct Unit Unit;

// One graph of a pack.
typedef struct {
    const Graph *graph;
    Arguments arguments;
    Unit *unit;
    int feature_count;
    uint32_t *features;
} Member;

struct Unit {
    Worker *worker;
    Side side;
    Arena *arena;
    int count;
    Member **members;

    bool is_interpreted; // see Target.interpreter
    bool more_follow;    // other loads come before any run, so they may share work with this one

    int64_t id;     // 0 until it has been loaded
    int generation; // of the process that loaded it
    Result failure; // why it cannot be loaded, unless RUN_OK
    int suspect;    // the member that the worker blames for that, or -1
};

// What one graph is to run on, and where the results go.
typedef struct {
    Member *member;
    const uint8_t *sets;
    Result *results;
} Job;

// Some of the input sets of some of a unit's members, which are in the unit's order.
typedef struct {
    const Job *jobs;
    int job_count;
    const int *rows;
    int row_count;
} Batch;
