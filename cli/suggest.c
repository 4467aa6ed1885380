#include "cli/suggest.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    LONGEST_WORD = 40
};

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i && j) {
                best = LESSER(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = LESSER(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = LESSER(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[a_length][b_length];
}

void suggest_consider(struct suggestion *suggestion, const char *candidate)
{
    size_t typed_length = strlen(suggestion->typed), length = strlen(candidate);
    if (!typed_length || typed_length > LONGEST_WORD || length > LONGEST_WORD)
        return;
    size_t distance = typed_length > 1 && text_starts_with(candidate, suggestion->typed)
                          ? 1
                          : edit_distance(suggestion->typed, typed_length, candidate, length);
    if (distance <= 1 + typed_length / 4 &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
