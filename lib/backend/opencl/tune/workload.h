/* The products of one transformer layer, on which candidates are timed. */
#pragma once

#include "backend/opencl/tune/tuning.h"
#include "graph/example.h"

#define LAYER_PRODUCTS 4

struct layer_sizes {
    enum type type; /* quantised */
    size_t width, feed_width, heads_per_key, key_heads, head_size;
    size_t batch_rows; /* 0 for those of a prompt */
};

/* Llama 2 7B in q4_0. */
extern const struct layer_sizes usual_layer;

struct product {
    struct form form;
    struct extent extent;
};

/* The largest product comes first. */
struct layer_products {
    struct product products[LAYER_PRODUCTS];
    uint32_t repeats[LAYER_PRODUCTS]; /* how often a layer has each */
    /* The first so many tell candidates apart; the rest would cost each another build. */
    size_t telling;
    struct layer_sizes layer; /* as shrunk for the device */
};

struct layer_products layer_products_for(enum tuned kind, const struct layer_sizes *layer,
                                         const struct device *device, size_t memory);
