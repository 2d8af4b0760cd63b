/* What a decoder's graph depends on; the rest of a batch is data. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct batch_shape {
    size_t rows, logit_rows, span;
    /* Unless 0, the output is only the largest of each this many logits. The rows' values come
     * first, then an i64 for each with its place among those logits. */
    size_t peak_span;
    bool one_sequence, long_rope;
};

/* As a plan's key, a shape ends before its padding. */
#define BATCH_KEY_SIZE (offsetof(struct batch_shape, long_rope) + sizeof(bool))
