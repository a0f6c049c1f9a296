#include "oracle/verdict.h"

const char *const VERDICT_NAMES[VERDICT_COUNT] = {
    [VERDICT_MISCOMPILE] = "miscompile",
    [VERDICT_CRASH] = "crash",
    [VERDICT_EAGER_FAULT] = "eager-fault",
    [VERDICT_UNSTABLE] = "unstable",
    [VERDICT_UNEXPLAINED] = "unexplained",
    [VERDICT_NOISE] = "noise",
    [VERDICT_AGREE] = "agree",
    [VERDICT_INCOMPLETE] = "incomplete",
    [VERDICT_REJECTED] = "rejected",
};

const char *const SYMPTOM_NAMES[SYMPTOM_COUNT] = {
    [SYMPTOM_NONE] = "none",
    [SYMPTOM_NAN] = "nan",
    [SYMPTOM_INF] = "inf",
    [SYMPTOM_VALUE] = "value",
    [SYMPTOM_ZERO_SIGN] = "zero-sign",
    [SYMPTOM_SHAPE] = "shape",
    [SYMPTOM_DTYPE] = "dtype",
    [SYMPTOM_STRIDE] = "stride",
    [SYMPTOM_ALIAS] = "alias",
    [SYMPTOM_EXCEPTION] = "exception",
    [SYMPTOM_SIGNAL] = "signal",
    [SYMPTOM_TIMEOUT] = "timeout",
    [SYMPTOM_NONDETERMINISTIC] = "nondeterministic",
    [SYMPTOM_OUT_OF_BOUNDS] = "out-of-bounds",
    [SYMPTOM_UNWRITTEN] = "unwritten",
    [SYMPTOM_RACE] = "race",
};

bool verdict_outweighs(Verdict a, Verdict b) {
    return verdict_clears(a) != verdict_clears(b) ? verdict_clears(b) : a < b;
}
