/* The forward pass of every supported family, as a graph. */
#pragma once

#include "model/decode/plans.h"
#include "model/language/weights.h"

struct cache_size {
    size_t sequences, context;
    enum type key_type, value_type;
};

/* A model on one scheduler. The tensors are copies, since each records where it is resident. */
struct transformer {
    const struct config *config;
    struct weights weights;
    struct layer_cache *caches;
    struct tensor ropes[ROPE_KIND_COUNT];
    struct arena arena;
};

/* False when out of memory. Free it in either case. */
bool transformer_create(struct transformer *transformer, const struct config *config,
                        const struct weights *weights, const struct cache_size *size);
/* Also releases what the scheduler holds of it. */
void transformer_free(struct transformer *transformer, struct scheduler *scheduler);

void transformer_build(struct transformer *transformer, const struct batch_shape *shape,
                       const struct batch_row *rows, float *logits, struct graph *graph);

/* Blocks are numbered: the embedding, then each layer followed by its experts if the model has
 * any, then the head. */
static inline size_t block_of_layer(const struct config *config, size_t layer)
{
    return 1 + layer * (config->experts ? 2 : 1);
}

static inline size_t block_of_head(const struct config *config)
{
    return block_of_layer(config, config->layers);
}
