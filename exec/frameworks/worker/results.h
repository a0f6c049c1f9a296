// Reads the reply to a run request. Nothing in it is trusted: the process that wrote it has just
// run code that may write anywhere.
#pragma once

#include "exec/frameworks/worker/unit.h"

// Sets the result of every job for every row. False if the reply breaks the protocol.
bool results_read(const Message *reply, const Batch *batch, Arena *arena, Error *error);
// What an outcome or the reply to a load says was raised; RUN_OK if nothing.
Result results_failure(const json_t *description, Arena *arena);
