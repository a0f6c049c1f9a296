// The shapes that ONNX Runtime's optimizers look for, each under their names.
#include "exec/frameworks/onnxruntime/onnxruntime.h"

// clang-format off
#define ACTIVATION "relu|sigmoid|tanh|leaky_relu|hardsigmoid|hardtanh|elu|selu|softsign"
#define CONVOLUTION "conv2d|conv2d|conv2d|conv1d|conv3d"
#define LAST_MEAN(x) "mean(" x ", dim=-1, keepdim=True, dtype=None)"
#define ROOT(x) "v = " LAST_MEAN(x) "; v = add(v, 1e-5|1e-12|0.1, alpha=1); v = sqrt(v);"

const char *const ONNX_TEMPLATES[] = {
    // ConvBNFusion, ConvAddFusion, ConvMulFusion, the activation fusions, NchwcTransformer
    "c = " CONVOLUTION "(); c = batch_norm(c, training=False); " ACTIVATION "(c)?",
    "c = " CONVOLUTION "(); c = add|mul(c, _|_|2|0.5, alpha=1); c = add|mul(c)?; " ACTIVATION "(c)?",
    "c = conv2d(); r = like(c); d = again(c, _)?; c = add(c, r|d, alpha=1); " ACTIVATION "(c)?",
    "x = input(4); c = conv2d(x); c = " ACTIVATION "(c)?;"
        "c = max_pool2d|avg_pool2d|adaptive_avg_pool2d|interpolate|batch_norm|cat|permute(~c); conv2d(c)?",
    // Pad_Fusion
    "x = input(4); x = pad(x, value=None|0|_); x = to(x)?; conv2d|max_pool2d|avg_pool2d(x)",
    // MatMulAddFusion, GemmActivationFusion, GemmSumFusion, GemmTransposeFusion
    "p = mm|matmul|linear(); p = add(~p, alpha=1); " ACTIVATION "(p)?",
    "a = input(2); a = t(a)?; p = addmm|linear|mm(~a); p = t(p)?; b = like(p); add|addcmul(p, b)?",
    // MatMul_BatchNormalization_Fusion
    "a = input(2); p = mm(a); p = t|reshape|unsqueeze(p)?; batch_norm(p, training=False)",
    // MatmulTransposeFusion, MatMulScaleFusion
    "a = input(2|3|4); a = transpose|permute(a); a = to(a)?; p = matmul(~a); mul|div(p, 2|0.125|3|_)?",
    "a = input(); a = mul|div(a, 2|0.125|3|_); p = matmul(~a); mul|div(p, 2|0.5|_)?",
    // The GELU fusions, QuickGeluFusion, SwiGluFusion
    "x = input(2|3); x = add(x, alpha=1)?; gelu|silu(x)",
    "x = input(); e = div(x, 1.4142135623730951|1.414, rounding_mode=None); e = erf(e); e = add(e, 1, alpha=1);"
        "y = mul(x, e); mul(y, 0.5)",
    "x = input(); s = mul(x, 1.702|_); s = sigmoid(s); mul(x, s)",
    "x = input(); g = like(x); s = silu(g); mul(s, x)",
    "x = input(2|3); a = chunk(x, chunks=2, dim=-1); b = next(a); s = silu(a); mul(s, b)",
    // LayerNormFusion, SimplifiedLayerNormFusion, the SkipLayerNorm fusions
    "x = input(2|3); m = " LAST_MEAN("x") "; c = sub(x, m, alpha=1); s = pow(c, 2);" ROOT("s")
        "n = div(c, v, rounding_mode=None); n = mul(n); add(n, alpha=1)",
    "x = input(2|3); d = dim(x); m = mean(x, dim=d, keepdim=True, dtype=None); c = sub(x, m, alpha=1); s = pow(c, 2|2|3);"
        "v = mean(s, dim=d|-1, keepdim=True, dtype=None); v = add(v, 1e-5|_, alpha=1); v = sqrt(v);"
        "n = div(c, v, rounding_mode=None); n = mul(n); add(n, alpha=1)",
    "x = input(2|3); s = pow(x, 2|2|2|3);" ROOT("s") "n = div(x, v, rounding_mode=None); mul(n)",
    "x = input(3); rms_norm(x)",
    "x = input(3); r = like(x); x = add(x, alpha=1)?; s = add(x, r, alpha=1); keep(s)?; layer_norm(s)",
    "x = input(3); r = like(x); p = linear(x)?; s = add(p, r|_, alpha=1); layer_norm(s)",
    // AttentionFusion, BiasSoftmaxFusion
    "q = input(4); k = like(q); v = like(q); t = transpose(k, dim0=-2, dim1=-1); s = matmul(q, t);"
        "s = mul|div(s, 8|0.125); s = add|masked_fill(s)?; p = softmax(s, dim=-1, dtype=None); matmul(p, v)",
    "x = input(); s = add(x, alpha=1); softmax(s)",
    // FuseReluClip, DivMulFusion, NotWhereFusion
    "x = input(); x = relu(x); clamp|hardtanh|clamp_max|clamp_min(x)",
    "x = input(); r = reciprocal(x); mul(~r)",
    "x = input(); m = gt|lt|eq(x); n = logical_not(m); keep(n)?; where(n)",
    // The eliminations
    "x = input(); y = same slice|expand|to|reshape|clone|unsqueeze|add|sub|mul|div(x); @pointwise(y)",
    "x = input(); y = add|sub|mul|div(x, 0|1, alpha=1); @pointwise(y)",
    "x = input(); y = to(x); y = to(y); y = to(y)?; @pointwise(y)?",
    "x = input(); y = like(x); y = unsqueeze|@pointwise|@movement(y); @pointwise(x, y)",
    // CommonSubexpressionElimination, ConstantSharing, ConstantFolding
    "x = input(); a = @any(x); b = again(a, x); add|mul|cat(a, b)",
    "x = input(); a = mul|add|div|clamp_min(x, 0|-0.0|2); b = mul|add|div|clamp_min(x, 0|-0.0|2); div(a, b)",
    "z = arange|full|eye(); z = @any(~z); @pointwise(~z)",
    // TransposeOptimizer, ReshapeFusion
    "x = input(2|3|4); t = permute|transpose(x); t = @any(~t); t = @any(~t)?; permute|transpose(t)",
    "x = input(3|4); y = like(x); a = permute(x); b = again(a, y)?; c = @pointwise|cat(a, b); permute|reshape(c)",
    "x = input(); x = reshape|flatten|unsqueeze(x); x = reshape|squeeze|unsqueeze(x); reshape|@pointwise(x)",
    // GatherSliceToSplitFusion, GatherToSliceFusion, SliceConcatToSpaceToDepthFusion
    "x = input(); a = unbind|chunk(x); keep(a); b = next(a); keep(b); c = next(b)?; @pointwise(c)",
    "x = input(); i = arange(); index_select(x, i)",
    "x = input(4); pixel_unshuffle(x)",
    NULL,
};
// clang-format on
