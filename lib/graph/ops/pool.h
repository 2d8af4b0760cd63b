/* X -> the maximum or average under each window of `sliding` */
#pragma once

#include "graph/windows.h"

struct pooling {
    enum pool_kind kind;
    struct window_axis axes[2];
    bool round_up; /* ceil mode: a last window may hang over the end if it starts before the pad */
};

struct tensor *graph_pool(struct graph *graph, struct tensor *x, const struct pooling *pooling);
