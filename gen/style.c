// Draws the leanings of one graph, and then ops and dtypes by them.
#include "gen/draft.h"
#include "ir/op_table.h"

#include <math.h>

static const double DTYPE_WEIGHTS[DTYPE_COUNT] = {
    [DTYPE_F32] = 54, [DTYPE_F64] = 7, [DTYPE_F16] = 8, [DTYPE_BF16] = 8, [DTYPE_I64] = 6,
    [DTYPE_I32] = 6,  [DTYPE_I16] = 2, [DTYPE_I8] = 3,  [DTYPE_U8] = 4,   [DTYPE_BOOL] = 2,
};

static const double THEME_WEIGHTS[THEME_COUNT] = {
    [THEME_PLAIN] = 78,  [THEME_GRADIENT] = 13, [THEME_AUTOCAST] = 1.5, [THEME_DYNAMIC] = 4,
    [THEME_SCALARS] = 1, [THEME_SIZES] = 1.5,   [THEME_ALIASING] = 1,
};

// Loops are tiled where operands disagree on which dimension is innermost, so not all are turned.
static const double STRIDED_CHANCES[] = {
    [STRIDING_ANY] = 0.08, [STRIDING_TURNED] = 0.75, [STRIDING_GAPPED] = 1, [STRIDING_ODD] = 0.9};

static int draw_dtype(Random *random, DTypeSet allowed) {
    double weights[DTYPE_COUNT];
    for (int i = 0; i < DTYPE_COUNT; i++)
        weights[i] = allowed & DTYPE_BIT(i) ? DTYPE_WEIGHTS[i] : 0;
    return random_weighted(random, weights, DTYPE_COUNT);
}

bool draft_draw_dtype(Draft *draft, DTypeSet allowed, bool mixed, DType *dtype) {
    allowed &= draft->options.dtypes;
    DTypeSet own = DTYPE_BIT(draft->style.dtype);
    if (!mixed && allowed & own)
        allowed = own;
    else if (allowed & ~own)
        allowed &= ~own;
    if (allowed == 0)
        return false;
    *dtype = (DType)draw_dtype(draft->random, allowed);
    return true;
}

const Capabilities THEME_NEEDS[THEME_COUNT] = {
    [THEME_GRADIENT] = CAN_GRADIENTS,     [THEME_AUTOCAST] = CAN_AUTOCAST,
    [THEME_DYNAMIC] = CAN_DYNAMIC_SHAPES, [THEME_SCALARS] = CAN_EARLIER_CALLS,
    [THEME_SIZES] = CAN_EARLIER_CALLS,    [THEME_ALIASING] = CAN_EARLIER_CALLS,
};

bool style_has_theme(const GenOptions *options, Theme theme) {
    bool needs_floats = theme == THEME_GRADIENT || theme == THEME_AUTOCAST;
    if (needs_floats && options->dtypes != 0 && !(options->dtypes & FLOATS))
        return false;
    return dialect_can(options->dialect, THEME_NEEDS[theme]);
}

Theme style_draw_theme(const GenOptions *options, Random *random) {
    if (!dialect_can(options->dialect, CAN_OPAQUE))
        return THEME_PLAIN;
    Theme theme = (Theme)random_weighted(random, THEME_WEIGHTS, THEME_COUNT);
    return style_has_theme(options, theme) ? theme : THEME_PLAIN;
}

bool style_allows(const GenOptions *options, Theme theme, const Op *op) {
    if ((options->ops && !options->ops[op->index]) || op->outside)
        return false;
    if (!dialect_dtypes(options->dialect, op))
        return false;
    return theme != THEME_AUTOCAST || op->autocast != AUTOCAST_VARIES;
}

static bool takes_numbers(const Op *op) {
    for (int i = 1; i < op->param_count; i++)
        if (op->params[i].kind == PARAM_OPERAND || op->params[i].kind == PARAM_NUMBER)
            return true;
    return false;
}

// How much more often an op suits the graph's theme and leanings than its row says.
static double affinity(const Style *style, const Op *op) {
    double factor = op->dtypes & DTYPE_BIT(style->dtype) ? 1 : 0.15;
    if (!dtype_is_float(style->dtype) && op->promotion == PROMOTE_FLOAT)
        factor *= 0.2;
    if (style->in_place > 0.1)
        factor *= op->only_in_place ? 4 : op->family == FAMILY_MOVEMENT ? 1.5 : 1;
    switch (style->theme) {
    case THEME_GRADIENT:
        // Backward formulas of pointwise ops are simple; the others are kernels of their own.
        return factor * (op->no_gradient ? 0.02 : op->family == FAMILY_POINTWISE ? 0.5 : 1);
    case THEME_AUTOCAST:
        return factor * (op->autocast == AUTOCAST_LOWERS ? 6 : 1);
    case THEME_SCALARS:
        return factor * (takes_numbers(op) ? 6 : 1);
    case THEME_DYNAMIC:
    case THEME_SIZES:
        return factor * (op->family == FAMILY_POINTWISE ? 0.4 : 1);
    default:
        return factor;
    }
}

static double one_of(Random *random, double usual, double other, double chance_of_other) {
    return random_chance(random, chance_of_other) ? other : usual;
}

