#include "oracle/explain/mechanism.h"

#include <string.h>

const MechanismWords MECHANISM_WORDS[MECHANISM_COUNT] = {
    [MECHANISM_OVERFLOW] = {"overflow", "an intermediate value overflows or not, depending on the "
                                        "order and precision of the arithmetic"},
    [MECHANISM_OPEN_RESULT] = {"open result", "PyTorch leaves the result open for these operands"},
    [MECHANISM_UNDERFLOW] = {"underflow", "an intermediate value underflows or not, depending on "
                                          "the order and precision of the arithmetic"},
    [MECHANISM_DIVISION] = {"division by a value near zero", "the divisor is near zero"},
    [MECHANISM_DOMAIN_EDGE] = {"edge of a domain",
                               "an operand is within rounding error of the end of its domain"},
    [MECHANISM_THRESHOLD] = {"threshold",
                             "an operand is within rounding error of a jump in the result"},
    [MECHANISM_TIE] = {"tie", "candidates are equal, or within rounding error of each other"},
    [MECHANISM_INFINITE_OPERAND] = {"infinite operand", "an infinite operand gives Inf or NaN, "
                                                        "depending on the algorithm"},
    [MECHANISM_RESIDUE] = {"rounding residue",
                           "the exact result is zero and only rounding residue is left"},
    [MECHANISM_CANCELLATION] = {"cancellation", "nearly equal values cancel"},
    [MECHANISM_ZERO_SIGN] = {"sign of zero", "the sign of a zero depends on the algorithm"},
    [MECHANISM_STEEP] = {"steep function", "a small change in an operand is a large one in the "
                                           "result"},
    [MECHANISM_ALGORITHM] = {"choice of algorithm", "the usual algorithms give different results"},
    [MECHANISM_ROUNDING] = {"rounding", "rounding errors add up"},
};

// One loose element of a step.
typedef struct {
    const Step *step;
    const Envelope *result;
    const Envelope *a, *b;  // the operands of a map or a cast, if they are floating; else NULL
    unsigned operand_flags; // of any floating element that it is computed from
    const long double *reference;
} Site;

static bool is_named(const Formula *formula, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(formula->name, names[i]) == 0)
            return true;
    return false;
}

#define IS_ONE_OF(formula, ...)                                                                    \
    is_named(formula, (const char *const[]){__VA_ARGS__},                                          \
             COUNT_OF(((const char *const[]){__VA_ARGS__})))

// Against its own size alone, however small that is beside the rest of its tensor.
static bool is_vague(const Envelope *x) {
    Scale own = {.dtype = DTYPE_F64, .share = difference_share(false), .has_median = true};
    return x && envelope_is_loose(&own, x);
}

static bool is_only_zeros(const Envelope *x) {
    return x->flags == MAY_ZERO && !envelope_has_interval(x);
}

static bool is_below_normal(const Site *site) {
    return envelope_has_interval(site->result) && greater(-site->result->low, site->result->high) <
                                                      DTYPES[site->step->dtype].smallest_normal;
}

static bool gains(const Site *site, unsigned flags) {
    return site->result->flags & flags && !(site->operand_flags & flags);
}

static Mechanism of_addition(const Site *site) {
    if (site->result->flags & MAY_NONFINITE) {
        return !(site->operand_flags & MAY_NONFINITE) ? MECHANISM_OVERFLOW
               : gains(site, MAY_NAN)                 ? MECHANISM_INFINITE_OPERAND
                                                      : MECHANISM_ROUNDING;
    }
    if (is_only_zeros(site->result))
        return MECHANISM_ZERO_SIGN;
    if (is_below_normal(site) && site->step->kind != STEP_MAP)
        return MECHANISM_UNDERFLOW;
    // The reference rounds too, but thousands of times less.
    double width = site->result->high - site->result->low;
    bool is_zero = site->reference && fabsl(*site->reference) <= (long double)width * 0x1p-12L;
    return is_zero ? MECHANISM_RESIDUE : MECHANISM_CANCELLATION;
}

static Mechanism of_range(const Site *site, Mechanism otherwise) {
    return gains(site, MAY_INF)    ? MECHANISM_OVERFLOW
           : is_below_normal(site) ? MECHANISM_UNDERFLOW
                                   : otherwise;
}

static Mechanism of_map(const Site *site) {
    const Formula *formula = site->step->formula;
    if (!site->a)
        return MECHANISM_ROUNDING;
    if (IS_ONE_OF(formula, "signbit", "copysign") && (site->b ? site->b : site->a)->flags & MAY_NAN)
        return MECHANISM_OPEN_RESULT;
    if (formula->predicate || formula->rule == RULE_MODULO ||
        IS_ONE_OF(formula, "floor", "ceil", "trunc", "round"))
        return MECHANISM_THRESHOLD;
    if (formula->rule == RULE_EXTREME)
        return is_only_zeros(site->result) ? MECHANISM_TIE : MECHANISM_ROUNDING;
    if (IS_ONE_OF(formula, "add", "sub"))
        return of_addition(site);
    const Envelope *divisor = IS_ONE_OF(formula, "div")     ? site->b
                              : IS_ONE_OF(formula, "rsqrt") ? site->a
                                                            : NULL;
    if (is_vague(divisor) && !(divisor->flags & MAY_NONFINITE))
        return is_only_zeros(divisor) ? MECHANISM_ZERO_SIGN : MECHANISM_DIVISION;
    bool has_pole = formula->turn_count > 0 || IS_ONE_OF(formula, "log", "log2", "log10");
    if ((gains(site, MAY_NAN) && !(site->operand_flags & MAY_INF)) ||
        (has_pole && gains(site, MAY_INF)))
        return MECHANISM_DOMAIN_EDGE;
    bool inherited = is_vague(site->a) || is_vague(site->b);
    return of_range(site, inherited ? MECHANISM_ROUNDING : MECHANISM_STEEP);
}

