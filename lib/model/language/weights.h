/* A transformer's weights, in one layout whichever family and format they came from. */
#pragma once

#include "model/language/config.h"
#include "model/layers/weights.h"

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
