// A worker that is started on demand and replaced when it dies or hangs (docs/worker-protocol.md).
// It forgets what was loaded when that happens, which its callers notice by the generation.
#pragma once

#include "exec/frameworks/framework.h"
#include "exec/frameworks/worker/process.h"
#include "exec/target.h"

enum { PROTOCOL_VERSION = 1 };

typedef enum { SIDE_EAGER, SIDE_COMPILED, SIDE_COUNT } Side;

typedef struct {
    const Framework *framework;
    Target *target; // for its counters
    const char *command[MAX_COMMAND_WORDS + 1];
    const char *const *modules; // name, source, ..., NULL: sent first to a built-in worker
    const char *advice;         // what to do if the command does not start
    Message hello;              // the first request
    json_t *info;               // the reply to it
    double deadline;            // for every later request, if positive; in seconds
    bool is_for_search;

    Channel channel;
    int64_t last_id;
    int generation[SIDE_COUNT];
    int loads[SIDE_COUNT]; // in this generation
    bool worn[SIDE_COUNT]; // it has asked to be replaced
} Worker;

typedef struct {
    Message message;  // unless the worker was lost; the caller owns the header
    RunStatus status; // RUN_OK, RUN_DIED, RUN_TIMED_OUT, or RUN_UNCHECKED if the machine failed
    Error loss;       // how it was lost
} Answer;

// Does nothing if it is running.
bool worker_start(Worker *worker, Error *error);
void worker_close(Worker *worker);

// Takes over the request's header. False if the worker cannot start, breaks the protocol or
// refuses the request.
bool worker_ask(Worker *worker, Side side, Message request, double seconds, Answer *answer,
                Error *error);
// Makes sure that the side's process has loaded nothing.
bool worker_refresh(Worker *worker, Side side, Error *error);
// Sets the message for a reply that breaks the protocol, and gives false.
bool worker_misspoke(Error *error, const char *what);
