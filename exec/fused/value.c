#include "exec/fused/emit.h"

#include <inttypes.h>
#include <string.h>

struct Known {
    const char *index, *value;
    int scope;
    Known *earlier;
};

static Ref source_of(const Emitter *emitter, Ref ref) { return emitter->plan->steps[ref].source; }

static bool is_computed_here(const Emitter *emitter, Ref ref) {
    return ref == emitter->root || !emitter->plan->steps[ref].stored;
}

// Whether a cast leaves its register as it is. Storing a 16-bit float rounds it in any case.
static bool cast_is_free(const Emitter *emitter, Ref ref) {
    const Step *step = &emitter->steps[ref];
    DType from = emitter->steps[step->operands[0]].dtype;
    if (step->dtype == DTYPE_F32)
        return dtype_is_half(from);
    bool skips_rounding = plan_has(emitter->plan, REWRITE_WIDE) && !step->fixed;
    return from == DTYPE_F32 && dtype_is_half(step->dtype) &&
           (skips_rounding || ref == emitter->root);
}

static const char *emit_cast(Emitter *emitter, Ref ref, Index index) {
    const Step *step = &emitter->steps[ref];
    const char *text = emit_value(emitter, step->operands[0], index);
    if (cast_is_free(emitter, ref))
        return text;
    const char *name = DTYPES[step->dtype].name;
    DType from = emitter->steps[step->operands[0]].dtype;
    if (dtype_is_half(step->dtype)) // always from f32
        text = EMIT_TEXT(emitter, "unpack_%s(pack_%s(%s))", name, name, text);
    else if (dtype_is_float(step->dtype))
        text = EMIT_TEXT(emitter, "(%s)%s", name, text);
    else if (dtype_is_float(from) && step->dtype != DTYPE_BOOL)
        text = EMIT_TEXT(emitter, "to_integer((f64)%s)", text);
    return emit_constant(emitter, step->dtype, wrapped_text(emitter, step->dtype, text), "cast");
}

static bool is_formula(const Step *step, const char *name) {
    return step->kind == STEP_MAP && strcmp(step->formula->name, name) == 0;
}

// The product that a value is, seen through free casts, if this kernel computes it. Else NULL.
static const Step *find_product(const Emitter *emitter, Ref ref) {
    for (ref = source_of(emitter, ref); is_computed_here(emitter, ref);) {
        const Step *step = &emitter->steps[ref];
        if (step->kind != STEP_CAST || !cast_is_free(emitter, ref))
            return is_formula(step, "mul") || is_formula(step, "square") ? step : NULL;
        ref = source_of(emitter, step->operands[0]);
    }
    return NULL;
}

// Contracts here rather than in the C compiler, so that the host and the GPU contract alike.
static const char *emit_contracted(Emitter *emitter, const Step *step, Index index) {
    bool subtracts = is_formula(step, "sub");
    if (!plan_has(emitter->plan, REWRITE_FMA) || !dtype_is_float(step->dtype) ||
        !(subtracts || is_formula(step, "add")))
        return NULL;
    for (int side = 0; side < 2; side++) {
        const Step *product = find_product(emitter, step->operands[side]);
        if (!product)
            continue;
        const char *a = emit_value(emitter, product->operands[0], index);
        const char *b = emit_value(emitter, product->operands[product->formula->arity - 1], index);
        const char *c = emit_value(emitter, step->operands[1 - side], index);
        if (subtracts && side == 0)
            c = EMIT_TEXT(emitter, "-%s", c);
        else if (subtracts)
            a = EMIT_TEXT(emitter, "-%s", a);
        return emit_constant(emitter, step->dtype, multiply_add_text(emitter, step->dtype, a, b, c),
                             "fma");
    }
    return NULL;
}

static const char *emit_map(Emitter *emitter, const Step *step, Index index) {
    const char *contracted = emit_contracted(emitter, step, index);
    if (contracted)
        return contracted;
    const Formula *formula = step->formula;
    const char *a = emit_value(emitter, step->operands[0], index);
    const char *b = formula->arity > 1 ? emit_value(emitter, step->operands[1], index) : NULL;
    DType dtype = emitter->steps[step->operands[0]].dtype;
    return emit_constant(emitter, step->dtype, formula_text(emitter, formula, dtype, a, b),
                         formula->name);
}

static const char *emit_select(Emitter *emitter, const Step *step, Index index) {
    const char *condition = emit_value(emitter, step->operands[0], index);
    const char *then = emit_value(emitter, step->operands[1], index);
    const char *otherwise = emit_value(emitter, step->operands[2], index);
    const char *text = EMIT_TEXT(emitter, "%s ? %s : %s", condition, then, otherwise);
    return emit_constant(emitter, step->dtype, text, "select");
}

Index emit_position(Emitter *emitter, Ref positions, Index index, int64_t count) {
    const char *value = emit_value(emitter, positions, index);
    const char *name = writer_name(emitter->writer, "p");
    writer_line(emitter->writer, "const int %s = CLAMP_POSITION(%s, %" PRId64 ");", name, value,
                count - 1);
    return index_variable(&emitter->indexer, name, count);
}

static const char *emit_gather(Emitter *emitter, const Step *step, Index index) {
    int64_t count = emitter->steps[step->operands[0]].elements;
    if (count == 0)
        return emit_constant(emitter, step->dtype, "0", "no position is valid");
    return emit_value(emitter, step->operands[0],
                      emit_position(emitter, step->operands[1], index, count));
}

static const char *compute(Emitter *emitter, Ref ref, Index index, const char *position) {
    const Step *step = &emitter->steps[ref];
    DType dtype = step->dtype;
    if (!is_computed_here(emitter, ref))
        return emit_constant(emitter, dtype, load_text(emitter, ref, dtype, position), "load");
    switch (step->kind) {
    case STEP_CONSTANT:
        return emit_constant(emitter, dtype, literal_text(emitter, dtype, step->constant),
                             "constant");
    case STEP_IOTA:
        return emit_constant(emitter, dtype, position, "iota");
    case STEP_CAST:
        return emit_cast(emitter, ref, index);
    case STEP_BITCAST: {
        const char *text =
            load_text(emitter, source_of(emitter, step->operands[0]), dtype, position);
        return emit_constant(emitter, dtype, text, "bitcast");
    }
    case STEP_MAP:
        return emit_map(emitter, step, index);
    case STEP_SELECT:
        return emit_select(emitter, step, index);
    case STEP_VIEW:
        return emit_value(emitter, step->operands[0],
                          index_through(&emitter->indexer, index, step->view));
    case STEP_GATHER:
        return emit_gather(emitter, step, index);
    default: // the plan has skipped or stored every other kind
        return emit_fold(emitter, ref, index);
    }
}

const char *emit_value(Emitter *emitter, Ref step, Index index) {
    Ref ref = source_of(emitter, step);
    if (emitter->steps[ref].elements == 1)
        index = (Index){0};
    const char *position = index_text(&emitter->indexer, &index);
    for (const Known *known = emitter->known[ref]; known; known = known->earlier)
        if (writer_sees(emitter->writer, known->scope) && strcmp(known->index, position) == 0)
            return known->value;
    const char *value = compute(emitter, ref, index, position);
    Known *known = ARENA_ARRAY(emitter->writer->arena, Known, 1);
    *known = (Known){position, value, writer_scope(emitter->writer), emitter->known[ref]};
    emitter->known[ref] = known;
    return value;
}
