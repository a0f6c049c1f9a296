// Diverging cases that no known fault accounts for, waiting to be reduced.
//
// Reducing costs far more than finding. The case of the highest priority goes first, as far as one
// budget allows: fuzz/job/pending_case.h has both rules.
#pragma once

#include "fuzz/job/job.h"
#include "fuzz/job/pending_case.h"

ReduceQueue *reduce_queue_new(Arena *arena);
void reduce_queue_free(ReduceQueue *queue);
// Copies what it keeps.
void reduce_queue_offer(Job *job, const PendingCase *pending);

// Which cases have no budget to keep to.
typedef enum {
    BUDGET_FOR_ALL,
    BUDGET_SPARES_SERIOUS,
    BUDGET_SPARES_BACKLOG, // all that would be left waiting for the next campaign
} Budgeting;

// Takes up the job's backlog, and reduces cases while the budget lasts.
void reduce_queue_run(Job *job, Budgeting budgeting);
