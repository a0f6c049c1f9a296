#include "report/advice.h"

#include "db/json.h"
#include "exec/frameworks/list.h"
#include "ir/device_kind.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is(const char *text, const char *other) { return strcmp(text, other) == 0; }

static json_t *advice_from_marks(const json_t *finding) {
    const char *status = field_text(finding, "status"), *link = field_text(finding, "link");
    if (is(status, "reported"))
        return json_sprintf("Not worth filing again: it is already reported%s%s.",
                            *link ? " at " : "", link);
    if (is(status, "duplicate"))
        return json_sprintf("Not worth filing: it is a duplicate of %s.",
                            field_text(finding, "duplicate_of"));
    if (is(status, "expected") || is(status, "fixed"))
        return json_sprintf("Not worth filing: it is marked as %s.", status);
    if (*field_text(finding, "known"))
        return json_sprintf("Probably not worth filing: it looks like %s (%s). Compare with that "
                            "report first.",
                            field_text(finding, "known"), field_text(finding, "known_as"));
    return NULL;
}

// Whether torch.testing.assert_close would pass all of the worst elements, by its default
// tolerances for the least precise of the case's dtypes.
static bool passes_default_tolerances(const Repro *repro) {
    static const struct {
        const char *dtype;
        double relative, absolute;
    } TOLERANCES[] = {
        {"bf16", 1.6e-2, 1e-5}, {"f16", 1e-3, 1e-5}, {"f32", 1.3e-6, 1e-5}, {"f64", 1e-7, 1e-7}};
    int row = 0;
    while (row < COUNT_OF(TOLERANCES) && !json_array_has(repro->dtypes, TOLERANCES[row].dtype))
        row++;
    bool passes = row < COUNT_OF(TOLERANCES) && json_array_size(repro->worst) > 0;
    for (size_t i = 0; passes && i < json_array_size(repro->worst); i++) {
        const json_t *element = json_array_get(repro->worst, i);
        const char *text = field_text(element, "eager");
        double eager = strtod(text, NULL), fused = strtod(field_text(element, "fused"), NULL);
        passes = strpbrk(text, ".e") &&
                 fabs(eager - fused) <=
                     TOLERANCES[row].absolute + TOLERANCES[row].relative * fabs(eager);
    }
    return passes;
}

static const char *advice_for_miscompile(const Repro *repro) {
    if (is(repro->symptom, "stride"))
        return "Worth filing only at low priority: the values agree, and only the strides differ.";
    if (is(repro->symptom, "zero-sign"))
        return "Worth filing only at low priority: the compiled code gives a zero of the wrong "
               "sign, which matters once something divides by it.";
    if (is(repro->symptom, "shape") || is(repro->symptom, "dtype") || is(repro->symptom, "alias"))
        return "Worth filing: compiling changes the shape, dtype or storage of a result, which no "
               "rounding explains.";
    if (passes_default_tolerances(repro))
        return "Not worth filing as it is: no rounding explains it, but it passes the default "
               "tolerances of assert_close, and maintainers close such reports. Look for inputs or "
               "a later op that make it larger.";
    if (repro->from_band)
        return "Probably worth filing: eager agrees with its own float64 run and the compiled code "
               "does not. That is weaker evidence than an envelope, so read the values first.";
    return repro->ordinary
               ? "Worth filing: on ordinary inputs the compiled code gives a result that no "
                 "rounding or reordering allows, while eager is right."
               : "Worth filing: the compiled code gives a result that no rounding or reordering "
                 "allows, while eager is right. Say that it takes special or extreme inputs.";
}

static const char *advice_from_verdict(const Repro *repro) {
    if (is(repro->verdict, "miscompile"))
        return advice_for_miscompile(repro);
    if (is(repro->symptom, "out-of-bounds") || is(repro->symptom, "unwritten") ||
        is(repro->symptom, "race"))
        return "Worth filing: a kernel misuses memory at the line named above. Its values may come "
               "out "
               "right on a GPU, where compute-sanitizer can show it.";
    if (is(repro->verdict, "crash"))
        return is(repro->symptom, "timeout")
                   ? "Worth filing if it also hangs on an idle machine: eager runs this program, "
                     "and the compiled side missed its deadline."
                   : "Worth filing: eager runs this program, and the compiled side fails on it.";
    if (is(repro->verdict, "eager-fault"))
        return "Worth filing, against the eager op and not the compiler: here eager is the side "
               "that fails or leaves the range that arithmetic allows.";
    if (is(repro->verdict, "unstable"))
        return "Not worth filing: both results are within what floating-point arithmetic allows, "
               "and maintainers close such reports. If your model has this pattern, make the "
               "model more stable.";
    return "Not worth filing yet: the sides differ, but nothing shows which is wrong. Compare both "
           "with a float64 run first.";
}

static bool is_on(const char *target, const char *family) {
    return strncmp(target, family, strlen(family)) == 0;
}

static json_t *advice_for_native(const json_t *finding) {
    size_t i;
    json_t *recheck;
    json_array_foreach (json_object_get(finding, "rechecks"), i, recheck) {
        if (is_on(field_text(recheck, "target"), REFERENCE_FRAMEWORK->dialect.name) &&
            field_is(recheck, "outcome", "shows"))
            return json_string("Probably worth filing: it comes from unfuse's built-in compiler, "
                               "but PyTorch has it too. Export its graph, and file what `unfuse "
                               "reduce --target torch` makes of that.");
    }
    return json_sprintf("Not worth filing as it is: it comes from unfuse's built-in compiler. "
                        "`unfuse recheck --target torch %.8s` tells whether PyTorch has it too.",
                        field_text(finding, "id"));
}

static const char *advice_on_emulation(const json_t *finding, const Repro *repro) {
    if (device_of_target(repro->target) != DEVICE_PTX)
        return "";
    const char *advice = " It was emulated, so run its script on a GPU first.";
    size_t i;
    json_t *recheck;
    json_array_foreach (json_object_get(finding, "rechecks"), i, recheck) {
        if (!field_is(recheck, "target", target_on_hardware(repro->target).text))
            continue;
        if (field_is(recheck, "outcome", "shows"))
            return " A GPU has confirmed it.";
        if (field_is(recheck, "outcome", "gone"))
            advice = " But a GPU did not show it.";
    }
    return advice;
}

json_t *advice_on(const json_t *finding, const Repro *repro) {
    json_t *marked = advice_from_marks(finding);
    if (marked)
        return marked;
    if (is_on(repro->target, "native") && !is(repro->verdict, "unstable"))
        return advice_for_native(finding);
    return json_sprintf("%s%s%s%s", advice_from_verdict(repro), advice_on_emulation(finding, repro),
                        repro->failures < repro->runs ? " It does not show on every run." : "",
                        field_flag(finding, "reopened") ? " It came back after being marked fixed."
                                                        : "");
}
