// The gate between passes and the predicate. Passes offer it changes. It lets a candidate into the
// batch if that is valid, strictly simpler, no more doubtful, accepted by eager, and not yet tried.
//
// A round is gate_open, any number of offers, then gate_test, which adopts the simplest candidate
// that fails. If several changes each kept the failure, the next round starts with all of them
// applied at once.
#pragma once

#include "reducer/subject.h"

typedef struct Change Change;
struct Change {
    // NULL if the change does not suit this graph, which need not be the one it was made for.
    Graph *(*apply)(Subject *subject, const Change *change, Arena *arena);
    const char *name; // of the node or setting that it is about, or NULL
    int index;
    int64_t value;
    const void *data; // lasts as long as the subject

    // A change that lost the failure is not tried again until the graph has fewer ops. It is known
    // by the fields above, with `fingerprint` standing for `data`, or else by the shapes it gives.
    uint64_t fingerprint;
    bool known_by_shapes;
    bool stands_alone; // it does not combine with others
};

typedef struct Gate Gate;

// Borrows `graph` until it is freed.
Gate *gate_new(const Graph *graph, Outcome outcome, const Predicate *predicate);
void gate_free(Gate *gate);
const Graph *gate_best(const Gate *gate, Outcome *outcome);
// Lets every change be tried again.
void gate_forget_changes(Gate *gate);

// With `hopeful`, the subject is the combination of the last round's wins, which this round is
// still to test: that saves a round whenever they were independent.
Subject *gate_open(Gate *gate, int capacity, bool hopeful);
// Does nothing once the batch is full. Says whether the change gave a candidate.
bool gate_offer(Gate *gate, Change change);
int gate_count(const Gate *gate);
int gate_room(const Gate *gate);
// Ends the batch early.
void gate_close(Gate *gate);

typedef enum { ROUND_EMPTY, ROUND_LOST, ROUND_WON, ROUND_STOPPED } RoundEnd;
RoundEnd gate_test(Gate *gate);
// Drops the combinations that wait for the next round.
void gate_discard(Gate *gate);
