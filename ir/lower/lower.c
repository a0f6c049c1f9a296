// Takes one node through its row: type promotion, the row's lowering, and placing the result.
#include "ir/lower/emit.h"
#include "ir/signature.h"

// torch.result_type weighs tensors with dimensions over 0-d ones, and those over Python numbers.
typedef enum {
    PRECEDENCE_TENSOR,
    PRECEDENCE_ZERO_DIM,
    PRECEDENCE_NUMBER,
    PRECEDENCE_COUNT
} Precedence;

typedef struct {
    bool seen[PRECEDENCE_COUNT];
    DType dtypes[PRECEDENCE_COUNT];
    bool has_tensor;
    DType first;
} Promoter;

static void promoter_add(Promoter *promoter, Precedence precedence, DType dtype) {
    promoter->dtypes[precedence] =
        promoter->seen[precedence] ? dtype_promote(promoter->dtypes[precedence], dtype) : dtype;
    promoter->seen[precedence] = true;
}

static void promoter_add_arg(Builder *builder, Promoter *promoter, const Arg *arg) {
    if (arg_is_number(arg)) {
        DType dtype = arg->kind == ARG_FLOAT ? DTYPE_F32 : DTYPE_I64;
        promoter_add(promoter, PRECEDENCE_NUMBER, arg->kind == ARG_BOOL ? DTYPE_BOOL : dtype);
        return;
    }
    for (int i = 0; i < arg_node_count(arg); i++) {
        int node = arg_node(arg, i);
        DType dtype = memory_read_dtype(builder, node);
        if (!promoter->has_tensor)
            promoter->first = dtype;
        promoter->has_tensor = true;
        BUILD_CHECK(builder, builder->op->promotion != PROMOTE_SAME || dtype == promoter->first,
                    "its tensors must have one dtype, not %s and %s", DTYPES[promoter->first].name,
                    DTYPES[dtype].name);
        bool has_dims = builder->graph->nodes[node].layout.shape.rank > 0;
        promoter_add(promoter, has_dims ? PRECEDENCE_TENSOR : PRECEDENCE_ZERO_DIM, dtype);
    }
}

// A lower precedence counts only where it is of a higher category.
static DType promoter_result(const Promoter *promoter) {
    bool found = false;
    DType result = DTYPE_F32;
    for (int precedence = 0; precedence < PRECEDENCE_COUNT; precedence++) {
        DType dtype = promoter->dtypes[precedence];
        if (promoter->seen[precedence] &&
            (!found || dtype_category(dtype) > dtype_category(result)))
            result = dtype;
        found |= promoter->seen[precedence];
    }
    return result;
}

static DType working_dtype(Builder *builder) {
    const Op *op = builder->op;
    Promoter promoter = {0};
    for (int i = 0; i < op->param_count; i++) {
        ParamKind kind = op->params[i].kind;
        if (kind == PARAM_TENSOR || kind == PARAM_OPERAND || kind == PARAM_TENSORS)
            promoter_add_arg(builder, &promoter, &builder->args[i]);
    }
    bool by_first = op->promotion == PROMOTE_SAME || op->promotion == PROMOTE_FIRST;
    DType dtype = by_first && promoter.has_tensor ? promoter.first : promoter_result(&promoter);
    BUILD_CHECK(builder, !promoter.has_tensor || (DTYPE_BIT(dtype) & op->dtypes),
                "it is not defined for %s", DTYPES[dtype].name);
    return op->promotion == PROMOTE_FLOAT && !dtype_is_float(dtype) ? DTYPE_F32 : dtype;
}

static void check_form(Builder *builder, const Call *call) {
    const Op *op = call->op;
    BUILD_CHECK(builder, !call->in_place || op->has_in_place || op->only_in_place,
                "it has no in-place form");
    BUILD_CHECK(builder, call->in_place || !op->only_in_place, "it has only the form %s_",
                op->name);
    int results = op->results ? op->results : 1;
    BUILD_CHECK(builder, call->pick >= 0 && (results == MANY_RESULTS || call->pick < results),
                "it has no result [%d]", call->pick);
    BUILD_CHECK(builder,
                op->autocast != AUTOCAST_VARIES || !graph_setting(builder->graph, "autocast"),
                "its dtype under autocast depends on the device");
}

static void start(Builder *builder, Graph *graph, Node *node, Error *error) {
    builder->graph = graph;
    builder->node = node;
    builder->node_index = graph->node_count;
    builder->error = error;
}

static void place(Builder *builder, Ref value) {
    builder->op = builder->node->call.op; // a backward pass has been through other ops
    builder->args = builder->node->call.args;
    bool makes = node_operand_count(builder->node) == 0;
    builder->node->working_dtype = makes ? build_dtype(builder, value) : builder->dtype;
    BUILD_CHECK(builder, build_shape(builder, value).rank <= MAX_RANK,
                "the result has more than the limit of %d dimensions", MAX_RANK);
    builder->fallback.is_allowed = false;
    memory_place_result(builder, value);
}

static bool try_lowering(Builder *builder) {
    if (setjmp(builder->refused))
        return false;
    check_form(builder, &builder->node->call);
    gradient_check(builder);
    builder->dtype = working_dtype(builder);
    place(builder, builder->op->lower(builder));
    return true;
}

static bool try_opaque(Builder *builder) {
    if (setjmp(builder->refused))
        return false;
    builder->fallback.is_allowed = false;
    builder->dtype = builder->fallback.dtype;
    builder->graph->step_count = builder->fallback.step_count;
    builder->graph->work = builder->fallback.work;
    place(builder, build_opaque(builder, builder->fallback.dtype, builder->fallback.shape));
    return true;
}

bool lower_call(Graph *graph, Node *node, Error *error) {
    Builder builder = {
        .call = &node->call, .op = node->call.op, .args = node->call.args, .pick = node->call.pick};
    start(&builder, graph, node, error);
    bool ok = signature_bind(graph, &node->call, error) &&
              (try_lowering(&builder) || (builder.fallback.is_taken && try_opaque(&builder)));
    arena_free(builder.scratch);
    return ok;
}

bool lower_input(Graph *graph, Node *node, Error *error) {
    Builder builder = {0};
    start(&builder, graph, node, error);
    if (setjmp(builder.refused))
        return false;
    memory_place_input(&builder);
    return true;
}

Ref lower_read(Graph *graph, int node, Error *error) {
    Builder builder = {0};
    start(&builder, graph, &graph->nodes[node], error);
    builder.node_index = node;
    if (setjmp(builder.refused))
        return NO_REF;
    return build_read(&builder, node);
}
