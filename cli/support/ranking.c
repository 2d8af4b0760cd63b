#include "cli/support/ranking.h"

#include <stdlib.h>

static int best_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

struct ranked *rank_scores(const float *scores, size_t count)
{
    struct ranked *ranked = calloc(count + 1, sizeof *ranked);
    if (!ranked)
        return NULL;
    for (size_t i = 0; i < count; i++)
        ranked[i] = (struct ranked){i, scores[i]};
    qsort(ranked, count, sizeof *ranked, best_first);
    return ranked;
}
