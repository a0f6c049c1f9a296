// What writing a file needs of the printer, beyond ir/text.h.
#pragma once

#include "ir/text.h"

// Whether an input's values take one short line however many they are: a rule or a constant.
bool input_prints_briefly(const Input *input);
// `tensor_files`, unless NULL, has for each node the name of the file with its values, or NULL.
void print_graph_file(const GraphFile *source, const char *const *tensor_files, FILE *file);
