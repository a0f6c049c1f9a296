// Copies a parent graph into a draft, node by node, for mutation and crossover.
//
// A call that an earlier change has made invalid is drawn again around the operands that it still
// has, so most changes of size or dtype survive. What the options forbid is left out. The functions
// that copy give the draft's node to put in the edit's map, or NO_NODE.
#pragma once

#include "gen/draft.h"
#include "ir/edit.h"

enum { MUTATION_ATTEMPTS = 24 };

typedef struct {
    Draft *draft;
    Edit edit;
    int target; // the node of the parent that a mutation is about
    // A change to every input that has the one size or dtype. Equal pairs change nothing.
    int64_t old_size, new_size;
    DType old_dtype, new_dtype;
} Replay;

// An empty draft in the parent's theme and dtype. A plain parent may gain gradients.
Draft draft_from_parent(const GenOptions *options, const Graph *parent, Random *random,
                        Arena *arena);
Replay replay_start(Draft *draft, const Graph *source);

int replay_node(Replay *replay, int index);
int replay_input(Replay *replay, int index);
// Leaves a call out, and lets its first tensor stand in for it.
int replay_skip(Replay *replay, int index);
// Has each of the parent's outputs returned again, with that chance.
void replay_keep_outputs(const Replay *replay, double chance);

// The parent's call, with every argument pinned whose nodes are still there.
Wish replay_wish(const Replay *replay, int index);
bool wish_is_complete(const Wish *wish);
// Adds the call with its plain arguments freed or, failing that, all but its first operand.
int draft_refit(Draft *draft, Wish wish);

bool draft_has_tensor(const Draft *draft, int node);
bool node_is_mask_or_index(const Node *node);
// Whether a child (or NULL) differs from its parent without costing much more.
bool draft_accepts_child(const Graph *child, const Graph *parent, const Draft *draft);
