/* X [..., k], WEIGHT [n, k] of any type -> [..., n]. That alone is primitive; the rest is
 * fused. Prologue: NORM_WEIGHT?, NORM_BIAS?, as in OP_NORM over whole rows. For up to three i,
 * result i = X (WEIGHT + i)^T + (BIAS? + i). Epilogue, of a single result: `activation`, then
 * plus RESIDUAL?. If `gated`, two weights give one result, activation(first) * second, plus
 * RESIDUAL?. With EXPERTS [rows, used] (i32): X is [rows, k] or [rows, used, k], a weight is
 * [experts, n, k] and has no bias, and a result is [rows, used, n]. */
#pragma once

#include "graph/ops/norm.h"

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

struct tensor *graph_matmul(struct graph *graph, struct tensor *x, const struct matmul *matmul);

/* The bits of its roles. The products that a node comes apart into have none. */
enum {
    MATMUL_PROJECT = 1,
    MATMUL_GATED = 2,
};

/* For OP_QKV, which begins as an OP_MATMUL. */
struct node matmul_node(struct tensor *x, const struct matmul *matmul);
void example_products(struct example *example, const size_t outputs[static MAX_RESULTS]);
