#include "oracle/profile/regrouping.h"

#include "oracle/envelope/sum.h"
#include "oracle/profile/flush.h"
#include "oracle/profile/simplifier_view.h"

enum {
    MAX_OPS = 24,             // beyond these, the rest of a chain counts as one operand
    MAX_ENUMERATED_TERMS = 4, // a longer sum gets a bound on its error, which is wider
    FUNCTION_ULPS = 8,        // the most that XLA's exp, pow, log and rsqrt are off by
};

// In a sum, `weight` times an operand. In a product, the operand to that power, or else
// exp(weight * operand), or pow(operand, exponent) to that power.
typedef struct {
    const Envelope *operand, *exponent;
    double weight;
    bool is_exp, is_unsigned;
} Term;

typedef struct {
    const StepWork *work;
    DType dtype; // the narrowest that it is written in
    int ops, count;
    double ulps;
    bool divides, only_multiplies, is_negated;
    Term terms[MAX_OPS + 1];
} Chain;

static Source operand_of(const Step *step, int index, Source source) {
    source.ref = step->operands[index];
    return source;
}

static const Envelope *read(const Chain *chain, Source source) {
    return source_read(chain->work, &source, chain->work->step->elements);
}

static void count_op(Chain *chain, const Step *step, double ulps) {
    DType written = written_dtype(chain->work->graph, step);
    chain->dtype =
        DTYPES[written].precision < DTYPES[chain->dtype].precision ? written : chain->dtype;
    chain->ops++;
    chain->ulps += ulps;
    chain->only_multiplies &=
        step_is_map(step, "mul") || step_is_map(step, "square") || step_is_map(step, "neg");
}

static void collect_terms(Chain *chain, Source source, double weight) {
    Source inner = source_look_through(chain->work->graph, source);
    const Step *step = &chain->work->graph->steps[inner.ref];
    bool adds = step_is_map(step, "add");
    if (chain->ops == MAX_OPS || !(adds || step_is_map(step, "sub") || step_is_map(step, "neg"))) {
        chain->terms[chain->count++] = (Term){read(chain, source), .weight = weight};
        return;
    }
    count_op(chain, step, 1);
    collect_terms(chain, operand_of(step, 0, inner), step->formula->arity == 1 ? -weight : weight);
    if (step->formula->arity == 2)
        collect_terms(chain, operand_of(step, 1, inner), adds ? weight : -weight);
}

static bool is_zero(const Graph *graph, Ref ref) {
    const Step *step = &graph->steps[source_look_through(graph, (Source){ref}).ref];
    return step->kind == STEP_CONSTANT && step->constant.f == 0;
}

// A simplifier drops a term of zero first, so a product goes on past one.
static Source past_zero_terms(const Graph *graph, Source source) {
    source = source_look_through(graph, source);
    const Step *step = &graph->steps[source.ref];
    bool adds = step_is_map(step, "add");
    if ((adds || step_is_map(step, "sub")) && is_zero(graph, step->operands[1]))
        return past_zero_terms(graph, operand_of(step, 0, source));
    if (adds && is_zero(graph, step->operands[0]))
        return past_zero_terms(graph, operand_of(step, 1, source));
    return source;
}

// `term` says to what power the source is taken, and whether its sign is lost on the way.
static void collect_factors(Chain *chain, Source source, Term term) {
    static const struct {
        const char *formula;
        double powers[2], ulps;
        bool loses_sign;
    } LAWS[] = {
        {"mul", {1, 1}, 1},
        {"div", {1, -1}, 3},
        {"neg", {1}},
        {"abs", {1}, 0, true},
        {"square", {2}, 1, true},
        {"sqrt", {0.5}, 2, true},
        {"rsqrt", {-0.5}, FUNCTION_ULPS, true},
    };
    Source inner = past_zero_terms(chain->work->graph, source);
    const Step *step = &chain->work->graph->steps[inner.ref];
    chain->divides |= term.weight < 0;
    for (int i = 0; i < COUNT_OF(LAWS) && chain->ops < MAX_OPS; i++) {
        if (!step_is_map(step, LAWS[i].formula))
            continue;
        count_op(chain, step, LAWS[i].ulps * greater(1, fabs(term.weight)));
        chain->is_negated ^= step_is_map(step, "neg") && !term.is_unsigned;
        for (int k = 0; k < step->formula->arity; k++)
            collect_factors(chain, operand_of(step, k, inner),
                            (Term){.weight = term.weight * LAWS[i].powers[k],
                                   .is_unsigned = term.is_unsigned || LAWS[i].loses_sign});
        return;
    }
    bool is_power = chain->ops < MAX_OPS && (step_is_map(step, "exp") || step_is_map(step, "pow"));
    if (is_power) {
        count_op(chain, step, FUNCTION_ULPS * greater(1, fabs(term.weight)));
        term.is_exp = step_is_map(step, "exp");
        term.exponent = term.is_exp ? NULL : read(chain, operand_of(step, 1, inner));
    }
    term.operand = read(chain, is_power ? operand_of(step, 0, inner) : source);
    chain->terms[chain->count++] = term;
}

