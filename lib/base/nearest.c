#include "base/nearest.h"

#include "base/text.h"

#include <string.h>
#include <sys/param.h>

enum {
    LONGEST_NAME = 40,
};

size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length, bool swaps)
{
    a_length = MIN(a_length, LONGEST_NAME);
    b_length = MIN(b_length, LONGEST_NAME);
    size_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i && j) {
                best = cost[i - 1][j - 1] + (ascii_lower(a[i - 1]) != b[j - 1]);
                best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (swaps && i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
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
    size_t distance = edit_distance(nearest->typed, typed_length, name, length, true);
    /* An abbreviation is refused, but says plainly what was meant. */
    if (typed_length >= 4 && strncmp(nearest->typed, name, typed_length) == 0)
        distance = MIN(distance, 1);
    if (distance > typed_length / 3 || (nearest->best && distance >= nearest->distance))
        return;
    nearest->best = name;
    nearest->best_length = length;
    nearest->distance = distance;
}
