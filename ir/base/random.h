// A seeded generator (SplitMix64). Its sequence is part of the graph format, which has
// `uniform(..., seed=N)`, so it must never change.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t state;
} Random;

static inline uint64_t random_bits(Random *random) {
    uint64_t z = random->state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

// In [0, 1).
static inline double random_unit(Random *random) {
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

// In [0, count), or 0 when count is not positive.
static inline int random_below(Random *random, int64_t count) {
    return count > 0 ? (int)(((random_bits(random) >> 32) * (uint64_t)count) >> 32) : 0;
}

// Both ends included.
static inline int64_t random_between(Random *random, int64_t low, int64_t high) {
    return low + random_below(random, high - low + 1);
}

static inline bool random_chance(Random *random, double probability) {
    return random_unit(random) < probability;
}

double random_normal(Random *random);
// An index drawn in proportion to its weight, or -1 if all are 0.
int random_weighted(Random *random, const double *weights, int count);
