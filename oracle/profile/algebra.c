// The part of allowances.h in which a compiler puts another formula in the place of a chain of ops.
// Those that only regroup the chain are in regrouping.c.
#include "oracle/profile/allowances.h"

#include "oracle/envelope/map.h"
#include "oracle/envelope/sum.h"
#include "oracle/profile/simplifier_view.h"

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
    Propagation *propagation;
    const Graph *graph;
    Rewrites profile;
    const Step *step;
    Arena *arena;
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
    if (match->bound[letter]) {
        return is_same_value(match->graph, match->letters[letter], source);
    }
    match->bound[letter] = true;
    match->letters[letter] = source;
    return true;
}

static bool matches(Match *match, Source source) {
    const char *name = match->at;
    size_t length = strcspn(name, "(),");
    match->at += length;
    if (length == 1 && isalpha((unsigned char)*name)) {
        return matches_letter(match, *name - 'a', source);
    }
    source = source_look_through(match->graph, source);
    const Step *step = &match->graph->steps[source.ref];
    if (length == 1) {
        return step->kind == STEP_CONSTANT && step->constant.f == *name - '0';
    }
    if (step->kind != STEP_MAP || strncmp(step->formula->name, name, length) != 0 ||
        step->formula->name[length]) {
        return false;
    }
    unsigned swap = 0;
    if (strncmp(name, "add", length) == 0 || strncmp(name, "mul", length) == 0) {
        swap = match->swaps & 1;
        match->swaps >>= 1;
    }
    for (unsigned i = 0; *match->at++ != ')'; i++) {
        source.ref = step->operands[i ^ swap];
        if (!matches(match, source)) {
            return false;
        }
    }
    return true;
}

static const Envelope *read_letter(const Match *match, int letter) {
    return source_read(match->propagation, &match->letters[letter], match->step->elements,
                       match->arena);
}

static const Envelope *as_intermediate(const Match *match, const Envelope *x) {
    const Step *step = match->step;
    DType written = written_dtype(match->graph, step);
    if (written == step->dtype) {
        return x;
    }
    Envelope *result = ARENA_ARRAY(match->arena, Envelope, step->elements);
    cast_envelopes(step->dtype, written, x, step->elements, result);
    for (int64_t i = 0; i < step->elements; i++) {
        envelope_join(step->dtype, &result[i], &x[i]);
    }
    return result;
}

static const Envelope *evaluate_text(Match *match) {
    const Step *step = match->step;
    const char *name = match->at;
    size_t length = strcspn(name, "(),");
    match->at += length;
    Envelope *result = ARENA_ARRAY(match->arena, Envelope, step->elements);
    if (length > 1) {
        const Envelope *operands[2] = {NULL};
        for (int i = 0; *match->at++ != ')' && i < COUNT_OF(operands); i++) {
            operands[i] = as_intermediate(match, evaluate_text(match));
        }
        MapPlan plan = map_plan(formula_find(name, length), step->dtype, match->profile, true);
        map_envelopes(&plan, operands[0], operands[1], step->elements, result);
        if (profile_flushes(match->profile, DTYPE_F32)) {
            admit_flush(step->dtype, step->elements, result);
        }
    } else if (isalpha((unsigned char)*name)) {
        return read_letter(match, *name - 'a');
    } else {
        for (int64_t i = 0; i < step->elements; i++) {
            result[i] = envelope_of_real(*name - '0');
        }
    }
    return result;
}

// The new formula may be rounded once more as a whole, unless it gives a short number.
static void admit_rounding(DType dtype, double ulps, Envelope *x) {
    if (!envelope_has_interval(x) || (x->low == x->high && (double)(float)x->low == x->low)) {
        return;
    }
    double unit = ldexp(ulps, 1 - DTYPES[dtype].precision) + 0x1p-52;
    x->low = greater(x->low - unit * fabs(x->low), -DBL_MAX);
    x->high = lesser(x->high + unit * fabs(x->high), DBL_MAX);
    envelope_add_rounded(dtype, x);
}

// XLA's exp ends in a product, which an FMA takes before it overflows. The other term's Inf then
// stands, where op by op two of them give NaN.
static void admit_unrounded_exp(Match match, Ref ref, Envelope *result) {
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
        Match sum = match;
        sum.at = SUMS[i].form;
        if (!matches(&sum, (Source){ref})) {
            continue;
        }
        sum.arena = arena_new();
        sum.at = "a,b";
        const Envelope *exponent = evaluate_text(&sum);
        sum.at++;
        const Envelope *term = evaluate_text(&sum);
        for (int64_t k = 0; k < match.step->elements; k++) {
            if (envelope_has_finite(&exponent[k]) && term[k].flags & SUMS[i].term) {
                result[k].flags |= SUMS[i].sum;
            }
        }
        arena_free(sum.arena);
    }
}

void admit_identities(Propagation *propagation, const Graph *graph, Rewrites profile, Ref ref,
                      Envelope *result) {
    const Step *step = &graph->steps[ref];
    Arena *arena = NULL;
    double ulps = 0.5;
    for (int i = 0; i < COUNT_OF(IDENTITIES); i++) {
        const char *from = IDENTITIES[i].from;
        bool may_match = strncmp(from, step->formula->name, strcspn(from, "(")) == 0;
        for (unsigned swaps = 0; may_match && swaps < 1U << MAX_SWAPS; swaps++) {
            Match match = {propagation, graph, profile, step, .at = from, .swaps = swaps};
            if (!matches(&match, (Source){ref}) || match.swaps != 0) {
                continue;
            }
            match.arena = arena = arena ? arena : arena_new();
            ulps = greater(ulps, IDENTITIES[i].ulps);
            match.at = IDENTITIES[i].to;
            const Envelope *other = evaluate_text(&match);
            for (int64_t k = 0; k < step->elements; k++) {
                envelope_join(step->dtype, &result[k], &other[k]);
            }
            arena_reset(arena);
        }
    }
    for (int64_t k = 0; arena && k < step->elements; k++) {
        admit_rounding(step->dtype, ulps, &result[k]);
    }
    arena_free(arena);
    admit_unrounded_exp((Match){propagation, graph, profile, step}, ref, result);
}

void admit_merged_product(Propagation *propagation, const Graph *graph, Rewrites profile, Ref ref,
                          Envelope *result) {
    const Step *step = &graph->steps[ref];
    const Step *rows = &graph->steps[step->operands[0]];
    Match match = {propagation, graph, profile, rows, .at = "mul(a,b)"};
    if (!matches(&match, (Source){step->operands[0]})) {
        return;
    }
    match.arena = arena_new();
    const Envelope *factors[] = {read_letter(&match, 0), read_letter(&match, 1)};
    Arithmetic arithmetic = arithmetic_for(step->dtype, profile);
    int64_t length = step_row_length(rows);
    for (int64_t row = 0; row < step->elements; row++) {
        Product product = PRODUCT_EMPTY;
        for (int64_t k = row * length; k < (row + 1) * length; k++) {
            product_add(&product, &factors[0][k]);
            product_add(&product, &factors[1][k]);
        }
        Envelope merged = product_result(&product, &arithmetic);
        envelope_join(step->dtype, &result[row], &merged);
    }
    arena_free(match.arena);
}

void admit_unsigned_zero(int64_t count, Envelope *sums) {
    for (int64_t i = 0; i < count; i++) {
        sums[i].flags |= sums[i].flags & MAY_ZERO ? MAY_ZERO : 0U;
    }
}
