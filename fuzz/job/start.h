// Sets a job up in its new process, and hands it to libFuzzer.
#pragma once

#include "fuzz/job/job.h"

// It ends when its cases are done, or is killed.
_Noreturn void job_run(Job *job);
