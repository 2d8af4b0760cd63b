/* When each token is spoken, by dynamic time warping over the cross attention. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct alignment {
    float *scores; /* [heads, rows, stride], products of queries and keys; they are changed */
    size_t heads, rows, stride;
    size_t frames; /* of each row, those that hold audio; at least one */
    float scale;
    size_t first_row, row_count; /* the rows to be timed */
};

/* Writes the frame at which each timed row takes over. False when out of memory. */
bool alignment_solve(const struct alignment *alignment, size_t *starts);
