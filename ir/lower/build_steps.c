// The builder's arithmetic steps.
#include "ir/lower/emit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Work bounds only the steps that have many elements. This bounds the memory of the others.
enum { MAX_STEPS = 1 << 20 };

int64_t step_work(const Graph *graph, const Step *step) {
    if (step->kind != STEP_DOT)
        return step->elements;
    return step->elements * (1 + step_row_length(&graph->steps[step->operands[0]]));
}

void build_allow_opaque(Builder *builder, DType dtype, Shape shape) {
    builder->fallback.is_allowed = true;
    builder->fallback.dtype = dtype;
    builder->fallback.shape = shape;
    builder->fallback.step_count = builder->graph->step_count;
    builder->fallback.work = builder->graph->work;
}

void build_give_up(Builder *builder) {
    builder->fallback.is_taken = true;
    longjmp(builder->refused, 1);
}

static bool is_within_limit(Builder *builder, bool is_within) {
    if (!is_within && builder->fallback.is_allowed)
        build_give_up(builder);
    return is_within;
}

// An empty tensor is held to the limit too, or loops over its other dimensions would not end.
// The windows of a convolution repeat each element once for every tap. That view is never stored,
// except by the built-in executors, which refuse it then.
static void check_size(Builder *builder, const Step *step) {
    enum { MOST_REPEATS = 256 };
    const Shape *shape = &step->shape;
    int64_t limit = builder->graph->limits.elements;
    bool may_repeat =
        step->kind == STEP_VIEW && builder->op && builder->op->family == FAMILY_CONTRACTION;
    Shape occupied = *shape;
    for (int d = 0; d < shape->rank; d++) {
        BUILD_CHECK(builder, shape->dims[d] >= 0, "the shape %s has a negative size",
                    shape_text(shape).text);
        occupied.dims[d] += shape->dims[d] == 0;
        may_repeat &= shape->dims[d] <= limit;
    }
    BUILD_CHECK(builder,
                is_within_limit(builder, shape_elements(&occupied) <=
                                             limit * (may_repeat ? MOST_REPEATS : 1)),
                "it needs a tensor of shape %s, and the limit is %" PRId64 " elements",
                shape_text(shape).text, limit);
}

Ref emit_step(Builder *builder, Step step) {
    Graph *graph = builder->graph;
    check_size(builder, &step);
    step.elements = shape_elements(&step.shape);
    if (step.kind != STEP_INPUT)
        step.node = builder->node_index;
    step.opaque = step.kind == STEP_OPAQUE;
    step.fixed = step.kind != STEP_INPUT && !step.opaque;
    for (int i = 0; i < MAX_OPERANDS && step.operands[i] != NO_REF; i++) {
        step.fixed &= graph->steps[step.operands[i]].fixed;
        step.opaque |= graph->steps[step.operands[i]].opaque;
    }
    int64_t work = graph->work + step_work(graph, &step);
    BUILD_CHECK(builder, is_within_limit(builder, work <= graph->limits.work),
                "the graph takes more than the limit of %" PRId64 " operations on elements",
                graph->limits.work);
    BUILD_CHECK(builder, is_within_limit(builder, graph->step_count < MAX_STEPS),
                "the graph takes more than the limit of %d elementary steps", MAX_STEPS);
    graph->work = work;
    if (graph->step_count == graph->step_capacity) {
        graph->steps = arena_grow(graph->arena, graph->steps, graph->step_count, sizeof(Step));
        graph->step_capacity = graph->step_count ? 2 * graph->step_count : ARENA_FIRST_CAPACITY;
    }
    graph->steps[graph->step_count] = step;
    return graph->step_count++;
}

const Step *step_source(const Graph *graph, Ref value) {
    const Step *step = &graph->steps[value];
    while (step->kind == STEP_VIEW || step->kind == STEP_CAST || step->kind == STEP_REQUIRE)
        step = &graph->steps[step->operands[0]];
    return step;
}

Shape build_shape(const Builder *builder, Ref value) { return emit_lookup(builder, value)->shape; }

DType build_dtype(const Builder *builder, Ref value) { return emit_lookup(builder, value)->dtype; }

