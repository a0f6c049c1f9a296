// The op table. An op is one row in a file under ir/ops/, and adding one needs no other change:
// the parser, generator, reducer and workers read the row.
//
// A row's signature lists PyTorch's parameters, each as  KIND[pattern]{choices}? name=default
//
//   Tensor Mask Index   a tensor: of the op's dtypes, of bool, of i64
//   Operand             a tensor or a Python number
//   Tensors             a list of tensors
//   Number Int Bool DType
//   Dim Dims            one or several dimensions of the first operand, negative ones too
//   Ints IntsN          a list; IntsN has N items, and one integer stands for all of them
//   Word                one of its choices
//   ?                   None is allowed too
//
// Choices other than a Word's are only what the generator draws from. For a tensor, the choice
// `positive` asks it for mostly positive values (a variance), and `constant` says that no gradient
// may be asked through it (running statistics, the `other` of view_as).
//
// A pattern tells the generator what shape to bring; the lowering does the checking. Its items are
// integers, letters (the same letter is the same size), `letter*param` and `letter/param` with an
// Int parameter, and one `...` for any leading or trailing dimensions. `~` in front means anything
// that broadcasts to the pattern. With no pattern, the first tensor has any shape and the others
// broadcast with it. What a pattern cannot say, the row's `fit` function does.
#pragma once

#include "ir/base/arena.h"
#include "ir/base/random.h"
#include "ir/step.h"

enum { MAX_PARAMS = 10, MAX_LIST_ITEMS = 4096, NO_NODE = -1 };

typedef enum {
    ARG_NONE,
    ARG_TENSOR,
    ARG_TENSORS,
    ARG_INT,
    ARG_FLOAT,
    ARG_BOOL,
    ARG_INTS,
    ARG_WORD,
    ARG_DTYPE,
} ArgKind;

typedef struct {
    ArgKind kind;
    // A number that is the value of scalar input `node`, rather than a literal.
    bool from_input;
    int node;  // ARG_TENSOR, or see from_input
    int count; // of items
    union {
        int64_t integer; // ARG_INT and ARG_BOOL
        double real;
        const int64_t *items; // ARG_INTS, or the nodes of ARG_TENSORS
        const char *word;
        DType dtype;
    };
} Arg;

#define TENSOR_ARG(index) ((Arg){.kind = ARG_TENSOR, .node = (index)})
#define INT_ARG(value) ((Arg){.kind = ARG_INT, .integer = (value)})
#define FLOAT_ARG(value) ((Arg){.kind = ARG_FLOAT, .real = (value)})
#define BOOL_ARG(value) ((Arg){.kind = ARG_BOOL, .integer = (value)})
#define NONE_ARG ((Arg){.kind = ARG_NONE})
// Copies the items into the arena.
Arg arg_list(Arena *arena, ArgKind kind, const int64_t *items, int count);
bool arg_equal(const Arg *a, const Arg *b);
bool arg_is_number(const Arg *arg);
double arg_as_double(const Arg *arg);
// How many nodes an argument names, and each of them.
int arg_node_count(const Arg *arg);
int arg_node(const Arg *arg, int index);

typedef enum {
    PARAM_TENSOR,
    PARAM_MASK,
    PARAM_INDEX,
    PARAM_OPERAND,
    PARAM_TENSORS,
    PARAM_NUMBER,
    PARAM_INT,
    PARAM_BOOL,
    PARAM_DTYPE,
    PARAM_DIM,
    PARAM_DIMS,
    PARAM_INTS,
    PARAM_WORD,
} ParamKind;

typedef struct {
    const char *name;
    ParamKind kind;
    int length;          // the N of IntsN, else 0
    const char *pattern; // without its brackets, or NULL
    bool optional;
    bool has_default;
    Arg default_value;
    int choice_count;
    Arg *choices;
} Param;

// Whether a word is among its choices.
bool param_has_word(const Param *param, const char *word);
static inline bool param_takes_tensors(const Param *param) { return param->kind <= PARAM_TENSORS; }

typedef enum {
    FAMILY_POINTWISE,
    FAMILY_REDUCTION,
    FAMILY_MOVEMENT,
    FAMILY_COMPOSITE,
    FAMILY_CONTRACTION,
    FAMILY_COUNT
} Family;

extern const char *const FAMILY_NAMES[FAMILY_COUNT];

