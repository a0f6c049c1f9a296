// A graph while it is being generated or mutated. Private to gen/.
//
// Nothing here knows what an op accepts beyond its row. A call is drawn from the signature and
// offered to graph_add_call; whatever is refused is taken back and drawn again.
#pragma once

#include "gen/gen.h"
#include "gen/values/values.h"
#include "ir/eval/evaluate.h"

// What a graph asks of a framework besides its ops. From THEME_AUTOCAST on, it needs a compile of
// its own.
typedef enum {
    THEME_PLAIN,
    THEME_GRADIENT,
    THEME_AUTOCAST,
    THEME_DYNAMIC,
    THEME_SCALARS,  // scalar inputs, with other values in earlier calls
    THEME_SIZES,    // earlier calls with other sizes
    THEME_ALIASING, // earlier calls whose inputs share buffers otherwise
    THEME_COUNT
} Theme;

extern const Capabilities THEME_NEEDS[THEME_COUNT];

// Sizes at which a compiler takes another path.
typedef enum {
    SIZING_ANY,
    SIZING_TAILED, // rows of a few vectors and a tail
    SIZING_TILED,  // two dimensions past a vector's width
    SIZING_TINY,   // 0-d, empty, and sizes of 1, for which ops are rewritten
    SIZING_LONG,   // one dimension past the blocks that sums are split into
} Sizing;

typedef enum {
    STRIDING_ANY,
    STRIDING_TURNED, // transposed or channels-last, so that loops are reordered and tiled
    STRIDING_GAPPED, // every second element, so that both sides run scalar code
    STRIDING_ODD,    // sliced, offset or expanded
} Striding;

enum {
    F32 = DTYPE_BIT(DTYPE_F32),
    WIDE_INTEGERS = INTEGERS & ~SHORT_INTEGERS,
};

// What a small graph with one purpose fixes of its style. A zero leaves that part to be drawn.
typedef struct {
    Theme theme;
    DTypeSet dtypes;
    Sizing sizing;
    Striding striding;
    Route route; // for every call that can take it
} Focus;

// The leanings of one graph. Skewing them anew each time reaches combinations that one fixed mix
// would make rare, such as many writes through views of transposed inputs.
typedef struct {
    Theme theme;
    DType dtype;
    int op_count;
    int64_t elements;
    Sizing sizing;
    Striding striding;
    Route route;
    bool focused;          // nothing is added that the graph's purpose does not need
    const Param *stressed; // a keyword that leaves its default, or NULL
    const char *operand;   // a template that turns each new input `x` into an operand, or NULL
    double *weights;       // by Op.index; 0 for an op that may not be used
    // Chances, for each occasion.
    double mixed, strided, shared, empty, size_one, in_place, keeps_default, number_operand,
        returned;
} Style;

enum { MAX_KEPT = 32 };

typedef struct {
    GenOptions options; // with its defaults filled in
    Random *random;
    Arena *arena;
    Graph *graph;
    Evaluation *evaluation;
    Style style;
    bool near_outputs; // little will be computed from what is added now
    bool nested;       // an operand of another call is being made
    bool saw_nan;      // the last call was dropped for giving NaN
    int kept_count;
    int kept[MAX_KEPT]; // nodes to return even if others read them
} Draft;

// style.c

Theme style_draw_theme(const GenOptions *options, Random *random);
bool style_has_theme(const GenOptions *options, Theme theme);
Style style_draw(const GenOptions *options, Theme theme, Random *random, Arena *arena);
// For a draft that is still empty.
void draft_focus(Draft *draft, const Focus *focus);
bool style_allows(const GenOptions *options, Theme theme, const Op *op);
// One of `allowed` that the options permit, mostly the graph's own. False if there is none.
bool draft_draw_dtype(Draft *draft, DTypeSet allowed, bool mixed, DType *dtype);
// By the style's weights, from one family or, with FAMILY_COUNT, from all. NULL if there is none.
const Op *draft_draw_op(Draft *draft, Family family);

// draft.c

