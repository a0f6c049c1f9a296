// What `fuzz` prints when a campaign is over.
#pragma once

#include <jansson.h>

// `summary` is what campaign_run gave. `db_option` goes into the commands that are suggested.
void print_campaign_summary(const json_t *summary, const char *db_option);
// The ops, dtypes and traits that no graph had.
void print_campaign_reach(const json_t *summary);
