// Data given by a rule. The values that each rule gives are part of the format, and never change.
#include "ir/text/parser.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    DType dtype;        // of the tensor
    Cell first, second; // `f` for a rule that works in reals, else `i`
    Random random;
} Recipe;

// Each gives element `index`, or false if the dtype cannot hold it.
typedef bool Draw(Recipe *recipe, int64_t index, Cell *value);

static bool holds(DType dtype, int64_t value) {
    return value >= DTYPES[dtype].min && value <= DTYPES[dtype].max;
}

static bool draw_uniform(Recipe *recipe, int64_t index, Cell *value) {
    (void)index;
    if (dtype_is_float(recipe->dtype)) {
        double unit = random_unit(&recipe->random);
        double mixed = recipe->first.f * (1 - unit) + recipe->second.f * unit;
        value->f = fmin(fmax(mixed, recipe->first.f), recipe->second.f);
        return true;
    }
    uint64_t count = (uint64_t)recipe->second.i - (uint64_t)recipe->first.i + 1;
    uint64_t bits = random_bits(&recipe->random);
    value->i = (int64_t)((uint64_t)recipe->first.i + (count ? bits % count : bits));
    return holds(recipe->dtype, recipe->first.i) && holds(recipe->dtype, recipe->second.i);
}

static bool draw_normal(Recipe *recipe, int64_t index, Cell *value) {
    (void)index;
    value->f = recipe->first.f + recipe->second.f * random_normal(&recipe->random);
    return true;
}

static bool draw_range(Recipe *recipe, int64_t index, Cell *value) {
    if (dtype_is_float(recipe->dtype)) {
        value->f = recipe->first.f + (double)index * recipe->second.f;
        return true;
    }
    int64_t distance = 0;
    return !__builtin_mul_overflow(index, recipe->second.i, &distance) &&
           !__builtin_add_overflow(recipe->first.i, distance, &value->i) &&
           holds(recipe->dtype, value->i);
}

typedef struct {
    const char *name, *usage;
    Draw *draw;
    bool seeded;
} Rule;

static const Rule RULES[] = {
    {"uniform", "uniform(low, high, seed=N)", draw_uniform, true},
    {"normal", "normal(mean, std, seed=N)", draw_normal, true},
    {"range", "range(start, step)", draw_range, false},
};

static const Rule *rule_of(Token token) {
    for (int i = 0; i < COUNT_OF(RULES); i++)
        if (token_is(token, RULES[i].name))
            return &RULES[i];
    return NULL;
}

bool token_starts_recipe(Token token) { return rule_of(token) != NULL; }

static void expect_part(Parser *parser, const Rule *rule, bool found) {
    if (!found)
        parser_expected(parser, arena_format(parser->scratch, "the form %s", rule->usage));
}

static Cell parse_parameter(Parser *parser, const Rule *rule, DType dtype) {
    Token at = parser->token;
    Cell value = {0};
    expect_part(parser, rule, token_starts_number(at));
    parse_element(parser, dtype, &value);
    if (dtype_is_float(dtype) && !isfinite(value.f))
        parser_fail(parser, at, "%s takes finite numbers", rule->name);
    return value;
}

static int64_t parse_seed(Parser *parser, const Rule *rule) {
    expect_part(parser, rule, parser_accept(parser, ','));
    if (parser_accept_word(parser, "seed"))
        expect_part(parser, rule, parser_accept(parser, '='));
    expect_part(parser, rule, token_starts_number(parser->token));
    return parse_integer(parser);
}

static void check_recipe(Parser *parser, Token at, const Rule *rule, const Recipe *recipe) {
    bool is_float = dtype_is_float(recipe->dtype);
    if (rule->draw == draw_uniform &&
        (is_float ? recipe->first.f > recipe->second.f : recipe->first.i > recipe->second.i))
        parser_fail(parser, at, "in %s, low must not be above high", rule->usage);
    if (rule->draw == draw_normal && !is_float)
        parser_fail(parser, at, "normal needs a floating dtype; use uniform for %s",
                    DTYPES[recipe->dtype].name);
    if (rule->draw == draw_normal && recipe->second.f < 0)
        parser_fail(parser, at, "in %s, std must not be negative", rule->usage);
}

static NumberText parameter_text(DType dtype, Cell value) {
    NumberText number = number_text(dtype, value);
    char *point = strrchr(number.text, '.');
    if (point && strcmp(point, ".0") == 0)
        *point = '\0';
    return number;
}

const char *parse_recipe(Parser *parser, DType dtype, int64_t count, void *elements) {
    Token at = parser_take(parser);
    const Rule *rule = rule_of(at);
    DType wide = dtype_is_float(dtype) || rule->draw == draw_normal ? DTYPE_F64 : DTYPE_I64;
    Recipe recipe = {.dtype = dtype};
    expect_part(parser, rule, parser_accept(parser, '('));
    recipe.first = parse_parameter(parser, rule, wide);
    expect_part(parser, rule, parser_accept(parser, ','));
    recipe.second = parse_parameter(parser, rule, wide);
    int64_t seed = rule->seeded ? parse_seed(parser, rule) : 0;
    parser_accept(parser, ',');
    expect_part(parser, rule, parser_accept(parser, ')'));
    check_recipe(parser, at, rule, &recipe);

    recipe.random.state = (uint64_t)seed;
    for (int64_t i = 0; i < count; i++) {
        Cell value;
        if (!rule->draw(&recipe, i, &value))
            parser_fail(parser, at,
                        "this %s is out of range for %s, which holds %" PRId64 " to %" PRId64,
                        rule->name, DTYPES[dtype].name, DTYPES[dtype].min, DTYPES[dtype].max);
        dtype_store(dtype, elements, i, value);
    }
    const char *seed_text =
        rule->seeded ? arena_format(parser->scratch, ", seed=%" PRId64, seed) : "";
    return arena_format(parser->scratch, "%s(%s, %s%s)", rule->name,
                        parameter_text(wide, recipe.first).text,
                        parameter_text(wide, recipe.second).text, seed_text);
}

static bool replay(Parser *parser, const Input *input) {
    if (setjmp(parser->failed))
        return false;
    int64_t count = layout_extent(&input->layout);
    size_t size = dtype_bytes(input->dtype, count);
    void *elements = arena_alloc_raw(parser->scratch, size);
    parse_recipe(parser, input->dtype, count, elements);
    return parser->token.kind == TOKEN_END &&
           (size == 0 || memcmp(elements, input->data, size) == 0);
}

bool recipe_gives_data(const Input *input) {
    if (!input->recipe)
        return false;
    Error ignored;
    Parser parser = {.lexer = lexer_start(input->recipe, strlen(input->recipe)),
                     .path = "",
                     .error = &ignored,
                     .scratch = arena_new()};
    parser_take(&parser);
    bool same = token_starts_recipe(parser.token) && replay(&parser, input);
    arena_free(parser.scratch);
    return same;
}
