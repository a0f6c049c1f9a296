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
#define TURN "transpose|permute|t|movedim"
#define RESHAPE "reshape|flatten|view|unflatten"
#define PART "slice|select|narrow|diagonal|split|unfold"
#define VIEW PART "|" TURN "|view|squeeze|unsqueeze|as_strided"
#define REINDEX "flip|roll|repeat|repeat_interleave|pad|cat|tile|expand|pixel_shuffle|index_select|tril"
#define SCATTER "slice_scatter|select_scatter|diagonal_scatter|scatter|scatter_add|index_put|index_add|index_copy|index_fill"
#define OVERWRITE "copy|fill|zero|masked_fill|add|mul"
#define MADE "zeros_like|ones_like|full_like"
#define COMPARISON "gt|lt|ge|le|eq|ne"

const Template TEMPLATES[] = {
    // Ops side by side on the same inputs. Each meets every drawn value with nothing in between, and
    // most faults in one op's arithmetic need just that.
    {9, "x = input(); y = like(x); @pointwise(x, y); @pointwise(y, x); @pointwise(x, y);"
        "@pointwise(x, y);  @pointwise(y); @pointwise(x)"},
    {4, "x = input(); @reduction(x); @reduction(x); @composite(~x)?; @composite(~x)?"},

    // Layers that are folded into each other.
    {3, "c = " CONVOLUTION "(); n = " NORM "(c); n = " ACTIVATION "(n)?; r = like(n); add(n, r|c)?"},
    {2, "x = tensor(4); x = pad(x)?; c = conv2d(x); c = " ARITHMETIC "(c)?; c = " ACTIVATION "(c)?;"
        "pixel_shuffle|" POOL "|conv2d|mean(c)"},
    {3, "p = " PRODUCT "(); p = " RESHAPE "(p)?; b = add|sub|mul(~p); " ACTIVATION "(b)?"},
    {5, "p = addmm|baddbmm|addmv|addbmm|addr(beta=0|0|0.0|_, alpha=_|_|_|0); @pointwise(~p)?"},
    {1, "a = input(2); p = mm(a); b = like(a); q = again(p, b); add(p, q)"},
    {2, "x = tensor(); x = @pointwise(~x)?; v = " TURN "|pad|expand|to(x); w = " TURN "|pad|slice(x)?;"
        "w = pad(w)?; matmul(v, w|_)"},
    {1, "x = input(4|3); x = turned(x); p = " ACTIVATION "|@pointwise(x); t = " TURN "(p);"
        "a = pad|cat(~p); b = pad|cat(~t); a = @reduction|@contraction(~a)?; @reduction|@contraction(~b)?"},
    {2, "x = tensor(); s = mul|div(x); s = add|masked_fill(s)?; " SOFTMAX "(s)"},
    {2, "q = input(3|4); k = like(q); v = like(q); t = transpose(k, dim0=-2, dim1=-1); s = matmul(q, t);"
        "s = mul|div(s, 0.5|2.0|3|0.125); s = add|masked_fill(s)?; p = softmax(s, dim=-1, dtype=None); matmul(p, v)"},
    {1, "x = tensor(); d = dim(x); m = mean|amax(x, dim=d, keepdim=True, dtype=None); c = sub(x, m, alpha=1);"
        "e = square|exp|abs(c); s = sum|mean(e, dim=d, keepdim=True, dtype=None); s = sqrt|rsqrt|log(s)?; div|mul|sub(c|e, s)"},

    // Pieces and siblings, which are merged or batched.
    {2, "x = tensor(); d = dim(x); a = split|chunk|unbind(x, dim=d); b = next(a); c = next(b)?;"
        "a = @pointwise(a)?; cat|stack([a, b]|[b, a]|[a, b, c]|[c, a], dim=d|d|0|-1)"},
    {2, "x = tensor(); y = like(x); y = @pointwise(y)?; c = cat|stack([x, y]|[x, x]|[y, x, y]);"
        "c = @pointwise(c)?; " PART "|chunk|@reduction(c)"},
    {2, "x = tensor(); y = like(x); a = @pointwise|linear|layer_norm(x); b = again(a, y);"
        "stack|cat([a, b])?"},
    {2, "x = tensor(); x = @pointwise(~x)?; @reduction(x); r = @reduction(x); " ARITHMETIC "(x, r)?"},

    // Rounding that a later op amplifies.
    {2, "x = input(4|3|2); x = " ACTIVATION "(x)?; n = " NORM "(x, weight=None|_, bias=None);"
        "k = clamp|clamp_min(n, min=1e-6|1e-12, max=None); log|rsqrt|reciprocal(k)"},
    {2, "a = mul|conv2d|linear|layer_norm|sum(); d = sub|add(a); n = like(d); div(n, d, rounding_mode=None)"},
    {2, "x = tensor(); m = " COMPARISON "(x); y = @pointwise(x)?; where(m, x|y|0|1, y|_)"},

    // Loops that run in another order than their indices.
    {4, "x = tensor(2|3|4); t = " TURN "(x); p = @pointwise(~t); p = " TURN "(p)?; @reduction|" INDEXED "(p)"},
    {3, "x = tensor(2|3|4); t = turned(x); p = " ARITHMETIC "|maximum(x|t, t); " INDEXED "|@reduction|@movement(p)"},
    {3, "x = tensor(); x = " TURN "|" PART "(x)?; x = @pointwise(~x)?; x = " RESHAPE "(x)?; x = " REINDEX "(~x);"
        REINDEX "|" PART "|@reduction(~x)"},
    {2, "x = input(); x = " TURN "(x)?; x = @pointwise(x)?; x = " RESHAPE "(x)?; x = " REINDEX "(~x);"
        REINDEX "|" PART "(~x)", THEME_DYNAMIC},
    {2, "x = input(4|3|2); t = turned(x); t = @pointwise|@movement|" POOL "(t); as_strided|" RESHAPE "|@composite|@contraction(t)"},
    {2, "x = input(); v = " PART "(x); @reduction|@composite|@contraction|@movement(~v)"},

    // Identities and constants, which are folded.
    {3, "x = input(); x = " VIEW "|@pointwise(x)?; " ARITHMETIC "|pow|floor_divide|remainder(x, 0|1|1.0|0.0|-0.0|-1, alpha=1)"},
    {3, "x = input(); z = " MADE "(x, fill_value=0|1|-1|_); " ARITHMETIC "|@pointwise(x, z)"},
    {2, "x = input(); z = " MADE "(x); z = @pointwise(z)?; y = " ARITHMETIC "|@pointwise(z, x); reciprocal|@pointwise(y)?"},
    {3, "x = tensor(); z = " MADE "(x); z = @pointwise(z)?; @composite|@reduction|@any(~z)"},
    {3, "x = tensor(); z = zeros_like(x); z = log|log2|reciprocal|rsqrt(z); " NORM "|@composite|@reduction|@pointwise(z)"},
    {2, "z = arange|full|eye|linspace(); z = " ARITHMETIC "|floor_divide|remainder|@pointwise(z, 2|3|-1|0.5|_); @any(~z)?"},
    {2, "x = tensor(); y = @pointwise|@movement(x); again(y, y)"},
    {2, "x = tensor(); y = to(x); y = @pointwise(~y)?; type_as(y, x)"},
    {3, "x = input(); s = number(); y = @pointwise|clamp|clamp_min|clamp_max|full_like|masked_fill(x, ~s);"
        ARITHMETIC "|@pointwise(y|x, ~s)", THEME_SCALARS},

    // Narrow types, which a fused kernel holds in wider ones.
    {3, "x = tensor(); y = to(x); y = @pointwise(y); y = @pointwise(y)?; to|sum|cat|" COMPARISON "|div|@reduction(~y)"},

    // A backward pass that starts from a broadcast value.
    {1, "y = " SCATTER "|" POOL "|@movement|@contraction|@composite(); sum|mean(y)?", THEME_GRADIENT},

    // Writes, which must keep their place among reads.
    {4, "x = input(); " SCATTER "|clone|@movement|@any(~x); v = " VIEW "(x)?; " OVERWRITE "|@pointwise!(v)"},
    // A compiler writes its inputs back in the order in which it met them, so both orders count.
    {2, "a = input(); b = like(a); v = " VIEW "(a)?; w = again(v, b); copy|add!(v, w); " OVERWRITE "!(b|w)"},
    {3, "b = input(); a = like(b); w = " VIEW "(b)?; v = again(w, a); copy|sub!(v, w); " OVERWRITE "!(b|w)"},
    {3, "x = tensor(); v = " VIEW "(x); v = " VIEW "(v)?; " OVERWRITE "|" SCATTER "|@pointwise!(v); @any(~x)"},
    {2, "x = tensor(); y = flip|roll|index_select|cumsum|@movement(x); y = @pointwise(y)?; copy|add|index_put|" SCATTER "!(x, ~y)"},
    {2, "a = input(); b = like(a); @pointwise!(a); " ARITHMETIC "(a, b)", THEME_ALIASING},
    {2, "x = tensor(); y = clone|to|contiguous|" RESHAPE "|" REINDEX "|" ARITHMETIC "(x); " OVERWRITE "!(y); @pointwise(x)"},
};
// clang-format on

const int TEMPLATE_COUNT = COUNT_OF(TEMPLATES);