static Envelope negated(const Envelope *x) {
    unsigned flags = x->flags & MAY_NAN;
    flags |= (x->flags & MAY_PLUS_INF ? MAY_MINUS_INF : 0U) |
             (x->flags & MAY_MINUS_INF ? MAY_PLUS_INF : 0U);
    return (Envelope){
        .low = -x->high, .high = -x->low, .flags = flags | (x->flags & MAY_ZERO ? MAY_ZERO : 0U)};
}

static Envelope signed_term(const Term *term, int64_t i) {
    return term->weight < 0 ? negated(&term->operand[i]) : term->operand[i];
}

// Each subset of the terms is the sum of two smaller ones, in any way.
static Envelope every_grouping(const Chain *chain, const MapPlan *add, DType dtype, int64_t i) {
    Envelope sums[1 << MAX_ENUMERATED_TERMS];
    unsigned all = (1U << chain->count) - 1;
    for (unsigned set = 1; set <= all; set++) {
        bool is_term = (set & (set - 1)) == 0;
        sums[set] =
            is_term ? signed_term(&chain->terms[__builtin_ctz(set)], i) : envelope_of_flags(0);
        for (unsigned part = (set - 1) & set; part > (set ^ part); part = (part - 1) & set) {
            Envelope sum;
            map_envelopes(add, &sums[part], &sums[set ^ part], 1, &sum);
            envelope_add_rounded(chain->dtype, &sum);
            flush_envelopes(dtype, 1, &sum);
            envelope_join(dtype, &sums[set], &sum);
        }
    }
    return sums[all];
}

static Envelope any_order(const Chain *chain, int64_t i) {
    // f16 is computed in f32, where its subnormals are normal numbers.
    bool flushes = chain->dtype != DTYPE_F16 && rewrites_flush(chain->work->rewrites, chain->dtype);
    Arithmetic arithmetic = arithmetic_for(chain->dtype, flushes);
    Sum sum = SUM_EMPTY;
    for (const Term *term = chain->terms; term < chain->terms + chain->count; term++) {
        Envelope x = signed_term(term, i);
        sum_add(&sum, &x);
    }
    return sum_result(&sum, &arithmetic);
}

static void admit_sum(const Chain *chain, DType dtype, Envelope *result) {
    MapPlan add = map_plan(formula_find("add", strlen("add")), dtype, (Budget){0}, true);
    for (int64_t i = 0; i < chain->work->step->elements; i++) {
        Envelope regrouped = chain->count <= MAX_ENUMERATED_TERMS
                                 ? every_grouping(chain, &add, dtype, i)
                                 : any_order(chain, i);
        envelope_join(dtype, &result[i], &regrouped);
    }
}

// A product, as the sum of its factors' logarithms. Only their nonzero finite values count in it.
typedef struct {
    long double low, high;
    long double up, down; // how far a group of factors can get from 1, either way
    long double powers;   // of exp and pow, which pass an error in their operand on times this
    bool is_real, may_be_positive, may_be_negative;
    bool may_be_zero, may_be_infinite; // through one factor
} Logarithm;

static void scale(long double *low, long double *high, double least, double most) {
    // 0 times an infinite logarithm is no number, which fminl and fmaxl pass over.
    long double corners[] = {*low * (long double)least, *low * (long double)most,
                             *high * (long double)least, *high * (long double)most};
    *low = fminl(fminl(corners[0], corners[1]), fminl(corners[2], corners[3]));
    *high = fmaxl(fmaxl(corners[0], corners[1]), fmaxl(corners[2], corners[3]));
}

static void add_factor(Logarithm *total, const Term *term, int64_t i) {
    const Envelope *x = &term->operand[i], *exponent = term->exponent ? &term->exponent[i] : NULL;
    bool is_special = x->flags & (term->is_exp ? MAY_INF : MAY_ZERO | MAY_INF) ||
                      (exponent && exponent->flags & MAY_INF);
    bool is_plain = !term->is_exp && !exponent;
    total->may_be_zero |=
        is_plain ? x->flags & (term->weight > 0 ? MAY_ZERO : MAY_INF) : is_special;
    total->may_be_infinite |=
        is_plain ? x->flags & (term->weight > 0 ? MAY_INF : MAY_ZERO) : is_special;
    if (!(term->is_exp ? envelope_has_finite(x) : envelope_has_interval(x)) ||
        (exponent && !envelope_has_finite(exponent))) {
        total->is_real = false;
        return;
    }
    long double low = (long double)envelope_finite_low(x),
                high = (long double)envelope_finite_high(x);
    if (!term->is_exp) {
        low = logl((long double)(x->low > 0 ? x->low : x->high < 0 ? -x->high : DBL_TRUE_MIN));
        high = logl((long double)greater(-x->low, x->high));
    }
    if (exponent)
        scale(&low, &high, envelope_finite_low(exponent), envelope_finite_high(exponent));
    scale(&low, &high, term->weight, term->weight);
    total->low += low;
    total->high += high;
    total->up += fmaxl(high, 0);
    total->down -= fminl(low, 0);
    total->powers += is_plain ? 0 : fmaxl(high, -low);
    bool flips = !term->is_exp && !term->is_unsigned && x->low < 0,
         keeps = !flips || x->high > 0 || exponent;
    bool was_positive = total->may_be_positive;
    total->may_be_positive = (was_positive && keeps) || (total->may_be_negative && flips);
    total->may_be_negative = (total->may_be_negative && keeps) || (was_positive && flips);
}