// How the Tensor, Tensors and Operand arguments decide the dtype that an op works in.
typedef enum {
    PROMOTE_SAME,   // all tensors have one dtype
    PROMOTE_COMMON, // torch.result_type, with its rules for 0-d tensors and Python numbers
    PROMOTE_FLOAT,  // the same, then f32 if that is no floating type
    PROMOTE_FIRST,  // the first tensor's; the lowering checks the others
} Promotion;

// What torch.autocast does to the floating operands (f64 aside).
typedef enum {
    AUTOCAST_KEEPS,
    AUTOCAST_LOWERS,
    AUTOCAST_VARIES, // by device or release, so the op is refused under autocast
} Autocast;

// What a `fit` function works on. The generator has chosen the first tensor and drawn the other
// arguments by their kinds. The function changes what would not suit that tensor.
enum { MAX_LIST_TENSORS = 4 };
typedef struct {
    Random *random;
    Arena *arena;
    const Layout *first; // NULL for an op that takes no tensor
    DType dtype;
    Arg *args; // a tensor still to be brought is ARG_TENSOR with no node yet
    // For each tensor parameter after the first, the shape to bring. Its rank is -1 on entry, and
    // if it stays so, the pattern decides.
    Shape shapes[MAX_PARAMS];
    // For a Tensors parameter, the shapes to bring besides the first tensor.
    int list_count;
    Shape list_shapes[MAX_LIST_TENSORS];
    int pick; // which result to take, for an op with several; -1 lets the generator choose
} Fitting;

// How a framework other than PyTorch says an op (ir/dialect.h).
typedef struct {
    const char *text; // NULL if it does not
    DTypeSet without; // dtypes in which it lacks the op, or means something else by it
} Spelling;

typedef struct Builder Builder;
enum { MANY_RESULTS = -1 };
#define UNMODELLED ""

typedef struct Op {
    const char *name;
    const char *signature;
    Family family;
    DTypeSet dtypes; // that the op may work in, before PROMOTE_FLOAT turns integers into f32
    Promotion promotion;

    // Checks the arguments and emits the steps. Rows of one shape share a function, which reads
    // their `body` (see ir/lower/expression.h) and `variant`.
    Ref (*lower)(Builder *builder);
    const char *body;
    // PyTorch's derivative of the body (body_derive, in ir/ops/body.h). Without it, the body's
    // steps are differentiated one by one. UNMODELLED leaves the op's gradients to a band.
    const char *gradient;
    void (*prepare_gradient)(Builder *builder);
    int variant;
    void (*fit)(Fitting *fitting);

    bool
        framework_only; // no envelope: `lower` gives only the shape and dtype, through build_opaque
    int results;        // 0 for one tensor; else the length of its tuple, or MANY_RESULTS
    bool has_in_place;  // Tensor.NAME_ exists and takes the same arguments
    bool only_in_place; // it has no other form (copy_, fill_)
    bool no_gradient;   // PyTorch has no derivative for it
    bool casts_gradient; // to its input's dtype, before autograd takes the derivative
    bool odd_layout;     // the result may be strided although every operand is contiguous
    bool outside;        // runs on the results of the compiled function, not inside it (grad)
    bool sums_to_one;    // its rows do, so a product with it may be compiled as attention
    bool is_parameter;   // made once, outside the compiled function, as a model's weights are
    Autocast autocast;

    // The callee ("F.elu"), a method of the first argument (".expand"), or a whole expression with
    // {0}, {1}, ... for the arguments. NULL means torch.NAME. Parameters without a default are
    // passed by position, and the others by keyword where they differ from it.
    const char *torch;
    Spelling jax, tf;
    int weight; // how often the generator takes it: 1 for the rare to 10 for add

    // Read from the signature when the table is first used.
    int index;
    int param_count;
    Param *params;
} Op;

// Each file under ir/ops/ defines one of these, and ir/ops/tables.c lists them.
typedef struct {
    Op *rows;
    int count;
} OpTable;

// The built-in executors have neither the ops without an envelope nor a backward pass.
static inline bool op_needs_framework(const Op *op) { return op->framework_only || op->outside; }
// The index of a parameter, or -1.
int op_param(const Op *op, const char *name);
// Fills `args` with the defaults, and None where there is none.
void op_default_args(const Op *op, Arg *args);