static double *draw_weights(const GenOptions *options, const Style *style, Random *random,
                            Arena *arena) {
    double families[FAMILY_COUNT];
    for (int i = 0; i < FAMILY_COUNT; i++)
        families[i] = one_of(random, one_of(random, 1, 0.15, 0.3), 3, 0.2);
    // In some graphs a few ops dominate, so that they meet themselves and each other.
    double favoured = one_of(random, 0, 0.02, 0.4);
    double *weights = ARENA_ARRAY(arena, double, op_count());
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        if (style_allows(options, style->theme, op))
            weights[i] = fmax(op->weight, 1) * families[op->family] * affinity(style, op) *
                         one_of(random, 1, 40, favoured);
    }
    return weights;
}

static int64_t draw_elements(const GenOptions *options, Random *random) {
    double octaves = -2 + 3.2 * random_unit(random);
    double rare = random_unit(random);
    if (rare < 0.01)
        octaves = 4 + 3.5 * random_unit(random); // long reductions are split
    else if (rare < (dialect_can(options->dialect, CAN_OPAQUE) ? 0.16 : 0.06))
        octaves = 1 + 2.5 * random_unit(random); // loops are tiled
    else if (rare > 0.9)
        octaves = -7 + 4 * random_unit(random); // loops are unrolled, or stay scalar
    double elements = (double)options->elements * exp2(octaves);
    return (int64_t)fmin(fmax(elements, 2), (double)DEFAULT_LIMITS.elements / 16);
}

static void lean_to_theme(Style *style, const GenOptions *options, Random *random) {
    if (style->theme == THEME_GRADIENT) {
        style->shared = 0;
        if (!dtype_is_float(style->dtype) && options->dtypes & FLOATS)
            style->dtype = (DType)draw_dtype(random, options->dtypes & FLOATS);
    } else if (style->theme == THEME_AUTOCAST && options->dtypes & DTYPE_BIT(DTYPE_F32)) {
        style->dtype = DTYPE_F32;
    } else if (style->theme == THEME_SCALARS) {
        style->number_operand = 0.8;
        style->keeps_default = 0.3;
    } else if (style->theme == THEME_ALIASING) {
        style->in_place = 0.5;
        style->shared = one_of(random, 0.8, 0, 0.3);
        style->mixed = 0;
    }
    // Each earlier call and each backward pass is compiled too, and a change of size or a number
    // seldom stays symbolic through a long graph.
    if (style->theme == THEME_GRADIENT)
        style->op_count = (2 * style->op_count + 2) / 3;
    else if (style->theme >= THEME_SCALARS)
        style->op_count = (style->op_count + 1) / 2;
}

Style style_draw(const GenOptions *options, Theme theme, Random *random, Arena *arena) {
    Style style = {.theme = theme};
    style.dtype = (DType)draw_dtype(random, options->dtypes);
    style.op_count = (int)fmax(1, round(options->op_count * (0.6 + 0.8 * random_unit(random))));
    style.elements = draw_elements(options, random);
    style.mixed = one_of(random, 0.01, 0.3, 0.3);
    style.strided = one_of(random, 0.04, 0.55, 0.35);
    style.shared = one_of(random, 0, 0.4, 0.06);
    style.empty = one_of(random, 0, 0.2, 0.03);
    style.size_one = one_of(random, 0.08, 0.35, 0.2);
    style.in_place = one_of(random, 0.01, 0.45, 0.22);
    style.keeps_default = one_of(random, 0.65, 0.25, 0.4);
    style.number_operand = one_of(random, 0.25, 0.6, 0.2);
    style.returned = one_of(random, 0.03, 0.4, 0.3);
    if (style.elements > 16 * options->elements)
        style.op_count = (style.op_count + 2) / 3;
    lean_to_theme(&style, options, random);
    if (!dialect_can(options->dialect, CAN_STRIDES))
        style.strided = style.shared = 0;
    if (!dialect_can(options->dialect, CAN_IN_PLACE))
        style.in_place = 0;
    style.weights = draw_weights(options, &style, random, arena);
    return style;
}

// Each feature that a graph has besides its purpose may lead the compiler off the path in question.
void draft_focus(Draft *draft, const Focus *focus) {
    Style *style = &draft->style;
    Random *random = draft->random;
    if (focus->dtypes & draft->options.dtypes)
        style->dtype = (DType)draw_dtype(random, focus->dtypes & draft->options.dtypes);
    style->elements =
        (int64_t)fmax(2, (double)draft->options.elements * exp2(-2 * random_unit(random)));
    if (focus->sizing == SIZING_LONG)
        style->elements = 64 * draft->options.elements;
    style->route = focus->route;
    style->sizing = focus->sizing;
    style->striding = focus->striding;
    style->focused = true;
    style->strided = STRIDED_CHANCES[focus->striding];
    style->size_one = 0.08;
    style->mixed = style->shared = style->empty = style->in_place = 0;
    style->returned = 0.03;
    lean_to_theme(style, &draft->options, random);
    style->weights = draw_weights(&draft->options, style, random, draft->arena);
}

const Op *draft_draw_op(Draft *draft, Family family) {
    double *weights = ARENA_ARRAY(draft->arena, double, op_count());
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        // Whatever is computed from a framework-only op is judged on weaker evidence.
        double share = !op->framework_only ? 1 : draft->near_outputs ? 3 : 0.5;
        if (family == FAMILY_COUNT || op->family == family)
            weights[i] = draft->style.weights[i] * share;
    }
    int index = random_weighted(draft->random, weights, op_count());
    return index < 0 ? NULL : op_at(index);
}
