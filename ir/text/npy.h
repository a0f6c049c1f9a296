// NumPy's .npy files (versions 1 to 3), as the buffers of inputs. A file's header is matched as
// text and never evaluated, and a file of Python objects is refused like any other wrong dtype.
//
// A contiguous input with no offset is an array of its own shape. Any other is its whole buffer in
// memory order, of rank 1. NumPy has no bf16, so those elements are stored as their 16 bits.
#pragma once

#include "ir/graph.h"

#include <stdio.h>

// Checks that the file holds exactly this input's buffer, and reads it unless `data` is NULL.
bool npy_read(FILE *file, const Input *input, void *data, Error *error);
// A failure shows in ferror().
void npy_write(FILE *file, const Input *input);
