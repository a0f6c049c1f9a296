// unfuse fuzz --inputs-only: searches the inputs of one graph, in this process.
#pragma once

#include "cli/delivery.h"
#include "fuzz/campaign.h"

enum { MAX_RANGES = 64 };

typedef struct {
    const CampaignOptions *campaign; // its graph, target, seed and limits
    const char *ranges[MAX_RANGES];  // as given
    int range_count;
    Delivery delivery;
    bool json;
} InputsOnly;

// Prints what it found, and gives the object that --json prints, which the caller owns. NULL on
// error.
json_t *search_inputs(const InputsOnly *search, Error *error);
