#include "gen/templates.h"

// clang-format off
#define ARITHMETIC "add|sub|mul|div"
#define ACTIVATION "relu|gelu|silu|sigmoid|tanh|elu|leaky_relu|hardswish|hardtanh|prelu"
#define CONVOLUTION "conv1d|conv2d|conv3d|conv_transpose2d"
#define PRODUCT "matmul|mm|bmm|linear"
#define NORM "batch_norm|group_norm|layer_norm|instance_norm|rms_norm"
#define SOFTMAX "softmax|log_softmax|logsumexp"
#define POOL "max_pool1d|max_pool2d|avg_pool1d|avg_pool2d|adaptive_avg_pool2d"
#define INDEXED "argmax|argmin|max|min|sort|topk|cummax|cummin"
#define FOLD "sum|amax|amin|mean|var|prod|argmax|argmin|max|min"
#define TURN "transpose|permute|t|movedim"
#define RESHAPE "reshape|flatten|view|unflatten"
#define PART "slice|select|narrow|diagonal|split|unfold"
#define VIEW PART "|" TURN "|view|squeeze|unsqueeze|as_strided"
#define REINDEX "flip|roll|repeat|repeat_interleave|pad|cat|tile|expand|pixel_shuffle|index_select|tril"
#define SCATTER "slice_scatter|select_scatter|diagonal_scatter|scatter|scatter_add|index_put|index_add|index_copy|index_fill"
#define OVERWRITE "copy|fill|zero|masked_fill|add|mul"
#define MADE "zeros_like|ones_like|full_like"
#define COMPARISON "gt|lt|ge|le|eq|ne"
#define SIMPLE ARITHMETIC "|neg|abs|relu|exp|maximum"
#define MOMENTS NORM "|var|std|var_mean|std_mean"
#define SIGN_SHOWING "reciprocal|signbit|rsqrt|atan2"
#define WHOLE "add|sub|mul|neg|abs|floor_divide|remainder|fmod|div|bitwise_right_shift|bitwise_and|clamp|pow"
#define WINDOWED "avg_pool1d|avg_pool2d|avg_pool3d|max_pool1d|max_pool2d|max_pool3d|lp_pool2d"
#define RESIZING "adaptive_avg_pool2d|adaptive_max_pool2d|interpolate|upsample_bilinear2d|upsample_bicubic2d|pad|unfold"
// With some arguments these change nothing, and a compiler then drops them.
#define IDLE "clone|alias|contiguous|detach|slice|view|reshape|expand|repeat|to|flatten|narrow|permute"
#define ANY_IDLE IDLE "|pad|cat|roll|flip|tile|pow|round|sum|amax|cumsum|interpolate|max_pool2d|avg_pool2d|clamp"

#define TAILED .sizing = SIZING_TAILED
#define TILED .sizing = SIZING_TILED
#define TINY .sizing = SIZING_TINY

