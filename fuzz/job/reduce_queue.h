// Diverging cases that no known fault accounts for, waiting to be reduced.
//
// Reducing costs far more than finding, so each kind of case has a budget, as a share of what the
// search has compiled. The smallest case goes first, and what it teaches often settles the others.
#pragma once

#include "fuzz/job/job.h"
#include "fuzz/job/pending_case.h"

ReduceQueue *reduce_queue_new(const Target *target, Arena *arena);
// Copies what it keeps.
void reduce_queue_offer(Job *job, const PendingCase *pending);

// Which cases have no budget to keep to.
typedef enum {
    BUDGET_FOR_ALL,
    BUDGET_SPARES_FAULTS,
    BUDGET_SPARES_BACKLOG, // all that would be left waiting for the next campaign
} Budgeting;

// Takes up the job's backlog, and reduces cases while their budgets last.
void reduce_queue_run(Job *job, Budgeting budgeting);
