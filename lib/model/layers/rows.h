/* Copying rows out of a stored matrix, for the weights that cannot be used where they lie. */
#pragma once

#include "base/threads.h"
#include "format/checkpoint.h"

/* `count` rows, in runs of `run` that start `stride` apart, from row `first`. */
struct row_range {
    size_t first, count, run, stride;
};

struct row_source {
    const struct stored_tensor *tensor;
    size_t rows, width; /* after transposing */
    bool transposed;    /* never of a quantised type */
    bool unmapped;      /* it does not lie in a file, so its pages must not be released */
};

static inline struct row_range rows_from(size_t first, size_t count)
{
    return (struct row_range){.first = first, .count = count, .run = count};
}

static inline size_t row_in_range(struct row_range range, size_t index)
{
    return range.first + index / range.run * range.stride + index % range.run;
}

/* `type` is the source's or one that can be encoded. False when out of memory. */
bool rows_copy(struct threads *threads, const struct row_source *source, struct row_range range,
               enum type type, void *out);
