// Steps: the few primitives that every op is lowered to. The evaluator, the oracle and the fuser
// know these and no op.
//
// Steps are pure. Each gives a dense row-major array, and names only earlier steps. Views and
// writes in place are resolved by the lowering: a write is a scatter that gives a new version of
// the buffer. Floating arithmetic runs in f32 or f64 only, between casts from and to 16 bits.
// A "row" is the run of elements along the last dimension. Any array may be empty.
#pragma once

#include "ir/formula.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

#include <string.h>

// The index of a step in its graph.
typedef int Ref;
enum { NO_REF = -1, MAX_OPERANDS = 3 };

typedef enum {
    STEP_INPUT,    // the whole buffer of input `node`, of rank 1
    STEP_CONSTANT, // `constant` everywhere. A float is kept as written: round it to the dtype
    STEP_IOTA,     // 0, 1, 2, ... in row-major order, as i64
    STEP_CAST,     // (x) as dtype_convert does it
    STEP_BITCAST,  // (x) the same bytes as another dtype; the element count scales with the size
    STEP_MAP,      // (a, b?) `formula`, on operands of one dtype and of this step's shape
    STEP_SELECT,   // (condition, then, otherwise), all of this step's shape
    STEP_VIEW,     // (x) the elements of x at the positions that `view` names
    STEP_GATHER,   // (x, positions) x[positions[i]], flat; positions is i64, of this step's shape
    STEP_SCATTER,  // (x, positions, values) x, with each value folded into its flat position
    STEP_REDUCE,   // (x) folds each row; the last dimension becomes 1
    STEP_SCAN,     // (x) folds each prefix of each row
    STEP_SORT,     // (x) each row in order, NaN greatest: its values, or their i64 indices
    STEP_DOT,      // (a[B, M, K], b[B, N, K], addend[B, M, N]?) scale * sum of a * b, + addend
    STEP_EITHER,   // (plain, rewritten): the second is what `rewrite` makes of the first
    STEP_REQUIRE,  // (x) itself; eager rejects the inputs if an element is outside `domain`
    STEP_OPAQUE,   // the result of framework-only op `node`; ir/eval/dependence.h has its operands
} StepKind;

typedef enum {
    FOLD_SUM,  // in any order; integers wrap, and bool is "any"
    FOLD_PROD, // likewise; bool is "all"
    FOLD_MAX,  // NaN wins, in both
    FOLD_MIN,
    // Reductions and scans only. They give the i64 index within the row. NaN wins. A reduction
    // takes the first of equals and a scan the last, as PyTorch documents.
    FOLD_ARGMAX,
    FOLD_ARGMIN,
    // Reductions of floats only, by two passes or by Welford's method.
    FOLD_MEAN,
    FOLD_M2, // the sum of squared distances from the mean
    // Scatters only: the value takes the element's place. Among repeated positions any may win;
    // the built-in executors let the last.
    FOLD_REPLACE,
} Fold;

// The values that an op accepts. NaN is outside every domain that is `bounded`.
typedef struct {
    bool bounded;
    double low, high; // both included
    bool has_sentinel;
    double sentinel; // one value that is accepted outside the bounds, such as an ignored label
    bool nonzero;
    bool sorted; // each row ascends, and holds no NaN
} Domain;

// For one value, so leaving `sorted` aside.
static inline bool domain_holds(const Domain *domain, double value) {
    bool is_sentinel = domain->has_sentinel && value == domain->sentinel;
    return (!domain->bounded || is_sentinel || (value >= domain->low && value <= domain->high)) &&
           (!domain->nonzero || value != 0);
}

typedef struct Derivative Derivative;

typedef struct {
    StepKind kind;
    DType dtype;
    Shape shape;
    int64_t elements;
    Ref operands[MAX_OPERANDS]; // NO_REF where there are fewer
    int node;                   // the node whose lowering made it
    bool fixed;                 // depends on no input, so it is the same for every input set
    bool opaque;                // depends on an opaque step, so only a framework can compute it
    // How PyTorch differentiates it, if not through its operands (ir/lower/backward.h); or NULL.
    const Derivative *derivative;
    union {
        Cell constant;
        const Formula *formula;
        const Layout *view;
        Fold fold;
        Rewrite rewrite;
        Domain domain;
        struct {
            bool descending;
            bool indices;
            bool stable; // otherwise equal elements may come in any order; ours keep theirs
        } sort;
        struct {
            double scale; // a library may apply it to a, to b, or to partial sums; 1 for integers
            // Zeros in `a` may be padding, which a library may skip rather than multiply.
            bool padded;
            bool slides; // a convolution with several taps, and strides and dilations of 1
        } dot;
    };
} Step;

// The length of the rows of a step of rank 1 or more.
static inline int64_t step_row_length(const Step *step) {
    return step->shape.dims[step->shape.rank - 1];
}

static inline bool step_is_map(const Step *step, const char *formula) {
    return step->kind == STEP_MAP && strcmp(step->formula->name, formula) == 0;
}

// A position out of range is clamped by gathers and scatters. Only a case that a STEP_REQUIRE
// rejects has one, but it must not reach memory.
static inline int64_t step_clamp_position(int64_t position, int64_t elements) {
    return position < 0 ? 0 : position >= elements ? elements - 1 : position;
}
