#include "gen/values/pairs.h"

#include "gen/draft.h"
#include "ir/op_table.h"

// Many pairs cannot be, as when the ranks or dtypes never fit.
enum { MOST_TRIES = 3, MOST_FAILURES = 8 };
// Each later op may hide what a pair got wrong.
enum { MOST_PAIRS_IN_CHAIN = 3 };

struct Pairs {
    GenOptions options;
    int count;
    const Op **ops; // those that may be used
    uint8_t *tries; // by the indices of producer and consumer; MOST_TRIES once it is done with
    int level;      // the pairs at hand have no op of a lower weight; 0 when none are left
};

Pairs *pairs_new(const GenOptions *options, Arena *arena) {
    Pairs *pairs = ARENA_ARRAY(arena, Pairs, 1);
    pairs->options = *options;
    pairs->ops = arena_alloc(arena, sizeof(Op *) * (size_t)op_count());
    pairs->tries = arena_alloc(arena, (size_t)op_count() * (size_t)op_count());
    for (int i = 0; i < op_count(); i++) {
        const Op *op = op_at(i);
        if (!style_allows(options, THEME_PLAIN, op))
            continue;
        pairs->ops[pairs->count++] = op;
        pairs->level = op->weight > pairs->level ? op->weight : pairs->level;
    }
    return pairs;
}

static uint8_t *tries_of(const Pairs *pairs, const Op *producer, const Op *consumer) {
    return &pairs->tries[producer->index * op_count() + consumer->index];
}

// Only in f32, which is what most users run, and with more than one element to fuse.
void pairs_note(Pairs *pairs, const Graph *graph) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; !node_is_input(node) && i < node_operand_count(node); i++) {
            const Node *operand = &graph->nodes[node_operand(node, i)];
            if (operand->call.op && operand->dtype == DTYPE_F32 &&
                shape_elements(&operand->layout.shape) > 1)
                *tries_of(pairs, operand->call.op, node->call.op) = MOST_TRIES;
        }
    }
}

// Some op that has not followed `producer` yet, at the present level; or NULL.
static const Op *find_consumer(const Pairs *pairs, const Op *producer, Random *random) {
    int start = random_below(random, pairs->count);
    for (int i = 0; i < pairs->count; i++) {
        const Op *op = pairs->ops[(start + i) % pairs->count];
        if (op->weight >= pairs->level && *tries_of(pairs, producer, op) < MOST_TRIES)
            return op;
    }
    return NULL;
}

// Some op that has such a consumer, going down a level whenever there is none; or NULL.
static const Op *find_producer(Pairs *pairs, Random *random) {
    for (; pairs->level > 0; pairs->level--) {
        int start = random_below(random, pairs->count);
        for (int i = 0; i < pairs->count; i++) {
            const Op *op = pairs->ops[(start + i) % pairs->count];
            if (op->weight >= pairs->level && find_consumer(pairs, op, random))
                return op;
        }
    }
    return NULL;
}

static int add_op(Draft *draft, const Op *op, int operand) {
    Wish wish = wish_for(op);
    wish.feed = operand == NO_NODE ? NONE_ARG : TENSOR_ARG(operand);
    return draft_add_call(draft, &wish);
}

// A pair would be ticked off in vain on a value that has collapsed, or left the graph's dtype.
static bool can_go_on(const Draft *draft, int node) {
    const Node *result = &draft->graph->nodes[node];
    return graph_op_count(draft->graph) < draft->options.op_count &&
           result->dtype == draft->style.dtype && shape_elements(&result->layout.shape) > 1;
}

// Adds the producer, and then one op after another for as long as they make open pairs. False if
// one did not fit.
static bool add_chain(Pairs *pairs, Draft *draft, const Op *producer) {
    int node = add_op(draft, producer, NO_NODE);
    for (int i = 0; i < MOST_PAIRS_IN_CHAIN; i++) {
        const Op *consumer = find_consumer(pairs, producer, draft->random);
        if (!consumer)
            break;
        node = node == NO_NODE ? NO_NODE : add_op(draft, consumer, node);
        uint8_t *tries = tries_of(pairs, producer, consumer);
        *tries = node == NO_NODE ? *tries + 1 : MOST_TRIES;
        if (node == NO_NODE || !can_go_on(draft, node))
            break;
        producer = consumer;
    }
    return node != NO_NODE;
}

Graph *pairs_draw_graph(Pairs *pairs, Random *random, Arena *arena) {
    if (pairs->level == 0)
        return NULL;
    Arena *scratch = arena_new();
    Draft draft = draft_start(&pairs->options, THEME_PLAIN, graph_new(scratch), random);
    draft_focus(&draft, &(Focus){.dtypes = F32});
    for (int failures = 0;
         failures < MOST_FAILURES && graph_op_count(draft.graph) + 1 < draft.options.op_count;) {
        const Op *producer = find_producer(pairs, random);
        if (!producer)
            break;
        failures += !add_chain(pairs, &draft, producer);
    }
    Graph *graph = graph_op_count(draft.graph) > 0 ? draft_finish(&draft, arena) : NULL;
    arena_free(scratch);
    return graph;
}
