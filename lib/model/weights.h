/* A transformer's weights, in one layout whichever family and format they came from. */
#pragma once

#include "model/config.h"

/* An absent tensor has the type TYPE_NONE. Norms and biases are fp32. */
struct parameter {
    struct tensor weight, bias;
};

struct layer {
    struct parameter parts[LAYER_PART_COUNT];
};

struct weights {
    struct parameter embedding, positions, output_norm;
    struct parameter head; /* without a weight if it is the embedding */
    struct layer *layers;
};

/* Every tensor in the checkpoint must be used, or be known not to matter. Matrices stay in their
 * mapping where they can; what is made instead lives in `arena`. `quantize` may be TYPE_NONE. */
clinfer_status weights_load(const struct checkpoint *checkpoint, const struct config *config,
                            enum type quantize, struct arena *arena, struct weights *weights,
                            clinfer_error *error);

static inline bool tensor_exists(const struct tensor *tensor)
{
    return tensor->type != TYPE_NONE;
}

static inline size_t parameter_bytes(const struct parameter *parameter)
{
    return (tensor_exists(&parameter->weight) ? tensor_bytes(&parameter->weight) : 0) +
           (tensor_exists(&parameter->bias) ? tensor_bytes(&parameter->bias) : 0);
}
