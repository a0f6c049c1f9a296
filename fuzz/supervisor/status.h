// Stats for people: shared by the live status and the summary at the end.
#pragma once

#include <jansson.h>

typedef struct {
    char text[128];
} Phrase;

// "45s", "12m30s", "8h00m".
Phrase duration_text(double seconds);
// "2 miscompile, 11 unstable", of an array of findings; "none" for an empty one.
Phrase verdict_counts_text(const json_t *findings);
