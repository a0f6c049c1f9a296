#include "oracle/profile/algebra.h"

#include "oracle/envelope/sum.h"
#include "oracle/profile/flush.h"
#include "oracle/profile/simplifier_view.h"
#include "oracle/profile/vendor_budgets.h"

#include <ctype.h>
#include <string.h>

// From XLA's algebraic simplifier, and Grappler's arithmetic optimizer and constant folding. A
// letter is any value, a digit that constant, and add and mul match either way round.
static const struct {
    const char *from, *to;
    double ulps; // of error, if the whole becomes a function with a budget of its own
} IDENTITIES[] = {
    {"sub(a,0)", "a"},
    {"sub(0,a)", "neg(a)"},
    {"div(0,a)", "0"},
    {"div(a,b)", "mul(a,div(1,b))"},
    {"mul(a,div(1,b))", "div(a,b)"},
    {"add(mul(a,c),mul(b,c))", "mul(add(a,b),c)"},
    {"add(div(a,c),div(b,c))", "div(add(a,b),c)"},
    {"pow(exp(a),b)", "exp(mul(a,b))"},
    {"sub(exp(a),1)", "expm1(a)"},
    {"log(add(1,a))", "log1p(a)"},
    // The logistic function, by the figure of JAX's page "Numerical accuracy".
    {"div(1,add(1,exp(a)))", "div(1,add(1,exp(a)))", 4.5},
};

enum { MAX_LETTERS = 3, MAX_SWAPS = 3 };

typedef struct {
    const StepWork *work;
    const char *at;
    unsigned swaps; // a bit for each commutative formula still to come
    bool bound[MAX_LETTERS];
    Source letters[MAX_LETTERS];
} Match;

// Each op lowers its own copy of a constant, and a compiler merges equal ones.
static bool is_same_value(const Graph *graph, Source first, Source second) {
    const Step *a = &graph->steps[source_look_through(graph, first).ref];
    const Step *b = &graph->steps[source_look_through(graph, second).ref];
    return a == b ||
           (a->kind == STEP_CONSTANT && b->kind == STEP_CONSTANT && a->constant.i == b->constant.i);
}

static bool matches_letter(Match *match, int letter, Source source) {
    if (match->bound[letter])
        return is_same_value(match->work->graph, match->letters[letter], source);
    match->bound[letter] = true;
    match->letters[letter] = source;
    return true;
}

static bool matches(Match *match, Source source) {
    const char *name = match->at;
    size_t length = strcspn(name, "(),");
    match->at += length;
    if (length == 1 && isalpha((unsigned char)*name))
        return matches_letter(match, *name - 'a', source);
    source = source_look_through(match->work->graph, source);
    const Step *step = &match->work->graph->steps[source.ref];
    if (length == 1)
        return step->kind == STEP_CONSTANT && step->constant.f == *name - '0';
    if (step->kind != STEP_MAP || strncmp(step->formula->name, name, length) != 0 ||
        step->formula->name[length])
        return false;
    unsigned swap = 0;
    if (strncmp(name, "add", length) == 0 || strncmp(name, "mul", length) == 0) {
        swap = match->swaps & 1;
        match->swaps >>= 1;
    }
    for (unsigned i = 0; *match->at++ != ')'; i++) {
        source.ref = step->operands[i ^ swap];
        if (!matches(match, source))
            return false;
    }
    return true;
}

static const Envelope *read_letter(const Match *match, int letter, int64_t count) {
    return source_read(match->work, &match->letters[letter], count);
}

static const Envelope *as_intermediate(const Match *match, const Envelope *x) {
    const Step *step = match->work->step;
    DType written = written_dtype(match->work->graph, step);
    if (written == step->dtype)
        return x;
    Envelope *result = ARENA_ARRAY(match->work->scratch, Envelope, step->elements);
    cast_envelopes(step->dtype, written, x, step->elements, result);
    for (int64_t i = 0; i < step->elements; i++)
        envelope_join(step->dtype, &result[i], &x[i]);
    return result;
}

static const Envelope *evaluate_text(Match *match) {
    const Step *step = match->work->step;
    const char *name = match->at;
    size_t length = strcspn(name, "(),");
    match->at += length;
    Envelope *result = ARENA_ARRAY(match->work->scratch, Envelope, step->elements);
    if (length > 1) {
        const Envelope *operands[2] = {NULL};
        for (int i = 0; *match->at++ != ')' && i < COUNT_OF(operands); i++)
            operands[i] = as_intermediate(match, evaluate_text(match));
        const Formula *formula = formula_find(name, length);
        Budget extra = vendor_budget(formula, step->dtype, match->work->rewrites);
        MapPlan plan = map_plan(formula, step->dtype, extra, match->work->feeds_sum);
        map_envelopes(&plan, operands[0], operands[1], step->elements, result);
        if (rewrites_flush(match->work->rewrites, DTYPE_F32))
            flush_envelopes(step->dtype, step->elements, result);
    } else if (isalpha((unsigned char)*name)) {
        return read_letter(match, *name - 'a', step->elements);
    } else {
        for (int64_t i = 0; i < step->elements; i++)
            result[i] = envelope_of_real(*name - '0');
    }
    return result;
}

