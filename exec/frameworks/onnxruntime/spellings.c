// Each op as ONNX operators of opset 20, mostly as PyTorch's exporter writes it, since those are
// the shapes that the optimizers know. ir/dialect.h has the language, and
// unfuse_worker/ort/for_onnx.py the helpers.
#include "exec/frameworks/onnxruntime/onnxruntime.h"

#include "ir/op_table.h"

#include <stdlib.h>

// The dtypes for which the CPU provider has a kernel. It runs f16 through its f32 kernels.
enum {
    SINGLE = DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_F32),
    LONG = DTYPE_BIT(DTYPE_I32) | DTYPE_BIT(DTYPE_I64),
    WIDE = FLOATS | LONG,
    BYTES = DTYPE_BIT(DTYPE_I8) | DTYPE_BIT(DTYPE_U8),
    ANY = ALL_DTYPES,
};

// clang-format off
#define PLAIN AS_STORED
#define RESHAPED "op.Reshape(input, result_shape, allowzero=1)"
#define EXPANDED "op.Expand(input, result_shape)"
#define FILLED(value) "_full(result_shape, " value ", result_dtype)"
#define FOLDED(name, x) "_reduce(op.Reduce" name ", " x ", dim, keepdim)"
#define FULL(text) WHEN("!:empty") text
#define ON_TENSORS(text) WHEN("!other:number") PLAIN text ALWAYS text
#define EXTREME(name)                                                                              \
    WHEN(":empty") LEFT_OUT                                                                        \
    WHEN(":second") PLAIN "op.Arg" name "(input, axis=dim, keepdims=keepdim)"                      \
    ALWAYS PLAIN FOLDED(name, "input")
#define POSITION(name) FULL(PLAIN "_position(op.Arg" name ", input, dim, result_shape)")
#define LOSS(each)                                                                                 \
    WHEN("reduction=none") each                                                                    \
    WHEN("reduction=sum") "op.ReduceSum(" each ", keepdims=0)"                                     \
    ALWAYS "op.ReduceMean(" each ", keepdims=0)"
#define ADDED(product)                                                                             \
    WHEN("beta=1 alpha=1") PLAIN product " + input"                                                \
    WHEN("!beta=0") product " * alpha + input * beta"
#define CONVOLUTION                                                                                \
    PLAIN "_conv(input, first_shape, weight, bias, stride, padding, dilation, groups)"
#define TRANSPOSED                                                                                 \
    PLAIN "_conv(input, first_shape, weight, bias, stride, padding, dilation, groups, output_padding)"
#define MAX_POOL                                                                                   \
    WHEN("ceil_mode=0") PLAIN                                                                      \
    "_pool(op.MaxPool, input, first_shape, kernel_size, stride, padding, dilations=dilation)"
#define AVERAGE_POOL                                                                               \
    WHEN("ceil_mode=0 !divisor_override") PLAIN "_pool(op.AveragePool, input, first_shape, "       \
    "kernel_size, stride, padding, count_include_pad=count_include_pad)"
#define GLOBAL_POOL(name, rank)                                                                    \
    WHEN("output_size=1") PLAIN "_batched(op.Global" name "Pool, input, first_shape, " rank ")"
#define PIECE(start, length) "_slice(input, dim, " start ", " start " + " length ")"

