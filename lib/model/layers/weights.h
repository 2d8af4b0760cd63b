/* The weights and caches that language models, Whisper and encoders are made of. */
#pragma once

#include "runtime/scheduler.h"

/* An absent tensor has the type TYPE_NONE. Norms and biases are fp32. */
struct parameter {
    struct tensor weight, bias;
};

struct layer_cache {
    struct tensor keys, values;
};

static inline bool tensor_exists(const struct tensor *tensor)
{
    return tensor->type != TYPE_NONE;
}

/* NULL for an absent one, as the graph's builders want it. */
static inline struct tensor *tensor_if_any(struct tensor *tensor)
{
    return tensor_exists(tensor) ? tensor : NULL;
}

static inline struct linear linear_of(struct parameter *parameter)
{
    return (struct linear){.weight = &parameter->weight, .bias = tensor_if_any(&parameter->bias)};
}

/* On the scheduler's devices, or with NULL on the host. */
static inline size_t parameter_bytes(const struct scheduler *devices,
                                     const struct parameter *parameter)
{
    const struct tensor *weight = &parameter->weight, *bias = &parameter->bias;
    if (!tensor_exists(weight))
        return 0;
    return (devices ? scheduler_weight_bytes(devices, weight) : tensor_bytes(weight)) +
           (tensor_exists(bias) ? tensor_bytes(bias) : 0);
}

static inline void parameter_forget(struct scheduler *scheduler, struct parameter *parameter)
{
    scheduler_forget(scheduler, &parameter->weight);
    scheduler_forget(scheduler, &parameter->bias);
}

static inline void layer_cache_forget(struct scheduler *scheduler, struct layer_cache *cache)
{
    scheduler_forget(scheduler, &cache->keys);
    scheduler_forget(scheduler, &cache->values);
}
