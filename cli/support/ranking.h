/* Putting labels or documents in the order of their scores. */
#pragma once

#include <stddef.h>

struct ranked {
    size_t index;
    float score;
};

/* Best first, and equals in their own order. The caller frees it. NULL when out of memory. */
struct ranked *rank_scores(const float *scores, size_t count);
