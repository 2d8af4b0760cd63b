#include "base/nearest.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum {
    LONGEST_NAME = 40,
};

/* Insertions, deletions, substitutions and swaps of neighbours each count one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i && j) {
                best = cost[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) != b[j - 1]);
                best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void nearest_offer(struct nearest *nearest, const char *name, size_t length)
{
    size_t typed_length = nearest->typed_length;
    if (typed_length > LONGEST_NAME || length > LONGEST_NAME)
        return;
    size_t distance = edit_distance(nearest->typed, typed_length, name, length);
    /* An abbreviation is refused, but says plainly what was meant. */
    if (typed_length >= 4 && strncmp(nearest->typed, name, typed_length) == 0)
        distance = MIN(distance, 1);
    if (distance > typed_length / 3 || (nearest->best && distance >= nearest->distance))
        return;
    nearest->best = name;
    nearest->best_length = length;
    nearest->distance = distance;
}