// `graph` is empty, and the draft allocates from its arena.
Draft draft_start(const GenOptions *options, Theme theme, Graph *graph, Random *random);
void draft_truncate(Draft *draft, int node_count);
// Adds a call unless it is invalid, doubtful or too costly. With `steer`, one that turns numbers
// into NaN or into a constant is mostly dropped too.
int draft_try_call(Draft *draft, const Call *call, bool steer);
void draft_keep(Draft *draft, int node);
// Whether two nodes have one shape and dtype, and the same values as far as those are known here.
bool draft_same_form(const Draft *draft, int first, int second);
bool draft_same_values(Draft *draft, int first, int second);
// For each node, whether a later call reads it.
bool *draft_find_read(const Draft *draft);
// Of a step's elements; 0 if only a framework can compute them.
double share_not_finite(const Graph *graph, Evaluation *evaluation, Ref ref);

// finish.c

// Adds what the theme asks for, chooses the outputs, and copies the graph into `arena`.
Graph *draft_finish(Draft *draft, Arena *arena);

// routes.c

// Does nothing for most graphs.
void draft_add_routes(Draft *draft);

// sizes.c

// A size near `typical`, mostly one at which generated loops change their form.
int64_t draft_draw_size(Draft *draft, double typical);
// Gives each negative dimension a size, so that the whole has about the style's elements.
void draft_complete_shape(Draft *draft, Shape *shape);
// With a negative rank, that is drawn too.
Shape draft_draw_shape(Draft *draft, int rank);
// A shape that broadcasts to the given one.
Shape draft_thin_shape(Draft *draft, const Shape *shape);

// inputs.c

// A new input, laid out as the style has it.
int draft_add_input(Draft *draft, DType dtype, const Shape *shape, Range range);
int draft_add_laid_out(Draft *draft, DType dtype, const Layout *layout, Range range);
// A dense layout of `shape` with its dimensions in the memory order of `model`, of the same rank.
Layout layout_ordered_like(const Layout *model, const Shape *shape);
// The range that an input's own values lie in.
Range input_range(const Input *input, Arena *arena);
// A number as a scalar input: an existing one of its kind, or a new one.
Arg draft_scalar_input(Draft *draft, Arg number);

// arguments.c

// A Python number to combine with a tensor of that dtype.
Arg draft_draw_number(Draft *draft, DType dtype);
// An argument that is no tensor. `first` is the shape of the first tensor, or NULL.
Arg draft_draw_argument(Draft *draft, const Param *param, DType dtype, const Shape *first);

// calls.c

typedef enum { WRITE_MAYBE, WRITE_NEVER, WRITE_ALWAYS } Writing;

// What is settled about a call before the rest is drawn.
typedef struct {
    Call call;
    bool pinned[MAX_PARAMS];
    bool pick_pinned;
    Writing writing;
    Arg feed; // a tensor or number that some parameter must take, or None
} Wish;

Wish wish_for(const Op *op);
// Tries a few times. Gives the new node or, with the graph as it was, NO_NODE.
int draft_add_call(Draft *draft, const Wish *wish);
// Takes another result of the same call too: values with their indices, or the next piece.
int draft_add_sibling(Draft *draft, int node);
// Adds some op, mostly on a recent value.
int draft_add_any(Draft *draft);

// operands.c

// The tensor that a parameter needs.
typedef struct {
    const Call *call; // as far as it is drawn
    DTypeSet dtypes;
    DType dtype; // for a new input
    Range range;
    double reuse; // the chance of looking among existing nodes first
    // Whether an existing shape will do, and the shape for a new input.
    bool (*suits)(void *context, const Shape *shape);
    Shape (*draw_shape)(void *context);
    void *context;
} Need;

int draft_bring(Draft *draft, const Need *need);
// An existing tensor, by preference recent and unread, or NO_NODE. `need` may be NULL.
int draft_pick_node(Draft *draft, const Need *need);

// themes.c

// The settings of the theme, before the first node.
void draft_open_theme(Draft *draft);
Theme theme_of_graph(const Graph *graph);
// Adds gradients of some of the outputs to them, which have room for MAX_GRADIENTS more.
enum { MAX_GRADIENTS = 3 };
int draft_add_gradients(Draft *draft, int *outputs, int output_count);
// For the finished graph.
void draft_add_earlier_calls(Draft *draft, Graph *graph);
