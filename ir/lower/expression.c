#include "ir/lower/expression.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_CAPACITY = 32, MAX_ARGUMENTS = 3 };

// A literal stays a number until it meets a value and learns its dtype.
typedef struct {
    Ref value;
    double literal;
} Term;

typedef struct {
    Builder *builder;
    const char *at;
    bool is_stepwise;
} Parser;

typedef struct {
    const char *start;
    char text[NAME_CAPACITY];
} Name;

// From the loosest to the tightest. `a > b` is spelled as b < a.
static const struct {
    const char *symbol, *formula;
    int level;
    bool swapped;
} OPERATORS[] = {
    {"<=", "le", 0}, {">=", "le", 0, true}, {"==", "eq", 0},    {"!=", "ne", 0},
    {"<", "lt", 0},  {">", "lt", 0, true},  {"|", "bit_or", 1}, {"&", "bit_and", 2},
    {"+", "add", 3}, {"-", "sub", 3},       {"*", "mul", 4},    {"/", "div", 4},
};

static const struct {
    const char *name;
    Fold fold;
    bool scans;
} FOLDS[] = {
    {"sum", FOLD_SUM},          {"prod", FOLD_PROD},
    {"amax", FOLD_MAX},         {"amin", FOLD_MIN},
    {"argmax", FOLD_ARGMAX},    {"argmin", FOLD_ARGMIN},
    {"mean", FOLD_MEAN},        {"m2", FOLD_M2},
    {"cumsum", FOLD_SUM, true}, {"cumprod", FOLD_PROD, true},
};

static const struct {
    const char *name;
    double value;
} CONSTANTS[] = {{"inf", HUGE_VAL}, {"nan", (double)NAN}, {"pi", M_PI}};

static Term parse_binary(Parser *parser, int level);

static Term literal(double value) { return (Term){NO_REF, value}; }

static bool accept(Parser *parser, const char *symbol) {
    parser->at += strspn(parser->at, " \n");
    bool found = strncmp(parser->at, symbol, strlen(symbol)) == 0;
    parser->at += found ? strlen(symbol) : 0;
    return found;
}

static void expect(Parser *parser, bool condition) {
    BUILD_CHECK(parser->builder, condition, "its row's body is malformed at \"%s\"", parser->at);
}

static Name parse_name(Parser *parser) {
    accept(parser, "");
    Name name = {.start = parser->at};
    for (int i = 0; i < NAME_CAPACITY - 1 && (isalnum(*parser->at) || *parser->at == '_'); i++)
        name.text[i] = *parser->at++;
    return name;
}

static void define(Builder *builder, const char *name, size_t length, Ref value) {
    int slot = 0;
    while (slot < builder->local_count && (builder->locals[slot].length != length ||
                                           strncmp(builder->locals[slot].name, name, length) != 0))
        slot++;
    BUILD_CHECK(builder, slot < MAX_LOCALS, "its row's body has too many names");
    builder->local_count += slot == builder->local_count;
    builder->locals[slot].name = name;
    builder->locals[slot].length = length;
    builder->locals[slot].value = value;
}

void build_let(Builder *builder, const char *name, Ref value) {
    define(builder, name, strlen(name), value);
}

Ref build_local(const Builder *builder, const char *name) {
    for (const Local *local = builder->locals; local < builder->locals + builder->local_count;
         local++)
        if (local->length == strlen(name) && strncmp(local->name, name, local->length) == 0)
            return local->value;
    return NO_REF;
}

static Term look_up(Parser *parser, const Name *name) {
    Builder *builder = parser->builder;
    if (build_local(builder, name->text) != NO_REF)
        return (Term){build_local(builder, name->text)};
    int param = builder->op ? op_param(builder->op, name->text) : -1;
    for (int i = 0; param < 0 && i < COUNT_OF(CONSTANTS); i++)
        if (strcmp(name->text, CONSTANTS[i].name) == 0)
            return literal(CONSTANTS[i].value);
    expect(parser, param >= 0);
    ParamKind kind = builder->op->params[param].kind;
    Ref value = kind == PARAM_MASK || kind == PARAM_INDEX ? build_tensor(builder, name->text)
                                                          : build_operand(builder, name->text);
    build_let(builder, builder->op->params[param].name, value);
    return (Term){value};
}

