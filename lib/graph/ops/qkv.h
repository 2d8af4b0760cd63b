/* OP_MATMUL with three weights, then OP_ROPE_STORE, whose results it has */
#pragma once

#include "graph/ops/matmul.h"

struct self_attention {
    struct norm norm;
    struct linear query, key, value;
    struct tensor *query_norm, *key_norm; /* optional; they use norm.epsilon */
    struct tensor *rope;                  /* optional */
    enum rope_style rope_style;
    struct tensor *key_cache, *value_cache;
    struct tensor *batch;
    struct tensor *ancestry; /* optional */
    uint32_t head_size, window, span;
    bool one_sequence;
    float scale, soft_cap;
};

/* OP_QKV, then OP_ATTENTION. The output projection is the caller's. */
struct tensor *graph_self_attention(struct graph *graph, struct tensor *x,
                                    const struct self_attention *attention);