const Template TEMPLATES[] = {
    // Ops side by side on the same inputs. Each meets every drawn value with nothing in between, and
    // most faults in one op's arithmetic need just that.
    {7, "x = input(); y = like(x); @pointwise(x, y); @pointwise(y, x); @pointwise(x, y);"
        "@pointwise(x, y);  @pointwise(y); @pointwise(x)", {TAILED}},
    {4, "x = input(); @reduction(x); @reduction(x); @composite(~x)?; @composite(~x)?"},

    // Layers that are folded into each other.
    {3, "c = " CONVOLUTION "(); n = " NORM "(c); n = " ACTIVATION "(n)?; r = like(n); add(n, r|c)?"},
    {2, "x = tensor(4); x = pad(x)?; c = conv2d(x); c = " ARITHMETIC "(c)?; c = " ACTIVATION "(c)?;"
        "pixel_shuffle|" POOL "|conv2d|mean(c)"},
    {3, "p = " PRODUCT "(); p = " RESHAPE "(p)?; b = add|sub|mul(~p); " ACTIVATION "(b)?"},
    {1, "a = input(2); p = mm(a); b = like(a); q = again(p, b); add(p, q)"},
    {2, "x = tensor(); x = @pointwise(~x)?; v = " TURN "|pad|expand|to(x); w = " TURN "|pad|slice(x)?;"
        "w = pad(w)?; matmul(v, w|_)"},
    {2, "x = tensor(); s = mul|div(x); s = add|masked_fill(s)?; " SOFTMAX "(s)"},
    {2, "q = input(3|4); k = like(q); v = like(q); t = transpose(k, dim0=-2, dim1=-1); s = matmul(q, t);"
        "s = mul|div(s, 0.5|2.0|3|0.125); s = add|masked_fill(s)?; p = softmax(s, dim=-1, dtype=None); matmul(p, v)"},
    {1, "x = tensor(); d = dim(x); m = mean|amax(x, dim=d, keepdim=True, dtype=None); c = sub(x, m, alpha=1);"
        "e = square|exp|abs(c); s = sum|mean(e, dim=d, keepdim=True, dtype=None); s = sqrt|rsqrt|log(s)?; div|mul|sub(c|e, s)"},
    {1, "x = tensor(); y = sqrt|exp|log|neg|abs|square|reciprocal|sigmoid(x); reciprocal|log|exp|neg|abs|sqrt|square|pow(y)"},

    // Products with a factor of 0 or 1, and those so small that they become pointwise ops and sums.
    {2, "p = addmm|baddbmm|addmv|addbmm|addr(beta=0|0|0.0|_, alpha=_|_|_|0); @pointwise(~p)?"},
    {8, "addmm|baddbmm|addmv|addbmm|addr(beta=0|0|0.0|_, alpha=_|_|_|0)", {.dtypes = FLOATS, TINY}},
    {2, "p = " PRODUCT "(); add|sub(~p)", {TINY}},

    // Pieces and siblings, which are merged or batched.
    {2, "x = tensor(); d = dim(x); a = split|chunk|unbind(x, dim=d); b = next(a); c = next(b)?;"
        "a = @pointwise(a)?; cat|stack([a, b]|[b, a]|[a, b, c]|[c, a], dim=d|d|0|-1)"},
    {2, "x = tensor(); y = like(x); y = @pointwise(y)?; c = cat|stack([x, y]|[x, x]|[y, x, y]);"
        "c = @pointwise(c)?; " PART "|chunk|split_with_sizes|@reduction(c)"},
    {1, "x = tensor(2|3); c = cat(~x, dim=1); s = slice(c, dim=1, start=0|0|_); cat([c, s]|[s, c], dim=1)"},
    {2, "x = tensor(); y = like(x); a = @pointwise|linear|layer_norm(x); b = again(a, y);"
        "stack|cat([a, b])?"},
    {2, "x = tensor(); x = @pointwise(~x)?; @reduction(x); r = @reduction(x); " ARITHMETIC "(x, r)?"},
    {1, "x = input(2|3); r = amax|amin|sum|mean|var(x); keep(r); amax|amin|sum|mean|var(x, dim=None)", {.sizing = SIZING_LONG}},

    // Rounding that a later op amplifies.
    {2, "x = input(4|3|2); x = " ACTIVATION "(x)?; n = " NORM "(x, weight=None|_, bias=None);"
        "k = clamp|clamp_min(n, min=1e-6|1e-12, max=None); log|rsqrt|reciprocal(k)"},
    {2, "a = mul|conv2d|linear|layer_norm|sum(); d = sub|add(a); n = like(d); div(n, d, rounding_mode=None)"},
    {2, "x = tensor(); m = " COMPARISON "(x); y = @pointwise(x)?; where(m, x|y|0|1, y|_)"},

    // Loops that run in another order than their indices.
    {3, "x = tensor(2|3|4); t = " TURN "(x); p = @pointwise(~t); p = " TURN "(p)?; @reduction|" INDEXED "(p)"},
    {3, "x = input(2|3); t = " TURN "(x); p = " SIMPLE "(t); argmax|argmin|cumsum|sort|flatten(p, dim=None|None|_)"},
    {3, "x = tensor(2|3|4); t = turned(x); p = " ARITHMETIC "|maximum(x|t, t); " INDEXED "|@reduction|@movement(p)", {TILED}},
    {3, "x = tensor(); x = " TURN "|" PART "(x)?; x = @pointwise(~x)?; x = " RESHAPE "(x)?; x = " REINDEX "(~x);"
        REINDEX "|" PART "|@reduction(~x)"},
    {4, "x = input(); x = " TURN "(x)?; x = @pointwise(x)?; x = " RESHAPE "(x)?; x = " REINDEX "(~x);"
        REINDEX "|" PART "(~x)", {THEME_DYNAMIC}},
    {2, "x = input(4|3|2); t = turned(x); t = @pointwise|@movement|" POOL "(t); as_strided|" RESHAPE "|@composite|@contraction(t)"},
    {2, "x = input(); v = " PART "(x); @reduction|@composite|@contraction|@movement(~v)"},
    // A reader that takes a stored value at other positions cannot share its writer's loop.
    {3, "x = input(2|2|3); y = " SIMPLE "(x); keep(y); t = shaped transpose|transpose|permute|flip|roll(y); " ARITHMETIC "(x|y, t)"},

    // Tiled loops: operands that disagree on their order, with others between the two that are tiled.
    {2, "x = input(3|4); y = turned(x); p = add|sub|mul(x, y); p = flatten|permute(p)?; " FOLD "(p, dim=-1|_)", {TILED}},
    {4, "x = input(3|3|3|4); y = gapped(x); p = add|sub|mul(x, y); p = transpose|transpose|permute(p, dim0=0, dim1=-2);"
        FOLD "(p, dim=-1|-1|-1|_)", {TILED}},
    {2, "x = input(3|4); a = permute(x); a = pad(a)?; m = matmul(a); " SIMPLE "(m)?", {.dtypes = F32, TILED, STRIDING_TURNED}},
    {1, "x = input(4|3); x = turned(x); p = " ACTIVATION "|@pointwise(x); t = " TURN "(p);"
        "a = pad|cat(~p); b = pad|cat(~t); a = @reduction|@contraction(~a)?; @reduction|@contraction(~b)?", {TILED}},
    // A reduction and its readers share an outer loop, and keep what lies between in a small buffer.
    {2, "x = input(2|3|4); p = " SIMPLE "(x); r = sum|mean|amax|var(p, keepdim=True); y = " ARITHMETIC "(p, r);"
        SOFTMAX "|sum|" TURN "(y)?", {.dtypes = FLOATS, TILED, STRIDING_TURNED}},

    // Masks in vector code: as values, and around loads that may lie outside.
    {3, "x = input(); m = " COMPARISON "|isnan|signbit(x); @reduction|@pointwise|@movement(~m)", {TAILED}},
    {3, "x = input(); x = @pointwise|" COMPARISON "(x)?; p = pad|cat|slice_scatter|tril|roll(~x);"
        "@reduction|@pointwise|" POOL "|pad(~p)", {TAILED}},
    {2, "x = input(); i = argmax|argmin|argsort|to|gt(x); @pointwise|@reduction|gather|index_select|one_hot(~i)", {TAILED}},

    // Identities and constants, which are folded.
    {2, "x = input(); x = " VIEW "|@pointwise(x)?; y = " ARITHMETIC "|pow|floor_divide|remainder(x, 0|1|1.0|0.0|-0.0|-1, alpha=1);"
        SIGN_SHOWING "|@pointwise(y)?"},
    {2, "x = input(); x = " SIMPLE "(x)?; z = zeros_like(x, dtype=None|None|_); y = add|sub|mul|maximum(x, z); " SIGN_SHOWING "(y)"},
    {2, "x = input(); z = " MADE "(x, fill_value=0|1|-1|_); " ARITHMETIC "|@pointwise(x, z)"},
    {2, "x = input(); z = " MADE "(x); z = @pointwise(z)?; y = " ARITHMETIC "|@pointwise(z, x); reciprocal|@pointwise(y)?"},
    {2, "x = tensor(); z = " MADE "(x); z = @pointwise(z)?; @composite|@reduction|cumsum|scatter|@any(~z)"},
    {2, "x = input(); y = same " ANY_IDLE "(x); @pointwise|" VIEW "(y)?", {TINY}},
    {2, "x = tensor(); y = @pointwise|@movement(x); again(y, y)"},
    {2, "x = tensor(); y = to(x); y = @pointwise(~y)?; type_as(y, x)"},
    {2, "x = input(); y = to|view_dtype(x); y = to|view_dtype(y); @pointwise|@reduction(y)?"},
    // Bounds are computed for such values, and those of Inf - Inf or 0 * Inf are no numbers.
    {1, "x = tensor(); z = zeros_like(x); z = log|log2|reciprocal|rsqrt(z); " NORM "|@composite|@reduction|@pointwise(z)"},
    {2, "x = input(2|3); z = full_like(x, fill_value=Inf|-Inf|NaN, dtype=None); " MOMENTS "|" SOFTMAX "(z)", {.dtypes = FLOATS, TINY}},
    // Arithmetic on positions is done symbolically, by other rules than that on values.
    {2, "z = arange|full|eye|linspace(); z = " ARITHMETIC "|floor_divide|remainder|@pointwise(z, 2|3|-1|0.5|_); @any(~z)?"},
    {3, "z = arange(); z = " WHOLE "(z, 2|3|-2|-3|7|100|2147483647); z = " WHOLE "(z, 2|3|-2|5|z);"
        "to|" COMPARISON "|sum|index_select|" ARITHMETIC "(~z)?", {.dtypes = INTEGERS}},

    // Narrow types, which a fused kernel holds in wider ones.
    {2, "x = tensor(); y = to(x); y = @pointwise(y); y = @pointwise(y)?; to|sum|cat|" COMPARISON "|div|@reduction(~y)"},
    {3, "x = input(); y = " WHOLE "|bitwise_not|bitwise_left_shift|square(x); y = " WHOLE "(y)?; y = cat|pad|flip(~y)?;"
        "to|sum|" COMPARISON "|div|" WHOLE "(y)", {.dtypes = SHORT_INTEGERS | BOOLS}},
    {2, "x = input(); @pointwise|remainder|fmod|floor_divide|" COMPARISON "(x, 0.1|1.1|0.3|1e-6|1e5|257)", {.dtypes = HALVES, TAILED}},

    // A number that stays symbolic in one op, and is fixed by another.
    {2, "x = input(); s = number(); y = @pointwise|clamp|clamp_min|clamp_max|full_like|masked_fill(x, ~s);"
        ARITHMETIC "|@pointwise(y|x, ~s)", {THEME_SCALARS}},
    {3, "x = input(1|2); s = number(); y = clamp|clamp_min|clamp_max|hardtanh|remainder|full_like|lerp|pow(x, ~s);"
        ARITHMETIC "(y|x, s, alpha=1, rounding_mode=None)", {THEME_SCALARS, F32}},
    {2, "x = input(); y = " REINDEX "|" PART "|" POOL "|@reduction(~x); @any(~y)?", {THEME_SIZES}},

    // A backward pass that starts from a broadcast value, or whose windows overhang or overlap.
    {2, "y = " SCATTER "|" POOL "|@movement|@contraction|@composite(); sum|mean(y)", {THEME_GRADIENT}},
    {4, WINDOWED "(ceil_mode=True|True|_)", {THEME_GRADIENT, WIDE_FLOATS}},
    {1, RESIZING "()", {THEME_GRADIENT, WIDE_FLOATS}},

    // Writes, which must keep their place among reads.
    {3, "x = input(); " SCATTER "|clone|@movement|@any(~x); v = " VIEW "(x)?; " OVERWRITE "|@pointwise!(v)"},
    {4, "x = input(); y = " SCATTER "(x); keep(y); copy|add|zero|fill!(x, y|y|_)"},
    {2, "x = input(); x = " SCATTER "|" OVERWRITE "!(x); y = same " IDLE "(x); y = " SIMPLE "(y)?; keep(y); " OVERWRITE "|@pointwise!(x)"},
    {2, "x = input(); v = view_dtype|" VIEW "(x); y = " SIMPLE "(v); y = " SIMPLE "!(y)?; y = view_dtype|" VIEW "(y); keep(y);"
        "p = " PART "(x)?; " OVERWRITE "!(p)"},
    // A compiler writes its inputs back in the order in which it met them, so both orders count.
    {2, "a = input(); b = like(a); v = " VIEW "(a)?; w = again(v, b); copy|add!(v, w); " OVERWRITE "!(b|w)"},
    {3, "b = input(); a = like(b); w = same " IDLE "(b); copy|copy|sub!(a, w); " OVERWRITE "!(b)"},
    {1, "a = input(); b = like(a); t = clone(a); copy!(a, b); copy|add!(b, t)"},
    {3, "x = tensor(); v = " VIEW "(x); v = " VIEW "(v)?; " OVERWRITE "|" SCATTER "|@pointwise!(v); @any(~x)"},
    {2, "x = tensor(); y = clone|to|contiguous|" RESHAPE "|" REINDEX "|" ARITHMETIC "(x); " OVERWRITE "!(y); @pointwise(x)"},
    {3, "a = input(); b = like(a); " SIMPLE "|@pointwise!(a); " ARITHMETIC "(a, b)", {THEME_ALIASING}},
    // A write that reads the same buffer at other positions.
    {2, "x = tensor(); y = flip|roll|index_select|cumsum|@movement(x); y = @pointwise(y)?; copy|add|index_put|" SCATTER "!(x, ~y)"},
    {4, "x = input(); " SCATTER "!(x)?; y = shaped flip|roll|transpose|cumsum|softmax(x); y = " SIMPLE "(y)?; copy|add|mul!(x, y)"},
    {1, "x = input(); y = index(x); i = operand(y, 1); y = " ARITHMETIC "(y, y|_); index_put!(x, i, y)"},
    {1, "x = input(); d = dim(x); a = slice(x, dim=d, start=1, end=None, step=1); b = slice(x, dim=d, start=0, end=-1, step=1);"
        "b = clone|" SIMPLE "(b); copy|add!(a, b)"},

    // Writes beside gradients: to a buffer that the backward pass needs, and to a value on its way.
    {2, "b = input(); " OVERWRITE "!(b); x = like(b); y = mul|div|@pointwise(x, b); @pointwise|@reduction(y)?", {THEME_GRADIENT, F32}},
    {2, "x = input(); y = clone|flip|cat|repeat(x); v = " VIEW "(y)?; " OVERWRITE "|" SCATTER "|@pointwise!(v); @pointwise(y)", {THEME_GRADIENT, F32}},

    // An optimizer's step, and other calls that take a route (ir/ops/route.h).
    {2, "p = input(); q = like(p); m = like(p); n = like(p); g = like(p); h = like(p); m = mul!(m, 0.5); n = mul!(n, 0.5);"
        "m = add!(m, g, alpha=2); n = add!(n, h, alpha=2); a = abs(m); b = abs(n); addcdiv!(p, g, a, value=2); addcdiv!(q, h, b, value=2)",
        {.dtypes = FLOATS, .route = ROUTE_FOREACH}},
    {2, "x = input(); y = shaped flip|roll|clone|neg(x); copy|" ARITHMETIC "!(x, y); " SIMPLE "(x)?", {.route = ROUTE_FOREACH}},
    {2, "x = input(); v = " VIEW "(x)?; y = shaped clone|flip|" SIMPLE "(v); copy|" ARITHMETIC "!(v, y); " SIMPLE "(x|y)?", {.route = ROUTE_CUSTOM_OP}},
    {1, "x = input(); s = sum|amax|amin(x, dim=None, keepdim=False, dtype=None); s = " SIMPLE "!(s)?; y = add|sub|mul|" COMPARISON "(x, s);"
        OVERWRITE "!(s|x)?", {.route = ROUTE_ITEM}},
};
// clang-format on

const int TEMPLATE_COUNT = COUNT_OF(TEMPLATES);
