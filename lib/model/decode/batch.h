/* What a decoder's graph depends on; the rest of a batch is data. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct batch_shape {
    size_t rows, logit_rows, span;
    size_t top_k; /* unless 0, the output is only so many of each row's logits, as from that op */
    bool one_sequence, long_rope;
};

/* As a plan's key, a shape ends before its padding. */
#define BATCH_KEY_SIZE (offsetof(struct batch_shape, long_rope) + sizeof(bool))
