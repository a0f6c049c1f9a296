#include "report/exporters/arrays.h"

// Each is true if arrays e and c, from the lists `eager` and `compiled`, show the symptom.
static const char *const TESTS[SYMPTOM_COUNT] = {
    [SYMPTOM_NAN] = "((e != e) != (c != c)).any()",
    [SYMPTOM_INF] = "((np.isinf(e) | np.isinf(c)) & (e != c)).any()",
    [SYMPTOM_VALUE] = "differs(e, c)",
    [SYMPTOM_ZERO_SIGN] = "((e == 0) & (c == 0) & (np.signbit(e) != np.signbit(c))).any()",
    [SYMPTOM_SHAPE] = "e.shape != c.shape",
    [SYMPTOM_DTYPE] = "e.dtype != c.dtype",
};

void arrays_print_helpers(const Script *script) {
    if (script->symptom != SYMPTOM_VALUE)
        return;
    fputs("\ndef differs(e, c):  # by more than rounding explains\n", script->file);
    double share = script_tolerance(script);
    if (share == 0) {
        fputs("    return ((e < c) | (e > c)).any()\n", script->file);
        return;
    }
    fprintf(script->file,
            "    if e.dtype.kind in \"biu\":\n"
            "        return (e != c).any()\n"
            "    e, c = e.astype(float), c.astype(float)\n"
            "    return (abs(e - c) > %.2g * np.maximum(abs(e), abs(c))).any()\n",
            share);
}

void arrays_print_verdict(const Script *script, const char *rerun) {
    if (TESTS[script->symptom])
        fprintf(script->file, "sys.exit(int(any(%s for e, c in zip(eager, compiled))))\n",
                TESTS[script->symptom]);
    else if (script->symptom == SYMPTOM_NONDETERMINISTIC)
        fprintf(script->file,
                "exact = lambda arrays: repr([t.tolist() for t in arrays])\n"
                "runs = (%s for _ in range(%d))\n"
                "sys.exit(int(any(exact(each) != exact(compiled) for each in runs)))\n",
                rerun, SCRIPT_REPEATS);
}
