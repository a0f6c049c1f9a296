// ReduceQueue: diverging cases that no known fault accounts for, waiting to be reduced.
//
// Reducing costs far more than finding, so each kind of case has a budget, as a share of what the
// search has compiled. The smallest case goes first, and what it teaches often settles the others.
#pragma once

#include "fuzz/job/job.h"

// How much a fault's case promises.
typedef enum {
    MERIT_WEAK,    // a slight difference, or one that only a band judges on extreme inputs
    MERIT_EXTREME, // a plain difference on extreme inputs
    MERIT_ORDINARY,
} Merit;

typedef struct {
    const Graph *graph; // with the values that diverge
    Failure failure;

    Merit merit;
    int64_t repeats; // other cases that it stands for
    int64_t lean;    // summed over those: see Failure
    bool is_sample;  // a known fault accounts for it, but a second may hide behind that one
    // The graphs that it was compiled with, in case it fails only in their company.
    const Graph *const *company;
    int company_count;
} PendingCase;

Merit merit_of(const Graph *graph, const Failure *failure);

ReduceQueue *reduce_queue_new(const Target *target, Arena *arena);
// Copies what it keeps.
void reduce_queue_offer(Job *job, const PendingCase *pending);
// Takes up a case that an earlier campaign had no time for.
void reduce_queue_resume(Job *job, const char *text, const char *hash);

// Which cases have no budget to keep to.
typedef enum {
    BUDGET_FOR_ALL,
    BUDGET_SPARES_FAULTS,
    BUDGET_SPARES_BACKLOG, // all that would be left waiting for the next campaign
} Budgeting;

// Reduces cases while their budgets last.
void reduce_queue_run(Job *job, Budgeting budgeting);
