/* X -> its cumulative sum along an axis */
#pragma once

#include "graph/ports.h"

struct scan_params {
    bool exclusive, reverse;
};

struct tensor *graph_cumulative_sum(struct graph *graph, struct tensor *x, size_t axis,
                                    bool exclusive, bool reverse);
