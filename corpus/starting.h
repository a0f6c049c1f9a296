// The graphs that a campaign starts from: the *.graph files of this folder, built into the binary.
#pragma once

// Pairs of a file's name and its text, then NULL.
extern const char *const STARTING_GRAPHS[];
