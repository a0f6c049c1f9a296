// Starts one of the Python modules that run a user's script in their own process. What the script
// prints goes to our stderr.
#pragma once

#include "exec/frameworks/worker/worker.h"

// `python` may be NULL. The module may run this binary as $UNFUSE.
bool script_start(Worker *worker, const Framework *framework, const char *module,
                  const char *python, Arena *arena, Error *error);
// The first message. The path and the arguments go as bytes, each ended by a NUL, since they need
// not be UTF-8.
Message script_request(json_t *header, const char *path, char *const *arguments, int count,
                       Arena *arena);
// Closes the channel of a script that has gone, and says how: "was killed by SIGSEGV".
const char *script_ending(Worker *worker, Arena *arena);
// The script's own exit handlers and buffered files are not ours to cut off.
void script_finish(Worker *worker);
