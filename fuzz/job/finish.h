// Ends a job that has done its search, once it has reduced the faults that wait.
#pragma once

#include "fuzz/job/job.h"

_Noreturn void job_finish(Job *job);
