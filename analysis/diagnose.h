// Works out why a case diverges: where the sides part, and which pass or setting is behind it.
#pragma once

#include "analysis/trial.h"
#include "oracle/explain.h"

typedef struct {
    // The case that the verdict is about. A loose envelope can hide a fault, so the op where the
    // sides part is judged again from its real operands. If that shows one, this is that case.
    const Trial *trial;
    Explanation explanation;
    const char *cause;
    bool cause_is_one_fault; // see Suspect
    bool is_flaky;
    bool is_wrong_zero; // where the sides part, only signs of zero differ
    enum {
        CPU_NOT_ASKED,
        CPU_HAS_IT,
        CPU_FAILS_OTHERWISE,
        CPU_LACKS_IT
    } on_the_cpu; // of an emulated case
} Diagnosis;

// For a trial whose verdict is a divergence. It costs a few compiles.
bool diagnose(Runner *runner, const Trial *trial, bool is_flaky, Arena *arena, Diagnosis *diagnosis,
              Error *error);