static Logarithm logarithm_of(const Chain *chain, int64_t i) {
    Logarithm total = {.is_real = true,
                       .may_be_positive = !chain->is_negated,
                       .may_be_negative = chain->is_negated};
    for (const Term *term = chain->terms; term < chain->terms + chain->count; term++)
        add_factor(&total, term, i);
    return total;
}

static long double epsilon_of(const Chain *chain) {
    return ldexpl(1, 1 - DTYPES[chain->dtype].precision);
}

// What comes of a group that overflows or is flushed, whether it multiplies or divides.
static unsigned flags_past_the_range(const Chain *chain, const Logarithm *total) {
    const DTypeInfo *info = &DTYPES[chain->dtype];
    long double least = -logl((long double)info->smallest_normal),
                margin = (long double)chain->ulps * epsilon_of(chain);
    bool overflows =
        total->up + margin >= (chain->divides ? least : logl((long double)info->largest));
    bool underflows = total->down + margin >= least;
    unsigned signs = (total->may_be_positive ? MAY_PLUS_INF | MAY_PLUS_ZERO : 0U) |
                     (total->may_be_negative ? MAY_MINUS_INF | MAY_MINUS_ZERO : 0U);
    bool is_undefined =
        (overflows && (underflows || total->may_be_zero)) || (underflows && total->may_be_infinite);
    unsigned flags = (overflows ? MAY_INF : 0U) | (underflows ? MAY_ZERO : 0U);
    return (total->is_real ? flags & signs : 0U) | (is_undefined ? MAY_NAN : 0U);
}

static void admit_product(const Chain *chain, DType dtype, int64_t i, Envelope *result) {
    Logarithm total = logarithm_of(chain, i);
    // Where a whole product is exact, so is every part of it.
    bool is_exact = chain->only_multiplies && result->low == result->high &&
                    dtype_round(chain->dtype, result->low) == result->low;
    result->flags |= flags_past_the_range(chain, &total);
    if (!total.is_real || is_exact)
        return;
    long double error = epsilon_of(chain) * ((long double)chain->ulps + 2 * total.powers);
    if (chain->dtype == DTYPE_F16) // its subnormals are not flushed, but have few bits
        error += fminl(1, (long double)DTYPES[DTYPE_F16].smallest *
                              expl(fmaxl(total.down, chain->divides ? total.up : 0)));
    double low = (double)expl(total.low - error), high = (double)expl(total.high + error);
    if (total.may_be_positive)
        envelope_add_range(result, low, high);
    if (total.may_be_negative)
        envelope_add_range(result, -high, -low);
    envelope_add_rounded(dtype, result);
}

// The logarithm of a product may become the sum of those of its factors.
static void admit_logarithm(const Chain *chain, const Step *step, int64_t i, Envelope *result) {
    Logarithm total = logarithm_of(chain, i);
    result->flags |= (total.may_be_zero ? MAY_MINUS_INF : 0U) |
                     (total.may_be_infinite ? MAY_PLUS_INF : 0U) |
                     (total.may_be_zero && total.may_be_infinite ? MAY_NAN : 0U);
    if (!total.is_real)
        return;
    long double unit = step_is_map(step, "log2")    ? logl(2)
                       : step_is_map(step, "log10") ? logl(10)
                                                    : 1;
    long double error = epsilon_of(chain) * FUNCTION_ULPS * (total.up + total.down);
    envelope_add_range(result, (double)((total.low - error) / unit),
                       (double)((total.high + error) / unit));
    envelope_add_rounded(step->dtype, result);
}

void admit_regrouping(StepWork *work) {
    const Step *step = work->step;
    Chain chain = {work, step->dtype, .only_multiplies = true};
    bool is_sum = step_is_map(step, "add") || step_is_map(step, "sub");
    bool is_log =
        step_is_map(step, "log") || step_is_map(step, "log2") || step_is_map(step, "log10");
    if (is_sum) {
        collect_terms(&chain, (Source){work->ref}, 1);
    } else if (is_log) {
        count_op(&chain, step, FUNCTION_ULPS);
        collect_factors(&chain, (Source){step->operands[0]}, (Term){.weight = 1});
    } else if (step_is_map(step, "mul") || step_is_map(step, "div") ||
               step_is_map(step, "square") || step_is_map(step, "sqrt") ||
               step_is_map(step, "rsqrt")) {
        collect_factors(&chain, (Source){work->ref}, (Term){.weight = 1});
    }
    if (chain.ops > 1 && is_sum)
        admit_sum(&chain, step->dtype, work->result);
    for (int64_t i = 0; chain.ops > 1 && !is_sum && i < step->elements; i++)
        if (is_log)
            admit_logarithm(&chain, step, i, &work->result[i]);
        else
            admit_product(&chain, step->dtype, i, &work->result[i]);
}
