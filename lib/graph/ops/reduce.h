/* X -> one value or position for each run along an axis */
#pragma once

#include "graph/ports.h"

enum reduction {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_PRODUCT,
    REDUCE_MAX, /* NaN if any value is, like the next */
    REDUCE_MIN,
    /* These take one axis and give i64. NaN beats every number. */
    REDUCE_ARG_MAX,
    REDUCE_ARG_MIN,
    REDUCE_LAST_ARG_MAX,
    REDUCE_LAST_ARG_MIN,
};

/* `axes` has a bit for each axis to reduce, which stays with size 1 if `keep_axes`. */
struct tensor *graph_reduce(struct graph *graph, enum reduction reduction, struct tensor *x,
                            uint32_t axes, bool keep_axes);