static Ref as_value(Builder *builder, Term term, DType dtype) {
    return term.value == NO_REF ? build_constant(builder, dtype, term.literal)
                                : build_cast(builder, term.value, dtype);
}

// The dtype in which two terms meet. A bool that meets a literal is a number.
static DType meeting_dtype(const Builder *builder, Term a, Term b) {
    DType computed = dtype_compute(builder->dtype);
    if (a.value != NO_REF && b.value != NO_REF)
        return dtype_promote(build_dtype(builder, a.value), build_dtype(builder, b.value));
    Ref only = a.value != NO_REF ? a.value : b.value;
    return only == NO_REF || build_dtype(builder, only) == DTYPE_BOOL ? computed
                                                                      : build_dtype(builder, only);
}

static Ref settle(Builder *builder, Term term) {
    return term.value == NO_REF ? as_value(builder, term, dtype_compute(builder->dtype))
                                : term.value;
}

static Ref narrow(Builder *builder, Ref value) {
    return build_cast(builder, build_cast(builder, value, builder->dtype),
                      dtype_compute(builder->dtype));
}

static Term stored(const Parser *parser, Term term) {
    bool rounds = parser->is_stepwise && term.value != NO_REF &&
                  dtype_is_float(build_dtype(parser->builder, term.value));
    return rounds ? (Term){narrow(parser->builder, term.value)} : term;
}

static Term apply(Builder *builder, const char *name, Term a, Term b) {
    DType dtype = dtype_compute(meeting_dtype(builder, a, b));
    Ref left = as_value(builder, a, dtype);
    if (strcmp(name, "sum_to") == 0)
        return (Term){build_sum_to(builder, left, build_shape(builder, b.value))};
    if (strcmp(name, "stored_sum_to") == 0) {
        Ref sums = build_sum_to(builder, build_cast(builder, left, builder->dtype),
                                build_shape(builder, b.value));
        return (Term){build_cast(builder, sums, dtype)};
    }
    Ref right = as_value(builder, b, dtype);
    if (strcmp(name, "dot") == 0 || strcmp(name, "sparse_dot") == 0)
        return (Term){build_dot(builder, left, right, NO_REF, 1, name[0] == 's', false)};
    if (strcmp(name, "quotient") == 0)
        return (Term){build_exact_map(builder, "div", left, right)};
    Ref result = build_map(builder, name, left, right);
    if (strcmp(name, "near") == 0 || strcmp(name, "about") == 0)
        result = build_either(builder, REWRITE_FRAMEWORK, left, result);
    return (Term){result};
}

static Term call_unary(Builder *builder, const char *name, Ref value) {
    DType computed = dtype_compute(builder->dtype);
    for (int i = 0; i < COUNT_OF(FOLDS); i++)
        if (strcmp(name, FOLDS[i].name) == 0)
            return (Term){
                (FOLDS[i].scans ? build_scan : build_reduce)(builder, value, FOLDS[i].fold)};
    if (strcmp(name, "count") == 0) {
        Shape shape = build_shape(builder, value);
        return literal(shape.rank ? (double)shape.dims[shape.rank - 1] : 1);
    }
    if (strcmp(name, "narrow") == 0)
        return (Term){narrow(builder, value)};
    if (strcmp(name, "t") == 0)
        return (Term){build_transpose(builder, value)};
    if (strcmp(name, "position") == 0) {
        Shape shape = build_shape(builder, value);
        return (Term){build_iota(builder, SHAPE(shape.dims[shape.rank - 1]))};
    }
    if (strcmp(name, "number") == 0)
        return (Term){build_cast(builder, value, computed)};
    return (Term){build_map(builder, name, value, NO_REF)};
}

