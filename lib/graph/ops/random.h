/* X (the seed) -> random values */
#pragma once

#include "graph/ports.h"

enum distribution {
    RANDOM_UNIFORM, /* in [0, 1) */
    RANDOM_NORMAL,  /* with mean 0 and variance 1 */
};

struct random_params {
    enum distribution distribution;
    uint32_t stream;
};

/* `seed` is i32 [2], usually an input. Values depend only on it, on `stream` and on their index,
 * so every backend draws the same ones; give each random node of a model its own stream. */
struct tensor *graph_random(struct graph *graph, enum distribution distribution, struct shape shape,
                            struct tensor *seed, uint32_t stream);
float random_value(const struct random_params *params, const uint32_t seed[2], uint32_t index);
