/* What ops have in common. Tensors are fp32 unless stated. In an op's description, [brackets] give
 * shapes and ? marks an optional port. */
#pragma once

#include "graph/codes.h"
#include "graph/tensor.h"

struct example;
struct graph;
struct node;
struct results;

/* An op that finds no name here for its inputs numbers them from 0. */
enum port {
    IN_X,
    IN_Y,
    IN_NORM_WEIGHT,
    IN_NORM_BIAS,
    IN_WEIGHT,
    IN_BIAS = IN_WEIGHT + 3,
    IN_RESIDUAL = IN_BIAS + 3,
    IN_BATCH,
    IN_ROPE,
    IN_KEYS,
    IN_VALUES,
    IN_QUERY_NORM,
    IN_KEY_NORM,
    IN_EXPERTS,
    IN_PAGES,
    IN_LENGTHS,
    IN_MASK,
    PORT_COUNT,
};

#define MAX_RESULTS 3

/* A BATCH is i32 [rows, 4]: all that changes from one token to the next. */
struct batch_row {
    int32_t token;
    int32_t slot; /* the row of a KV cache that receives its keys and values */
    int32_t position;
    int32_t output; /* in row i: which row gives the i-th set of logits */
};

/* The positions in a language model's page. No tile of keys is larger, so each lies in one page. */
#define PAGE_TOKENS 64

static inline bool is_cache_type(enum type type)
{
    return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_Q8_0 || type == TYPE_Q4_0;
}

enum batch_column {
    BATCH_TOKEN,
    BATCH_SLOT,
    BATCH_POSITION,
    BATCH_OUTPUT,
    BATCH_COLUMNS,
};

enum norm_kind {
    NORM_RMS,
    NORM_LAYER,
};

enum rope_style {
    ROPE_ADJACENT, /* pairs (2i, 2i + 1) */
    ROPE_HALVES,   /* pairs (i, i + rotated / 2) */
};

/* What follows a product or a convolution. A zeroed one does nothing. */
struct epilogue {
    struct tensor *bias; /* a value for each column of a product, or each output channel */
    enum activation activation;
    float slope;             /* of ACTIVATION_LEAKY_RELU */
    struct tensor *residual; /* added after the activation, as in a transformer... */
    bool residual_first;     /* ...or before it, as in ResNet */
};