static int parse_arguments(Parser *parser, Term *terms) {
    int count = 0;
    do {
        expect(parser, count < MAX_ARGUMENTS);
        terms[count++] = parse_binary(parser, 0);
    } while (accept(parser, ","));
    expect(parser, accept(parser, ")"));
    return count;
}

static Term parse_either(Parser *parser) {
    Builder *builder = parser->builder;
    Name name = parse_name(parser);
    for (char *at = name.text; (at = strchr(at, '_'));)
        *at = '-';
    Rewrite rewrite = REWRITE_FRAMEWORK;
    Term terms[MAX_ARGUMENTS] = {0};
    expect(parser, rewrite_find(name.text, &rewrite) && accept(parser, ",") &&
                       parse_arguments(parser, terms) == 2);
    DType dtype = meeting_dtype(builder, terms[0], terms[1]);
    Ref plain = as_value(builder, terms[0], dtype);
    return (Term){build_either(builder, rewrite, plain, as_value(builder, terms[1], dtype))};
}

static Term parse_call(Parser *parser, const char *name) {
    Builder *builder = parser->builder;
    if (strcmp(name, "either") == 0)
        return parse_either(parser);
    Term terms[MAX_ARGUMENTS];
    int count = parse_arguments(parser, terms);
    if (count == 1)
        return stored(parser, call_unary(builder, name, settle(builder, terms[0])));
    if (count == 2)
        return stored(parser, apply(builder, name, terms[0], terms[1]));
    expect(parser, strcmp(name, "where") == 0);
    DType dtype = meeting_dtype(builder, terms[1], terms[2]);
    Ref condition = settle(builder, terms[0]), then = as_value(builder, terms[1], dtype);
    return (Term){build_select(builder, condition, then, as_value(builder, terms[2], dtype))};
}

static Term parse_prefixed(Parser *parser) {
    Builder *builder = parser->builder;
    if (accept(parser, "-")) {
        Term term = parse_prefixed(parser);
        return term.value == NO_REF ? literal(-term.literal)
                                    : (Term){build_map(builder, "neg", term.value, NO_REF)};
    }
    if (accept(parser, "!")) {
        Ref truth = as_value(builder, parse_prefixed(parser), DTYPE_BOOL);
        return (Term){build_map(builder, "eq", truth, build_constant(builder, DTYPE_BOOL, 0))};
    }
    if (accept(parser, "(")) {
        Term term = parse_binary(parser, 0);
        expect(parser, accept(parser, ")"));
        return term;
    }
    if (isdigit(*parser->at)) {
        char *end;
        double value = strtod(parser->at, &end);
        parser->at = end;
        return literal(value);
    }
    Name name = parse_name(parser);
    return accept(parser, "(") ? parse_call(parser, name.text) : look_up(parser, &name);
}

static int accept_operator(Parser *parser, int level) {
    for (int i = 0; i < COUNT_OF(OPERATORS); i++)
        if (OPERATORS[i].level >= level && accept(parser, OPERATORS[i].symbol))
            return i;
    return -1;
}

static Term parse_binary(Parser *parser, int level) {
    Term left = parse_prefixed(parser);
    for (int i; (i = accept_operator(parser, level)) >= 0;) {
        Term right = parse_binary(parser, OPERATORS[i].level + 1);
        left = OPERATORS[i].swapped ? apply(parser->builder, OPERATORS[i].formula, right, left)
                                    : apply(parser->builder, OPERATORS[i].formula, left, right);
        left = stored(parser, left);
    }
    return left;
}

Ref build_expression(Builder *builder, const char *text) {
    Parser parser = {builder, text};
    for (;;) {
        parser.is_stepwise |= accept(&parser, "stepwise;");
        Name name = parse_name(&parser);
        if (accept(&parser, "==") || !accept(&parser, "=")) {
            parser.at = name.start;
            break;
        }
        define(builder, name.start, strlen(name.text), settle(builder, parse_binary(&parser, 0)));
        expect(&parser, accept(&parser, ";"));
    }
    Ref result = settle(builder, parse_binary(&parser, 0));
    expect(&parser, !*parser.at);
    return result;
}