static const struct {
    const char *name;
    DTypeSet dtypes;
    const char *text;
} ROWS[] = {
    {"add", NUMBERS, WHEN("alpha=1 !other:number") PLAIN "input + other" WHEN("alpha=1") "input + other"
        ALWAYS "input + other * alpha"},
    {"sub", NUMBERS, WHEN("alpha=1 !other:number") PLAIN "input - other" WHEN("alpha=1") "input - other"
        ALWAYS "input - other * alpha"},
    {"rsub", NUMBERS, WHEN("alpha=1") "op.Sub(other, input)" ALWAYS "op.Sub(other, input * alpha)"},
    {"mul", NUMBERS, ON_TENSORS("input * other")},
    {"div", WIDE, WHEN("rounding_mode=trunc :whole other:number !other=-1") "input / other"
        WHEN("rounding_mode") LEFT_OUT ON_TENSORS("input / other")},
    {"fmod", FLOATS, PLAIN "op.Mod(input, other, fmod=1)"},
    {"remainder", INTEGERS, WHEN("other:number !other=-1") "op.Mod(input, other)"},
    {"pow", FLOATS, "op.Pow(input, exponent)"},
    {"rpow", FLOATS, "op.Pow(base, input)"},
    {"addcmul", FLOATS, "op.Sum(input, tensor1 * tensor2 * value)"},
    {"addcdiv", FLOATS, "op.Sum(input, tensor1 / tensor2 * value)"},
    {"maximum", WIDE | BYTES, "op.Max"},
    {"minimum", WIDE | BYTES, "op.Min"},
    {"clamp", WIDE | BYTES, PLAIN "_clamp(input, min, max)"},
    {"clamp_min", WIDE | BYTES, PLAIN "_clamp(input, min, None)"},
    {"clamp_max", WIDE | BYTES, PLAIN "_clamp(input, None, max)"},
    {"heaviside", WIDE, "op.Where(op.Equal(input, 0), values, op.cast(input > 0, input.dtype))"},

    {"neg", NUMBERS & ~DTYPE_BIT(DTYPE_U8), "op.Neg"},
    {"abs", NUMBERS, "op.Abs"},
    {"square", NUMBERS, PLAIN "input * input"},
    {"sign", INTEGERS, "op.Sign"},
    {"floor", FLOATS, "op.Floor"},
    {"ceil", FLOATS, "op.Ceil"},
    {"round", FLOATS, WHEN("decimals=0") "op.Round"},
    {"trunc", FLOATS, "op.Where(input < 0, op.Ceil(input), op.Floor(input))"},
    {"frac", FLOATS, "op.Mod(input, 1, fmod=1)"},
    {"reciprocal", FLOATS, PLAIN "op.Div(1, input)"},
    {"sqrt", FLOATS, "op.Sqrt"},
    {"rsqrt", FLOATS, "op.Reciprocal(op.Sqrt(input))"},
    {"exp", FLOATS, "op.Exp"},
    {"exp2", FLOATS, "op.Pow(2, input)"},
    {"log", FLOATS, "op.Log"},
    {"sin", FLOATS, "op.Sin"},
    {"cos", FLOATS, "op.Cos"},
    {"tan", SINGLE, "op.Tan"},
    {"asin", SINGLE, "op.Asin"},
    {"acos", SINGLE, "op.Acos"},
    {"atan", SINGLE, "op.Atan"},
    {"sinh", SINGLE, "op.Sinh"},
    {"cosh", SINGLE, "op.Cosh"},
    {"tanh", FLOATS, "op.Tanh"},
    {"asinh", SINGLE, "op.Asinh"},
    {"acosh", SINGLE, "op.Acosh"},
    {"atanh", SINGLE, "op.Atanh"},
    {"erf", SINGLE, "op.Erf"},
    {"ndtr", SINGLE, "(op.Erf(input * 0.7071067811865476) + 1) * 0.5"},
    {"deg2rad", FLOATS, "input * 0.017453292519943295"},
    {"rad2deg", FLOATS, "input * 57.29577951308232"},
    {"logit", FLOATS, WHEN("!eps") "op.Log(input / op.Sub(1, input))"},

    {"relu", FLOATS | DTYPE_BIT(DTYPE_I32) | DTYPE_BIT(DTYPE_I8), "op.Relu"},
    {"relu6", FLOATS, PLAIN "op.Clip(op.Relu(input), None, 6)"},
    {"hardtanh", WIDE | BYTES, PLAIN "op.Clip(input, min_val, max_val)"},
    {"threshold", WIDE, PLAIN "op.Where(input <= threshold, value, input)"},
    {"leaky_relu", SINGLE, "op.LeakyRelu(input, alpha=float(negative_slope))"},
    {"prelu", SINGLE, PLAIN "_prelu(input, first_shape, weight)"},
    {"elu", SINGLE, PLAIN "op.Elu(input, alpha=float(alpha))"},
    {"selu", SINGLE, "op.Selu"},
    {"celu", SINGLE, WHEN("!alpha=-1") "op.Celu(input, alpha=float(alpha))"},
    {"sigmoid", FLOATS, "op.Sigmoid"},
    {"logsigmoid", SINGLE, "-op.Softplus(-input)"},
    {"silu", FLOATS, "input * op.Sigmoid(input)"},
    {"gelu", SINGLE, WHEN("approximate=tanh") "_tanh_gelu(input)"
        ALWAYS "input * (op.Erf(input / 1.4142135623730951) + 1) * 0.5"},
    {"softplus", SINGLE, WHEN("beta=1 threshold=20") "op.Softplus"},
    {"mish", SINGLE, "input * op.Tanh(op.Softplus(input))"},
    {"hardsigmoid", SINGLE, PLAIN "op.HardSigmoid(input, alpha=1 / 6)"},
    {"hardswish", SINGLE, "input * op.HardSigmoid(input, alpha=1 / 6)"},
    {"hardshrink", FLOATS, PLAIN "op.Where(op.Abs(input) <= lambd, 0, input)"},
    {"softsign", SINGLE, "op.Softsign"},
    {"tanhshrink", FLOATS, "input - op.Tanh(input)"},
    {"glu", FLOATS, "_glu(input, dim)"},

    {"eq", ANY, PLAIN "op.Equal(input, other)"},
    {"ne", ANY, PLAIN "op.Not(op.Equal(input, other))"},
    {"lt", NUMBERS, PLAIN "input < other"},
    {"le", NUMBERS, PLAIN "input <= other"},
    {"gt", NUMBERS, PLAIN "input > other"},
    {"ge", NUMBERS, PLAIN "input >= other"},
    {"isnan", FLOATS, "op.IsNaN"},
    {"isinf", FLOATS, "op.IsInf"},
    {"isposinf", FLOATS, PLAIN "op.IsInf(input, detect_negative=0)"},
    {"isneginf", FLOATS, PLAIN "op.IsInf(input, detect_positive=0)"},
    {"isfinite", FLOATS, PLAIN "op.Not(op.Or(op.IsNaN(input), op.IsInf(input)))"},
    {"logical_not", ANY, PLAIN "op.Not(op.cast(input, np.bool))"},
    {"logical_and", ANY, PLAIN "op.And(op.cast(input, np.bool), op.cast(other, np.bool))"},
    {"logical_or", ANY, PLAIN "op.Or(op.cast(input, np.bool), op.cast(other, np.bool))"},
    {"logical_xor", ANY, PLAIN "op.Xor(op.cast(input, np.bool), op.cast(other, np.bool))"},
    {"bitwise_not", WHOLES, WHEN(":bool") "op.Not" ALWAYS "op.BitwiseNot"},
    {"bitwise_and", WHOLES, WHEN(":bool") "op.And" ALWAYS "op.BitwiseAnd"},
    {"bitwise_or", WHOLES, WHEN(":bool") "op.Or" ALWAYS "op.BitwiseOr"},
    {"bitwise_xor", WHOLES, WHEN(":bool") "op.Xor" ALWAYS "op.BitwiseXor"},
    {"where", WIDE | BYTES, "op.Where"},
    {"masked_fill", WIDE | BYTES, PLAIN "op.Where(mask, value, input)"},
    {"to", ANY, PLAIN "op.Cast(input, to=result_dtype)"},
    {"type_as", ANY, PLAIN "op.Cast(input, to=result_dtype)"},

    {"sum", FLOATS, FULL(FOLDED("Sum", "input"))},
    {"nansum", FLOATS, FULL(FOLDED("Sum", "op.Where(op.IsNaN(input), 0, input)"))},
    {"prod", FLOATS, FULL(FOLDED("Prod", "input"))},
    {"mean", FLOATS, FULL(FOLDED("Mean", "input"))},
    {"amax", WIDE | BYTES, FULL(PLAIN FOLDED("Max", "input"))},
    {"amin", WIDE | BYTES, FULL(PLAIN FOLDED("Min", "input"))},
    {"aminmax", WIDE | BYTES, WHEN(":empty") LEFT_OUT WHEN(":second") PLAIN FOLDED("Max", "input")
        ALWAYS PLAIN FOLDED("Min", "input")},
    {"max", WIDE | BYTES, EXTREME("Max")},
    {"min", WIDE | BYTES, EXTREME("Min")},
    {"argmax", WIDE | BYTES, POSITION("Max")},
    {"argmin", WIDE | BYTES, POSITION("Min")},
    {"any", ANY & ~DTYPE_BIT(DTYPE_U8), FULL(PLAIN FOLDED("Max", "op.cast(input, np.bool)"))},
    {"all", ANY & ~DTYPE_BIT(DTYPE_U8), FULL(PLAIN FOLDED("Min", "op.cast(input, np.bool)"))},
    {"count_nonzero", ANY,
        FULL(PLAIN "_reduce(op.ReduceSum, op.cast(op.cast(input, np.bool), np.int64), dim, False)")},
    {"var", FLOATS, FULL("_variance(input, first_shape, dim, keepdim, correction)")},
    {"std", FLOATS, FULL("op.Sqrt(_variance(input, first_shape, dim, keepdim, correction))")},
    {"vector_norm", FLOATS, WHEN("ord=1 !:empty") FOLDED("L1", "x") WHEN("ord=2 !:empty") FOLDED("L2", "x")},
    {"normalize", FLOATS, WHEN("p=2") "input / op.Clip(_reduce(op.ReduceL2, input, dim, True), eps, np.inf)"},
    {"cumsum", FLOATS, FULL("op.CumSum(input, op.constant(dim, np.int64))")},
    {"topk", WIDE, FULL(PLAIN "op.TopK(input, (k,), axis=dim, largest=largest, outputs=2)[pick]")},
    {"sort", WIDE, FULL(PLAIN "op.TopK(input, (first_shape[dim],), axis=dim, largest=descending, outputs=2)[pick]")},
    {"argsort", WIDE, FULL(PLAIN "op.TopK(input, (first_shape[dim],), axis=dim, largest=descending, outputs=2)[1]")},
    {"softmax", FLOATS, PLAIN "op.Softmax(input, axis=dim)"},
    {"softmin", FLOATS, PLAIN "op.Softmax(-input, axis=dim)"},
    {"log_softmax", FLOATS, "op.LogSoftmax(input, axis=dim)"},
    {"mse_loss", FLOATS, LOSS("op.Pow(input - target, 2)")},
    {"l1_loss", FLOATS, LOSS("op.Abs(input - target)")},
    {"layer_norm", SINGLE, "_layer_norm(input, normalized_shape, weight, bias, eps)"},
    {"rms_norm", FLOATS, WHEN("eps") "_rms_norm(input, len(normalized_shape), weight, eps)"},
    {"group_norm", SINGLE, "_group_norm(input, first_shape, num_groups, weight, bias, eps)"},
    {"instance_norm", SINGLE, WHEN("use_input_stats=1 !running_mean !running_var")
        "_group_norm(input, first_shape, first_shape[1], weight, bias, eps)"},
    {"batch_norm", SINGLE, WHEN("training=0")
        "_batch_norm(input, first_shape[1], running_mean, running_var, weight, bias, eps)"},

    {"matmul", WIDE, "op.MatMul"},
    {"mm", WIDE, "op.MatMul"},
    {"bmm", WIDE, "op.MatMul"},
    {"mv", WIDE, "op.MatMul"},
    {"dot", WIDE, "op.MatMul"},
    {"outer", NUMBERS, PLAIN "op.Unsqueeze(input, (1,)) * vec2"},
    {"addmm", FLOATS, WHEN("!beta=0 !alpha=0") PLAIN "op.Gemm(mat1, mat2, input, alpha=float(alpha), beta=float(beta))"},
    {"addmv", FLOATS, ADDED("mat @ vec")},
    {"baddbmm", FLOATS, ADDED("batch1 @ batch2")},
    {"linear", FLOATS, PLAIN "_linear(input, first_shape, weight, bias)"},
    {"vecdot", FLOATS, "_reduce(op.ReduceSum, x * y, dim - len(first_shape), False)"},
    {"conv1d", SINGLE, CONVOLUTION},
    {"conv2d", SINGLE, CONVOLUTION},
    {"conv3d", SINGLE, CONVOLUTION},
    {"conv_transpose1d", SINGLE, TRANSPOSED},
    {"conv_transpose2d", SINGLE, TRANSPOSED},
    {"conv_transpose3d", SINGLE, TRANSPOSED},
    {"max_pool1d", SINGLE, MAX_POOL},
    {"max_pool2d", SINGLE, MAX_POOL},
    {"max_pool3d", SINGLE, MAX_POOL},
    {"avg_pool1d", SINGLE, AVERAGE_POOL},
    {"avg_pool2d", SINGLE, AVERAGE_POOL},
    {"avg_pool3d", SINGLE, AVERAGE_POOL},
    {"adaptive_avg_pool1d", SINGLE, GLOBAL_POOL("Average", "1")},
    {"adaptive_avg_pool2d", SINGLE, GLOBAL_POOL("Average", "2")},
    {"adaptive_avg_pool3d", SINGLE, GLOBAL_POOL("Average", "3")},
    {"adaptive_max_pool1d", SINGLE, GLOBAL_POOL("Max", "1")},
    {"adaptive_max_pool2d", SINGLE, GLOBAL_POOL("Max", "2")},
    {"adaptive_max_pool3d", SINGLE, GLOBAL_POOL("Max", "3")},
    {"interpolate", SINGLE, WHEN("scale_factor=2") PLAIN "_double(input, len(first_shape))"},

    {"full", ANY, FILLED("fill_value")},
    {"full_like", ANY, FILLED("fill_value")},
    {"zeros", ANY, FILLED("0")},
    {"zeros_like", ANY, FILLED("0")},
    {"ones", ANY, FILLED("1")},
    {"ones_like", ANY, FILLED("1")},
    {"scalar_tensor", ANY, "op.constant(s, result_dtype)"},
    {"tensor", ANY, "op.constant(data, result_dtype)"},
    {"eye", WIDE, "op.EyeLike(" FILLED("0") ")"},
    {"arange", LONG, "op.Range(op.constant(start, result_dtype), end, step)"},
    {"alias", ANY, "op.Identity"},
    {"clone", ANY, "op.Identity"},
    {"contiguous", ANY, "op.Identity"},
    {"detach", FLOATS, "op.Dropout"},
    {"reshape", ANY, RESHAPED},
    {"view", ANY, RESHAPED},
    {"view_as", ANY, RESHAPED},
    {"flatten", ANY, RESHAPED},
    {"unflatten", ANY, RESHAPED},
    {"squeeze", ANY, WHEN("!dim") "op.Squeeze(input)" ALWAYS RESHAPED},
    {"unsqueeze", ANY, "op.Unsqueeze(input, (dim,))"},
    {"expand", ANY, EXPANDED},
    {"expand_as", ANY, EXPANDED},
    {"t", ANY, "op.Transpose"},
    {"transpose", ANY, "_swap(input, len(first_shape), dim0, dim1)"},
    {"permute", ANY, "_permute(input, dims)"},
    {"select", ANY, "op.Gather(input, op.constant(index, np.int64), axis=dim)"},
    {"unbind", ANY, "op.Gather(input, op.constant(pick, np.int64), axis=dim)"},
    {"slice", ANY, "_slice(input, dim, start, end, step)"},
    {"narrow", ANY, FULL(PIECE("start % first_shape[dim]", "length"))},
    {"split", ANY, PIECE("pick * split_size", "split_size")},
    {"chunk", ANY, PIECE("pick * -(-first_shape[dim] // chunks)", "result_shape[dim]")},
    {"split_with_sizes", ANY, FULL("_split(input, split_sizes, dim)[pick]")},
    {"flip", ANY, FULL("op.Slice(input, (-1,) * len(dims), (-(2**62),) * len(dims), dims, (-1,) * len(dims))")},
    {"repeat", ANY, "_tile(input, first_shape, repeats)"},
    {"tile", ANY, "_tile(input, first_shape, dims)"},
    {"cat", ANY, "op.Concat(*tensors, axis=dim)"},
    {"stack", ANY, "_stack(tensors, dim)"},
    {"pad", WIDE | BYTES, FULL("_pad(input, len(first_shape), pad, mode, value)")},
    {"tril", FLOATS | LONG, "op.Trilu(input, op.constant(diagonal, np.int64), upper=0)"},
    {"triu", FLOATS | LONG, "op.Trilu(input, op.constant(diagonal, np.int64))"},
    {"pixel_shuffle", FLOATS, FULL("_pixel_shuffle(input, first_shape, upscale_factor, result_shape)")},
    {"pixel_unshuffle", ANY, FULL("_pixel_unshuffle(input, downscale_factor, result_shape)")},
    {"channel_shuffle", ANY, FULL("_channel_shuffle(input, first_shape, groups)")},
    {"index", ANY, "op.Gather(input, indices)"},
    {"index_columns", ANY, "op.Gather(input, indices, axis=1)"},
    {"index_select", ANY, "op.Reshape(op.Gather(input, index, axis=dim), result_shape, allowzero=1)"},
    {"embedding", ANY, "op.Gather(weight, input)"},
    {"take", ANY, FULL("op.Gather(op.Reshape(input, (-1,)), index)")},
    {"gather", ANY, FULL("op.GatherElements(input, index, axis=dim)")},
    {"one_hot", ANY, "op.OneHot(tensor, num_classes, (0, 1))"},
};
// clang-format on

Spelling onnx_spelling(const Op *op) {
    static Spelling *by_index;
    if (!by_index) {
        by_index = calloc((size_t)op_count(), sizeof *by_index);
        for (int i = 0; i < COUNT_OF(ROWS); i++)
            by_index[op_find(ROWS[i].name)->index] = (Spelling){ROWS[i].text, ~ROWS[i].dtypes};
    }
    return op->index >= 0 && op->index < op_count() && op_at(op->index) == op ? by_index[op->index]
                                                                              : (Spelling){0};
}
