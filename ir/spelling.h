// Finds what a misspelt word was meant to be: begin with the word, offer every name, read `best`.
#pragma once

typedef struct {
    const char *word;
    const char *best; // NULL while no name is near enough to be worth suggesting
    int distance;
} Nearest;

Nearest nearest_begin(const char *word);
void nearest_offer(Nearest *nearest, const char *name);
