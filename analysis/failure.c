#include "analysis/failure.h"

#include "analysis/trial.h"
#include "exec/frameworks/list.h"
#include "oracle/explain.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { DIGEST_WORDS = 10 };

// Keeps the first words that are in no path and hold no digit, as buffer names, sizes, addresses
// and dtypes all do.
static void digest_message(const char *message, char *digest) {
    size_t length = 0;
    for (int words = 0; *message && *message != '\n' && words < DIGEST_WORDS;) {
        if (*message == '/')
            message += strcspn(message, " \n");
        size_t size = 0;
        while (isalnum((unsigned char)message[size]) || message[size] == '_')
            size++;
        if (size > 0 && strcspn(message, "0123456789") >= size &&
            length + size + 1 < DIGEST_CAPACITY) {
            if (words++ > 0)
                digest[length++] = ' ';
            memcpy(digest + length, message, size);
            length += size;
        }
        message += size ? size : *message && *message != '\n';
    }
    digest[length] = '\0';
}

// One wording, or none at all, serves many faults, so the function that raised it counts too.
static void digest_site(const char *message, char *digest) {
    const char *site = strstr(message, "\nin ");
    size_t length = strlen(digest);
    if (site)
        snprintf(digest + length, DIGEST_CAPACITY - length, " %.*s", (int)strcspn(site + 1, ",\n"),
                 site + 1);
}

static double relative_difference(const Case *test, const Judgement *judgement) {
    if (judgement->symptom != SYMPTOM_VALUE || judgement->element < 0)
        return 1;
    const Observed *eager = &test->eager->observed[judgement->observation];
    if (!dtype_is_float(eager->dtype))
        return 1;
    double a = dtype_load(eager->dtype, eager->data, judgement->element).f;
    double b = dtype_load(eager->dtype, test->fused->observed[judgement->observation].data,
                          judgement->element)
                   .f;
    return fmin(1, fabs(a - b) / fmax(fabs(a), fabs(b)));
}

// A search compares cases that it has not checked op by op, so it takes them at their likeliest.
static Verdict presumed_verdict(const Judgement *judgement) {
    if (judgement->verdict == VERDICT_UNEXPLAINED && judgement->is_unbounded)
        return VERDICT_UNSTABLE;
    return judgement->unchecked ? VERDICT_NOISE : judgement->verdict;
}

// No wider run can vouch for an f64 result, but the same code is judged in f32 too.
static bool only_eager_overflows_f64(const Case *test, const Judgement *judgement) {
    const Observed *eager = &test->eager->observed[judgement->observation];
    const Observed *fused = &test->fused->observed[judgement->observation];
    return judgement->verdict == VERDICT_UNEXPLAINED && eager->dtype == DTYPE_F64 &&
           isinf(dtype_load(DTYPE_F64, eager->data, judgement->element).f) &&
           isfinite(dtype_load(DTYPE_F64, fused->data, judgement->element).f);
}

Failure failure_of(const Case *test, const Judgement *judgement) {
    Failure failure = {presumed_verdict(judgement), judgement->symptom,
                       .observation = judgement->observation, .element = judgement->element,
                       .is_unbounded = judgement->is_unbounded};
    // An overrun ends in one signal or another, as the heap happens to lie.
    if (judgement->symptom == SYMPTOM_EXCEPTION) {
        digest_message(case_message(test), failure.digest);
        digest_site(case_message(test), failure.digest);
    }
    failure.is_fused_right =
        symptom_has_element(failure.symptom) && failure.element >= 0 &&
        (failure.verdict == VERDICT_EAGER_FAULT || judgement->band_holds_fused ||
         only_eager_overflows_f64(test, judgement));
    if (failure.is_fused_right) {
        const Observed *eager = &test->eager->observed[failure.observation];
        failure.eager = dtype_load(eager->dtype, eager->data, failure.element);
    }
    failure.size = relative_difference(test, judgement);
    failure.is_mostly_legal = judgement->excess > 0 && judgement->excess < failure.size / 10;
    return failure;
}

Failure failure_traced(Failure failure, const Graph *graph, Judge *judge, const Case *test) {
    if (failure.verdict != VERDICT_UNSTABLE)
        return failure;
    UnstableSignature signature =
        explain_signature(judge, test, failure.observation, failure.element);
    failure.loose = signature.loose == NO_NODE ? NULL : graph->nodes[signature.loose].call.op;
    failure.is_magnified = signature.magnifier != NO_NODE;
    return failure;
}

Symptom failure_kind(const Failure *failure) {
    bool is_class = failure->symptom == SYMPTOM_NAN || failure->symptom == SYMPTOM_INF;
    return is_class ? SYMPTOM_VALUE : failure->symptom;
}

bool failure_alike(const Failure *a, const Failure *b) {
    return a->verdict == b->verdict && failure_kind(a) == failure_kind(b) &&
           strcmp(a->digest, b->digest) == 0;
}

bool failure_same(const Failure *a, const Failure *b) {
    return failure_alike(a, b) && a->symptom == b->symptom && a->loose == b->loose &&
           a->is_magnified == b->is_magnified;
}

bool has_ordinary_inputs(const Graph *graph) {
    const unsigned ordinary =
        1U << CLASS_ORDINARY | 1U << CLASS_ZERO | 1U << CLASS_SMALL | 1U << CLASS_LARGE;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        int64_t count = node_owns_buffer(node) ? layout_extent(&node->layout) : 0;
        for (int64_t i = 0; i < count; i++)
            if (!(ordinary >>
                      dtype_classify(node->dtype, dtype_load(node->dtype, node->input.data, i)) &
                  1))
                return false;
    }
    return true;
}

const char *graph_backend(const Graph *graph) {
    for (const Framework *const *each = FRAMEWORKS; *each; each++) {
        const char *backend = graph_setting(graph, (*each)->usual_backend.key);
        if (backend && strcmp(backend, (*each)->usual_backend.value) != 0)
            return backend;
    }
    return "";
}

Traits stale_guard(const Graph *graph) {
    Traits traits = graph->earlier_call_count > 0 ? graph_traits(graph) : 0;
    return traits & (TRAIT_BIT(TRAIT_EARLIER_ALIASING) | TRAIT_BIT(TRAIT_EARLIER_SCALARS));
}