// The new formula may be rounded once more as a whole, unless it gives a short number.
static void admit_rounding(DType dtype, double ulps, Envelope *x) {
    if (!envelope_has_interval(x) || (x->low == x->high && (double)(float)x->low == x->low))
        return;
    double unit = ldexp(ulps, 1 - DTYPES[dtype].precision) + 0x1p-52;
    x->low = greater(x->low - unit * fabs(x->low), -DBL_MAX);
    x->high = lesser(x->high + unit * fabs(x->high), DBL_MAX);
    envelope_add_rounded(dtype, x);
}

// XLA's exp ends in a product, which an FMA takes before it overflows. The other term's Inf then
// stands, where op by op two of them give NaN.
static void admit_unrounded_exp(StepWork *work) {
    static const struct {
        const char *form;
        unsigned term, sum;
    } SUMS[] = {
        {"add(exp(a),b)", MAY_MINUS_INF, MAY_MINUS_INF},
        {"add(b,exp(a))", MAY_MINUS_INF, MAY_MINUS_INF},
        {"sub(exp(a),b)", MAY_PLUS_INF, MAY_MINUS_INF},
        {"sub(b,exp(a))", MAY_PLUS_INF, MAY_PLUS_INF},
    };
    for (int i = 0; i < COUNT_OF(SUMS); i++) {
        Match sum = {work, SUMS[i].form};
        if (!matches(&sum, (Source){work->ref}))
            continue;
        int64_t count = work->step->elements;
        const Envelope *exponent = read_letter(&sum, 0, count), *term = read_letter(&sum, 1, count);
        for (int64_t k = 0; k < count; k++)
            if (envelope_has_finite(&exponent[k]) && term[k].flags & SUMS[i].term)
                work->result[k].flags |= SUMS[i].sum;
    }
}

void admit_identities(StepWork *work) {
    const Step *step = work->step;
    double ulps = 0;
    for (int i = 0; i < COUNT_OF(IDENTITIES); i++) {
        const char *from = IDENTITIES[i].from;
        bool may_match = strncmp(from, step->formula->name, strcspn(from, "(")) == 0;
        for (unsigned swaps = 0; may_match && swaps < 1U << MAX_SWAPS; swaps++) {
            Match match = {work, from, swaps};
            if (!matches(&match, (Source){work->ref}) || match.swaps != 0)
                continue;
            ulps = greater(ulps, greater(IDENTITIES[i].ulps, 0.5));
            match.at = IDENTITIES[i].to;
            const Envelope *other = evaluate_text(&match);
            for (int64_t k = 0; k < step->elements; k++)
                envelope_join(step->dtype, &work->result[k], &other[k]);
        }
    }
    for (int64_t k = 0; ulps > 0 && k < step->elements; k++)
        admit_rounding(step->dtype, ulps, &work->result[k]);
    admit_unrounded_exp(work);
}

bool step_has_form(const StepWork *work, const char *form) {
    return matches(&(Match){work, form}, (Source){work->ref});
}

void admit_absolute_erf(StepWork *work) {
    if (!step_has_form(work, "add(erf(a),1)") && !step_has_form(work, "add(1,erf(a))"))
        return;
    // Abramowitz and Stegun's 7.1.26 is within 1.5e-7 before it is rounded.
    double slack = ldexp(8, -DTYPES[work->step->dtype].precision);
    for (Envelope *x = work->result; x < work->result + work->step->elements; x++)
        if (envelope_has_finite(x))
            envelope_add_range(x, greater(envelope_finite_low(x) - slack, 0),
                               lesser(envelope_finite_high(x) + slack, 2));
}

void admit_merged_product(StepWork *work) {
    const Step *step = work->step;
    Match match = {work, "mul(a,b)"};
    if (!matches(&match, (Source){step->operands[0]}))
        return;
    const Envelope *factors[] = {read_letter(&match, 0, work->counts[0]),
                                 read_letter(&match, 1, work->counts[0])};
    Arithmetic arithmetic = arithmetic_for(step->dtype, work->flushes);
    int64_t length = work->counts[0] / step->elements;
    for (int64_t row = 0; row < step->elements; row++) {
        Product product = PRODUCT_EMPTY;
        for (int64_t k = row * length; k < (row + 1) * length; k++) {
            product_add(&product, &factors[0][k]);
            product_add(&product, &factors[1][k]);
        }
        Envelope merged = product_result(&product, &arithmetic);
        envelope_join(step->dtype, &work->result[row], &merged);
    }
}

void admit_unsigned_zero(StepWork *work) {
    for (int64_t i = 0; i < work->step->elements; i++)
        work->result[i].flags |= work->result[i].flags & MAY_ZERO ? MAY_ZERO : 0U;
}
