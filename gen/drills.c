#include "gen/drills.h"

#include "gen/templates.h"

#include "ir/edit.h"
#include "ir/op_table.h"

enum { DRILL_ATTEMPTS = 24, TEMPLATE_SHARE = 10 };

// One way to try an op.
typedef struct {
    double weights[FAMILY_COUNT]; // pointwise, reduction, movement, composite, contraction
    Focus focus;
    bool each_keyword; // a drill for each, in which it makes a difference
    bool mixed;        // operands of several dtypes
    bool writes;
    const char *operand; // see Style
} Form;

// clang-format off
static const Form FORMS[] = {
    {{0.3, 0.7, 0.5, 0.7, 0.7}, {.dtypes = F32, .sizing = SIZING_TAILED}},
    {{1.0, 0.8, 0.6, 0.8, 0.7}, {.dtypes = F32}, .each_keyword = true},

    // Each has a formula of its own for the backward pass, and that may forget a keyword.
    {{0.4, 0.7, 0.6, 0.6, 0.5}, {THEME_GRADIENT, F32}},
    {{0.5, 0.3, 0.4, 1.0, 0.4}, {THEME_GRADIENT, F32}, .each_keyword = true},

    // Vector code is written anew for each kind of dtype, and scalar code once more.
    {{0.8, 0.8, 0.2, 0.7, 0.5}, {.dtypes = HALVES, .sizing = SIZING_TAILED}},
    {{0.4, 0.4, 0.1, 0.2, 0.2}, {.dtypes = DTYPE_BIT(DTYPE_F64), .sizing = SIZING_TAILED}},
    {{1.0, 2.0, 0.5, 0.5, 0.5}, {.dtypes = SHORT_INTEGERS, .sizing = SIZING_TAILED}},
    {{0.8, 0.8, 0.3, 0.5, 0.3}, {.dtypes = WIDE_INTEGERS, .sizing = SIZING_TAILED}},
    {{0.8, 1.5, 0.4, 0.5, 0.3}, {.dtypes = BOOLS, .sizing = SIZING_TAILED}},
    {{0.8, 0.8, 0.1, 0.2, 0.1}, {.sizing = SIZING_TAILED, .striding = STRIDING_GAPPED}},
    {{2.0, 1.0, 1.5, 0.7, 0.3}, .mixed = true},
    {{0.0, 0.0, 0.0, 0.2, 0.6}, {THEME_AUTOCAST}},

    // Sizes and strides.
    {{0.2, 1.3, 1.0, 1.0, 2.0}, {.sizing = SIZING_TINY}},
    {{0.0, 1.0, 0.0, 0.2, 0.0}, {.sizing = SIZING_LONG}},
    {{0.1, 0.6, 0.6, 0.6, 0.6}, {.striding = STRIDING_ODD}},
    {{0.1, 2.5, 0.7, 0.7, 0.4}, {.sizing = SIZING_TILED, .striding = STRIDING_TURNED},
        .operand = "x = add|mul|sub|neg|abs|relu|where(~x)"},
    {{0.0, 0.6, 0.9, 0.7, 0.3}, {THEME_DYNAMIC}},

    // Operands whose values the compiler knows, so that it folds the op or bounds its result.
    {{0.5, 0.8, 0.5, 0.8, 0.5},
        .operand = "x = zeros_like|ones_like|full_like(x, dtype=None, fill_value=-1|2|Inf|-Inf|NaN|-0.0|_)"},

    {{0.2, 0.0, 1.5, 1.5, 0.7}, {.striding = STRIDING_ODD}, .writes = true},
};
// clang-format on

Drill drill_plain(const Op *op) { return (Drill){.weight = 1, .op = op, .keyword = -1}; }

static int count_tensors(const Op *op) {
    int count = 0;
    for (int i = 0; i < op->param_count; i++)
        if (op->params[i].kind != PARAM_MASK && op->params[i].kind != PARAM_INDEX)
            count += op->params[i].kind == PARAM_TENSORS ? 2 : param_takes_tensors(&op->params[i]);
    return count;
}

static bool suits(const GenOptions *options, const Form *form, const Op *op) {
    Theme theme = form->focus.theme;
    DTypeSet dtypes = dialect_dtypes(options->dialect, op);
    dtypes &= options->dtypes ? options->dtypes : ALL_DTYPES;
    // A form that prefers f32 takes any dtype of an op that lacks it.
    bool has_dtype = form->focus.dtypes == 0 || form->focus.dtypes & dtypes ||
                     (form->focus.dtypes == F32 && theme == THEME_PLAIN);
    if (!style_has_theme(options, theme) || !style_allows(options, theme, op) || !dtypes ||
        !has_dtype || (theme == THEME_GRADIENT && (op->no_gradient || op->only_in_place)))
        return false;
    if (!dialect_can(options->dialect,
                     (form->writes ? CAN_IN_PLACE : 0) | (form->focus.striding ? CAN_STRIDES : 0)))
        return false;
    if (form->mixed)
        return count_tensors(op) > 1 && op->promotion != PROMOTE_SAME;
    if (form->writes)
        return op->has_in_place || op->only_in_place;
    return count_tensors(op) > 0 || !(form->operand || form->focus.striding);
}

static double op_share(const Form *form, const Op *op) {
    double share = 0.6 + 0.2 * op->weight;
    // A compiler mostly leaves special functions to the kernels that eager runs.
    if (op->framework_only && op->family == FAMILY_POINTWISE)
        share *= 0.4;
    // Such an op only converts integers, and then runs the code for floats.
    if (op->promotion == PROMOTE_FLOAT && form->focus.dtypes && !(form->focus.dtypes & FLOATS))
        share *= 0.15;
    return share;
}

