/* A language model on one scheduler, and its forward pass. */
#pragma once

#include "model/decode/batch.h"
#include "model/layers/weights.h"

struct transformer {
    const struct config *config;
    struct weights weights; /* a copy, with the KV caches */
    struct tensor ropes[ROPE_KIND_COUNT];
    struct arena arena;
};

/* False when out of memory. */
bool transformer_make_ropes(struct transformer *transformer, size_t context);
void transformer_free(struct transformer *transformer);

void transformer_build(struct transformer *transformer, const struct batch_shape *shape,
                       const struct batch_row *rows, float *logits, struct graph *graph);
