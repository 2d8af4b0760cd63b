/* The options of OP_REDUCE. */
#pragma once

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
