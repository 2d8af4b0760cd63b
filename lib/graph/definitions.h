/* The functions behind the op table. */
#pragma once

#include "graph/op.h"
#include "tensor/plain.h"

typedef const char *infer_fn(const struct node *node, struct results *results);
typedef void reference_fn(const struct node *node, const struct operands *operands);
typedef void decompose_fn(struct graph *graph, const struct node *node);

infer_fn infer_gather, infer_norm, infer_matmul, infer_binary, infer_activate, infer_cast,
    infer_rope, infer_store, infer_attention, infer_route, infer_mix, infer_rope_store, infer_qkv;
reference_fn reference_gather, reference_norm, reference_matmul, reference_binary,
    reference_activate, reference_cast, reference_rope, reference_store, reference_attention,
    reference_route, reference_mix;
decompose_fn decompose_matmul, decompose_rope_store, decompose_qkv;
infer_fn infer_gemm, infer_conv, infer_pool;
reference_fn reference_gemm, reference_conv, reference_pool;
infer_fn infer_array;
reference_fn reference_map, reference_concat, reference_pad, reference_take, reference_scatter,
    reference_reduce, reference_softmax, reference_scan, reference_random;

static inline void produce(struct results *results, size_t index, enum type type,
                           struct shape shape)
{
    results->types[index] = type;
    results->shapes[index] = shape;
}

double reference_activation(const struct op_params *params, double x);

static inline double optional_at(const void *data, size_t index)
{
    return data ? float_at(data, index) : 0;
}
