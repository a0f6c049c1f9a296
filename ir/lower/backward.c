#include "ir/lower/backward.h"

#include "ir/eval/dependence.h"
#include "ir/lower/emit.h"
#include "ir/lower/transpose.h"
#include "ir/ops/body.h"

// What one use of a step adds to its gradient.
typedef struct Term {
    Ref value;
    struct Term *next;
} Term;

typedef struct {
    Builder *builder;
    bool *is_active; // for each step: it is floating, and depends on the input
    Term **terms;
    Ref *adjoints; // the sums of the terms, or NO_REF
} Backward;

static int plain_operand_count(const Graph *graph, const Step *step) {
    return step->kind == STEP_EITHER && step->rewrite != REWRITE_NEVER
               ? 1
               : step_operand_count(graph, step);
}

static void mark_active(const Backward *pass, Ref input, Ref output) {
    const Graph *graph = pass->builder->graph;
    pass->is_active[input] = true;
    for (Ref ref = input + 1; ref <= output; ref++) {
        const Step *step = &graph->steps[ref];
        for (int i = 0; dtype_is_float(step->dtype) && i < plain_operand_count(graph, step); i++) {
            Ref operand = step_operand(graph, step, i);
            pass->is_active[ref] |= operand != NO_REF && pass->is_active[operand];
        }
    }
}

static bool wants_term(const Backward *pass, Ref ref) {
    return ref != NO_REF && pass->is_active[ref] && pass->adjoints[ref] == NO_REF;
}

// Makes the builder see the arguments and the dtype of the op that made this step.
static void enter_op(Builder *builder, Ref ref) {
    const Step *step = emit_lookup(builder, ref);
    // The steps that read the output belong to the gradient, which is not in the graph yet.
    bool is_own = step->node == builder->node_index;
    const Node *node = is_own ? builder->node : &builder->graph->nodes[step->node];
    bool rounds = !is_own && !node_is_input(node) && dtype_is_half(node->working_dtype) &&
                  step->dtype == DTYPE_F32;
    builder->dtype = rounds ? node->working_dtype : step->dtype;
    builder->call = &node->call;
    builder->op = node->call.op;
    builder->args = node->call.args;
}

// A view that only moves elements, or the cast with which an op widens its operand.
static bool is_same_tensor(const Graph *graph, Ref ref) {
    const Step *step = &graph->steps[ref];
    if (step->kind == STEP_VIEW)
        return !layout_may_overlap(step->view);
    if (step->kind != STEP_CAST || step->node == graph->node_count)
        return false;
    const Node *node = &graph->nodes[step->node];
    return step->operands[0] < node->first_step && ref != node->step;
}

// Autograd adds the terms of a tensor and of its views in an order of its own. So they are all
// summed together, at the tensor.
static void add_term(const Backward *pass, Ref ref, Ref value) {
    Builder *builder = pass->builder;
    while (is_same_tensor(builder->graph, ref)) {
        Ref source = emit_lookup(builder, ref)->operands[0];
        if (!wants_term(pass, source))
            return;
        value = transpose_step(builder, ref, 0, value);
        ref = source;
    }
    pass->terms[ref] = arena_copy(builder->scratch, &(Term){value, pass->terms[ref]}, sizeof(Term));
}

static Ref sum_terms(Builder *builder, const Term *terms) {
    if (!terms->next)
        return terms->value;
    DType dtype = build_dtype(builder, terms->value);
    bool has_order = terms->next->next != NULL;
    int count = 0;
    builder->local_count = 0;
    for (const Term *term = terms; term; term = term->next, count++) {
        build_let(builder, "term", build_cast(builder, term->value, dtype_compute(dtype)));
        build_let(builder, "total", build_expression(builder, count ? "total + term" : "term"));
        if (has_order)
            build_let(builder, "size",
                      build_expression(builder, count ? "size + abs(term)" : "abs(term)"));
    }
    build_let(builder, "sums", build_constant(builder, dtype_compute(dtype), count));
    Ref total = body_evaluate(
        builder,
        has_order ? "total = near(total, sums * roundoff * narrow(size)); narrow(" UNLESS_OVERFLOW(
                        "total", "size") ")"
                  : "narrow(total)");
    return build_cast(builder, total, dtype);
}

static void restore_locals(Builder *builder, const Derivative *derivative) {
    builder->local_count = derivative->local_count;
    memcpy(builder->locals, derivative->locals, sizeof(Local) * (size_t)derivative->local_count);
}

static void derive_for(const Backward *pass, Ref ref, const char *name) {
    Builder *builder = pass->builder;
    const Derivative *derivative = emit_lookup(builder, ref)->derivative;
    enter_op(builder, ref);
    restore_locals(builder, derivative);
    Ref local = build_local(builder, name);
    if (!wants_term(pass, local))
        return;
    builder->wanted = name;
    build_let(builder, "g", body_widen(builder, pass->adjoints[ref]));
    build_let(builder, "result", body_widen(builder, ref));
    if (derivative->prepare)
        derivative->prepare(builder);
    build_let(builder, "term", body_evaluate(builder, derivative->gradient));
    // Kernels order the factors of a derivative as they like. A pointwise op's are then stored.
    bool is_pointwise = builder->op->family == FAMILY_POINTWISE;
    bool is_passed_on = build_local(builder, "term") == build_local(builder, "g");
    Ref term = body_evaluate(builder, is_passed_on   ? "term"
                                      : is_pointwise ? "narrow(about(term, 4 * epsilon))"
                                                     : "about(term, 4 * epsilon)");
    term = is_pointwise ? build_expand(builder, term, build_shape(builder, ref)) : term;
    term = build_sum_to(builder, term, build_shape(builder, local));
    add_term(pass, local, build_cast(builder, term, build_dtype(builder, local)));
}

