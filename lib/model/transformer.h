/* The forward pass of every supported family, as a graph. */
#pragma once

#include "graph/scheduler.h"
#include "model/weights.h"

struct cache_size {
    size_t sequences, context;
    enum type key_type, value_type;
};

struct layer_cache {
    struct tensor keys, values;
};

/* A model on one scheduler. The tensors are copies, since each records where it is resident. */
struct transformer {
    const struct config *config;
    struct weights weights;
    struct layer_cache *caches;
    struct tensor ropes[ROPE_KIND_COUNT];
    bool long_rope;
    struct arena arena;
};

/* What a graph depends on; the rest of a batch is data. */
struct batch_shape {
    size_t rows, logit_rows, span;
    bool one_sequence;
    /* Unless 0, the output is only the largest of each this many logits. The rows' values come
     * first, then an i64 for each with its place among those logits. */
    size_t peak_span;
};

/* False when out of memory. Free it in either case. */
bool transformer_create(struct transformer *transformer, const struct config *config,
                        const struct weights *weights, const struct cache_size *size);
/* Also releases what the scheduler holds of it. */
void transformer_free(struct transformer *transformer, struct scheduler *scheduler);

void parameter_forget(struct scheduler *scheduler, struct parameter *parameter);

void transformer_build(struct transformer *transformer, const struct batch_shape *shape,
                       const struct batch_row *rows, float *logits, struct graph *graph);

static inline struct linear linear_of(struct parameter *parameter)
{
    return (struct linear){.weight = &parameter->weight,
                           .bias = tensor_exists(&parameter->bias) ? &parameter->bias : NULL};
}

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
