// Reduces one pending case of a campaign, and reports what comes of it to the supervisor.
#pragma once

#include "fuzz/job/job.h"
#include "fuzz/job/pending_case.h"

// Gets another failure that turned up on the way.
typedef void OfferCase(Job *job, const PendingCase *pending);

// Gives whether it led to a finding that was not known.
bool reduce_pending(Job *job, const PendingCase *pending, OfferCase *offer, Arena *arena);