static void derive(const Backward *pass, Ref ref) {
    Builder *builder = pass->builder;
    const char *text = emit_lookup(builder, ref)->derivative->gradient;
    if (!strstr(text, "{@"))
        derive_for(pass, ref, builder->op->family == FAMILY_POINTWISE ? "input" : "x");
    const char *done = " ";
    while ((text = strstr(text, "{@"))) {
        text += strlen("{@");
        const char *name = arena_format(builder->scratch, "%.*s", (int)strcspn(text, " }"), text);
        if (!strstr(done, arena_format(builder->scratch, " %s ", name)))
            derive_for(pass, ref, name);
        done = arena_format(builder->scratch, "%s%s ", done, name);
    }
}

// Its backward pass then rounds more than its steps do, so they give no envelope for it.
static bool narrows_gradient(const Builder *builder) {
    if (!builder->op || !builder->op->casts_gradient)
        return false;
    DType input = builder->graph->nodes[builder->args[0].node].dtype;
    for (int i = 0; i < builder->op->param_count; i++)
        if (builder->args[i].kind == ARG_DTYPE)
            return builder->args[i].dtype != input && input != DTYPE_F64;
    return false;
}

static void pass_back(const Backward *pass, Ref ref) {
    Builder *builder = pass->builder;
    const Step step = *emit_lookup(builder, ref);
    const char *gradient = builder->op ? builder->op->gradient : NULL;
    if (step.kind == STEP_OPAQUE || (gradient && !*gradient) || narrows_gradient(builder))
        build_give_up(builder);
    if (step.derivative) {
        derive(pass, ref);
        return;
    }
    for (int i = 0; i < plain_operand_count(builder->graph, &step); i++) {
        enter_op(builder, ref);
        Ref term = wants_term(pass, step.operands[i])
                       ? transpose_step(builder, ref, i, pass->adjoints[ref])
                       : NO_REF;
        if (term != NO_REF)
            add_term(pass, step.operands[i], term);
    }
}

// The gradient of a step does not depend on which input is asked for, so all the gradients of one
// backward pass share their steps.
static Ref *known_adjoints(const Builder *builder, Ref output) {
    const Graph *graph = builder->graph;
    Ref *adjoints = arena_alloc_raw(graph->arena, sizeof(Ref) * (size_t)(output + 1));
    for (const Node *node = graph->nodes + graph->node_count; node-- > graph->nodes;)
        if (node->adjoints && node_operand(node, 0) == node_operand(builder->node, 0) &&
            node_operand(node, 2) == node_operand(builder->node, 2) &&
            graph->nodes[node_operand(node, 0)].step == output)
            return memcpy(adjoints, node->adjoints, sizeof(Ref) * (size_t)(output + 1));
    for (Ref ref = 0; ref <= output; ref++)
        adjoints[ref] = NO_REF;
    return adjoints;
}

// The step at which the input's gradient is gathered. Views read the buffer and not the tensor,
// which is the same unless elements share memory, with each other or with another input.
static Ref gathering_step(Builder *builder, int input) {
    const Graph *graph = builder->graph;
    const Node *own = &graph->nodes[input];
    bool overlaps = layout_may_overlap(&own->layout);
    for (const Node *node = own + 1; node < graph->nodes + graph->node_count; node++)
        if (node_is_input(node) && node->storage == input)
            build_give_up(builder);
    for (Ref ref = own->step + 1; overlaps && ref < graph->step_count; ref++)
        if (graph->steps[ref].operands[0] == own->buffer)
            build_give_up(builder);
    return overlaps ? own->step : own->buffer;
}

Ref backward_gradient(Builder *builder, Ref output, int input, Ref seed) {
    const Node *leaf = &builder->graph->nodes[input];
    Ref first = gathering_step(builder, input);
    if (builder->node->underivable || output < first)
        build_give_up(builder);
    builder->scratch = arena_new();
    Backward pass = {builder, ARENA_ARRAY(builder->scratch, bool, output + 1),
                     arena_alloc(builder->scratch, sizeof(Term *) * (size_t)(output + 1)),
                     known_adjoints(builder, output)};
    mark_active(&pass, first, output);
    if (wants_term(&pass, output))
        add_term(&pass, output, seed);
    for (Ref ref = output; ref >= first; ref--) {
        enter_op(builder, ref);
        if (pass.terms[ref])
            pass.adjoints[ref] = sum_terms(builder, pass.terms[ref]);
        if (ref > first && pass.is_active[ref] && pass.adjoints[ref] != NO_REF)
            pass_back(&pass, ref);
    }
    Ref gradient = pass.adjoints[first] != NO_REF
                       ? pass.adjoints[first]
                       : build_expand(builder, build_constant(builder, leaf->dtype, 0),
                                      build_shape(builder, first));
    gradient = first == leaf->step ? gradient : build_view(builder, gradient, &leaf->layout);
    // It is a sum, to which a compiler may add zeros, so the sign of a zero is open.
    build_let(builder, "gradient", body_widen(builder, gradient));
    gradient = body_result(builder, build_expression(builder, "near(gradient, 0)"));
    builder->node->adjoints =
        builder->graph->nodes[node_operand(builder->node, 0)].step == output ? pass.adjoints : NULL;
    return gradient;
}
