/* Building graphs. The first error is latched and later calls return NULL, so a model is written
 * as its equations and checked once, by plan_create. Shapes are validated here.
 * This has the ops of transformers; dense.h and arrays.h have the rest. */
#pragma once

#include "base/arena.h"
#include "base/latch.h"
#include "graph/op.h"

struct graph {
    struct node *nodes;
    size_t node_count, node_capacity;
    size_t tensor_count;
    size_t block; /* given to the nodes added from now on */
    struct arena arena;
    clinfer_error error;
};

/* A zeroed graph is empty and ready. */
void graph_free(struct graph *graph);

/* `data` is read at the start of every run. */
struct tensor *graph_input(struct graph *graph, enum type type, struct shape shape,
                           const void *data);
/* Every run ends by copying `tensor` to `result`. */
void graph_output(struct graph *graph, struct tensor *tensor, void *result);
/* Makes the op that produced `tensor` write the caller's state `kept` instead, and returns that.
 * This is how a plan is cut where a shape depends on data: one segment keeps its large results
 * where they are and outputs the numbers from which the next segment's graph is built. */
struct tensor *graph_keep(struct graph *graph, struct tensor *tensor, struct tensor *kept);

/* With a NULL weight, no norm. Weight and bias are fp32. */
struct norm {
    enum norm_kind kind;
    float epsilon;
    struct tensor *weight, *bias;
};

/* The bias is optional and fp32. */
struct linear {
    struct tensor *weight, *bias;
};

/* What OP_MATMUL does with its input. All but the first weight is optional. */
struct matmul {
    struct norm norm;
    struct linear linear[MAX_RESULTS];
    bool gated;             /* one result: activation(linear[0]) * linear[1] */
    struct tensor *experts; /* from graph_route */
    enum activation activation;
    float soft_cap, slope;
    struct tensor *residual;
    struct tensor **results; /* receives MAX_RESULTS tensors, of which the first is returned */
};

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

/* Attention that is not causal: an encoder's, or a decoder's over an encoder's result. */
struct full_attention {
    struct tensor *keys, *values; /* [sequences * span, width], in any rank */
    struct tensor *lengths;       /* optional, i32 [sequences]: the keys that are not padding */
    struct tensor *mask;          /* optional, added to the scores: see OP_ATTENTION */
    uint32_t head_size, span;
    float scale;
};

struct route {
    struct tensor *experts, *weights;
};

struct tensor *graph_gather(struct graph *graph, struct tensor *table, struct tensor *batch,
                            enum batch_column column, size_t count, float scale);
struct tensor *graph_norm(struct graph *graph, struct tensor *x, const struct norm *norm,
                          struct tensor *residual);
struct tensor *graph_matmul(struct graph *graph, struct tensor *x, const struct matmul *matmul);
struct tensor *graph_add(struct graph *graph, struct tensor *x, struct tensor *y);
struct tensor *graph_multiply(struct graph *graph, struct tensor *x, struct tensor *y);
struct tensor *graph_cast(struct graph *graph, struct tensor *x, enum type type);
/* OP_QKV, then OP_ATTENTION. The output projection is the caller's. */
struct tensor *graph_self_attention(struct graph *graph, struct tensor *x,
                                    const struct self_attention *attention);
/* `queries` is [sequences * any number, width], and so is the result. */
struct tensor *graph_full_attention(struct graph *graph, struct tensor *queries,
                                    const struct full_attention *attention);
struct route graph_route(struct graph *graph, struct tensor *logits, size_t used, bool renormalise);
struct tensor *graph_mix(struct graph *graph, struct tensor *x, struct tensor *weights,
                         struct tensor *residual);

/* Latches an error and returns NULL. */
struct tensor *graph_refuse(struct graph *graph, const char *what, const char *problem);
/* Zeroed memory, or a copy, that lives as long as the graph. NULL comes with a latched error. */
void *graph_allocate(struct graph *graph, size_t count, size_t size);
void *graph_hold(struct graph *graph, const void *data, size_t size);
/* For an op whose builder decides what it produces. */
struct tensor *graph_temporary(struct graph *graph, enum type type, struct shape shape);
/* Validates and appends any node, creating the results that are NULL. Returns result 0. */
struct tensor *graph_append(struct graph *graph, struct node *node);

#define MAX_PARTS 8

/* The parts of a fused node, which are not added to the graph. 0 after an error. */
size_t graph_decompose(struct graph *graph, const struct node *node,
                       struct node parts[static MAX_PARTS]);