static Ref emit_unary(Builder *builder, Step step, Ref operand) {
    step.operands[0] = operand;
    step.operands[1] = step.operands[2] = NO_REF;
    return emit_step(builder, step);
}

static Ref emit_constant(Builder *builder, DType dtype, Cell value) {
    return emit_step(builder, (Step){STEP_CONSTANT, dtype, NO_OPERANDS, .constant = value});
}

Ref build_constant(Builder *builder, DType dtype, double value) {
    Cell cell = {.f = value};
    return emit_constant(builder, dtype,
                         dtype_is_float(dtype) ? cell : dtype_convert(DTYPE_F64, dtype, cell));
}

Ref build_integer(Builder *builder, int64_t value) {
    return emit_constant(builder, DTYPE_I64, (Cell){.i = value});
}

Ref build_number(Builder *builder, DType dtype, const Arg *number) {
    if (number->kind == ARG_FLOAT || dtype_is_float(dtype))
        return build_constant(builder, dtype, arg_as_double(number));
    return emit_constant(builder, dtype, (Cell){.i = dtype_wrap(dtype, number->integer)});
}

Ref build_iota(Builder *builder, Shape shape) {
    return emit_step(builder, (Step){STEP_IOTA, DTYPE_I64, shape, NO_OPERANDS});
}

Ref build_cast(Builder *builder, Ref value, DType dtype) {
    DType from = build_dtype(builder, value);
    if (from == dtype)
        return value;
    // PyTorch reaches the 16-bit types through f32, and rounding twice can give another result.
    if (dtype_is_half(dtype) && from != DTYPE_F32)
        value = build_cast(builder, value, DTYPE_F32);
    return emit_unary(builder, (Step){STEP_CAST, dtype, build_shape(builder, value)}, value);
}

Ref build_bitcast(Builder *builder, Ref value, DType dtype, Shape shape) {
    check_size(builder, &(Step){STEP_IOTA, .shape = shape});
    const Step *from = emit_lookup(builder, value);
    BUILD_CHECK(builder,
                dtype_bytes(from->dtype, from->elements) ==
                    dtype_bytes(dtype, shape_elements(&shape)),
                "the sizes in bytes differ");
    return emit_unary(builder, (Step){STEP_BITCAST, dtype, shape}, value);
}

static Shape common_shape(Builder *builder, Shape shape, Ref value) {
    Shape other = build_shape(builder, value), common;
    BUILD_CHECK(builder, shape_broadcast(&shape, &other, &common),
                "the shapes %s and %s do not broadcast", shape_text(&shape).text,
                shape_text(&other).text);
    return common;
}

static DType common_dtype(Builder *builder, Ref a, Ref b) {
    DType first = build_dtype(builder, a), second = build_dtype(builder, b);
    BUILD_CHECK(builder, first == second, "the dtypes %s and %s differ", DTYPES[first].name,
                DTYPES[second].name);
    return first;
}

Ref build_exact_map(Builder *builder, const char *name, Ref a, Ref b) {
    const Formula *formula = formula_find(name, strlen(name));
    BUILD_CHECK(builder, formula && formula->arity == 1 + (b != NO_REF),
                "no formula %s takes these operands", name);
    DType dtype = b == NO_REF ? build_dtype(builder, a) : common_dtype(builder, a, b);
    bool is_defined = dtype_is_float(dtype) ? formula->source : formula->integer_source;
    BUILD_CHECK(builder, is_defined && !dtype_is_half(dtype), "%s is not defined for %s", name,
                DTYPES[dtype].name);
    Shape shape = build_shape(builder, a);
    if (b != NO_REF) {
        shape = common_shape(builder, shape, b);
        a = build_expand(builder, a, shape);
        b = build_expand(builder, b, shape);
    }
    return emit_step(builder, (Step){STEP_MAP, formula->predicate ? DTYPE_BOOL : dtype, shape,
                                     OPERANDS(a, b, NO_REF), .formula = formula});
}

static bool is_constant(const Builder *builder, Ref value, double constant) {
    const Step *source = step_source(builder->graph, value);
    return source->kind == STEP_CONSTANT &&
           dtype_as_double(source->dtype, source->constant) == constant;
}