static Mechanism of_cast(const Site *site) {
    DType dtype = site->step->dtype;
    if (!site->a)
        return MECHANISM_ROUNDING;
    if (dtype_is_float(dtype))
        return of_range(site, MECHANISM_ROUNDING);
    bool is_open = dtype != DTYPE_BOOL && site->result->min == DTYPES[dtype].min &&
                   site->result->max == DTYPES[dtype].max;
    return is_open ? MECHANISM_OPEN_RESULT : MECHANISM_THRESHOLD;
}

static Mechanism of_fold(const Site *site) {
    Fold fold = site->step->fold;
    if (fold == FOLD_ARGMAX || fold == FOLD_ARGMIN)
        return MECHANISM_TIE;
    if (!dtype_is_float(site->step->dtype) || fold == FOLD_REPLACE)
        return MECHANISM_ROUNDING;
    if (fold == FOLD_MAX || fold == FOLD_MIN)
        return is_only_zeros(site->result) ? MECHANISM_TIE : MECHANISM_ROUNDING;
    if (fold == FOLD_PROD) {
        return gains(site, MAY_ZERO) && !gains(site, MAY_INF) ? MECHANISM_UNDERFLOW
                                                              : of_range(site, MECHANISM_ROUNDING);
    }
    return of_addition(site);
}

static Mechanism of_site(const Site *site) {
    switch (site->step->kind) {
    case STEP_MAP:
        return of_map(site);
    case STEP_CAST:
        return of_cast(site);
    case STEP_REDUCE:
    case STEP_SCAN:
    case STEP_SCATTER:
        return of_fold(site);
    case STEP_DOT:
        return dtype_is_float(site->step->dtype) ? of_addition(site) : MECHANISM_ROUNDING;
    case STEP_SORT:
        return site->step->sort.indices || is_only_zeros(site->result) ? MECHANISM_TIE
                                                                       : MECHANISM_ROUNDING;
    case STEP_BITCAST:
        return site->operand_flags & MAY_NAN ? MECHANISM_OPEN_RESULT : MECHANISM_STEEP;
    default:
        return MECHANISM_ROUNDING;
    }
}

static const Envelope *floating_operand(Judge *judge, const Step *step, int index) {
    Ref ref = step->operands[index];
    return ref != NO_REF && dtype_is_float(judge->graph->steps[ref].dtype)
               ? propagate(judge->propagation, ref)
               : NULL;
}

// Of the operands' elements that one element is computed from, certain ones included.
static unsigned operand_flags(Judge *judge, Ref ref, int64_t element) {
    const Step *step = &judge->graph->steps[ref];
    Arena *scratch = arena_new();
    Trace trace = trace_element(judge, ref, element, false, scratch);
    unsigned flags = 0;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Envelope *operand = floating_operand(judge, step, i);
        const uint8_t *reached = operand ? trace.reached[step->operands[i]] : NULL;
        for (int64_t k = 0; reached && k < judge->graph->steps[step->operands[i]].elements; k++)
            flags |= reached[k] ? operand[k].flags : 0U;
    }
    arena_free(scratch);
    return flags;
}

// A step that gives a loose element from operands that are all certain has made a choice.
static bool has_certain_operands(const Judge *judge, const Trace *trace, const Step *step) {
    for (int i = 0; i < MAX_OPERANDS; i++) {
        Ref operand = step->operands[i];
        if (operand != NO_REF && trace->reached[operand] &&
            memchr(trace->reached[operand], 1, (size_t)judge->graph->steps[operand].elements))
            return false;
    }
    return true;
}

static Mechanism of_step(Judge *judge, const Trace *trace, Ref ref, const long double *reference) {
    const Step *step = &judge->graph->steps[ref];
    int64_t element = trace_loose_element(judge, trace, ref);
    if (element < 0 || step->opaque)
        return MECHANISM_ROUNDING;
    if (step->kind == STEP_EITHER)
        return MECHANISM_ALGORITHM;
    if (step->kind == STEP_SCATTER && step->fold == FOLD_REPLACE) {
        return has_certain_operands(judge, trace, step) ? MECHANISM_OPEN_RESULT
                                                        : MECHANISM_ROUNDING;
    }
    Site site = {
        .step = step,
        .result = &propagate(judge->propagation, ref)[element],
        .operand_flags = operand_flags(judge, ref, element),
        .reference = reference ? &reference[element] : NULL,
    };
    if (step->kind == STEP_MAP || step->kind == STEP_CAST) {
        const Envelope *a = floating_operand(judge, step, 0);
        const Envelope *b = floating_operand(judge, step, 1);
        site.a = a ? &a[element] : NULL;
        site.b = b ? &b[element] : NULL;
    }
    return of_site(&site);
}

Mechanism mechanism_of(Judge *judge, const Trace *trace, int node, long double *const *reference) {
    Mechanism best = MECHANISM_ROUNDING;
    for (Ref ref = 0; ref < judge->graph->step_count; ref++) {
        if (judge->graph->steps[ref].node == node) {
            Mechanism mechanism = of_step(judge, trace, ref, reference ? reference[ref] : NULL);
            best = mechanism < best ? mechanism : best;
        }
    }
    return best;
}
