#include "ir/spelling.h"

#include <ctype.h>
#include <string.h>

enum { MAX_WORD = 48 };

static int smaller(int a, int b) { return a < b ? a : b; }

static int differ(char a, char b) { return tolower((unsigned char)a) != tolower((unsigned char)b); }

// Insertions, deletions, replacements and swaps of neighbours each count one.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[MAX_WORD + 1][MAX_WORD + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = smaller(best, cost[i - 1][j - 1] + differ(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && !differ(a[i - 1], b[j - 2]) && !differ(a[i - 2], b[j - 1]))
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

Nearest nearest_begin(const char *word) {
    int most_edits = 1 + (int)strnlen(word, MAX_WORD) / 4;
    return (Nearest){.word = word, .distance = most_edits + 1};
}

void nearest_offer(Nearest *nearest, const char *name) {
    size_t word_length = strlen(nearest->word), name_length = strlen(name);
    if (word_length > MAX_WORD || name_length > MAX_WORD)
        return;
    int distance = edit_distance(nearest->word, (int)word_length, name, (int)name_length);
    if (distance < nearest->distance) {
        nearest->best = name;
        nearest->distance = distance;
    }
}