// Each read of a 16-bit operand widens it anew.
static Ref before_widening(const Builder *builder, Ref value) {
    const Step *step = emit_lookup(builder, value);
    bool widens = step->kind == STEP_CAST && dtype_is_half(build_dtype(builder, step->operands[0]));
    return widens ? step->operands[0] : value;
}

// What x * 0, x + 0 and x - x become for a compiler that takes floats for real numbers.
static Ref simplify(Builder *builder, const char *name, Ref a, Ref b) {
    bool a_is_zero = is_constant(builder, a, 0), b_is_zero = is_constant(builder, b, 0);
    if (strcmp(name, "add") == 0 && (a_is_zero || b_is_zero))
        return a_is_zero ? b : a;
    bool vanishes = strcmp(name, "mul") == 0
                        ? a_is_zero || b_is_zero
                        : strcmp(name, "sub") == 0 &&
                              before_widening(builder, a) == before_widening(builder, b);
    return vanishes ? build_constant(builder, build_dtype(builder, a), 0) : NO_REF;
}

// XLA turns a product with a mask into a choice, which drops the NaN of 0 * inf.
static Ref by_choice(Builder *builder, Ref plain, Ref mask, Ref value) {
    if (step_source(builder->graph, mask)->dtype != DTYPE_BOOL)
        return plain;
    Ref zero = build_constant(builder, build_dtype(builder, plain), 0);
    return build_either(builder, REWRITE_IDENTITIES, plain,
                        build_select(builder, mask, value, zero));
}

static Ref by_reciprocal(Builder *builder, Ref plain, Ref a, Ref b) {
    DType dtype = build_dtype(builder, plain);
    Ref reciprocal = build_exact_map(builder, "div", build_constant(builder, dtype, 1), b);
    Ref product = by_choice(builder, build_exact_map(builder, "mul", a, reciprocal), a, reciprocal);
    return build_either(builder, REWRITE_RECIPROCAL, plain, product);
}

Ref build_map(Builder *builder, const char *formula, Ref a, Ref b) {
    Ref plain = build_exact_map(builder, formula, a, b);
    if (b == NO_REF || !dtype_is_float(build_dtype(builder, plain)))
        return plain;
    // A reciprocal pays only where one divisor serves several elements.
    bool is_shared = emit_lookup(builder, b)->elements < emit_lookup(builder, plain)->elements ||
                     step_source(builder->graph, b)->kind == STEP_CONSTANT;
    if (strcmp(formula, "div") == 0 && is_shared)
        return by_reciprocal(builder, plain, a, b);
    if (strcmp(formula, "mul") == 0)
        plain = by_choice(builder, by_choice(builder, plain, a, b), b, a);
    Ref simplified = simplify(builder, formula, a, b);
    return simplified == NO_REF ? plain : build_either(builder, REWRITE_ALGEBRA, plain, simplified);
}

Ref build_select(Builder *builder, Ref condition, Ref then, Ref otherwise) {
    DType dtype = common_dtype(builder, then, otherwise);
    Shape shape = common_shape(builder, build_shape(builder, condition), then);
    shape = common_shape(builder, shape, otherwise);
    condition = build_expand(builder, build_cast(builder, condition, DTYPE_BOOL), shape);
    then = build_expand(builder, then, shape);
    otherwise = build_expand(builder, otherwise, shape);
    return emit_step(builder,
                     (Step){STEP_SELECT, dtype, shape, OPERANDS(condition, then, otherwise)});
}

Ref build_at_least_1d(Builder *builder, Ref value) {
    return build_shape(builder, value).rank > 0 ? value : build_reshape(builder, value, SHAPE(1));
}

static Step fold_step(Builder *builder, StepKind kind, Ref rows, Fold fold) {
    bool gives_index = fold == FOLD_ARGMAX || fold == FOLD_ARGMIN;
    DType dtype = build_dtype(builder, rows);
    BUILD_CHECK(builder, dtype_is_float(dtype) || (fold != FOLD_MEAN && fold != FOLD_M2),
                "it needs a floating dtype, not %s", DTYPES[dtype].name);
    return (Step){kind, gives_index ? DTYPE_I64 : dtype, build_shape(builder, rows), .fold = fold};
}