static double template_share(const GenOptions *options, const Template *template) {
    Theme theme = template->focus.theme;
    if (!style_has_theme(options, theme) || (template->focus.route && !options->has_routes))
        return 0;
    // Each earlier call is a compile, and one that no other graph shares.
    return template->weight * TEMPLATE_SHARE * (theme >= THEME_SCALARS ? 0.4 : 1);
}

Drill *drills_list(const GenOptions *options, Arena *arena, int *count) {
    Drill *drills = NULL;
    *count = 0;
    for (int i = 0; i < op_count() * COUNT_OF(FORMS); i++) {
        const Op *op = op_at(i / COUNT_OF(FORMS));
        const Form *form = &FORMS[i % COUNT_OF(FORMS)];
        double weight = form->weights[op->family] * op_share(form, op);
        if (weight == 0 || !suits(options, form, op))
            continue;
        for (int keyword = -1; keyword < op->param_count; keyword++)
            if (keyword < 0 ? !form->each_keyword
                            : form->each_keyword && op->params[keyword].has_default)
                *ARENA_PUSH(arena, drills, *count) =
                    (Drill){weight, op, (int)(form - FORMS), keyword};
    }
    for (int i = 0; i < TEMPLATE_COUNT; i++) {
        double weight = template_share(options, &TEMPLATES[i]);
        if (weight > 0)
            *ARENA_PUSH(arena, drills, *count) = (Drill){weight, NULL, i, -1};
    }
    // A compiler's own templates weigh as much as all else together.
    double total = 0;
    for (int i = 0; i < *count; i++)
        total += drills[i].weight;
    int own_count = dialect_template_count(options->dialect);
    for (int i = 0; i < own_count; i++)
        *ARENA_PUSH(arena, drills, *count) =
            (Drill){total / own_count, NULL, TEMPLATE_COUNT + i, -1};
    return drills;
}

static Template template_of(const GenOptions *options, const Drill *drill) {
    if (drill->form < TEMPLATE_COUNT)
        return TEMPLATES[drill->form];
    return (Template){
        1, options->dialect->templates[drill->form - TEMPLATE_COUNT], {.dtypes = F32}};
}

bool drill_has_gradient(const Drill *drill) {
    return drill->op && FORMS[drill->form].focus.theme == THEME_GRADIENT;
}

// A keyword that changes nothing here, such as ceil_mode where the windows fit, tests nothing.
static bool makes_a_difference(Draft *draft, int node, int keyword) {
    Call call = draft->graph->nodes[node].call;
    call.args[keyword] = call.op->params[keyword].default_value;
    if (call.in_place)
        return true;
    int plain = draft_try_call(draft, &call, false);
    bool differs = plain == NO_NODE || !draft_same_values(draft, node, plain);
    draft_truncate(draft, node + 1);
    return differs;
}

// With `insists` off, a keyword need only be there: some show only on other values, or never.
static bool add_op(Draft *draft, const Drill *drill, bool insists) {
    const Form *form = &FORMS[drill->form];
    const Param *stressed = drill->keyword < 0 ? NULL : &drill->op->params[drill->keyword];
    draft->style.operand = form->operand;
    draft->style.stressed = stressed;
    if (stressed)
        draft->style.keeps_default = 0.9;
    if (form->mixed)
        draft->style.mixed = 0.7;
    Wish wish = wish_for(drill->op);
    wish.writing = form->writes ? WRITE_ALWAYS : WRITE_MAYBE;
    int node = draft_add_call(draft, &wish);
    if (node == NO_NODE || (form->operand && insists && graph_op_count(draft->graph) == 1))
        return false;
    const Arg *args = draft->graph->nodes[node].call.args;
    if (stressed && (arg_equal(&args[drill->keyword], &stressed->default_value) ||
                     (insists && !makes_a_difference(draft, node, drill->keyword))))
        return false;
    draft_add_sibling(draft, node);
    return true;
}

static Graph *try_drill(const GenOptions *options, const Drill *drill, bool insists, Random *random,
                        Arena *arena) {
    Template template =
        drill->op ? (Template){.focus = FORMS[drill->form].focus} : template_of(options, drill);
    Focus focus = template.focus;
    if (drill->op)
        focus.dtypes =
            focus.dtypes & drill->op->dtypes ? focus.dtypes & drill->op->dtypes : drill->op->dtypes;
    // Not every op has arguments that fit every sizing.
    if (!insists)
        focus.sizing = SIZING_ANY;
    Draft draft = draft_start(options, focus.theme, graph_new(arena), random);
    draft_focus(&draft, &focus);
    draft_open_theme(&draft);
    bool is_added =
        drill->op ? add_op(&draft, drill, insists) : draft_read_template(&draft, &template);
    Graph *graph = is_added ? draft_finish(&draft, arena) : NULL;
    return graph && theme_of_graph(graph) == focus.theme ? graph : NULL;
}

Graph *drill_graph(const GenOptions *options, const Drill *drill, Random *random, Arena *arena) {
    Arena *scratch = arena_new();
    Graph *graph = NULL;
    for (int attempt = 0; attempt < DRILL_ATTEMPTS && !graph; attempt++) {
        arena_reset(scratch);
        graph = try_drill(options, drill, attempt < DRILL_ATTEMPTS * 3 / 4, random, scratch);
    }
    graph = graph ? graph_clone(graph, arena) : NULL;
    arena_free(scratch);
    return graph;
}
