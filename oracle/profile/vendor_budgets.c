#include "oracle/profile/vendor_budgets.h"

#include "ir/base/arena.h"

#include <math.h>
#include <string.h>

// What a GPU's approximate f32 instructions add to a formula's own budget. The figures are those
// of the CUDA programming guide's tables of standard and intrinsic functions.
static const struct {
    const char *formula;
    bool fast_math_only;
    Budget extra;
} APPROXIMATIONS[] = {
    {"div", false, {.ulps = 2.5}},
    {"sqrt", false, {.ulps = 1.5}},
    {"exp", false, {.ulps_per_operand = 1.173}},
    {"log", true, {.ulps = 2, .absolute = 0x1p-21}},
    {"log2", true, {.absolute = 0x1p-22}},
    {"log10", true, {.ulps = 1, .absolute = 0x1p-24}},
    // The guide bounds these within [-pi, pi] only. Beyond, scaling the operand loses its low bits.
    {"sin", true, {.absolute = 0x1p-21, .absolute_per_operand = 0x1p-22}},
    {"cos", true, {.absolute = 0x1p-21, .absolute_per_operand = 0x1p-22}},
    {"tanh", true, {.ulps = 0x1p12}},
    // exp2(b * log2(a)), with the error of the logarithm above.
    {"pow", true, {.ulps_per_binade = 2}},
};

// XLA has functions of its own. These are the figures of JAX's page "Numerical accuracy", for the
// CPU or an NVIDIA GPU, where they exceed a formula's own budget.
static const struct {
    const char *formula;
    double f32, f64;
} XLA_FUNCTIONS[] = {
    {"atan", 5.5, 3.5},  {"cosh", 25, 496}, {"erf", 7, 0},   {"erfc", 66.5, 350}, {"exp2", 69, 719},
    {"expm1", 6.5, 4.5}, {"log10", 3, 0},   {"log1p", 3, 2}, {"sinh", 25, 496},   {"tanh", 5.5, 7},
};

// ONNX Runtime documents no errors. These are twice the most that was measured in its CPU kernels.
// ONNX defines ELU and its kind by exp(x) - 1.
static const struct {
    const char *formula;
    double ulps, epsilons, least_normals;
} ONNX_FUNCTIONS[] = {
    {"asin", 4},   {"acos", 4},     {"erf", 4},         {"sin", 0, 8},
    {"cos", 0, 8}, {"expm1", 0, 2}, {"tanh", 16, 0, 1},
};

static void add_onnx_budget(const Formula *formula, DType dtype, Budget *extra) {
    for (int i = 0; i < COUNT_OF(ONNX_FUNCTIONS); i++) {
        if (strcmp(ONNX_FUNCTIONS[i].formula, formula->name) != 0)
            continue;
        double epsilon = ldexp(1, 1 - DTYPES[dtype].precision);
        extra->ulps += ONNX_FUNCTIONS[i].ulps;
        extra->absolute += ONNX_FUNCTIONS[i].epsilons * epsilon +
                           ONNX_FUNCTIONS[i].least_normals * DTYPES[dtype].smallest / epsilon;
        extra->leaves_range = true;
    }
}

Budget vendor_budget(const Formula *formula, DType dtype, Rewrites rewrites) {
    bool fast_math = rewrites & REWRITE_BIT(REWRITE_FAST_MATH);
    bool approximates =
        dtype == DTYPE_F32 && (fast_math || rewrites & REWRITE_BIT(REWRITE_APPROXIMATE));
    Budget extra = {0};
    for (int i = 0; approximates && i < COUNT_OF(APPROXIMATIONS); i++)
        if (strcmp(APPROXIMATIONS[i].formula, formula->name) == 0 &&
            (fast_math || !APPROXIMATIONS[i].fast_math_only))
            extra = APPROXIMATIONS[i].extra;
    for (int i = 0; rewrites & REWRITE_BIT(REWRITE_XLA_FUNCTIONS) && i < COUNT_OF(XLA_FUNCTIONS);
         i++) {
        if (strcmp(XLA_FUNCTIONS[i].formula, formula->name) == 0) {
            double ulps = dtype == DTYPE_F64 ? XLA_FUNCTIONS[i].f64 : XLA_FUNCTIONS[i].f32;
            extra.ulps += fmax(ulps - formula->ulps, 0);
            // XLA promises its errors and no range: its erf can be 1.0000001.
            extra.leaves_range = true;
        }
    }
    if (rewrites & REWRITE_BIT(REWRITE_ONNX))
        add_onnx_budget(formula, dtype, &extra);
    return extra;
}