Ref build_reduce(Builder *builder, Ref rows, Fold fold) {
    rows = build_at_least_1d(builder, rows);
    Step step = fold_step(builder, STEP_REDUCE, rows, fold);
    BUILD_CHECK(builder, step_row_length(&step) > 0 || fold < FOLD_MAX || fold > FOLD_ARGMIN,
                "it cannot reduce over no elements");
    step.shape.dims[step.shape.rank - 1] = 1;
    return emit_unary(builder, step, rows);
}

Ref build_scan(Builder *builder, Ref rows, Fold fold) {
    rows = build_at_least_1d(builder, rows);
    return emit_unary(builder, fold_step(builder, STEP_SCAN, rows, fold), rows);
}

Ref build_sort(Builder *builder, Ref rows, bool descending, bool stable, bool indices) {
    rows = build_at_least_1d(builder, rows);
    DType dtype = indices ? DTYPE_I64 : build_dtype(builder, rows);
    Step step = {STEP_SORT, dtype, build_shape(builder, rows),
                 .sort = {.descending = descending, .indices = indices, .stable = stable}};
    return emit_unary(builder, step, rows);
}

Ref build_dot(Builder *builder, Ref a, Ref b, Ref addend, double scale, bool padded, bool slides) {
    DType dtype = common_dtype(builder, a, b);
    Shape left = build_shape(builder, a), right = build_shape(builder, b);
    BUILD_CHECK(builder,
                left.rank == 3 && right.rank == 3 && left.dims[0] == right.dims[0] &&
                    left.dims[2] == right.dims[2],
                "the shapes %s and %s cannot be contracted", shape_text(&left).text,
                shape_text(&right).text);
    Shape shape = SHAPE(left.dims[0], left.dims[1], right.dims[1]);
    if (addend != NO_REF) {
        common_dtype(builder, a, addend);
        addend = build_expand(builder, addend, shape);
    }
    return emit_step(builder, (Step){STEP_DOT, dtype, shape, OPERANDS(a, b, addend),
                                     .dot = {scale, padded, slides}});
}

Ref build_either(Builder *builder, Rewrite rewrite, Ref plain, Ref rewritten) {
    DType dtype = common_dtype(builder, plain, rewritten);
    Shape shape = common_shape(builder, build_shape(builder, plain), rewritten);
    plain = build_expand(builder, plain, shape);
    rewritten = build_expand(builder, rewritten, shape);
    return emit_step(builder, (Step){STEP_EITHER, dtype, shape, OPERANDS(plain, rewritten, NO_REF),
                                     .rewrite = rewrite});
}

// The indices that a reduction, scan or sort gives lie within its rows.
static bool is_index_within(const Builder *builder, const Step *step, const Domain *domain) {
    bool folds = step->kind == STEP_REDUCE || step->kind == STEP_SCAN;
    bool is_index = folds ? step->fold == FOLD_ARGMAX || step->fold == FOLD_ARGMIN
                          : step->kind == STEP_SORT && step->sort.indices;
    return is_index && !domain->nonzero && !domain->sorted && domain->low <= 0 &&
           domain->high + 1 >= (double)step_row_length(emit_lookup(builder, step->operands[0]));
}

Ref build_require(Builder *builder, Ref value, Domain domain) {
    const Step *source = step_source(builder->graph, value), *step = emit_lookup(builder, value);
    if (source->kind == STEP_CONSTANT && step->elements > 0) {
        Cell constant = dtype_convert(source->dtype, step->dtype, source->constant);
        double number = dtype_as_double(step->dtype, constant);
        BUILD_CHECK(builder, domain_holds(&domain, number), "it does not accept the value %g",
                    number);
        return value;
    }
    if (source->kind != STEP_INPUT && !source->fixed && !is_index_within(builder, source, &domain))
        build_doubt(builder);
    return emit_unary(builder, (Step){STEP_REQUIRE, step->dtype, step->shape, .domain = domain},
                      value);
}

Ref build_opaque(Builder *builder, DType dtype, Shape shape) {
    return emit_step(builder, (Step){STEP_OPAQUE, dtype, shape, NO_OPERANDS});
}

void build_doubt(Builder *builder) { builder->node->doubtful = true; }

void build_doubt_gradient(Builder *builder) { builder->node->underivable = true; }
